"""Every rule of trust. A save and a load both ask here, so a save refuses what its load would."""

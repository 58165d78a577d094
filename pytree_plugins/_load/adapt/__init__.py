"""The stages that change a stored tree before it is built: select, upgrade, rename, match."""

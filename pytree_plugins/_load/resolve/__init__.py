"""The stage that finds each stored type's declaration, before any array is read."""

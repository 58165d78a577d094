"""The stage that reads arrays: whole, or a box at a time."""

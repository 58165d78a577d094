"""The load stage that reads arrays, whole or in part."""

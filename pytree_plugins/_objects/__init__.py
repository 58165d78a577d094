"""Ordinary objects: their names, the copy protocol, and the declarations of trust."""

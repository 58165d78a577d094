"""Checkpoints over time: background saves, numbered steps and sharded directories."""

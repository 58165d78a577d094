"""A run's directory of numbered steps, and sharded checkpoints."""

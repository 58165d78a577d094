"""Background saves: their threads, their order, and the failures that nobody has seen yet."""

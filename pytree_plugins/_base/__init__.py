"""What every part uses: errors, keys, limits, signal handling, and the neutral `Array`."""

"""The vocabulary of every other part: errors, keys, declarations and the neutral array."""

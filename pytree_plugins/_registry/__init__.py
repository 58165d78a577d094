"""Which declaration answers for a class or a name, and where declarations come from."""

"""Declarations, their discovery through entry points, and the registry that holds them."""

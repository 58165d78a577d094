"""Saving and loading: the codec and the storage, put together."""

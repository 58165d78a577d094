"""The stored tree, and its msgpack form. Only this part knows the integers of the wire."""

"""The `pytree-plugins` command."""

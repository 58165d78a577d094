"""What DCP asks of a storage reader and a storage writer alike."""

import os
from typing import Any, TypeAlias

import pytree_plugins as pt

Directory: TypeAlias = str | os.PathLike[str]


class Located:
    """Has a checkpoint's directory, which DCP may supply later as `checkpoint_id`."""

    _directory: Directory | None
    _registry: pt.Registry | None
    _options: dict[str, Any]

    def _store(self) -> pt.ShardedDirectory:
        if self._directory is None:
            raise ValueError(f"give {type(self).__name__} a directory, or pass checkpoint_id=")
        return pt.ShardedDirectory(self._directory, registry=self._registry, **self._options)

    def reset(self, checkpoint_id: Directory | None = None) -> None:
        """Use another directory from now on."""
        self._directory = checkpoint_id or self._directory

    @classmethod
    def validate_checkpoint_id(cls, checkpoint_id: Directory) -> bool:
        """Tell whether this is a path or a URL."""
        return isinstance(checkpoint_id, str | os.PathLike)

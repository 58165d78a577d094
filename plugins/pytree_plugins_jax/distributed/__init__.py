"""Save and load arrays that span processes. Every process makes every call, in the same order."""

from ._calls import Checkpoints, load, save, save_async

__all__ = ["Checkpoints", "load", "save", "save_async"]

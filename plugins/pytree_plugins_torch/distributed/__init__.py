"""Sharded checkpoints on `torch.distributed.checkpoint` (DCP), with no pickle on disk."""

from ._calls import load, save, save_async
from ._reading import PytreeLoadPlanner, PytreeReader
from ._steps import Checkpoints
from ._writing import PytreeSavePlanner, PytreeWriter

__all__ = [
    "Checkpoints",
    "PytreeLoadPlanner",
    "PytreeReader",
    "PytreeSavePlanner",
    "PytreeWriter",
    "load",
    "save",
    "save_async",
]

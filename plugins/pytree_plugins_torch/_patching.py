"""`patched`: replace `torch.save` and `torch.load` for as long as any block is open."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch.serialization import load as torch_load
from torch.serialization import save as torch_save

from . import _stand_ins
from ._options import Options


class _Block(NamedTuple):
    thread: int
    options: Options


_lock = threading.Lock()
_blocks: list[_Block] = []  # Oldest first. Those of different threads can end in any order.
_replaced: dict[tuple[Any, str], Any] = {}


@contextmanager
def patched(**options: Any) -> Iterator[None]:
    """Make `torch.save` and `torch.load` write and read pytree-plugins files, within a block.

    `torch.load` gives any other file to torch's own loader, always with `weights_only=True`.
    Blocks nest, and apply to every thread of the process. A name that was bound earlier, as by
    `from torch import save`, is still torch's own function.

    Args:
        options: Options of `pytree_plugins.save` and `pytree_plugins.load`, such as `trust=`. Each
            goes to the calls that take it. An inner block inherits none.

    Examples:
        >>> import torch, pytree_plugins as pt, pytree_plugins_torch
        >>> with pytree_plugins_torch.patched():
        ...     torch.save({"w": torch.ones(2)}, "model.pt")
        >>> pt.load("model.pt")
        {'w': tensor([1., 1.])}
    """
    block = _Block(threading.get_ident(), Options(options))
    try:
        _open(block)
        yield
    finally:
        _close(block)


def _open(block: _Block) -> None:
    with _lock:
        _blocks.append(block)
        for module in (torch, torch.serialization):
            for name, function in (("save", _save), ("load", _load)):
                _replaced.setdefault((module, name), getattr(module, name))
                setattr(module, name, function)


def _close(block: _Block) -> None:
    with _lock:
        _blocks[:] = [other for other in _blocks if other is not block]
        while _replaced and not _blocks:
            (module, name), function = _replaced.popitem()
            setattr(module, name, function)


def _current() -> Options | None:
    """Return the options of this thread's innermost block, or else of the newest of all."""
    blocks = _blocks.copy()
    candidates = [block for block in blocks if block.thread == threading.get_ident()] or blocks
    return candidates[-1].options if candidates else None


# A module imported within a block can keep these two, so they look for a block at each call.
def _save(*args: Any, **kwargs: Any) -> None:
    if (options := _current()) is None:
        return torch_save(*args, **kwargs)
    return _stand_ins.save(options, *args, **kwargs)


def _load(*args: Any, **kwargs: Any) -> Any:
    if (options := _current()) is None:
        return torch_load(*args, **kwargs)
    return _stand_ins.load(options, *args, **kwargs)

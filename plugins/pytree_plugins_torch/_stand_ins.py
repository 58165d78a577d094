"""What `torch.save` and `torch.load` do within `patched`. The parameters have torch's names."""

import os
import pickle
import re
from typing import Any

import torch
from torch.serialization import DEFAULT_PROTOCOL
from torch.serialization import load as torch_load
from torch.serialization import save as torch_save

import pytree_plugins as pt

from ._internals import is_skipping_data
from ._map_location import MapLocation
from ._options import Options

_MARKER = b"\x94\xaepytree-plugins"
_REFUSED = (
    "This file is a pickle that torch's restricted loader refuses{}, and within "
    "pytree_plugins_torch.patched no other loader is used. Allow the file's classes with "
    "torch.serialization.safe_globals, or convert it with `pytree-plugins convert SOURCE TARGET`."
)


def save(
    options: Options,
    /,
    obj: object,
    f: Any,
    pickle_module: Any = pickle,
    pickle_protocol: int = DEFAULT_PROTOCOL,
    _use_new_zipfile_serialization: bool = True,
    _disable_byteorder_record: bool = False,
) -> None:
    """Write our format. The arguments after `f` only tune a pickle, so they change nothing."""
    is_storage = isinstance(obj, torch.UntypedStorage | torch.TypedStorage)
    if is_storage and not _use_new_zipfile_serialization and hasattr(f, "write"):
        # `pickle.dumps(tensor)` makes this call, and its reader may be outside any block.
        torch_save(obj, f, pickle_module, pickle_protocol, _use_new_zipfile_serialization=False)
    elif is_skipping_data():
        raise pt.UnsupportedTypeError(
            "torch.serialization.skip_data() asks for a file without the tensors' bytes, which "
            "this format cannot hold; call torch.save outside pytree_plugins_torch.patched"
        )
    else:
        pt.save(obj, f, **options.saving)


def load(
    options: Options,
    /,
    f: Any,
    map_location: MapLocation = None,
    pickle_module: Any = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
    **pickle_load_args: Any,
) -> Any:
    """Read our format, and leave any other to torch's restricted loader."""
    if not _is_for_torch(f):
        if mmap is None:
            # torch imports this on first use too, and it would add 2 ms to every first load.
            from torch.utils.serialization import config

            mmap = options.loading.get("mmap", config.load.mmap)
        return options.load(f, map_location, mmap=mmap)
    try:
        return torch_load(f, map_location, weights_only=True, mmap=mmap, **pickle_load_args)  # type: ignore[arg-type]
    except pickle.UnpicklingError as error:
        # torch's own message advises weights_only=False, so only its cause is kept.
        found = re.search(r"WeightsUnpickler error: *\s*(.*?)(\. |\n|$)", str(error))
        raise pickle.UnpicklingError(_REFUSED.format(f" ({found[1]})" if found else "")) from None


def _is_for_torch(source: Any) -> bool:
    """Tell whether torch can open a source, and it is not ours. A URL or a stream is left to us."""
    if isinstance(source, str | os.PathLike):
        if not os.path.isfile(source):
            return False
        with open(source, "rb") as file:
            start = file.read(len(_MARKER))
    else:
        try:
            source.seek(position := source.tell())
        except (AttributeError, OSError):
            return False
        start = source.read(len(_MARKER))
        source.seek(position)
    # A marker with a few wrong bytes counts as ours, so that the error says the file is damaged.
    return sum(a == b for a, b in zip(start, _MARKER, strict=False)) <= len(_MARKER) // 2

"""Read what `torch.save` wrote, in any of its three formats, onto the CPU."""

import io
import tarfile
import zipfile
from functools import partial
from typing import IO, Any

from .contents import Opening
from .lazy_arrays import with_lazy_arrays
from .libraries import need
from .unpickling import Reading

_MEMBERS_OF_TAR = {"sys_info", "pickle", "tensors", "storages"}


def is_torchs_tar(path: str) -> bool:
    """Tell whether a tar archive is a file of the first releases of torch."""
    with tarfile.open(path) as archive:
        members = archive.getmembers()
    # torch extracts the members, so a link among them could lead it to any file.
    return {m.name for m in members} == _MEMBERS_OF_TAR and all(m.isfile() for m in members)


def read_zip(path: str, opening: Opening) -> Any:
    """Read the format of torch 1.6 and later. The file is mapped, and its tensors are lazy."""
    # torch maps a file only by its path, and takes one that ends in .safetensors for that format.
    if not path.endswith(".safetensors") and _is_uncompressed(path):
        return with_lazy_arrays(_load(path, opening.run_pickle, mmap=True), opening.lazy)
    with open(path, "rb") as file:
        return with_lazy_arrays(_load(file, opening.run_pickle), opening.lazy)


def read_legacy(path: str, run_pickle: bool) -> Any:
    """Read the format of torch before 1.6: a few pickles, and then the tensors' bytes."""
    with open(path, "rb") as file:  # In a real file, torch would first look for a tar archive.
        return _load(io.BytesIO(file.read()), run_pickle)


def read_tar(path: str, run_pickle: bool) -> Any:
    """Read a file that `is_torchs_tar`."""
    with open(path, "rb") as file:
        return _load(file, run_pickle)


def _load(source: IO[bytes] | str, run_pickle: bool, mmap: bool = False) -> Any:
    if run_pickle:
        return need("torch").load(source, map_location="cpu", weights_only=False, mmap=mmap)
    reading = Reading()
    return reading.run(partial(reading.checked_torch, mmap=mmap), source)


def _is_uncompressed(path: str) -> bool:
    """Tell whether no zip tool has compressed the tensors, as torch would map them regardless."""
    with zipfile.ZipFile(path) as archive:
        return all(member.compress_type == zipfile.ZIP_STORED for member in archive.infolist())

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
    """Tell whether a tar archive is a checkpoint in the format of torch's first releases."""
    with tarfile.open(path) as archive:
        members = archive.getmembers()
    # Accept only regular members, because torch extracts them and a link could point to any file.
    return {m.name for m in members} == _MEMBERS_OF_TAR and all(m.isfile() for m in members)


def read_zip(path: str, opening: Opening) -> Any:
    """Read a file of torch 1.6 or later, with lazy tensors that are memory-mapped if possible."""
    # Memory-mapping needs a path, but torch would read a path that ends in `.safetensors` as
    # safetensors.
    if not path.endswith(".safetensors") and _is_uncompressed(path):
        return with_lazy_arrays(_load(path, opening.run_pickle, mmap=True), opening.lazy)
    with open(path, "rb") as file:
        return with_lazy_arrays(_load(file, opening.run_pickle), opening.lazy)


def read_legacy(path: str, run_pickle: bool) -> Any:
    """Read the format of torch before 1.6: a few pickles, and then the tensors' bytes."""
    # Pass the bytes in memory, because with a real file torch would first try to open a tar
    # archive.
    with open(path, "rb") as file:
        return _load(io.BytesIO(file.read()), run_pickle)


def read_tar(path: str, run_pickle: bool) -> Any:
    """Read a checkpoint in the tar format of torch's first releases."""
    with open(path, "rb") as file:
        return _load(file, run_pickle)


def _load(source: IO[bytes] | str, run_pickle: bool, mmap: bool = False) -> Any:
    if run_pickle:
        return need("torch").load(source, map_location="cpu", weights_only=False, mmap=mmap)
    reading = Reading()
    return reading.run(partial(reading.checked_torch, mmap=mmap), source)


def _is_uncompressed(path: str) -> bool:
    """Tell whether every member of a torch zip file is uncompressed.

    torch would memory-map compressed tensors incorrectly.
    """
    with zipfile.ZipFile(path) as archive:
        return all(member.compress_type == zipfile.ZIP_STORED for member in archive.infolist())

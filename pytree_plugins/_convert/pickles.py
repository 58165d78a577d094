"""Read the formats that are pickles or can hold them: pickle, joblib, torch, `.npy` and `.npz`."""

import pickle
import zipfile
from typing import IO, Any

from .libraries import ConversionError, need
from .unpickling import Reading

_CHUNK_BYTES = 1 << 20
_JOBLIBS_MODULE = b"joblib.numpy_pickle"


def read_pickle(path: str, run_pickle: bool) -> Any:
    """Read a pickle, or a joblib file that is not compressed."""
    with open(path, "rb") as file:
        if not run_pickle:
            reading = Reading()
            return _only(reading.run(reading.pickle, file), file)
        loader = need("joblib") if _mentions_joblib(file) else pickle
        return _only(loader.load(file), file)


def _mentions_joblib(file: IO[bytes]) -> bool:
    seen = b""
    while _JOBLIBS_MODULE not in seen and (chunk := file.read(_CHUNK_BYTES)):
        seen = seen[-len(_JOBLIBS_MODULE) :] + chunk
    file.seek(0)
    return _JOBLIBS_MODULE in seen


def _only(value: Any, file: IO[bytes]) -> Any:
    if file.read(1):
        raise ConversionError(
            "more follows the first value in this file, and would be lost; read the values "
            "yourself, and pass a list of them to pt.save"
        )
    return value


def read_torch(path: str, run_pickle: bool) -> Any:
    """Read what `torch.save` wrote, onto the CPU."""
    with open(path, "rb") as file:  # Given a path, torch goes by its suffix.
        if run_pickle:
            return need("torch").load(file, map_location="cpu", weights_only=False)
        reading = Reading()
        return reading.run(reading.torch, file)


def read_npy(path: str, run_pickle: bool) -> Any:
    """Read one array."""
    with open(path, "rb") as file:
        return _only(_array(file, run_pickle), file)


def read_npz(path: str, run_pickle: bool) -> Any:
    """Read arrays by name."""
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            with archive.open(name) as member:
                is_array = name.endswith(".npy")
                arrays[name.removesuffix(".npy")] = (
                    _array(member, run_pickle) if is_array else member.read()
                )
    return arrays


def _array(file: IO[bytes], run_pickle: bool) -> Any:
    try:
        return need("numpy.lib.format").read_array(file, allow_pickle=run_pickle)
    except ValueError as error:
        if "Object arrays" not in str(error):
            raise
    reading = Reading()  # The header has been read, and a pickle follows.
    return reading.run(reading.pickle, file)

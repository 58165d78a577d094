"""Read the formats that are pickles: pickle and joblib."""

import pickle
from typing import IO, Any

from .libraries import ConversionError, need
from .unpickling import Reading

_CHUNK_BYTES = 1 << 20


def read_pickle(path: str, run_pickle: bool) -> Any:
    """Read a pickle, or a joblib file that is not compressed."""
    with open(path, "rb") as file:
        if not run_pickle:
            reading = Reading()
            return only(reading.run(reading.pickle, file), file)
        if _mentions(file, b"joblib.numpy_pickle"):
            if _mentions(file, b"NDArrayWrapper"):
                return read_old_joblib(path, run_pickle)
            return only(need("joblib").load(file), file)
        # Use pandas' own loader for pandas objects, as only it knows the class names of older
        # releases.
        is_pandas = _mentions(file, b"pandas.core.")
        return only(need("pandas").read_pickle(file) if is_pandas else pickle.load(file), file)


def read_old_joblib(path: str, run_pickle: bool) -> Any:
    """Read a file from joblib older than 0.10, which kept each array in a separate file."""
    if not run_pickle:
        raise ConversionError(
            "only joblib itself reads a file of joblib before 0.10, and that runs the file's code. "
            "If you vouch for the file, pass --run-pickle (run_pickle=True)"
        )
    # Pass the path: given a file object, joblib would look for the array files in the working
    # directory.
    return need("joblib").load(path)


def _mentions(file: IO[bytes], text: bytes) -> bool:
    seen = b""
    while text not in seen and (chunk := file.read(_CHUNK_BYTES)):
        seen = seen[-len(text) :] + chunk
    file.seek(0)
    return text in seen


def only(value: Any, file: IO[bytes]) -> Any:
    """Return `value`, after checking that `file` has no unread data that would be lost."""
    if file.read(1):
        raise ConversionError(
            "more follows the first value in this file, and would be lost; read the values "
            "yourself, and pass a list of them to pt.save"
        )
    return value

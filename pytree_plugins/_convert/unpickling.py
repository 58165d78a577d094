"""Read a pickle, a joblib file or a torch file that names nothing but harmless globals.

This is the only user of `pickle._Unpickler`, the one in Python. The one in C does not let the
setting of state be checked.
"""

import enum
import io
import pickle
import sys
import zipfile
from collections.abc import Callable, Container
from types import ModuleType
from typing import IO, Any

from .._base.text import listing
from .._storage.foreign import UNREADABLE, sniff_zip
from . import harmless, pickled_arrays
from .libraries import ConversionError, need

_Base: Any = pickle._Unpickler


class _Absent:
    """A do-nothing stand-in for a refused global, so that reading goes on and finds them all."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        pass

    def _ignore(self, *arguments: Any) -> "_Absent":
        return self

    __call__ = __setstate__ = __setitem__ = append = extend = add = _ignore


class Reading:
    """Unpickles one file, which may hold several pickles, allowing only harmless globals.

    Args:
        also_harmless: The dotted names of further globals that the file's format is made of.
    """

    def __init__(self, also_harmless: Container[str] = ()) -> None:
        self._also_harmless = also_harmless
        self._needed: dict[str, None] = {}
        self._unpickler: Any = type("Unpickler", (_Unpickler,), {"reading": self})

    def run(self, read: Callable[[Any], Any], file: IO[bytes] | str) -> Any:
        """Return `read(file)`, or raise an error that lists the unsafe names in the pickle."""
        try:
            value = read(file)
        except harmless.NotHarmlessError as error:
            self._needed[str(error)] = None
        except Exception:
            if not self._needed:
                raise
        if self._needed:
            raise ConversionError(
                f"reading this file would run {listing(list(self._needed), 50)}. If you vouch for "
                "the file, pass --run-pickle (run_pickle=True), and --trust for its classes"
            )
        return value

    def find(self, module: str, name: str) -> Any:
        """Return a pickle's global if it is harmless, and otherwise an inert stand-in."""
        # A plain pickle stores a tensor as a nested `torch.save` file, which is also read with
        # restrictions.
        if (module, name) == ("torch.storage", "_load_from_bytes"):
            return lambda data: self.torch(io.BytesIO(data))
        if f"{module}.{name}" in self._also_harmless:
            return getattr(need(module), name)
        try:
            return harmless.find(module, name)
        except harmless.NotHarmlessError:
            self._needed[f"{module}.{name}"] = None
            return _Absent
        except ImportError:
            return need(module)

    def pickle(self, file: IO[bytes], **ignored: Any) -> Any:
        """Read one pickle from `file`, allowing only harmless globals."""
        return self._unpickler(file).load()

    def torch(self, file: IO[bytes]) -> Any:
        """Read the output of `torch.save` from `file`, allowing only harmless globals."""
        # Pass the bytes in memory, because with a real file torch would first try to open a tar
        # archive.
        data = io.BytesIO(file.read())
        # Refuse a TorchScript archive, which `torch.load` would hand to `torch.jit.load` to run.
        if data.read(2) == b"PK" and sniff_zip(zipfile.ZipFile(data).namelist()) == "torchscript":
            raise ConversionError(UNREADABLE["torchscript"])
        data.seek(0)
        return self.checked_torch(data)

    def checked_torch(self, file: IO[bytes] | str, mmap: bool = False) -> Any:
        """Call `torch.load` with the restricted unpickler, on a file that is not TorchScript."""
        module = ModuleType("harmless_pickle")
        vars(module).update(Unpickler=self._unpickler, load=self.pickle)
        return need("torch").load(file, "cpu", module, weights_only=False, mmap=mmap)


class _Unpickler(_Base):  # type: ignore[misc]
    reading: Reading
    dispatch = _Base.dispatch.copy()

    def __init__(self, file: IO[bytes], **ignored: Any) -> None:
        super().__init__(file)
        self._file = file

    def find_class(self, module: str, name: str) -> Any:
        return self.reading.find(module, name)

    def get_extension(self, code: int) -> None:
        raise pickle.UnpicklingError("it names a global by a number")

    def _decode_string(self, value: bytes) -> str | bytes:
        """Decode a Python 2 string as text if it is ASCII, and otherwise keep it as bytes."""
        return value.decode() if value.isascii() else value

    def load_build(self) -> None:
        target, state = self.stack[-2:]
        if type(target) is pickled_arrays.PendingDtype:
            self._replace(target, target.finished(state))
            return
        numpy = sys.modules.get("numpy")
        if numpy is not None and isinstance(target, numpy.ndarray):
            pickled_arrays.check_state(target, state)
        elif _is_shared_with_the_process(target) or (numpy and isinstance(target, numpy.dtype)):
            raise pickle.UnpicklingError(f"it would change a {type(target).__name__}")
        if type(target) is pickled_arrays.JoblibArray:
            vars(target).update(state)
            self._replace(target, target.read(self._file, lambda: self.reading.pickle(self._file)))
        else:
            super().load_build()

    dispatch[pickle.BUILD[0]] = load_build

    def _replace(self, old: Any, new: Any) -> None:
        """Replace the stand-in `old` with the real value `new` in the stack and the memo."""
        self.stack[-2:] = [new]
        for key in reversed(self.memo):
            if self.memo[key] is old:
                self.memo[key] = new
                return


def _is_shared_with_the_process(value: Any) -> bool:
    is_absent = type(value) is _Absent
    return not is_absent and (
        callable(value) or isinstance(value, enum.Enum | pickled_arrays.ArrayClass)
    )

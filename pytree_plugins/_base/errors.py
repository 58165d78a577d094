"""The library's errors."""

from collections.abc import Iterable
from functools import cache
from typing import Any, Self

from .keys import where
from .text import cause, printable


class PytreeError(Exception):
    """The base of every error of this library.

    `path` is the place in the tree, or `None` when the error concerns no single place.
    """

    path: tuple[Any, ...] | None = None

    def at(self, path: Iterable[Any]) -> Self:
        """Prepend the keys in `path` to the error's `path` attribute, and return the error."""
        self.path = (*path, *(self.path or ()))
        return self

    def __str__(self) -> str:
        message = "\n".join(map(printable, Exception.__str__(self).split("\n")))
        return message if self.path is None else f"at {where(self.path)}: {message}"


class UnsupportedTypeError(PytreeError, TypeError):
    """A value cannot be saved exactly."""


class UnknownTypeError(PytreeError, LookupError, ValueError):
    """A file holds a type for which no installed plugin, class or trusted name is available."""


class StructureError(PytreeError, ValueError):
    """Trees do not match, a key does not exist, or a tree contains itself."""


class FormatError(PytreeError, ValueError):
    """A file is of another format, or too new to read."""


class CorruptFileError(PytreeError, ValueError):
    """A file is damaged, cut short or invalid."""


class LimitError(PytreeError, ValueError):
    """A tree or a file is past one of the `Limits`."""


class PluginError(PytreeError, RuntimeError):
    """A plugin is broken, conflicts with another, or raised an exception."""


class StepExistsError(PytreeError, FileExistsError):
    """A save would overwrite a run's step, or go below steps that another training run saved."""


class ForeignFileError(FormatError):
    """A file does not start with this format's magic bytes, as opposed to being too new."""


class EmptyFileError(ForeignFileError, CorruptFileError):
    """A file has no bytes at all, so it counts both as cut short and as of an unknown format."""


class MissingFileError(CorruptFileError):
    """An index names a file that is not there."""


class CheckpointGoneError(PytreeError, FileNotFoundError):
    """An open checkpoint's other files are gone, as the checkpoint was deleted or replaced."""


class UnexpectedPayloadError(CorruptFileError):
    """A payload or a context failed a plugin's check with `expect`."""

    problem = ""


class NeedsCopyProtocolError(UnsupportedTypeError):
    """A class cannot be saved field by field, but could be saved as a trusted object."""


class BrokenAtSaveError(UnsupportedTypeError, PluginError):
    """An unsupported type that a broken plugin may have been meant to declare."""


class BrokenAtLoadError(UnknownTypeError, PluginError):
    """An unknown type that a broken plugin may have been meant to declare."""


# The names of Python's and of torch's out-of-memory errors.
_OUT_OF_MEMORY_NAMES = ("MemoryError", "OutOfMemoryError")


def _plugin_error(also: type | None, *arguments: object) -> PluginError:
    """Return a `PluginError`. If `also` is a class, the error is an instance of that class too."""
    return (PluginError if also is None else _plugin_error_class(also))(*arguments)


@cache
def _plugin_error_class(also: type) -> type[PluginError]:
    # Makes the error picklable, because the ranks of a distributed save send each other their
    # errors.
    def reduce(error: PluginError) -> tuple[Any, ...]:
        return _plugin_error, (also, *error.args), vars(error)

    return type(also.__name__, (PluginError, also), {"__reduce__": reduce})


def from_plugin(error: Exception, action: str, type_name: str) -> PytreeError:
    """Wrap a plugin's exception in a `PluginError`. A `PytreeError` is returned unchanged."""
    if isinstance(error, PytreeError):
        return error
    # Keep the class of an out-of-memory error, because a program may catch it and retry with a
    # smaller batch.
    kinds = (cls for cls in type(error).__mro__ if cls.__name__ in _OUT_OF_MEMORY_NAMES)
    wrapped = _plugin_error(next(kinds, None), f"could not {action} {type_name}: {cause(error)}")
    wrapped.__cause__ = error
    return wrapped


def from_encoder(error: Exception, action: str, type_name: str) -> PytreeError:
    """Return the error to raise when a plugin's flatten or encode function fails.

    No file is involved at that point, so a failed `expect` means that the value cannot be saved,
    and not that a file is corrupt.
    """
    if isinstance(error, UnexpectedPayloadError):
        return UnsupportedTypeError(
            f"cannot save this {type_name}, as a load would refuse it: {error.problem}"
        )
    return from_plugin(error, action, type_name)


def invalid(what: str) -> CorruptFileError:
    """Return the error for contents that pass their checksums but break the format's rules."""
    return CorruptFileError(f"the file is invalid: {what}")


def cycle(value: object) -> StructureError:
    """Return the error for a container that was reached from inside itself."""
    return StructureError(
        f"this {type(value).__name__} contains itself, and a tree has no cycles; "
        "keep such links as data (an index or a name) instead"
    )

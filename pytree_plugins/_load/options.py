"""The options of a load."""

from collections.abc import Callable, Iterable, Mapping
from types import EllipsisType
from typing import Any, Literal, NamedTuple, TypeAlias, TypedDict, TypeVar

from .._base.limits import Limits
from .._base.text import brief
from .._objects.trust import Trust, Trusted
from .._storage.writer import Progress
from .._types.registry import Registry

Rename: TypeAlias = Mapping[Any, Any] | Callable[[tuple[Any, ...]], Any]


class FileOptions(TypedDict, total=False):
    """The options that say how to open a file."""

    limits: Limits | None
    storage_options: Mapping[str, Any] | None


class ReadOptions(TypedDict, total=False):
    """The options that `load` and `load_into` share."""

    select: Any
    strict: bool
    cast: bool
    skip_mismatch: bool
    rename: Rename | None
    types: Iterable[type]
    trust: Trusted
    unknown: Literal["error", "keep"]
    registered_only: bool
    verify: bool
    progress: Progress | None
    registry: Registry | None


class ArrayOptions(ReadOptions, total=False):
    """The options that apply to an open file, except the template `like`."""

    arrays: str | None
    device: Any
    mmap: bool


class TreeOptions(ArrayOptions, total=False):
    """All the options of `load` that apply to a file that is already open."""

    like: Any


class LoadOptionsButLike(ArrayOptions, FileOptions, total=False):
    """All the options of `load` but `like`, for the overloads in which `like` decides the type."""


class LoadOptions(TreeOptions, FileOptions, total=False):
    """All the options of `load`, for the functions that pass them on."""


NoTemplate: TypeAlias = EllipsisType | None
"""The values of `like=` that say nothing about the result."""
Template = TypeVar("Template")


class FillOptions(ReadOptions, FileOptions, total=False):
    """All the options of `load_into`."""


class Request(NamedTuple):
    """The `TreeOptions` of one load, with their defaults. `load` documents them."""

    select: Any = ()
    like: Any = None
    strict: bool = True
    cast: bool = False
    skip_mismatch: bool = False
    rename: Rename | None = None
    types: tuple[type, ...] = ()
    trust: Trust = Trust()
    unknown: str = "error"
    registered_only: bool = False
    arrays: str | None = None
    device: Any = None
    mmap: bool = False
    verify: bool = True
    progress: Progress | None = None
    registry: Registry | None = None
    # Only `Reader.load` offers this option, because lazy arrays need the file to stay open.
    lazy: bool = False

    def is_plain(self) -> bool:
        """Tell whether the user passed none of the options that need the load's slower path.

        Those are `like`, `rename`, `cast`, `skip_mismatch`, `mmap` and `progress`.
        """
        shapes_it = self.like is not None or self.rename or self.cast or self.skip_mismatch
        return not (shapes_it or self.mmap or self.progress)

    def changed(self, options: Mapping[str, Any]) -> "Request":
        """Validate `options`, and return a copy of the load's settings that includes them."""
        if not TreeOptions.__optional_keys__.issuperset(options):
            unknown = sorted(options.keys() - TreeOptions.__optional_keys__)
            raise TypeError(f"{unknown} are not options of a load from an open file")
        if "types" in options:
            options = {**options, "types": _classes(options["types"])}
        if "trust" in options:
            options = {**options, "trust": Trust(options["trust"])}
        request = self._replace(**options)
        if request.unknown not in ("error", "keep"):
            raise ValueError(f"unknown= takes 'error' or 'keep', not {request.unknown!r}")
        if request.arrays is not None and not isinstance(request.arrays, str):
            raise TypeError(f"arrays= takes a framework's name, not {brief(request.arrays)}")
        rename = request.rename
        if not (rename is None or isinstance(rename, Mapping) or callable(rename)):
            raise TypeError(f"rename= takes a dict of paths or a function, not {brief(rename)}")
        return request


def _classes(types: Any) -> tuple[type, ...]:
    classes = (types,) if isinstance(types, type) else tuple(types)
    for cls in classes:
        if not isinstance(cls, type):
            raise TypeError(f"types= takes classes, not {brief(cls)}")
    return classes

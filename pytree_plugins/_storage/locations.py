"""Interpret what a user gives as a source or a target."""

import io
import os
import re
from collections.abc import Mapping
from typing import IO, Any, TypeAlias

from .._base.signals import deferring
from .places import FileObjectPlace, LocalPlace, NamedPlace, Place

Location: TypeAlias = str | os.PathLike[str] | IO[bytes] | io.IOBase | Place

# What `pathlib` and `os.path.normpath` make of a URL.
_MANGLED_URL = (
    r"(\w+::)*(s3a?|gs|gcs|az|abfss?|adl|https?|hdfs|webhdfs|dbfs|smb|s?ftp|ssh|hf|oss|oci|memory"
    r"|file):[/\\](?!/)"
)


def place_of(location: Any, storage_options: Mapping[str, Any] | None) -> Place:
    """Interpret a path, a URL or a file object."""
    if isinstance(location, Place):
        return location
    if isinstance(location, str | os.PathLike) or _is_universal_path(location):
        return named_place(location, storage_options)
    if hasattr(location, "read") or hasattr(location, "write"):
        return FileObjectPlace(location)
    hint = "; for the bytes of a file, use loads" if isinstance(location, bytes | bytearray) else ""
    hint = "; a save takes the tree first" if isinstance(location, dict | list | tuple) else hint
    raise TypeError(
        f"expected a path, a URL or a binary file object, not {type(location).__name__}{hint}"
    )


def named_place(location: Any, storage_options: Mapping[str, Any] | None) -> NamedPlace:
    """Interpret a path or a URL."""
    if isinstance(location, NamedPlace):
        return location
    if not isinstance(storage_options, Mapping | None):
        raise TypeError(f"storage_options= takes a dict, not {type(storage_options).__name__}")
    options = dict(storage_options or {})
    if _is_universal_path(location):
        name, options = str(location), {**location.storage_options, **options}
    else:
        name = os.fsdecode(location)
    scheme, separator, _ = name.partition("://")
    if separator and "/" not in scheme:
        return _url_place(name, options)
    if name.count(":") and (mangled := re.match(_MANGLED_URL, name)):
        raise ValueError(
            f"{mangled[0]}... is a URL that has lost a slash, as it does in a pathlib.Path; pass "
            "the URL as a string or a UPath. For a local folder of that name, give its whole path"
        )
    return LocalPlace(name)


def directory_place(location: Any, storage_options: Mapping[str, Any] | None) -> NamedPlace:
    """Interpret the path or the URL of a directory."""
    place = named_place(location, storage_options)
    # gcsfs takes the end of `gs://bucket/run#1` for a version of the object `run`.
    if not isinstance(place, LocalPlace) and re.search(r"#[0-9]+\Z", place.location):
        return named_place(place.location + "/", place.storage_options)
    return place


def _is_universal_path(location: Any) -> bool:
    """Tell whether this is a `upath.UPath` that is not local, without importing that package."""
    return bool(getattr(location, "protocol", "")) and hasattr(location, "storage_options")


@deferring
def _url_place(url: str, options: dict[str, Any]) -> NamedPlace:
    from .http import HttpPlace  # Slow to import, and most programs never need them.
    from .urls import UrlPlace

    place = (HttpPlace if url.startswith(("http://", "https://")) else UrlPlace)(url, options)
    return place.as_local() or place

"""Turn a user's source or target argument into a `Place`."""

import io
import os
import re
from collections.abc import Mapping
from typing import IO, Any, TypeAlias

from .._base.signals import deferring
from .places import FileObjectPlace, LocalPlace, NamedPlace, Place

Location: TypeAlias = str | os.PathLike[str] | IO[bytes] | io.IOBase | Place

# Matches a URL whose `//` has been collapsed by `pathlib` or `os.path.normpath`.
_MANGLED_URL = (
    r"(\w+::)*(s3a?|gs|gcs|az|abfss?|adl|https?|hdfs|webhdfs|dbfs|smb|s?ftp|ssh|hf|oss|oci|memory"
    r"|file):[/\\](?!/)"
)


def place_of(location: Any, storage_options: Mapping[str, Any] | None) -> Place:
    """Wrap a user's path, URL or file object in a common interface for reading and writing."""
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
    """Wrap a user's path or URL in a common interface for file operations."""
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
    """Wrap the path or URL of a directory in a common interface for file operations."""
    place = named_place(location, storage_options)
    # Add a slash, or gcsfs would read the `#1` in `gs://bucket/run#1` as a version number.
    if not isinstance(place, LocalPlace) and re.search(r"#[0-9]+\Z", place.location):
        return named_place(place.location + "/", place.storage_options)
    return place


def _is_universal_path(location: Any) -> bool:
    """Tell whether `location` is a remote `upath.UPath`, without importing that package."""
    return bool(getattr(location, "protocol", "")) and hasattr(location, "storage_options")


@deferring
def _url_place(url: str, options: dict[str, Any]) -> NamedPlace:
    from .http import HttpPlace  # Imported late, because most programs never use a URL.
    from .urls import UrlPlace

    place = (HttpPlace if url.startswith(("http://", "https://")) else UrlPlace)(url, options)
    return place.as_local() or place

"""The subcommands. Each takes the parsed options and returns the exit status."""

import json
import math
import textwrap
from argparse import Namespace
from typing import Any

from .._base.errors import CorruptFileError, PluginError
from .._base.keys import keystr, where
from .._base.placeholder import Placeholder
from .._base.text import brief, printable
from .._binaries import FORM
from .._convert import converting, neutral
from .._inspect import verifying
from .._inspect.summary import Summary, inspect
from .._load.opening import DamagedArraysError
from .._storage.urls import without_secrets
from .._trees.diff import tree_diff
from .._types.declarations import Family, Named
from .._types.discovery import ON_DEMAND, claims_of
from .._types.registry import Registry, catalog_of
from .terminal import progress_bar, say, width

_MOST_JSON_VALUES = 100_000


def _access(options: Namespace) -> dict[str, Any]:
    return {"limits": options.limits, "storage_options": options.storage_options}


def show(options: Namespace) -> int:
    """Print a file's tree."""
    registry = Registry(discover=bool(options.trust))
    summary = inspect(options.file, trust=options.trust, registry=registry, **_access(options))
    if options.json:
        print(json.dumps(_as_json(summary, options.depth), indent=1))
    else:
        print(summary.render(depth=options.depth, width=width()))
    return 0


def _as_json(summary: Summary, depth: int | None) -> dict[str, Any]:
    return {
        "file_bytes": summary.file_bytes,
        "uncompressed_bytes": summary.uncompressed_bytes,
        "metadata": _json_value(summary.metadata, [_MOST_JSON_VALUES], 0),
        "plugins": summary.plugins,
        "needs_trust": summary.needs_trust,
        "placeholders": [{"path": keystr(p), "what": what} for p, what in summary.placeholders],
        "items": [
            {
                "path": keystr(path),
                "type": item.type_name,
                "dtype": item.dtype,
                "shape": item.shape,
                "nbytes": item.nbytes,
                "preview": item.preview,
                "shared_with": None if item.shared_with is None else keystr(item.shared_with),
            }
            for item in summary.items
            if len(path := item.path) <= (math.inf if depth is None else depth)
        ],
    }


def _json_value(value: Any, budget: list[int], level: int) -> Any:
    """Return a value as JSON can hold it, with short texts for the rest."""
    budget[0] -= 1  # Shared containers could otherwise expand without bound.
    if type(value) in (dict, list, tuple) and budget[0] > 0 and level < 100:
        if type(value) is not dict:
            return [_json_value(item, budget, level + 1) for item in value]
        names = [key if type(key) is str else brief(key) for key in value]
        if len(set(names)) == len(names):
            return dict(zip(names, _json_value(list(value.values()), budget, level), strict=True))
    if isinstance(value, Placeholder) and type(value.context) in (int, float, bool):
        value = value.context if value.type_name.startswith(("numpy.", "ml_dtypes.")) else value
    if type(value) in (int, float):
        return value if abs(value) < 1e300 else brief(value)
    return value if value is None or type(value) in (str, bool) else brief(value)


def verify(options: Namespace) -> int:
    """Check a file, and name each damaged path."""
    try:
        with progress_bar("verifying") as progress:
            verifying.verify(options.file, progress=progress, **_access(options))
    except CorruptFileError as error:
        paths = error.paths if isinstance(error, DamagedArraysError) else ()
        say(str(error))
        for path in paths:
            say(f"damaged: {where(path)}")
        return 1
    say(f"{without_secrets(options.file)}: intact")
    return 0


def diff(options: Namespace) -> int:
    """Print where two files differ."""
    trees, registry = [], Registry(discover=bool(options.trust))  # Objects need real arrays.
    for name in (options.first, options.second):
        with progress_bar("reading") as progress:
            chosen = {"trust": options.trust, "registry": registry, **_access(options)}
            trees.append(neutral.load(name, progress=progress, **chosen))
    differences = tree_diff(*trees, rtol=options.rtol, atol=options.atol, registry=registry)
    for difference in differences:
        say(f"{difference}{neutral.largest_difference(difference.left, difference.right)}")
    return 1 if differences else 0


def convert(options: Namespace) -> int:
    """Read any known format by its content, and write the one that the target's suffix names."""
    chosen = {name: vars(options)[name] for name in ("run_pickle", "trust", "compress")}
    with progress_bar("converting") as progress:
        losses = converting.convert(
            options.source, options.target, progress=progress, **chosen, **_access(options)
        )
    for line in losses:
        say(line)
    say(f"wrote {without_secrets(options.target)}")
    return 0


def plugins(options: Namespace) -> int:
    """List the plugins, having imported each, and say whether the core is compiled."""
    registry = Registry()
    installed = registry.plugins(load=True)
    say(f"The core is {FORM}.")
    for plugin in installed:
        state, notes = plugin.state, [plugin.error] if plugin.error else []
        if state == "unused":
            notes.append(f"{plugin.name} is not installed")
        for claim in (claim for item in plugin.declarations for claim in claims_of(item)):
            try:
                catalog = catalog_of(registry)
                catalog.by_name(claim) if isinstance(claim, str) else catalog.by_class(claim)
            except PluginError as conflict:
                state, notes = "in conflict", [*notes, str(conflict)]
        names = [
            item.serialized_type_name + (" (family)" if isinstance(item, Family) else "")
            for item in plugin.declarations
            if isinstance(item, Named)
        ]
        when = "on demand" if plugin.group == ON_DEMAND else "always"
        say(f"{plugin.name}: {state}  [{plugin.distribution} {plugin.version}, {when}]")
        for text in filter(None, [*notes, ", ".join(names)]):
            indent = {"initial_indent": "    ", "subsequent_indent": "    "}
            print(textwrap.fill(printable(text), max(width(), 20), **indent))  # type: ignore[arg-type]
    return 0

"""The subcommands. Each takes the parsed options and returns the exit status."""

import json
import math
import os
import textwrap
from argparse import Namespace
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from typing import Any

from .._base.array import Array
from .._base.errors import CorruptFileError, PluginError, PytreeError
from .._base.keys import Part, keystr, where
from .._base.placeholder import Placeholder
from .._base.text import brief, listing, printable
from .._base.warn import warn
from .._binaries import FORM
from .._checkpoints.listing import steps_in, unfinished_steps
from .._convert import api, importing, neutral
from .._convert.contents import Contents
from .._convert.differences import largest_difference
from .._convert.flattening import flat_arrays
from .._convert.libraries import ConversionError
from .._inspect import verifying
from .._inspect.summary import Summary, inspect
from .._load.opening import DamagedArraysError
from .._save.prepared import PreparedSave
from .._storage.locations import named_place
from .._storage.places import LocalPlace, NamedPlace
from .._storage.urls import without_secrets
from .._trees.diff import tree_diff
from .._trees.nodes import Walker
from .._types.declarations import Family, Named
from .._types.discovery import ON_DEMAND, claims_of
from .._types.registry import Registry, catalog_of
from .terminal import complain_of, progress_bar, say, width

_MOST_JSON_VALUES = 100_000


def _place(name: str, options: Namespace) -> NamedPlace:
    return named_place(name, options.storage_options)


def show(options: Namespace) -> int:
    """Run the `show` subcommand, which prints an outline of a checkpoint.

    For a run's directory it lists the steps, and outlines the latest one.
    """
    registry, place = Registry(discover=bool(options.trust)), _place(options.file, options)
    steps = steps_in(place)
    place = [place, *steps.values()][-1]
    if _is_pipe(place) or importing.is_our_own(place):
        summary = inspect(place, trust=options.trust, registry=registry, limits=options.limits)
    else:
        summary = _summary_of_other_format(place, options)
    if options.json:
        shown = _as_json(summary, options.depth) | ({"steps": list(steps)} if steps else {})
        print(json.dumps(shown, indent=1))
        return 0
    if steps:
        say(f"steps: {', '.join(map(str, steps))}. This is {max(steps)}:")
    print(summary.render(depth=options.depth, width=width()))
    return 0


def _is_pipe(place: NamedPlace) -> bool:
    """Tell whether a source is a pipe, whose format cannot be detected without consuming it."""
    if not isinstance(place, LocalPlace):
        return False
    return not os.path.isfile(place.path) and not place.is_directory()


def _summary_of_other_format(place: NamedPlace, options: Namespace) -> Summary:
    """Summarize a checkpoint that another library wrote, without reading its arrays."""
    with importing.opened(place, False, limits=options.limits) as contents:
        chosen = {"metadata": contents.metadata, "trust": options.trust, "limits": options.limits}
        document = PreparedSave(contents.tree, **chosen).document()
    if contents.unread_weights:
        warn(f"not shown: {listing(list(contents.unread_weights))}")
    return Summary(document, None, options.trust, _bytes_at(place))


def _bytes_at(place: NamedPlace) -> int:
    """Return the size of a file, or of all the files in a directory and below it."""
    pending, total = [(place, place.is_directory())], 0
    for each, is_directory in pending:
        if is_directory:
            files, folders = each.listing()
            pending += [(each.child(name), False) for name in files]
            pending += [
                (each.child(name), True) for name in folders if not each.child(name).is_link()
            ]
        else:
            with each.reading() as source:
                total += source.size or 0
    return total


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
    """Convert a value into JSON's types, replacing anything else with a short description."""
    # Count every value against a budget, as shared containers could otherwise expand without bound.
    budget[0] -= 1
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
    """Run the `verify` subcommand, which checks files for damage and prints what it finds."""
    status = 0
    for name in options.files:
        place = _place(name, options)
        steps = steps_in(place)
        for each in steps.values() or [place]:
            status = max(status, _verify_one(each, options))
        for each in unfinished_steps(place) if steps else ():
            say(f"{each.name}: unfinished, so no load uses it")
    return status


def _verify_one(place: NamedPlace, options: Namespace) -> int:
    try:
        with progress_bar("verifying") as progress:
            verifying.verify(place, progress=progress, limits=options.limits)
    except CorruptFileError as error:
        say(str(error))
        for path in error.paths if isinstance(error, DamagedArraysError) else ():
            say(f"damaged: {where(path)}")
        return 1
    except BrokenPipeError:
        raise
    # Report the error and return a status, so that the remaining files are still checked.
    except (PytreeError, OSError) as error:
        return complain_of(error)
    say(f"{place.name}: intact")
    return 0


def diff(options: Namespace) -> int:
    """Print where two files differ, in their trees or their metadata."""
    # Load plugins only with `--trust`: a trusted class's `__setstate__` needs its framework's
    # arrays.
    registry = Registry(discover=bool(options.trust))
    chosen = {"trust": options.trust, "registry": registry, "limits": options.limits}
    compare = partial(tree_diff, rtol=options.rtol, atol=options.atol, registry=registry)
    with ExitStack() as stack, progress_bar("comparing") as progress:
        sides = [
            stack.enter_context(_opened(name, options, **chosen, progress=bar))
            for name, bar in ((options.first, progress), (options.second, None))
        ]
        kinds = {side.kind for side in sides}
        trees = [side.tree if kinds == {"pytree"} else _by_name(side) for side in sides]
        differences = compare(*trees)
        if len(kinds) == 1:
            found = compare(*(side.metadata for side in sides))
            differences += [each._replace(path=(Part("metadata"), *each.path)) for each in found]  # type: ignore[arg-type]
        lines = [f"{each}{largest_difference(each.left, each.right)}" for each in differences]
    for line in lines:
        say(line)
    return 1 if lines else 0


def _opened(name: str, options: Namespace, **chosen: Any) -> AbstractContextManager[Contents]:
    place = _place(name, options)
    if _is_pipe(place):
        return neutral.opened(place, **chosen)
    return importing.opened(place, False, **chosen)


def _by_name(side: Contents) -> dict[str, Array]:
    """Return a checkpoint's arrays under dotted names, as a safetensors file has them."""
    if not side.is_neutral:
        raise ConversionError(f"convert the {side.kind} file before you compare it")
    return dict(sorted(flat_arrays(side.tree, Walker(Registry(discover=False))).arrays.items()))


def convert(options: Namespace) -> int:
    """Run the `convert` subcommand, and print what the target format could not keep."""
    names = "select dtype format max_shard_size run_pickle trust compress limits storage_options"
    chosen = {name: vars(options)[name] for name in names.split()}
    with progress_bar("converting") as progress:
        losses = api.convert(options.source, options.target, progress=progress, **chosen)
    for line in losses:
        say(line)
    say(f"wrote {without_secrets(options.target)}")
    return 0


def plugins(options: Namespace) -> int:
    """Run the `plugins` subcommand, which imports each installed plugin and lists it."""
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

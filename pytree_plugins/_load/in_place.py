"""A load in place: the same stages, and then each array is copied into one that exists."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from .._base.array import Array
from .._base.errors import PytreeError, StructureError, from_plugin
from .._base.keys import KeyPath, bare, where
from .._base.text import class_name
from .._document.cycles import components, is_cycle
from .._document.stored import (
    KINDS,
    AnyArray,
    Container,
    Given,
    Stored,
    StoredArray,
    StoredNode,
    StoredSequence,
    StoredShards,
    as_array,
)
from .._document.traversal import holders_of, reachable
from .._trees.nodes import Walker, contents_of
from .._types.declarations import ArrayType
from .adapt.mismatch_report import MismatchReport
from .adapt.specs import Verdict, compare, spec_of
from .adapt.template_parts import classes_in
from .arrays.reading import read_arrays
from .checkpoint import OpenCheckpoint
from .matching import Match, Pair, Unread
from .options import Request
from .pipeline import Pipeline
from .resolve.conversions import Target
from .resolve.resolver import Resolver
from .subtree import Subtree


class _Fill(NamedTuple):
    """One of the state's arrays.

    Attributes:
        memory: Its device and its range of addresses, if known. Two with the same are tied.
        view: Its shape and strides within that.
    """

    path: KeyPath
    copy_in: Callable[[Any], object]
    target: Target
    source: Any
    memory: object
    view: object


def fill(state: Any, file: OpenCheckpoint, request: Request) -> Any:
    """Load into a state, having matched all of it first."""
    walker = Walker(request.registry)
    pipeline = Pipeline(file, request, classes_in(state, walker))
    tree = pipeline.select_and_rename(by_key=True)
    outline = _without_arrays(tree, pipeline.resolver)
    plan = pipeline.plan(outline, {}, pipeline.resolver, keep_code=True)
    stored = outline.value_in(pipeline.read_and_build(plan))
    match = Match(state, stored, walker, partial(spec_of, walker=walker))
    in_shards = (isinstance(getattr(p.stored, "stored", None), StoredShards) for p in match.pairs)
    if file.shards is None and any(in_shards):
        raise StructureError("the arrays lie in shard files; open their directory instead")
    fills = _checked_fills(match, request, walker, tree.path)
    _copy_arrays(fills, pipeline)
    match.apply()
    pipeline.reporter.finish()
    return match.result


def _without_arrays(tree: Subtree, resolver: Resolver) -> Subtree:
    """Put an `Unread` in place of each array that is a child. Plugins need the others now."""

    def children_of(stored: Any) -> Iterable[Any]:
        is_leaf = isinstance(stored, StoredNode) and resolver.is_opaque(stored.type)
        return stored.children if isinstance(stored, Container) and not is_leaf else ()

    parts = reachable([tree.root], children_of)
    results: dict[Stored, Any] = {
        part: Given(Unread(array)) for part in parts if (array := as_array(part)) is not None
    }
    holders = holders_of(results, parts, children_of)
    for group in components([tree.root], children_of) if tree.may_loop else ():
        if is_cycle(group, children_of) and group[-1] in holders:
            problem = "arrays within a cycle cannot be filled in place; use load, with like="
            raise tree.located(StructureError(problem), group[-1])
    for stored in parts:
        if stored in holders and stored not in results:
            children = [results.get(c, c) if type(c) in KINDS else c for c in stored.children]
            results[stored] = replace(stored, children=children)
    return tree._replace(root=results.get(tree.root, tree.root)) if results else tree


def _checked_fills(match: Match, request: Request, walker: Walker, prefix: KeyPath) -> list[_Fill]:
    """Return what to fill, or raise with all that is amiss."""
    findings, fills = MismatchReport("state", request.strict), []
    for path, stored, given in match.mismatches:
        findings.differ(where(prefix + path), stored, given)
    for pair in match.pairs:
        place, found = where(prefix + pair.path), pair.stored_spec
        verdict = compare(pair.given_spec, found.dtype, found.shape, request)
        if verdict not in (Verdict.SAME, Verdict.CAST):
            findings.add_array(verdict, place, found.dtype, found.shape, pair.given_spec)
            continue
        try:
            fills.append(_fill_of(pair._replace(path=prefix + pair.path), verdict, walker))
        except PytreeError as error:
            findings.mismatches.append(f"{place}: {error}")
    shared = [(prefix + first, prefix + second) for first, second in match.untied]
    findings.untied += [f"{where(a)} and {where(b)}" for a, b in (*_untied(fills), *shared)]
    for path in match.missing:
        findings.add_missing(where(prefix + path))
    for path in match.extra:
        findings.add_extra(where(prefix + path))
    findings.report()
    return fills


def _fill_of(pair: Pair, verdict: Verdict, walker: Walker) -> _Fill:
    given, stored = pair.given, pair.stored
    declaration = walker.declaration(type(given))
    if not isinstance(declaration, ArrayType) or declaration.filler is None:
        raise StructureError(
            f"a {class_name(type(given))} cannot be filled in place; use load, with like="
        )
    try:
        copy_in = declaration.filler(given)
        if verdict is Verdict.CAST:  # The framework must have the file's dtype too.
            empty = Array(pair.stored_spec.dtype, (0,), memoryview(bytearray()))
            declaration.from_array(empty, "cpu")
    except Exception as error:
        raise from_plugin(error, "fill", class_name(type(given)))
    contents = contents_of(given, declaration)
    is_dense = type(contents) is Array
    if isinstance(stored, Unread) != is_dense or not (is_dense or type(stored) is type(given)):
        raise StructureError("only one side has a plain, dense array")
    memory = view = None
    if is_dense and contents.address is not None and contents.nbytes:
        memory = (contents.device, *(contents.address + end for end in contents.bounds()))
        view = (contents.shape, contents.strides)
    dtype = pair.given_spec.dtype if verdict is Verdict.CAST else None
    return _Fill(
        pair.path, copy_in, Target(declaration.framework, "cpu", dtype), stored, memory, view
    )


def _untied(fills: list[_Fill]) -> Iterator[tuple[KeyPath, KeyPath]]:
    """Yield the places that are one array in the state, and two in the file."""
    firsts: dict[object, _Fill] = {}
    for one in fills:
        if one.memory is not None:
            first = firsts.setdefault(one.memory, one)
            if first is not one and not _are_tied_in_the_file(first, one):
                yield first.path, one.path


def _are_tied_in_the_file(first: _Fill, second: _Fill) -> bool:
    a, b = first.source.stored, second.source.stored
    if not (isinstance(a, StoredArray) and isinstance(b, StoredArray)):
        return bool(a == b)
    same_bytes = (a.buffer, a.offset + a.layout.low) == (b.buffer, b.offset + b.layout.low)
    return same_bytes and (first.view != second.view or a.layout.strides == b.layout.strides)


def _copy_arrays(fills: list[_Fill], pipeline: Pipeline) -> None:
    """Read a few arrays at a time. Each has been verified by the time it is copied."""
    sources: dict[tuple[AnyArray, Target], AnyArray] = {}  # One for each way that it is wanted.
    fills_of: dict[Stored, list[_Fill]] = {}
    for one in fills:
        if isinstance(one.source, Unread):
            stored = one.source.stored
            source = sources.setdefault((stored, one.target), replace(stored))
            fills_of.setdefault(source, []).append(one)
        else:
            _copy_in(one, one.source)
    targets = {source: target for (_, target), source in sources.items()}
    tree = Subtree(StoredSequence(list, list(targets)))
    try:
        plan = pipeline.plan(tree, targets, pipeline.resolver)
        arrays = read_arrays(pipeline.file, plan, pipeline.request, pipeline.reporter, briefly=True)
        for read, value in arrays:
            for one in fills_of[read]:
                _copy_in(one, value)
            del value  # Before the next is read.
    except PytreeError as error:
        if error.path and error.path not in {one.path for one in fills}:  # A position in `tree`.
            error.path = fills_of[tree.root.children[bare(error.path[0])]][0].path
        error.add_note("Some of the state's arrays may have been filled by now.")
        raise


def _copy_in(one: _Fill, value: Any) -> None:
    try:
        one.copy_in(value)
    except Exception as error:
        raise from_plugin(error, "fill", f"an array of {one.target.framework}").at(one.path)

"""`load_into`: match a state, try the whole load, and only then change the state.

A load in place is an ordinary load of an edited table. `StateMatcher` replaces each stored array by
an entry that stands for the state's own array, and marks each mutable container of the state as one
to refill. Trust and cycles need no code of their own here, but they meet as follows.

Take a state `{"trainer": trainer}`, where the trainer is a trusted object with a `__setstate__`,
a tensor `weights`, and a list `callbacks` whose items refer back to the trainer.

- **Trust** is settled by `plan`, before anything changes. Having an object in the state does not
  make its class trusted; the state's classes only help to find the class that a name stands for.
- **Cycles** are ordered by `_document/scheduling.py`, which makes the trainer and the list empty
  and fills them later. The builder then "makes" each marked container by emptying the state's own,
  so the callbacks refer to the caller's trainer, and not to a new one.
- **The trial** builds everything once on new containers, so that a `__setstate__` that raises does
  so before the state has changed. That trainer is thrown away, so its code must not get the
  caller's `weights`: `trial.py` gives it a copy of the file's array, or leaves it out of the trial.

Only after the trial are the arrays copied in, and the containers refilled.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import xxhash

from .._base.array import Array
from .._base.errors import PytreeError, StructureError, from_plugin
from .._base.geometry import c_strides
from .._base.keys import KeyPath, where
from .._base.text import class_name
from .._document.entries import Entry, add_entry, array_of, numbers_of
from .._document.layouts import AnyArray, ArrayLayout, StoredArray, StoredShards
from .._document.table import Shape
from .._document.wire import ARRAY
from .._save.overlaps import Extent, overlapping
from .._storage.memory import allocate
from .._trees.nodes import Walker, contents_of
from .._types.declarations import ArrayType
from .adapt.mismatch_report import MismatchReport
from .adapt.specs import Verdict, compare, spec_of
from .adapt.state_matcher import ArrayPair, StateMatcher
from .adapt.static_from_template import check_borrowed
from .adapt.template_parts import classes_in
from .arrays.reading import read_arrays
from .build import build
from .checkpoint import OpenCheckpoint
from .options import Request
from .pipeline import Pipeline
from .progress import ProgressReporter
from .resolve.conversions import Target
from .resolve.planning import Plan
from .resolve.resolver import Resolver
from .subtree import Subtree, value_of
from .trial import Copy, Trial, trial_of


class _Fill(NamedTuple):
    """An array in the caller's state, with what is needed to fill it from the file.

    Attributes:
        given: The array itself.
        stored: The file's entry for the array.
        copy_in: Copies a loaded array into it.
        source: The stored array; or for one that is not dense, the loaded value.
        memory: The memory layout of `given`, if it is a dense array.
    """

    path: KeyPath
    given: Any
    stored: Entry
    copy_in: Callable[[Any], object]
    target: Target
    source: Any
    memory: Array | None

    @property
    def holds_objects(self) -> bool:
        """Whether the array's elements are Python objects, as with NumPy's dtype `object`."""
        dtype = getattr(self.given, "dtype", None)
        return self.memory is None and getattr(dtype, "hasobject", False)


def fill(state: Any, file: OpenCheckpoint, request: Request) -> Any:
    """Load a checkpoint into `state` in place, on behalf of `load_into`.

    Any mismatch error is raised before `state` is changed.
    """
    walker = Walker(request.registry)
    pipeline = Pipeline(file, request, classes_in(state, walker))
    tree, report = pipeline.select_and_rename(by_key=True), MismatchReport("state", request.strict)
    array_spec = partial(spec_of, walker=walker)
    matcher = StateMatcher(tree, pipeline.resolver, pipeline.keys, report, array_spec)
    result = matcher.result(state)
    fills = list(_checked_fills(matcher.pairs, tree, pipeline, report))
    if not report.lines:
        _check_overlaps([one for one in fills if one.memory is not None], tree, pipeline, report)
    report.raise_or_warn()
    # An array of objects may hold a container that the state holds too, so it is built with the
    # rest of the state, and only then copied in.
    of_objects = [one for one in fills if one.holds_objects]
    fills = [one for one in fills if not one.holds_objects]
    roots = numbers_of([result.root, *(one.stored for one in of_objects)])
    planned = pipeline.plan(result, matcher.resolver, roots=roots)
    check_borrowed(matcher.borrowed, pipeline.build_aside, walker)
    other_arrays = list(read_arrays(file, planned, request, pipeline.reporter))
    copies = {id(f.given): Copy(f.source, f.target) for f in fills if f.memory is not None}
    _try(planned, trial_of(planned, roots, copies), other_arrays, pipeline, matcher.resolver)
    try:
        for one, value in _loaded(fills, tree, pipeline):
            _copy_in(one, value)
            del value  # Free this loaded array before the next one is read.
        built = build(planned, other_arrays, matcher.into)
        for one in of_objects:
            _copy_in(one, built[one.stored.number])
    except PytreeError as error:
        error.add_note("Some of the state may have been filled by now.")
        raise
    pipeline.reporter.finish()
    return value_of(planned.tree.root, built)


def _try(
    planned: Plan,
    trial: Trial | None,
    arrays: list[tuple[int, Any]],
    pipeline: Pipeline,
    resolver: Resolver,
) -> None:
    """Do a dry run on temporary containers, so that a failure leaves the user's data intact."""
    if trial is not None:
        planned = pipeline.plan(trial.tree, resolver, trial.targets, trial.roots)
        unread = planned._replace(arrays=[a for a in planned.arrays if a.number in trial.targets])
        unreported = ProgressReporter(None)
        arrays = [*arrays, *read_arrays(pipeline.file, unread, pipeline.request, unreported)]
    build(planned, arrays)


def _checked_fills(
    pairs: list[ArrayPair], tree: Subtree, pipeline: Pipeline, report: MismatchReport
) -> Iterator[_Fill]:
    """Check each of the user's arrays against the file, and yield those that can be filled."""
    walker = pipeline.resolver.walker
    spaces: dict[int, dict[Any, Any]] = {}
    for path, given, spec, stored in pairs:
        source: Any = array_of(stored)
        if type(source) is StoredShards and pipeline.file.shards is None:
            raise StructureError("the arrays lie in shard files; open their directory instead")
        # A sparse tensor or the like must be loaded before its shape is known.
        if source is None:
            planned = pipeline.plan(Subtree(stored.table, stored, path), pipeline.resolver)
            source = pipeline.read_and_build(planned)[stored.number]
        found: Any = source.layout if isinstance(source, AnyArray) else spec_of(source, walker)
        if found is None:
            report.add_line(path, "only the state has an array of one shape and dtype")
            continue
        verdict = compare(spec, found.dtype, found.shape, pipeline.request)
        if verdict not in (Verdict.SAME, Verdict.CAST):
            report.add_array(verdict, path, found.dtype, found.shape, spec)
            continue
        try:
            casts = (found.dtype, spec.dtype) if verdict is Verdict.CAST else None
            one = _fill_of(path, given, stored, source, casts, walker)
        except PytreeError as error:
            report.add_line(path, str(error))
            continue
        # This array does not expose its address, so detect sharing by the object's identity
        # instead.
        if one.memory is not None and one.memory.address is None:
            one.memory.shared = spaces.setdefault(id(given), {})
        yield one


def _fill_of(
    path: KeyPath,
    given: Any,
    stored: Entry,
    source: Any,
    casts: tuple[str, str] | None,
    walker: Walker,
) -> _Fill:
    declaration = walker.declaration(type(given))
    if not isinstance(declaration, ArrayType) or declaration.filler is None:
        raise StructureError(
            f"a {class_name(type(given))} cannot be filled in place; use load, with like="
        )
    try:
        copy_in = declaration.filler(given)
        # Fail now, before anything is changed, if the framework cannot represent the file's dtype.
        if casts:
            declaration.from_array(Array(casts[0], (0,), memoryview(bytearray())), "cpu")
    except Exception as error:
        raise from_plugin(error, "fill", class_name(type(given)))
    contents = contents_of(given, declaration)
    is_dense = type(contents) is Array
    if isinstance(source, AnyArray) != is_dense or not (is_dense or type(source) is type(given)):
        raise StructureError("only one side has a plain, dense array")
    target = Target(declaration.framework, "cpu", casts and casts[1])
    return _Fill(path, given, stored, copy_in, target, source, contents if is_dense else None)


def _check_overlaps(
    fills: list[Any], tree: Subtree, pipeline: Pipeline, report: MismatchReport
) -> None:
    """Report the user's arrays that share memory but would be loaded with different data."""
    memories = [one.memory for one in fills]
    layouts = [ArrayLayout(None, m.dtype, m.itemsize, m.shape, m.strides) for m in memories]
    for extents in overlapping(memories, layouts):
        group = [fills[index] for _, _, index in extents]
        starts = [start - layouts[index].low for start, _, index in extents]
        if not _overlap_alike_in_the_file(group, starts):
            for one in _overwritten(group, extents, starts, tree, pipeline):
                other = where(next(each.path for each in group if each is not one))
                report.add_line(
                    one.path,
                    f"it shares memory with {other} in the state, and the file has other values "
                    "for the two; untie them, or leave one out with strict=False",
                )


def _overlap_alike_in_the_file(group: list[Any], starts: list[int]) -> bool:
    """Tell whether arrays that overlap in memory overlap in the same way in the file.

    Only offsets and strides are compared, so no array is read.
    """
    copies, shifts = set(), set()
    for one, start in zip(group, starts, strict=True):
        source, layout, strides = one.source, one.source.layout, _strides(one.memory)
        place = (source.buffer, source.offset) if type(source) is StoredArray else (source, 0)
        copies.add((place, layout.dtype, _strides(layout), start, strides, one.target))
        is_bytewise = strides == _strides(layout) and one.target.dtype is None
        shifts.add((place[0], place[1] - start) if is_bytewise else object())
    return len(copies) == 1 or len(shifts) == 1


def _strides(array: Any) -> tuple[int, ...]:
    return tuple(array.strides or c_strides(array.shape, array.itemsize))


def _overwritten(
    group: list[Any], extents: list[Extent], starts: list[int], tree: Subtree, pipeline: Pipeline
) -> list[_Fill]:
    """Simulate loading arrays that share memory, and list those that end up with wrong values."""
    low = min(extent.start for extent in extents)
    scratch = allocate(max(extent.end for extent in extents) - low)
    offsets = {id(one): start - low for one, start in zip(group, starts, strict=True)}
    digests = {}
    for one, value in _loaded(group, tree, pipeline):
        loaded = contents_of(value, pipeline.resolver.walker.declaration(type(value)))
        loaded.copy_to((scratch, offsets[id(one)], _strides(one.memory)))
        digests[id(one)] = xxhash.xxh3_128_digest(loaded.contiguous())
    return [
        one
        for one, m in ((one, one.memory) for one in group)
        if digests[id(one)]
        != xxhash.xxh3_128_digest(
            Array(
                m.dtype, m.shape, scratch, m.strides, offsets[id(one)], m.itemsize, fields=m.fields
            ).contiguous()
        )
    ]


def _loaded(fills: list[_Fill], tree: Subtree, pipeline: Pipeline) -> Iterator[tuple[_Fill, Any]]:
    """Read and verify the arrays a few at a time, and yield each with its destination."""
    tree = tree.forked()
    # Caches reads, so a saved array is read once for each framework, device and dtype.
    sources: dict[tuple[AnyArray, Target], Entry] = {}
    fills_of: dict[int, list[_Fill]] = {}
    for one in fills:
        if one.memory is None:
            yield one, one.source
            continue
        if (key := (one.source, one.target)) not in sources:
            sources[key] = add_entry(tree.table, Shape(ARRAY), [one.source])
        fills_of.setdefault(sources[key].number, []).append(one)
    targets = {entry.number: target for (_, target), entry in sources.items()}
    tree = tree._replace(paths={number: each[0].path for number, each in fills_of.items()})
    planned = pipeline.plan(tree, pipeline.resolver, targets, list(targets))
    for number, value in read_arrays(
        pipeline.file, planned, pipeline.request, pipeline.reporter, briefly=True
    ):
        for one in fills_of[number]:
            yield one, value
        del value


def _copy_in(one: _Fill, value: Any) -> None:
    try:
        one.copy_in(value)
    except Exception as error:
        raise from_plugin(error, "fill", f"an array of {one.target.framework}").at(one.path)

"""`like=`: check a stored tree against a template, and take from it what the file lacks."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from numbers import Number
from typing import Any

from .._codec import wire
from .._codec.resolver import Resolver, Unknown
from .._codec.stored import (
    Entry,
    Given,
    StoredArray,
    Target,
    as_array,
    as_container,
    description,
    reachable,
)
from .._codec.walk import what_is
from .._model.array import ArraySpec, describe
from .._model.declarations import LeafType
from .._model.errors import PytreeError, StructureError
from .._model.keys import Key, bare, where
from .._model.scalars import CORE_TYPES, is_hashable
from .._model.text import brief, class_name, listing
from .._model.trampoline import Recursion, run
from .._trees.diff import match_keys
from .._trees.nodes import Node, Walker, attributes_of, keys_of
from .addressing import LiveKey
from .specs import accepts, is_array_like, spec_of
from .warn import warn

_CLASS_OF_KIND = {wire.LIST: list, wire.TUPLE: tuple, wire.DICT: dict}
_MOST_MISMATCHES_LISTED = 1000


def classes_in(template: Any, walker: Walker) -> list[type]:
    """Return every class that a template holds, or holds an instance of."""
    classes: dict[type, None] = {}
    seen: set[int] = set()
    pending = [template]
    for value in pending:
        if is_hashable(cls := value if isinstance(value, type) else type(value)):
            classes[cls] = None
        if walker.is_known_leaf(value) and not isinstance(value, set | frozenset):
            continue
        if id(value) not in seen:
            seen.add(id(value))
            if (opened := walker.open(value)) is not None:
                (_, _, keys, context, attributes), children = opened
                pending += [*children, *map(bare, keys), context, attributes]
            elif isinstance(value, set | frozenset):
                pending += value
    return [cls for cls in classes if cls not in CORE_TYPES]


class Fitting:
    """Fits the stored tree at `path` to a template."""

    def __init__(
        self, root: Any, strict: bool, resolver: Resolver, live_key: LiveKey, path: Sequence[Key]
    ) -> None:
        self._strict, self._resolver, self._live_key = strict, resolver, live_key
        self._walker = resolver.walker
        self._root, self._path = root, list(path)
        self._mismatches: list[str] = []
        self._missing: list[str] = []
        self._extra: list[str] = []
        self._unchecked: list[str] = []
        self._later: list[tuple[str, Entry, ArraySpec]] = []
        self._fitted: dict[tuple[int, int, bool], tuple[Any, Any]] = {}
        # Equal results are one object, so that what was shared in the file stays shared.
        self._results: dict[tuple[Any, ...], Any] = {}
        self._holds_code: set[Entry] = set()
        for entry in reachable([root])[0]:
            inner = (*entry.children, entry.context, entry.attributes)
            if entry.kind == wire.OMITTED or any(map(self._needs_code, inner)):
                self._holds_code.add(entry)

    def _needs_code(self, stored: Any) -> bool:
        return type(stored) is Entry and stored in self._holds_code

    def _mismatch(self, stored: Any, expected: str) -> Any:
        found = description(stored)
        self._mismatches.append(
            f"{where(self._path)}: the file has {found}, the template {expected}"
        )
        return stored

    def _given(self, value: Any) -> Any:
        return self._results.setdefault((Given, id(value)), Given(value))

    def _class_of(self, stored: Any) -> type | None:
        if type(stored) is not Entry:
            return type(stored)
        if stored.type is None or stored.kind == wire.CLASS:
            return _CLASS_OF_KIND.get(stored.kind, object)
        declaration = self._resolver.resolve(stored.type)
        return None if isinstance(declaration, Unknown) else declaration.cls

    def fit(self, template: Any) -> Any:
        """Return the stored tree with the template's code, devices and, unless strict, keys."""
        try:
            fitted = run(self._fit(self._root, template))
        except PytreeError as error:
            raise error.at(self._path)
        if self._mismatches:
            raise _mismatch_error(self._mismatches)
        if self._missing or self._extra:
            missing, extra = (
                listing(paths, 100) or "none" for paths in (self._missing, self._extra)
            )
            warn(
                f"the file does not match like=. Missing, so kept from the template: {missing}. "
                f"Extra, so dropped: {extra}"
            )
        return fitted

    def check_built(self, built: Mapping[Any, Any]) -> None:
        """Check the leaves, such as sparse arrays, whose shapes only their plugins can tell."""
        problems = self._unchecked + [
            f"{place}: the file has {describe(found.dtype, found.shape)}, "
            f"the template {describe(spec.dtype, spec.shape)}"
            for place, stored, spec in self._later
            if (found := spec_of(built.get(stored), self._walker))
            and not accepts(spec, found.dtype, found.shape)
        ]
        if problems:
            raise _mismatch_error(problems)

    def _fit(self, stored: Any, template: Any, only_code: bool = False) -> Recursion[Any]:
        """With `only_code`, as within a context, fill placeholders and check nothing."""
        if template is ... or (only_code and not self._needs_code(stored)):
            return stored
        if type(stored) is Entry and stored.kind == wire.OMITTED:
            return self._given(template)
        if type(stored) is Entry and stored.type is not None:
            self._resolver.offer(
                stored.type, template if stored.kind == wire.CLASS else type(template)
            )
        pair = (id(stored), id(template), only_code)
        if pair in self._fitted:
            return self._fitted[pair][0]
        entry, opened = as_container(stored), self._walker.open(template)
        if entry is None and opened is None:
            leaf = stored if only_code else self._fit_leaf(stored, template)
            return (yield self._fill_leaf(leaf, template)) if self._needs_code(stored) else leaf
        cls = self._class_of(stored)
        if entry is not None and opened is not None and cls is type(template):
            result = yield self._fit_container(stored, entry, *opened, only_code)
        elif only_code:
            result = stored
        elif cls is None and entry is not None:  # Better reported as unknown, unless it is kept.
            self._unchecked.append(f"{where(self._path)}: {description(stored)} is unknown here")
            result = stored
        else:
            spec = None if opened else spec_of(template, self._walker)
            expected = describe(spec.dtype, spec.shape) if spec else class_name(type(template))
            if cls is dict and isinstance(template, dict):
                expected += " (use dict(...) there)"
            result = self._mismatch(stored, expected)
        self._fitted[pair] = (result, template)
        return result

    def _fit_leaf(self, stored: Any, template: Any) -> Any:
        array, spec = as_array(stored), spec_of(template, self._walker)
        if array is not None:
            if spec is not None and accepts(spec, array.layout.dtype, array.layout.shape):
                return self._placed(stored, array, Target(spec.framework, spec.device))
            if spec is None and isinstance(template, Number) and not array.layout.shape:
                return stored
        elif spec is None or (
            not spec.shape and issubclass(self._class_of(stored) or object, Number)
        ):
            return stored
        elif (
            type(stored) is Entry
            and stored.kind == wire.LEAF
            and is_array_like(stored.type and self._resolver.resolve(stored.type))
        ):
            self._later.append((where(self._path), stored, spec))
            return stored
        return self._mismatch(stored, describe(spec.dtype, spec.shape) if spec else brief(template))

    def _placed(self, stored: Any, array: StoredArray, target: Target) -> Any:
        """Set where an array goes. It becomes two arrays only if it is wanted in two places."""
        if target == (None, None):
            return stored
        target = self._results.setdefault((Target, *target), target)
        array.target = array.target or target
        if array.target is target:
            return stored
        placed = self._results.setdefault(
            (array, id(target)),
            StoredArray(array.layout, array.buffer, array.offset, array.sharded, target),
        )
        return placed if stored is array else self._changed(stored, stored, context=placed)

    def _fill_leaf(self, stored: Entry, template: Any) -> Recursion[Any]:
        declaration, context = self._walker.declaration(type(template)), stored.context
        if declaration is None:
            return stored
        if isinstance(declaration, LeafType) and self._class_of(stored) is type(template):
            payload: Any = ...
            with suppress(Exception):  # Then the placeholder is left, and reported.
                payload = declaration.encode(template)
                if declaration.unordered:
                    payload = _by_description(context, payload)
            context = yield self._fit(context, payload, True)
        attributes = yield self._fit(stored.attributes, attributes_of(declaration, template), True)
        return self._changed(stored, stored, context=context, attributes=attributes)

    def _fit_container(
        self, stored: Any, entry: Entry, node: Node, wanted: Sequence[Any], only_code: bool
    ) -> Recursion[Any]:
        _, declaration, _, context, attributes = node
        ours, theirs = entry.keyed(map(self._live_key, entry.keys)), keys_of(node)
        matches = match_keys(ours, theirs, self._walker)
        # Each result as the position of its key in the template, its stored key, and its value.
        rows: list[tuple[int | None, Key, Any, Any]] = []
        for key, stored_key, child, match in zip(
            ours, entry.keys, entry.children, matches, strict=True
        ):
            self._path.append(key)
            if match is not None:
                rows.append(
                    (match, key, stored_key, (yield self._fit(child, wanted[match], only_code)))
                )
            elif only_code:
                rows.append((None, key, stored_key, child))
            else:
                self._unmatched(self._extra, "is in the file, but not in the template")
            self._path.pop()
        for match in () if only_code else sorted(set(range(len(theirs))).difference(matches)):
            key = theirs[match]
            self._path.append(key)
            self._unmatched(self._missing, "is in the template, but not in the file")
            self._path.pop()
            rows.append((match, key, self._given(bare(key)), self._given(wanted[match])))
        rekeyed = not only_code and (entry.moved or None in matches or len(rows) != len(ours))
        if rekeyed and declaration and declaration.unflatten:
            rows.sort(key=lambda row: row[0] or 0)  # Its context knows the keys, by position.
            context = self._given(context)
        else:
            context = yield self._fit(entry.context, context, True)
        changes: dict[str, Any] = {
            "children": [row[3] for row in rows],
            "keys": [row[2] for row in rows],
            "context": context,
            "attributes": (yield self._fit(entry.attributes, attributes, True)),
        }
        if rekeyed:
            kinds = "".join(wire.KIND_OF_KEY_CLASS[type(row[1])] for row in rows)
            changes |= {"key_kinds": kinds or "k", "moved": False}
        return self._changed(stored, entry, rekeyed, **changes)

    def _unmatched(self, paths: list[str], problem: str) -> None:
        if self._strict:
            self._mismatches.append(f"{where(self._path)} {problem}")
        else:
            paths.append(where(self._path))

    def _changed(self, stored: Any, entry: Entry, rekeyed: bool = False, **changes: Any) -> Any:
        """Return `stored` if the changes to its entry change nothing, or else a copy."""
        result = entry.changed(**changes)
        held = [(*map(id, e.children), id(e.context), id(e.attributes)) for e in (entry, result)]
        if held[0] == held[1] and not rekeyed:
            return stored
        keys = tuple(map(id, result.keys)) if rekeyed else ()
        return self._results.setdefault((id(stored), keys, *held[1]), (result, stored))[0]


def _mismatch_error(problems: list[str]) -> StructureError:
    lines = problems[:_MOST_MISMATCHES_LISTED]
    lines += [f"and {len(problems) - len(lines):,} more"] * (len(problems) > len(lines))
    return StructureError("the file does not match like=:\n  " + "\n  ".join(lines))


def _by_description(stored: Entry, items: list[Any]) -> list[Any]:
    """Line a set's items up with its stored ones, where a placeholder can mean only one of them."""
    described: dict[str, Any] = {}
    for item in items:
        described[what_is(item)] = ... if what_is(item) in described else item
    return [
        described.get(child.context, ...)
        if type(child) is Entry and child.kind == wire.OMITTED
        else ...
        for child in stored.children
    ]

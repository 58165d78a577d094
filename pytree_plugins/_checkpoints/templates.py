"""`like=`: check a stored tree against a template, and take from it what the file lacks."""

from collections.abc import Sequence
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
from .._model.array import Array, ArraySpec, describe
from .._model.declarations import ArrayType, LeafType
from .._model.errors import PytreeError, StructureError, from_plugin
from .._model.keys import Key, bare, where
from .._model.scalars import CORE_TYPES
from .._model.text import brief, class_name, listing
from .._model.trampoline import Recursion, run
from .._trees.diff import match_keys
from .._trees.nodes import Node, Walker, attributes_of, keys_of
from .addressing import LiveKey
from .warn import warn

_CLASS_OF_KIND = {wire.LIST: list, wire.TUPLE: tuple, wire.DICT: dict}
_MOST_MISMATCHES_LISTED = 1000


def classes_in(template: Any, walker: Walker) -> list[type]:
    """Return every class that a template holds, or holds an instance of."""
    classes: dict[type, None] = {}
    seen: set[int] = set()
    pending = [template]
    for value in pending:
        classes[value if isinstance(value, type) else type(value)] = None
        if type(value) in walker.leaf_classes and not isinstance(value, set | frozenset):
            continue
        if id(value) not in seen:
            seen.add(id(value))
            if (opened := walker.open(value)) is not None:
                (_, _, keys, context, attributes), children = opened
                pending += [*children, *map(bare, keys), context, attributes]
            elif isinstance(value, set | frozenset):
                pending += value
    return [cls for cls in classes if cls not in CORE_TYPES]


def fit(
    stored: Any,
    template: Any,
    *,
    strict: bool,
    resolver: Resolver,
    live_key: LiveKey,
    path: Sequence[Key],
) -> Any:
    """Return the stored tree with the template's code, devices and, unless strict, keys."""
    fitting = _Fitting(stored, strict, resolver, live_key, path)
    try:
        fitted = run(fitting.fit(stored, template))
    except PytreeError as error:
        raise error.at(fitting.path)
    if problems := fitting.mismatches:
        lines = problems[:_MOST_MISMATCHES_LISTED]
        lines += [f"and {len(problems) - len(lines):,} more"] * (len(problems) > len(lines))
        raise StructureError("the file does not match like=:\n  " + "\n  ".join(lines))
    if fitting.missing or fitting.extra:
        missing, extra = (
            listing(paths, 100) or "none" for paths in (fitting.missing, fitting.extra)
        )
        warn(
            f"the file does not match like=. Missing, so kept from the template: {missing}. "
            f"Extra, so dropped: {extra}"
        )
    return fitted


class _Fitting:
    def __init__(
        self, root: Any, strict: bool, resolver: Resolver, live_key: LiveKey, path: Sequence[Key]
    ) -> None:
        self._strict, self._resolver, self._live_key = strict, resolver, live_key
        self._walker = resolver.walker
        self.path = list(path)
        self.mismatches: list[str] = []
        self.missing: list[str] = []
        self.extra: list[str] = []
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
        self.mismatches.append(f"{where(self.path)}: the file has {found}, the template {expected}")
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

    def fit(self, stored: Any, template: Any, only_code: bool = False) -> Recursion[Any]:
        """With `only_code`, as within a context, fill placeholders and check nothing."""
        if template is ... or (only_code and not self._needs_code(stored)):
            return stored
        if type(stored) is Entry and stored.kind == wire.OMITTED:
            return self._given(template)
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
        elif only_code or (cls is None and entry is not None):  # Unknown types are reported later.
            result = stored
        else:
            spec = None if opened else self._spec(template)
            expected = describe(spec.dtype, spec.shape) if spec else class_name(type(template))
            result = self._mismatch(stored, expected)
        self._fitted[pair] = (result, template)
        return result

    def _spec(self, template: Any) -> ArraySpec | None:
        if isinstance(template, ArraySpec):
            return template
        if isinstance(template, Array):
            return ArraySpec(template.shape, template.dtype)
        declaration = self._walker.declaration(type(template))
        try:
            if isinstance(declaration, LeafType | ArrayType) and declaration.array_spec:
                return declaration.array_spec(template)
            if isinstance(declaration, ArrayType) and (array := declaration.to_array(template)):
                return ArraySpec(
                    array.shape, array.dtype, declaration.framework, array.device or "cpu"
                )
        except Exception as error:
            raise from_plugin(error, "describe", class_name(type(template)))
        return None

    def _fit_leaf(self, stored: Any, template: Any) -> Any:
        array, spec = as_array(stored), self._spec(template)
        if spec is None:
            if array is None or (isinstance(template, Number) and not array.layout.shape):
                return stored
            return self._mismatch(stored, brief(template))
        if array is None:
            if not spec.shape and issubclass(self._class_of(stored) or object, Number):
                return stored
        elif (
            spec.dtype in (None, array.layout.dtype)
            and len(spec.shape) == len(array.layout.shape)
            and all(n in (-1, m) for n, m in zip(spec.shape, array.layout.shape, strict=True))
        ):
            return self._placed(stored, array, Target(spec.framework, spec.device))
        return self._mismatch(stored, describe(spec.dtype, spec.shape))

    def _placed(self, stored: Any, array: StoredArray, target: Target) -> Any:
        target = self._results.setdefault((Target, *target), target)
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
            context = yield self.fit(context, payload, True)
        attributes = yield self.fit(stored.attributes, attributes_of(declaration, template), True)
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
            self.path.append(key)
            if match is not None:
                rows.append(
                    (match, key, stored_key, (yield self.fit(child, wanted[match], only_code)))
                )
            elif only_code:
                rows.append((None, key, stored_key, child))
            else:
                self._unmatched(self.extra, "is in the file, but not in the template")
            self.path.pop()
        for match in () if only_code else sorted(set(range(len(theirs))).difference(matches)):
            key = theirs[match]
            self.path.append(key)
            self._unmatched(self.missing, "is in the template, but not in the file")
            self.path.pop()
            rows.append((match, key, self._given(bare(key)), self._given(wanted[match])))
        rekeyed = entry.moved or not len(rows) == len(ours) == len(matches) - matches.count(None)
        if rekeyed and not only_code and declaration and declaration.unflatten:
            rows.sort(key=lambda row: row[0] or 0)  # Its context knows the keys, by position.
            context = self._given(context)
        else:
            context = yield self.fit(entry.context, context, True)
        changes = {
            "children": [row[3] for row in rows],
            "keys": [row[2] for row in rows],
            "context": context,
            "attributes": (yield self.fit(entry.attributes, attributes, True)),
        }
        if rekeyed and not only_code:
            kinds = "".join(wire.KIND_OF_KEY_CLASS[type(row[1])] for row in rows)
            entry = stored = entry.changed(key_kinds=kinds or "k", moved=False)
        return self._changed(stored, entry, **changes)

    def _unmatched(self, paths: list[str], problem: str) -> None:
        if self._strict:
            self.mismatches.append(f"{where(self.path)} {problem}")
        else:
            paths.append(where(self.path))

    def _changed(self, stored: Any, entry: Entry, **changes: Any) -> Any:
        """Return `stored` if the changes to its entry change nothing, or else a copy."""
        result = entry.changed(**changes)
        held = [(*map(id, e.children), id(e.context), id(e.attributes)) for e in (entry, result)]
        if held[0] == held[1]:
            return stored
        return self._results.setdefault((id(stored), *held[1]), (result, stored))[0]

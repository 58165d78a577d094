"""The stage for `like=`: check a stored tree against a template, and take what the file lacks."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from numbers import Number
from typing import Any, NamedTuple

from ..._base.array import ArraySpec, describe
from ..._base.errors import PytreeError
from ..._base.keys import Key, bare, where
from ..._base.text import brief, class_name, what_is
from ..._base.trampoline import Recursion, run
from ..._document.cycles import on_cycles, with_cycles_closed
from ..._document.labels import description
from ..._document.stored import (
    KINDS,
    AnyArray,
    Attributed,
    Container,
    Given,
    Omitted,
    Stored,
    StoredClass,
    StoredDict,
    StoredLeaf,
    StoredNode,
    StoredSequence,
    as_array,
    as_container,
)
from ..._document.traversal import holders_of, reachable
from ..._document.wire import KIND_OF_KEY_CLASS
from ..._objects.code import describe_omitted
from ..._objects.object_types import is_by_trust
from ..._trees.nodes import Node, attributes_of, keys_of
from ..._trust.finder import Unknown
from ..._types.declarations import LeafType
from ..options import Request
from ..resolve.conversions import AS_SAVED, Target
from ..resolve.resolver import Resolver
from ..subtree import Subtree
from .keys import KeyFinder
from .mismatch_report import MismatchReport
from .specs import Verdict, accepts, compare, is_array_like, spec_of
from .static_from_template import Borrowed
from .template_parts import match_template_keys, open_object


class _LaterCheck(NamedTuple):
    """A leaf, such as a sparse array, whose shape only its plugin can tell."""

    place: str
    stored: StoredLeaf
    spec: ArraySpec


class Fitted(NamedTuple):
    """A tree that has the template's code and, unless strict, its keys.

    Attributes:
        tree: That tree.
        targets: Where the template wants each array.
        resolver: One that knows which of the template's classes stand for which stored ones.
        later: The leaves to check once they are built.
        unchecked: Where the file has a node of an unknown type.
        borrowed: The untrusted data that the template has supplied.
    """

    tree: Subtree
    targets: Mapping[AnyArray, Target]
    resolver: Resolver
    later: Sequence[_LaterCheck] = ()
    unchecked: Sequence[str] = ()
    borrowed: Sequence[Borrowed] = ()

    def check_leaves(self, built: Mapping[Stored, Any]) -> None:
        """Raise for what could not be checked before it was built."""
        if not self.later and not self.unchecked:
            return
        findings = MismatchReport("template", mismatches=list(self.unchecked))
        for place, stored, spec in self.later:
            found = spec_of(built.get(stored), self.resolver.walker)
            if found is not None and not accepts(spec, found.dtype, found.shape):
                shapes = describe(found.dtype, found.shape), describe(spec.dtype, spec.shape)
                findings.differ(place, *shapes)
        findings.report()


def fit(tree: Subtree, request: Request, resolver: Resolver, keys: KeyFinder) -> Fitted:
    """Fit a tree to `request.like`, or raise with every mismatch."""
    if request.like is None:
        return Fitted(tree, {}, resolver)
    fitter = _Fitter(tree, request, resolver.copy(), keys)
    try:
        root = run(fitter.fit(tree.root, request.like))
    except PytreeError as error:
        raise error.at(fitter.path)
    fitter.findings.report()
    if tree.may_loop:
        root = with_cycles_closed(root, fitter.changed, on_cycles(tree.root))
    checks = fitter.later, fitter.unchecked, fitter.borrowed
    return Fitted(tree._replace(root=root), fitter.targets, fitter.resolver, *checks)


class _Row(NamedTuple):
    """A child of a fitted container."""

    template_position: int
    key: Key
    stored_key: Any
    child: Any


class _Fitter:
    def __init__(
        self, tree: Subtree, request: Request, resolver: Resolver, keys: KeyFinder
    ) -> None:
        self._request, self._keys, self._walker = request, keys, resolver.walker
        self.resolver, self.path = resolver, list(tree.path)
        self.findings = MismatchReport("template", request.strict)
        self.targets: dict[AnyArray, Target] = {}
        self.later: list[_LaterCheck] = []
        self.unchecked: list[str] = []
        # Each pair is fitted once. The template is kept, so that its id stays its own.
        self._fitted: dict[tuple[int, int, bool], tuple[Any, Any]] = {}
        # Equal results are one object, so that what was shared in the file stays shared.
        self._results: dict[tuple[Any, ...], Any] = {}
        self.borrowed: list[Borrowed] = []
        self.changed: dict[Any, Any] = {}  # What first became of each stored value that changed.
        self._open: set[int] = set()  # The ids of the containers that `path` leads through.
        self._may_loop, self._is_untrusted = tree.may_loop, cache(resolver.untrusted)
        parts = reachable([tree.root])
        self._holds_code = holders_of(filter(self._is_lacking, parts), parts)

    def _is_lacking(self, stored: Any) -> bool:
        """Tell whether the template has to supply a value: omitted code, or untrusted data."""
        if self.resolver.has_objects and isinstance(stored, StoredNode | StoredClass):
            return self._is_untrusted(stored.type) is not None
        return isinstance(stored, Omitted)

    def _needs_code(self, stored: Any) -> bool:
        return type(stored) in KINDS and stored in self._holds_code

    def _mismatch(self, stored: Any, expected: str) -> Any:
        self.findings.differ(where(self.path), description(stored), expected)
        return stored

    def _given(self, value: Any) -> Any:
        return self._results.setdefault((Given, id(value)), Given(value))

    def _class_of(self, stored: Any) -> type | None:
        """Return the class that a value will have; `None` if its type is unknown."""
        if isinstance(stored, StoredSequence | StoredDict):
            return stored.cls
        if isinstance(stored, StoredNode | StoredLeaf) and not self._is_object(stored):
            declaration = self.resolver.resolve(stored.type)
            return None if isinstance(declaration, Unknown) else declaration.cls
        return object if type(stored) in KINDS else type(stored)

    def _is_object(self, stored: Any) -> bool:
        is_typed = isinstance(stored, StoredNode | StoredLeaf) and is_by_trust(stored.type)
        return is_typed and self.resolver.is_opaque(stored.type)

    def _opened(self, stored: Any, template: Any) -> tuple[Node, Sequence[Any]] | None:
        """Open a template. An opaque node is a leaf, unless the file's value is of it too."""
        if not (isinstance(stored, StoredNode) and self.resolver.is_opaque(stored.type)):
            return self._walker.open(template)
        if self._is_object(stored):
            return open_object(stored, template)
        return self._walker.inside.open(template)

    def fit(self, stored: Any, template: Any, only_code: bool = False) -> Recursion[Any]:
        """With `only_code`, as within a context, fill placeholders and check nothing."""
        if template is ... or id(stored) in self._open:
            return stored
        if only_code and not self._needs_code(stored):
            return stored
        if isinstance(stored, Omitted):
            self.findings.compare_code(where(self.path), stored.description, template)
            return self._given(template)
        if isinstance(stored, StoredNode | StoredLeaf):
            self.resolver.offer(stored.type, type(template))
        elif isinstance(stored, StoredClass):
            self.resolver.offer(stored.type, template)
        pair = (id(stored), id(template), only_code)
        if pair in self._fitted:
            return self._fitted[pair][0]
        if only_code and self._is_lacking(stored):
            self.borrowed.append(
                Borrowed(Subtree(stored, tuple(self.path), self._may_loop), template)
            )
            self._fitted[pair] = (self._given(template), template)
            return self._given(template)
        container, opened = as_container(stored), self._opened(stored, template)
        if container is None and opened is None:
            leaf = stored if only_code else self._fit_leaf(stored, template)
            needs_code = self._needs_code(stored) and not isinstance(leaf, Given)
            return (yield self._fill_leaf(leaf, template)) if needs_code else leaf
        cls, result = self._class_of(stored), stored
        if container is not None and opened and (cls is type(template) or self._is_object(stored)):
            self._open.add(id(stored))
            result = yield self._fit_container(stored, container, *opened, only_code)
            self._open.remove(id(stored))
        elif only_code:
            pass
        elif cls is None and container is not None:  # Better reported as unknown, unless kept.
            self.unchecked.append(f"{where(self.path)}: {description(stored)} is unknown here")
        else:
            spec = None if opened else spec_of(template, self._walker)
            expected = describe(spec.dtype, spec.shape) if spec else class_name(type(template))
            if cls is dict and isinstance(template, dict):
                expected += " (use dict(...) there)"
            self._mismatch(stored, expected)
        self._fitted[pair] = (result, template)
        return result

    def _fit_leaf(self, stored: Any, template: Any) -> Any:
        array, spec = as_array(stored), spec_of(template, self._walker)
        if spec is None:
            if array is None or (isinstance(template, Number) and not array.layout.shape):
                return stored
            return self._mismatch(stored, brief(template))
        if array is not None:
            dtype, shape = array.layout.dtype, array.layout.shape
            verdict = compare(spec, dtype, shape, self._request)
            if verdict not in (Verdict.SAME, Verdict.CAST):
                self.findings.add_array(verdict, where(self.path), dtype, shape, spec)
                return self._given(template)
            cast_to = spec.dtype if verdict is Verdict.CAST else None
            return self._placed(stored, array, Target(spec.framework, spec.device, cast_to))
        if not spec.shape and issubclass(self._class_of(stored) or object, Number):
            return stored
        if isinstance(stored, StoredLeaf) and is_array_like(self.resolver.resolve(stored.type)):
            self.later.append(_LaterCheck(where(self.path), stored, spec))
            return stored
        return self._mismatch(stored, describe(spec.dtype, spec.shape))

    def _placed(self, stored: Any, array: AnyArray, target: Target) -> Any:
        """Note where an array goes. It becomes two arrays only if it is wanted in two ways."""
        if target == AS_SAVED:
            return stored
        target = self._results.setdefault((Target, *target), target)
        if self.targets.setdefault(array, target) is target:
            return stored
        twin = self._results.setdefault((array, id(target)), replace(array))
        self.targets[twin] = target
        return (
            twin if stored is array else self._changed(stored, stored, replace(stored, array=twin))
        )

    def _fill_leaf(self, stored: Any, template: Any) -> Recursion[Any]:
        """Fill the placeholders in a leaf's payload and attributes, or in an array's attributes."""
        declaration = self._walker.declaration(type(template))
        if declaration is None or not isinstance(stored, StoredLeaf | Attributed):
            return stored
        self._open.add(id(stored))
        attributes = yield self.fit(stored.attributes, attributes_of(declaration, template), True)
        filled = replace(stored, attributes=attributes)
        is_same_type = self._class_of(stored) is type(template)
        if isinstance(filled, StoredLeaf) and isinstance(declaration, LeafType) and is_same_type:
            payload: Any = ...
            with suppress(Exception):  # Then the placeholder is left, and reported.
                payload = declaration.encode(template)
                if declaration.unordered:
                    payload = _by_description(filled.payload, payload)
            filled = replace(filled, payload=(yield self.fit(filled.payload, payload, True)))
        self._open.remove(id(stored))
        return self._changed(stored, stored, filled)

    def _fit_container(
        self, stored: Any, container: Container, node: Node, wanted: Sequence[Any], only_code: bool
    ) -> Recursion[Any]:
        rows = yield from self._fit_children(container, keys_of(node), wanted, only_code)
        rekeyed = not only_code and (
            (isinstance(container, StoredNode) and container.moved)
            or len(rows) != len(container.children)
            or any(isinstance(row.stored_key, Given) for row in rows)
        )
        # Its context knows its keys, by position, so that has to be the template's too.
        by_position = rekeyed and node.declaration is not None and node.declaration.unflatten
        if by_position:
            rows.sort(key=lambda row: row.template_position)
        keys, children = [row.stored_key for row in rows], [row.child for row in rows]
        fitted: Container
        if isinstance(container, StoredSequence):
            fitted = StoredSequence(container.cls, children)
        elif isinstance(container, StoredNode):
            context = self._given(node.context)
            if not by_position:
                context = yield self.fit(container.context, node.context, True)
            attributes = yield self.fit(container.attributes, node.attributes, True)
            kinds = "".join(KIND_OF_KEY_CLASS[type(row.key)] for row in rows) or "k"
            moved = container.moved and not rekeyed
            fitted = StoredNode(container.type, keys, kinds, children, context, attributes, moved)
        else:
            fitted = StoredDict(keys, children)
        return self._changed(stored, container, fitted, rekeyed)

    def _fit_children(
        self, container: Container, theirs: Sequence[Key], wanted: Sequence[Any], only_code: bool
    ) -> Recursion[list[_Row]]:
        ours = container.keyed(map(self._keys.live, container.keys))
        matches = match_template_keys(ours, theirs, self._walker)
        rows = []
        for key, stored_key, child, match in zip(
            ours, container.keys, container.children, matches, strict=True
        ):
            self.path.append(key)
            if match is not None:
                fitted = yield self.fit(child, wanted[match], only_code)
                rows.append(_Row(match, key, stored_key, fitted))
            elif only_code:
                rows.append(_Row(0, key, stored_key, child))
            else:
                self.findings.add_extra(where(self.path))
            self.path.pop()
        for match in () if only_code else sorted(set(range(len(theirs))).difference(matches)):
            key = theirs[match]
            self.findings.add_missing(where([*self.path, key]))
            rows.append(_Row(match, key, self._given(bare(key)), self._given(wanted[match])))
        return rows

    def _changed(self, stored: Any, old: Stored, new: Stored, rekeyed: bool = False) -> Any:
        """Return `stored`, which `old` shows, if `new` has the same parts; or else `new`."""
        parts = tuple(map(id, new.parts()))
        if not rekeyed and parts == tuple(map(id, old.parts())):
            return stored
        new = self._results.setdefault((id(stored), *parts), (new, stored))[0]
        self.changed.setdefault(old, new)
        return new


def _by_description(stored: Container, items: list[Any]) -> list[Any]:
    """Line a set's items up with its stored ones, where a placeholder can mean only one of them."""
    described: dict[str, Any] = {}
    for item in items:
        for text in {what_is(item), describe_omitted(item)}:  # The first is in older files.
            described[text] = ... if text in described else item
    return [
        described.get(child.description, ...) if isinstance(child, Omitted) else ...
        for child in stored.children
    ]

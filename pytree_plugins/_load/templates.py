"""The stage for `like=`: check a stored tree against a template, and take what the file lacks."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Number
from typing import Any, NamedTuple

from .._document.labels import description
from .._document.stored import (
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
from .._document.traversal import reachable
from .._document.wire import KIND_OF_KEY_CLASS
from .._model.array import ArraySpec, describe
from .._model.declarations import LeafType
from .._model.errors import PytreeError
from .._model.keys import Key, bare, where
from .._model.scalars import CORE_TYPES, is_hashable
from .._model.text import brief, class_name, what_is
from .._model.trampoline import Recursion, run
from .._trees.diff import match_keys
from .._trees.nodes import Node, Walker, attributes_of, keys_of
from .findings import Findings
from .keys import KeyFinder
from .options import Request
from .recipes import AS_SAVED, Target
from .resolver import Resolver, Unknown
from .specs import Verdict, accepts, compare, is_array_like, spec_of
from .subtree import Subtree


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
    """

    tree: Subtree
    targets: Mapping[AnyArray, Target]
    resolver: Resolver
    later: Sequence[_LaterCheck] = ()
    unchecked: Sequence[str] = ()

    def check_leaves(self, built: Mapping[Stored, Any]) -> None:
        """Raise for what could not be checked before it was built."""
        if not self.later and not self.unchecked:
            return
        findings = Findings("template", mismatches=list(self.unchecked))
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
    fitted = tree._replace(root=root)
    return Fitted(fitted, fitter.targets, fitter.resolver, fitter.later, fitter.unchecked)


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
                node, children = opened
                pending += [*children, *map(bare, node.keys), node.context, node.attributes]
            elif isinstance(value, set | frozenset):
                pending += value
    return [cls for cls in classes if cls not in CORE_TYPES]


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
        self.findings = Findings("template", request.strict)
        self.targets: dict[AnyArray, Target] = {}
        self.later: list[_LaterCheck] = []
        self.unchecked: list[str] = []
        # Each pair is fitted once. The template is kept, so that its id stays its own.
        self._fitted: dict[tuple[int, int, bool], tuple[Any, Any]] = {}
        # Equal results are one object, so that what was shared in the file stays shared.
        self._results: dict[tuple[Any, ...], Any] = {}
        self._holds_code: set[Stored] = set()
        for stored in reachable([tree.root]):
            if isinstance(stored, Omitted) or (
                self._holds_code and any(map(self._needs_code, stored.parts()))
            ):
                self._holds_code.add(stored)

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
        if isinstance(stored, StoredNode | StoredLeaf):
            declaration = self.resolver.resolve(stored.type)
            return None if isinstance(declaration, Unknown) else declaration.cls
        return object if type(stored) in KINDS else type(stored)

    def fit(self, stored: Any, template: Any, only_code: bool = False) -> Recursion[Any]:
        """With `only_code`, as within a context, fill placeholders and check nothing."""
        if template is ... or (only_code and not self._needs_code(stored)):
            return stored
        if isinstance(stored, Omitted):
            if callable(template):
                self.findings.compare_code(where(self.path), stored.description, what_is(template))
            return self._given(template)
        if isinstance(stored, StoredNode | StoredLeaf):
            self.resolver.offer(stored.type, type(template))
        elif isinstance(stored, StoredClass):
            self.resolver.offer(stored.type, template)
        pair = (id(stored), id(template), only_code)
        if pair in self._fitted:
            return self._fitted[pair][0]
        container, opened = as_container(stored), self._walker.open(template)
        if container is None and opened is None:
            leaf = stored if only_code else self._fit_leaf(stored, template)
            needs_code = self._needs_code(stored) and not isinstance(leaf, Given)
            return (yield self._fill_leaf(leaf, template)) if needs_code else leaf
        cls, result = self._class_of(stored), stored
        if container is not None and opened is not None and cls is type(template):
            result = yield self._fit_container(stored, container, *opened, only_code)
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
        matches = match_keys(ours, theirs, self._walker)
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
        return self._results.setdefault((id(stored), *parts), (new, stored))[0]


def _by_description(stored: Container, items: list[Any]) -> list[Any]:
    """Line a set's items up with its stored ones, where a placeholder can mean only one of them."""
    described: dict[str, Any] = {}
    for item in items:
        described[what_is(item)] = ... if what_is(item) in described else item
    return [
        described.get(child.description, ...) if isinstance(child, Omitted) else ...
        for child in stored.children
    ]

"""The one matcher: it walks a stored tree beside the caller's, for `like=` and for `load_into`.

It pairs children by key, takes from the caller's tree what the file lacks, and notes every
difference. What to do with an array, and with a container that has matched, is up to a subclass.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any, NamedTuple, TypeAlias

from ..._base import trampoline
from ..._base.array import ArraySpec, describe
from ..._base.errors import PytreeError
from ..._base.keys import shortest_kinds, split_keys, wrap_keys
from ..._base.short_scalars import is_short_scalar
from ..._base.text import class_name, what_is
from ..._base.trampoline import Recursion
from ..._document import graph, wire
from ..._document.entries import (
    Entry,
    add_container,
    add_entry,
    add_live_value,
    is_container,
    kind_of,
    numbers_of,
)
from ..._document.labels import description
from ..._objects.code import describe_omitted
from ..._objects.object_types import is_by_trust
from ..._objects.redefinitions import is_same_class
from ..._trees.nodes import Node, attributes_of, keys_of
from ..._trust.finder import Unknown
from ..._types.declarations import LeafType
from ..resolve.resolver import Resolver
from ..subtree import Subtree
from .keys import KeyFinder
from .mismatch_report import MismatchReport
from .scalar_rows import ScalarRows, has_same_keys
from .specs import spec_of
from .static_from_template import Borrowed
from .template_parts import match_template_keys, open_object

_BUILTIN_CLASSES = {wire.LIST: list, wire.TUPLE: tuple, wire.DICT: dict}
_Matches: TypeAlias = list[int | None] | None


class _Pairing(NamedTuple):
    """A stored container, paired with the template's container at the same path.

    Attributes:
        stored: The stored container.
        keys: The stored container's bare keys, as live values.
        wanted: The children of the template's container.
        matches: For each stored child, its position in `wanted`. `None` if the keys are the same.
        keeps_keys: The result has the file's keys.
    """

    stored: Entry
    keys: Sequence[Any]
    wanted: list[Any]
    matches: _Matches
    keeps_keys: bool


class _Child(NamedTuple):
    """A child of a matched container. `position` is that of its key in the template."""

    position: int
    kind: str
    key: Any
    stored: Any


class Matcher:
    """Walks a stored tree beside a *template*: the `like=` tree, or the state of `load_into`.

    Attributes:
        tree: The stored tree, in a table that takes the matcher's new entries.
        resolver: A resolver that knows which of the template's classes stand for which stored ones.
        path: The path of the value now being matched.
        borrowed: The untrusted static data that the template has supplied.
        changed: Maps the number of each changed entry to the number of its first replacement.
        scalar_rows: Knows which children need no visit.
    """

    def __init__(
        self, tree: Subtree, resolver: Resolver, keys: KeyFinder, report: MismatchReport
    ) -> None:
        self.tree, self.resolver, self.report = tree.forked(), resolver.copy(), report
        self.table, self.walker, self._keys = self.tree.table, resolver.walker, keys
        self.path = list(tree.path)
        self.borrowed: list[Borrowed] = []
        self.changed: dict[int, int] = {}
        # Caches the result for each pair of entry and template value. It keeps the template value
        # alive, so that its id stays valid.
        self._matched: dict[tuple[int, int, bool], tuple[Any, Any]] = {}
        # Cache new entries, so that an object saved under two paths loads as one object.
        self._results: dict[object, Entry] = {}
        # The table indices of the containers between the root and the current value, to detect
        # cycles.
        self._on_path: set[int] = set()
        self.scalar_rows = ScalarRows(self.table)
        self._is_untrusted = cache(resolver.untrusted)
        self.marks = graph.reachable(self.table, numbers_of([tree.root]))
        lacking = [
            number
            for run, start, end in graph.stretches(self.table, self.marks)
            if self._is_lacking(run.shape) or _is_placement(run.shape)
            for number in range(start, end)
        ]
        self._incomplete = graph.holders_of(self.table, self.marks, lacking, self.table.refs_of)

    def match(self, template: Any) -> Any:
        """Compare the file's whole tree with the `like=` template, and return the tree to load."""
        try:
            return trampoline.run(self.fit(self.tree.root, template))
        except PytreeError as error:
            raise error.at(self.path)

    # Methods for a subclass to override.

    def fit_leaf(self, stored: Any, template: Any) -> Any:
        """Check a saved leaf against the template's leaf, and return the value to load.

        The result may be changed, for example so that an array is cast.
        """
        raise NotImplementedError

    def can_match(self, stored: Entry, template: Any) -> bool:
        """Tell whether a container in the file has the same class as its `like=` counterpart."""
        return is_same_class(self.class_of(stored), type(template)) or self.is_object(stored)

    def fit_other(self, stored: Any, template: Any, is_node: bool) -> Recursion[Any]:
        """Report a type mismatch between the file and the caller's tree at the current path.

        `is_node` says whether the template's value is a container.
        """
        spec = None if is_node else self.spec_of(template)
        expected = describe(spec.dtype, spec.shape) if spec else class_name(type(template))
        if kind_of(stored) == wire.DICT and isinstance(template, dict):
            expected += " (use dict(...) there)"
        self.report.differ(self.path, description(stored), expected)
        return stored
        yield

    def keys_may_differ(self, stored: Entry, template: Any) -> bool:
        """Tell whether to accept a saved container whose keys differ from those of `template`."""
        return False

    def finish(self, stored: Entry, template: Any, node: Node, fitted: Entry) -> Entry:
        """A hook for `Matcher` subclasses, called after a container's children are checked.

        The result is the value to load.
        """
        return fitted

    def spec_of(self, value: Any) -> ArraySpec | None:
        """Return the shape and dtype of an array in `like=`, or `None` for a non-array."""
        return spec_of(value, self.walker)

    # The walk.

    def fit(self, stored: Any, template: Any, fill_only: bool = False) -> Recursion[Any]:
        """Check a saved value against the corresponding part of the `like=` template.

        Return the value to load.

        With `fill_only`, as within a context, only supply what the file lacks, and check nothing.
        """
        if template is ... or (fill_only and not self.needs_template(stored)):
            return stored
        if not isinstance(stored, Entry):
            return (yield from self._fit_pair(stored, template, False))
        if stored.number in self._on_path:
            return stored
        if stored.kind == wire.OMITTED:
            self.report.compare_code(self.path, stored.value, template)
            return self.live(template)
        if stored.type is not None:
            cls = template if stored.kind == wire.CLASS else type(template)
            self.resolver.offer(stored.type, cls)
        pair = (stored.number, id(template), fill_only)
        if pair not in self._matched:
            self._on_path.add(stored.number)
            self._matched[pair] = (yield from self._fit_pair(stored, template, fill_only)), template
            self._on_path.remove(stored.number)
        return self._matched[pair][0]

    def _fit_pair(self, stored: Any, template: Any, fill_only: bool) -> Recursion[Any]:
        if fill_only and self._is_lacking(stored.shape):
            self.borrowed.append(Borrowed(Subtree(self.table, stored, tuple(self.path)), template))
            return self.live(template)
        if fill_only and _is_placement(stored.shape) and self.class_of(stored) is type(template):
            return self.live(template)
        opened = self.open_template(stored, template)
        if opened is None and not is_container(stored):
            leaf = stored if fill_only else self.fit_leaf(stored, template)
            needs_template = self.needs_template(stored) and kind_of(leaf) != wire.LIVE_VALUE
            return (yield self._fill_leaf(stored, leaf, template)) if needs_template else leaf
        if opened is not None and is_container(stored) and self.can_match(stored, template):
            return (yield self._fit_container(stored, template, *opened, fill_only))
        return stored if fill_only else (yield self.fit_other(stored, template, opened is not None))

    def open_template(self, stored: Any, template: Any) -> tuple[Node, Sequence[Any]] | None:
        """Return a template container's structure and children, or `None` if given a leaf.

        The template is the tree that the caller passed as `like=`.

        An opaque node is opened only if the stored value is opaque too.
        """
        if not (kind_of(stored) == wire.NODE and self.resolver.is_opaque(stored.type)):
            return self.walker.open(template)
        if self.is_object(stored):
            return open_object(stored, template)
        return self.walker.inside.open(template)

    def _fit_container(
        self, stored: Entry, template: Any, node: Node, wanted: Sequence[Any], fill_only: bool
    ) -> Recursion[Any]:
        keys, matches = self._pair_keys(stored, node)
        are_same = matches is None or (stored.size == len(wanted) and None not in matches)
        keeps_keys = are_same or fill_only or self.keys_may_differ(stored, template)
        # If two lists differ in length, their items cannot be paired, so skip comparing them.
        is_unaligned = keeps_keys and not are_same and stored.key_kinds == "i"
        pairing = _Pairing(stored, keys, list(wanted), matches, keeps_keys)
        changed = yield from self._fit_children(pairing, fill_only or is_unaligned)
        is_rekeyed = not keeps_keys or (stored.shape.is_renamed and not fill_only)
        children = self._children(pairing, node, changed) if changed or is_rekeyed else None
        # A context may describe children by position, so when the keys change, the template's
        # order and context are used.
        by_position = is_rekeyed and node.declaration is not None and node.declaration.unflatten
        if children and by_position:
            children.sort(key=lambda child: child.position)
        tail = []
        if stored.kind == wire.NODE:
            context = self.live(node.context) if by_position else stored.static
            tail.append(context if by_position else (yield self.fit(context, node.context, True)))
            tail.append((yield self.fit(stored.attributes, node.attributes, True)))
            is_same = _identities(tail) == _identities([stored.static, stored.attributes])
            if children is None and not is_same:
                children = self._children(pairing, node, changed)
        fitted = stored if children is None else self._rebuilt(stored, children, tail, is_rekeyed)
        return self.note_change(
            stored, fitted if fill_only else self.finish(stored, template, node, fitted)
        )

    def _pair_keys(self, stored: Entry, node: Node) -> tuple[Sequence[Any], _Matches]:
        """Return a saved container's keys, and each key's position in the `like=` container.

        The positions are `None` if both sides have the same keys in the same order.
        """
        builtin = "k" if node.cls is dict else "i", node.keys
        if has_same_keys(stored, *(split_keys(node.keys) if node.declaration else builtin)):
            return stored.keys, None
        keys = self._keys.live_keys(stored)
        ours = wrap_keys(stored.key_kinds, keys)
        return keys, match_template_keys(ours, keys_of(node), self.walker)

    def _fit_children(self, pairing: _Pairing, fill_only: bool) -> Recursion[dict[int, Any]]:
        """Match a saved container's children against the user's `like=` template.

        The result holds the children that had to be adapted, by position.
        """
        stored, keys, wanted, matches, keeps_keys = pairing
        changed = {}
        next_from = partial(self.scalar_rows.next_to_visit, stored, wanted, matches)
        position = -1
        while (position := next_from(position + 1, not fill_only)) < stored.size:
            self.path += wrap_keys(stored.key_kind(position), [keys[position]])
            if (match := position if matches is None else matches[position]) is not None:
                child = stored.child(position)
                fitted = yield self.fit(child, wanted[match], fill_only)
                if fitted is not child and not (isinstance(fitted, Entry) and fitted == child):
                    changed[position] = fitted
            elif not keeps_keys:
                self.report.add_extra(self.path)
            self.path.pop()
        return changed

    def _children(self, pairing: _Pairing, node: Node, changed: dict[int, Any]) -> list[_Child]:
        """List the children that a container will have once it is loaded.

        A key that `like=` has but the file lacks is reported as missing.
        """
        stored, _, wanted, matches, keeps_keys = pairing
        positions = range(stored.size) if matches is None else matches
        triples = zip(positions, stored.keys, stored.children, strict=True)
        children = [
            _Child(match or 0, stored.key_kind(position), key, changed.get(position, child))
            for position, (match, key, child) in enumerate(triples)
            if match is not None or keeps_keys
        ]
        theirs = () if keeps_keys else keys_of(node)
        for match in sorted(set(range(len(theirs))).difference(positions)):
            self.report.add_missing([*self.path, theirs[match]])
            kind, (plain,) = split_keys([theirs[match]])
            key = plain if is_short_scalar(plain) else self.live(plain)
            children.append(_Child(match, kind, key, self.live(wanted[match])))
        return children

    def _rebuilt(
        self, stored: Entry, children: list[_Child], tail: list[Any], is_rekeyed: bool
    ) -> Entry:
        keys, values = [child.key for child in children], [child.stored for child in children]
        key = (stored.number, *_identities([*keys, *values, *tail]))
        if key not in self._results:
            kinds = shortest_kinds("".join(child.kind for child in children))
            is_renamed = stored.shape.is_renamed and not is_rekeyed
            self._results[key] = add_container(
                self.table, stored.kind, keys, values, kinds, stored.type, tail, is_renamed
            )
        return self._results[key]

    def _fill_leaf(self, stored: Entry, leaf: Entry, template: Any) -> Recursion[Any]:
        """Fill in a leaf's unsaved parts, such as a function in a set, from the `like=` tree."""
        declaration = self.walker.declaration(type(template))
        if declaration is None or leaf.kind not in (wire.LEAF, wire.ATTRIBUTED):
            return leaf
        attributes = yield self.fit(leaf.attributes, attributes_of(declaration, template), True)
        static = leaf.static
        if isinstance(declaration, LeafType) and self.class_of(leaf) is type(template):
            payload: Any = ...
            # If the template's leaf cannot be encoded, the omitted value stays missing and is
            # reported later.
            with suppress(Exception):
                payload = declaration.encode(template)
                if declaration.unordered:
                    payload = _by_description(static, payload)
            static = yield self.fit(static, payload, True)
        return self.note_change(stored, self.with_parts(leaf, static, attributes))

    # Helpers, for subclasses too.

    def with_parts(self, entry: Entry, static: Any, attributes: Any) -> Entry:
        """Return a version of the saved leaf `entry` with `static` and `attributes` replaced.

        `static` is the data that the leaf's plugin stored, and `attributes` holds the instance's
        attributes.
        """
        identities = _identities([static, attributes])
        if identities == _identities([entry.static, entry.attributes]):
            return entry
        if (key := (entry.number, *identities)) not in self._results:
            self._results[key] = add_entry(self.table, entry.shape, [static, attributes])
        return self._results[key]

    def note_change(self, stored: Entry, result: Entry) -> Entry:
        """Record that `result` replaces the saved value `stored` in the loaded tree."""
        if result != stored:
            self.changed.setdefault(stored.number, result.number)
        return result

    def live(self, value: Any) -> Entry:
        """Add an entry that makes the load return the existing object `value`, not a copy."""
        if id(value) not in self._results:
            self._results[id(value)] = add_live_value(self.table, value)
        return self._results[id(value)]

    def class_of(self, stored: Any) -> type | None:
        """Return the class that a value in the file will load as, or `None` if that is unknown."""
        if not isinstance(stored, Entry):
            return type(stored)
        if stored.kind in (wire.NODE, wire.LEAF) and not self.is_object(stored):
            declaration = self.resolver.resolve(stored.type)
            return None if isinstance(declaration, Unknown) else declaration.cls
        return _BUILTIN_CLASSES.get(stored.kind, object)

    def is_object(self, stored: Any) -> bool:
        """Tell whether a value in the file is an object that no plugin handles."""
        is_typed = kind_of(stored) in (wire.NODE, wire.LEAF) and is_by_trust(stored.type)
        return is_typed and self.resolver.is_opaque(stored.type)

    def _is_lacking(self, shape: Any) -> bool:
        """Tell whether loading this kind of saved value requires a `like=` template.

        That is so for an omitted value, and for an object whose class is not trusted.
        """
        if self.resolver.has_objects and shape.kind in (wire.NODE, wire.CLASS):
            return self._is_untrusted(shape.type) is not None
        return bool(shape.kind == wire.OMITTED)

    def needs_template(self, stored: Any) -> bool:
        """Tell whether `like=` must supply a part of this value, such as an omitted function."""
        return isinstance(stored, Entry) and stored.number in self._incomplete


def _is_placement(shape: Any) -> bool:
    """Tell whether a saved value's type is `jax.placement`, which describes array sharding.

    `shape` holds the value's type information, not an array's dimensions.

    A template decides where each array goes, so such a leaf must come from the template too.
    """
    return bool(shape.kind == wire.LEAF and shape.type.name == "jax.placement")


def _identities(values: list[Any]) -> list[object]:
    """Return a key for each value, such that keys are equal only for the very same object.

    Integers are identified by value, because iterating over a `range` creates new ones each time.
    """
    return [
        value if isinstance(value, Entry) else (value,) if type(value) is int else id(value)
        for value in values
    ]


def _by_description(stored: Entry, items: list[Any]) -> list[Any]:
    """Find replacements in `items` for the functions that were left out of a saved set.

    `items` comes from `like=`, and the functions are matched by name.
    """
    described: dict[str, Any] = {}
    for item in items:
        # Older files describe an omitted item with `what_is`, and newer ones with
        # `describe_omitted`.
        for text in {what_is(item), describe_omitted(item)}:
            described[text] = ... if text in described else item
    return [
        described.get(child.value, ...) if kind_of(child) == wire.OMITTED else ...
        for child in stored.children
    ]

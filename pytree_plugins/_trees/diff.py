"""The comparison of trees."""

import struct
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

from .._base.ancestors import OPEN_IDS
from .._base.array import Array
from .._base.errors import PytreeError, UnsupportedTypeError
from .._base.keys import GetAttrKey, Key, KeyPath, bare, where
from .._base.locks import cached_property
from .._base.placeholder import NodePlaceholder, Placeholder, stored_type_of
from .._base.scalars import SCALARS, is_hashable
from .._base.text import brief, class_name
from .._base.trampoline import Recursion, run
from .._objects.redefinitions import current, is_same_class
from .._objects.reduction import reduce
from .._types.declarations import LeafType
from .._types.registry import Registry
from .lazy import LazyArray, source_of
from .nodes import Node, Walker, attributes_of, contents_of, is_ordinary, keys_of
from .numbers import Tolerance, array_difference
from .ordering import Ordering


class _Pair(NamedTuple):
    """The key under which a comparison of two values is cached."""

    left: int
    right: int
    is_quiet: bool
    is_exact: bool


class Difference(NamedTuple):
    """One place where two trees differ.

    Attributes:
        path: The place.
        reason: What differs, in words.
        left: The first tree's value there; `...` if it has none.
        right: The second tree's value there; `...` if it has none.
    """

    path: KeyPath
    reason: str
    left: Any
    right: Any

    def __str__(self) -> str:
        return f"{where(self.path)}: {self.reason}"

    def __repr__(self) -> str:
        return f"<Difference at {self}>"


def tree_diff(
    a: Any, b: Any, *, rtol: float = 0.0, atol: float = 0.0, registry: Registry | None = None
) -> list[Difference]:
    """List where two trees differ in type, keys, key order, attributes, dtype or bits.

    Ordinary objects are compared by their state, and cycles are followed. Sharing is not compared,
    and a difference in a shared container is listed once.

    Args:
        a: The first tree.
        b: The second.
        rtol: With either tolerance, floats and complex numbers agree, alone or in arrays, if
            `abs(a - b) <= atol + rtol * abs(b)`. Integers, keys and contexts stay exact.
        atol: See `rtol`.
        registry: The declarations to use instead of the default ones.

    Examples:
        >>> import pytree_plugins as pt
        >>> pt.tree_diff({"loss": 0.5, "step": 1}, {"loss": 0.5001, "step": 2}, rtol=1e-3)
        [<Difference at ['step']: 1 against 2>]
    """
    tolerance = Tolerance(rtol, atol) if rtol or atol else None
    walker = Walker(registry, looks_inside=True)
    comparison = Comparison(walker, opens_objects=True, tolerance=tolerance)
    token = OPEN_IDS.set(comparison.open_ids)
    try:
        run(comparison.compare(a, b))
    except PytreeError as error:
        raise error.at(comparison.path)
    finally:
        OPEN_IDS.reset(token)
    return comparison.differences


def same(a: Any, b: Any, walker: Walker) -> bool:
    """Tell whether two values are exactly the same."""
    if a is b:
        return True
    if type(a) in (str, int):
        return type(a) is type(b) and bool(a == b)
    return run(Comparison(walker).agree(a, b))


def match_keys(ours: Sequence[Key], theirs: Sequence[Key], walker: Walker) -> list[int | None]:
    """Return the position in `theirs` of each key in `ours`, or `None` for a missing key."""
    return run(Comparison(walker).match_keys(ours, theirs))


def describe_value(value: Any) -> str:
    """Name a value's type for a message."""
    return value.type_name if isinstance(value, Placeholder) else class_name(type(value))


class Comparison:
    """Compares two trees.

    Ordinary objects are compared with `==`, unless `opens_objects` is set.
    """

    def __init__(
        self, walker: Walker, *, opens_objects: bool = False, tolerance: Tolerance | None = None
    ) -> None:
        self.walker, self._opens_objects = walker, opens_objects
        self.path: list[Key] = []
        self.open_ids: set[int] = set()
        self.differences: list[Difference] = []
        self._quiet, self._tolerance = 0, tolerance
        # Caches the result for each pair of values. The result is `None` while the pair is being
        # compared.
        self._verdicts: dict[_Pair, bool | None] = {}
        # Keeps compared values alive, so that their ids in the cache stay valid.
        self._alive: list[Any] = []
        # Within a cycle, a pair is assumed to agree until it is shown not to. These results may
        # depend on that assumption.
        self._presumed: list[_Pair] = []

    @cached_property
    def _ordering(self) -> Ordering:
        return Ordering(self.walker, is_trusted=lambda cls: self._opens_objects)

    def _differ(self, reason: str, a: Any, b: Any, *keys: Key) -> bool:
        if not self._quiet:
            self.differences.append(Difference((*self.path, *keys), reason, a, b))
        return False

    def agree(self, a: Any, b: Any, tolerance: Tolerance | None = None) -> Recursion[bool]:
        """Tell whether two values are the same, without recording differences."""
        if a is b:
            return True
        outer, self._tolerance = self._tolerance, tolerance
        self._quiet += 1
        verdict: bool = yield self.compare(a, b)
        self._quiet -= 1
        self._tolerance = outer
        return verdict

    def match_keys(self, ours: Sequence[Key], theirs: Sequence[Key]) -> Recursion[list[int | None]]:
        """Return the position in `theirs` of each key in `ours`, or `None` for a missing key."""
        positions = {key: position for position, key in enumerate(theirs)}
        matches = [positions.pop(key, None) for key in ours]
        # Pair the leftover keys in order, so that NaN matches NaN although `==` is false.
        unmatched = (index for index, match in enumerate(matches) if match is None)
        for index, position in zip(unmatched, positions.values(), strict=False):
            mine, other = ours[index], theirs[position]
            if type(mine) is type(other) and (yield self.agree(bare(mine), bare(other))):
                matches[index] = position
        return matches

    def compare(self, a: Any, b: Any) -> Recursion[bool]:
        """Compare two values, and list what differs."""
        is_other_class = type(a) is not type(b) and not is_same_class(type(a), type(b))
        if is_other_class or (isinstance(a, Placeholder) and a.type_name != b.type_name):
            return self._differ(f"{describe_value(a)} against {describe_value(b)}", a, b)
        if type(a) is LazyArray and len(names := dict.fromkeys(_stored_names(a, b))) > 1:
            return self._differ(" against ".join(names), a, b)
        if self._tolerance and self._tolerance.accepts_numbers(a, b):
            return True
        if is_hashable(type(a)) and type(a) in SCALARS:
            equal = struct.pack("d", a) == struct.pack("d", b) if type(a) is float else a == b
            return equal or self._differ(f"{brief(a)} against {brief(b)}", a, b)
        pair = _Pair(id(a), id(b), bool(self._quiet), self._tolerance is None)
        if pair in self._verdicts:
            if (known := self._verdicts[pair]) is None:
                self._presumed.append(pair)
            return known is not False
        self._verdicts[pair], presumed_before = None, len(self._presumed)
        self._alive += (a, b)
        ours, theirs = self._open(a, b)
        is_leaf = ours is None or theirs is None
        verdict: bool
        if ours is None or theirs is None:
            verdict = a is b or (yield self._leaves(a, b))
        else:
            entered = {id(a), id(b)} - self.open_ids
            self.open_ids |= entered
            verdict = yield self._nodes(a, b, ours, theirs)
            self.open_ids -= entered
        if verdict and self._presumed:
            self._presumed.append(pair)
        while not verdict and len(self._presumed) > presumed_before:
            doubtful = self._presumed.pop()
            if doubtful.is_quiet and self._verdicts.get(doubtful):
                del self._verdicts[doubtful]
        self._verdicts[pair] = verdict
        if is_leaf and not (verdict or self._quiet):
            # Forget a differing leaf, so that the difference is listed at every path where the leaf
            # occurs.
            del self._verdicts[pair]
        return verdict

    def _open(self, *values: Any) -> list[tuple[Node, Sequence[Any]] | None]:
        cls = type(values[0])
        if self._opens_objects and values[0] is not values[1] and is_ordinary(cls, self.walker):
            with suppress(UnsupportedTypeError):
                nodes = [reduce(value).stored for value in values]
                if stored_type_of(nodes[0]) == stored_type_of(nodes[1]):
                    for node in nodes:
                        # This context only lists the arguments that the object has kept, and a
                        # diff ignores sharing.
                        node.context = None
                    return list(map(self.walker.open, nodes))
        return list(map(self.walker.open, values))

    def _nodes(
        self, a: Any, b: Any, ours: tuple[Node, Sequence[Any]], theirs: tuple[Node, Sequence[Any]]
    ) -> Recursion[bool]:
        (node, children), (other, other_children) = ours, theirs
        keys, other_keys = keys_of(node), keys_of(other)
        matches = yield self.match_keys(keys, other_keys)
        verdict, rows = True, list(zip(keys, children, matches, strict=True))
        # When only testing for equality, compare scalars first, as they reveal a difference
        # soonest.
        if self._quiet:
            rows.sort(key=lambda row: not isinstance(row[1], str | int | float))
        for key, child, match in rows:
            if self._quiet and not verdict:
                return False
            if match is None:
                verdict = self._differ("only in the first tree", child, ..., key)
                continue
            mine, yours = bare(key), bare(other_keys[match])
            if not (yield self.agree(mine, yours)):
                verdict = self._differ(f"the key {brief(mine)} against {brief(yours)}", a, b, key)
            self.path.append(key)
            verdict &= yield self.compare(child, other_children[match])
            self.path.pop()
        common = [match for match in matches if match is not None]
        for extra in sorted(set(range(len(other_keys))).difference(common)):
            verdict = self._differ(
                "only in the second tree", ..., other_children[extra], other_keys[extra]
            )
        if common != sorted(common) and not node.is_unordered:
            verdict = self._differ("the keys are in another order", a, b)
        contexts = [node.context, other.context]
        # Do not compare which plugin version wrote each placeholder, as that is not part of its
        # value.
        if node.cls is NodePlaceholder:
            contexts = [(context, attributes) for _, context, attributes in contexts]
        if not (yield self.agree(*contexts)):
            first, second = map(brief, contexts)
            verdict = self._differ(f"the context {first} against {second}", a, b)
        return verdict & (yield from self._attributes(node.attributes, other.attributes))

    def _attributes(
        self, ours: dict[str, Any] | None, theirs: dict[str, Any] | None
    ) -> Recursion[bool]:
        verdict = True
        ours, theirs = ours or {}, theirs or {}
        for name in ours | theirs:
            if self._quiet and not verdict:
                return False
            self.path.append(GetAttrKey(name))
            if name in ours and name in theirs:
                verdict &= yield self.compare(ours[name], theirs[name])
            else:
                reason = f"only in the {'first' if name in ours else 'second'} tree"
                verdict = self._differ(reason, ours.get(name, ...), theirs.get(name, ...))
            self.path.pop()
        return verdict

    def _leaves(self, a: Any, b: Any) -> Recursion[bool]:
        declaration = self.walker.declaration(type(a))
        contents: list[Any] = [
            source_of(value).array(self.walker)
            if type(value) is LazyArray
            else contents_of(value, declaration)
            for value in (a, b)
        ]
        verdict: bool
        if all(type(content) is Array for content in contents):
            reason = array_difference(contents[0], contents[1], self._tolerance)
            verdict = reason is None or self._differ(reason, a, b)
        elif isinstance(declaration, LeafType) and declaration.unordered:
            verdict = yield self._unordered(*contents)
        elif contents[0] is a or contents[1] is b:
            verdict = _equal(a, b) or current(a) is current(b)
        else:
            verdict = yield self.agree(contents[0], contents[1], self._tolerance)
        if not verdict and not all(type(content) is Array for content in contents):
            self._differ(f"{brief(a)} against {brief(b)}", a, b)
        if isinstance(a, Placeholder | LazyArray):
            return verdict & (yield from self._attributes(a.attributes, b.attributes))
        if declaration is None:
            return verdict
        attributes = attributes_of(declaration, a), attributes_of(declaration, b)
        return verdict & (yield from self._attributes(*attributes))

    def _unordered(self, ours: list[Any], theirs: list[Any]) -> Recursion[bool]:
        if len(ours) != len(theirs):
            return False
        remaining, unmatched = dict(enumerate(theirs)), []
        positions: dict[Any, int] = {}
        # If the items are unhashable, skip this shortcut and search for each item below.
        with suppress(TypeError):
            positions = {item: position for position, item in remaining.items()}
        for item in ours:
            position = positions.pop(item, None) if positions else None
            if position is not None and (yield self.agree(item, theirs[position])):
                del remaining[position]
            else:
                unmatched.append(item)
        # The remaining items are unequal by `==`, as with objects that hash by identity. Compare
        # each first with the candidates that have the same sort key, since one of those usually
        # matches.
        keys = self._ordering.sort_keys([*unmatched, *remaining.values()]) if unmatched else []
        alike: dict[bytes, dict[int, None]] = defaultdict(dict)
        for key, position in zip(keys[len(unmatched) :], remaining, strict=True):
            alike[key][position] = None
        for item, key in zip(unmatched, keys, strict=False):
            for position in chain(alike[key], remaining):
                if position in remaining and (yield self.agree(item, remaining[position])):
                    del remaining[position]
                    alike[key].pop(position, None)
                    break
            else:
                return False
        return True


def _stored_names(*arrays: LazyArray) -> list[str]:
    """Return the arrays' saved type names, such as `torch.Tensor`.

    If any array has no saved type, return all the framework names instead, such as `torch`.
    """
    types = [stored.label for array in arrays if (stored := source_of(array).stored_type)]
    return types if len(types) == len(arrays) else [str(array.framework) for array in arrays]


def _equal(a: Any, b: Any) -> bool:
    try:
        return bool(a == b)
    # `==` may raise, as it does for an array whose truth is ambiguous. That counts as unequal.
    except Exception:
        return False

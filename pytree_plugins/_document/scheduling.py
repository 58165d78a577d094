"""The order in which a tree with cycles is built. A save checks that there is one.

Each value of a cycle is *made*, and later *filled*. A mutable holder is made empty, so that others
can refer to it; any other value is made whole, and filled with nothing but its attributes.
"""

import heapq
from collections.abc import Iterable, Iterator, Mapping
from itertools import cycle
from typing import Any, NamedTuple

from .._base.errors import StructureError
from .._base.limits import Limits
from .._base.placeholder import StoredType
from .._objects import hooks
from .._objects.object_types import ARGUMENTS, SELF, STATE
from .._types.declarations import TypeDeclaration
from .._types.rebuilding import ObjectType, is_argument
from .cycles import check_hashing, components, is_cycle, is_tuple, keys_in
from .labels import type_label
from .stored import KINDS, Attributed, Stored, StoredDict, StoredLeaf, StoredNode, StoredSequence
from .traversal import paths_to

MAKE, FILL = range(2)
# The other stages are only conditions. A value can be hashed; or it is filled, and so are the
# collections in it, for one more level with each stage after the first.
_HASHABLE, _FILLED_WITHIN = 2, 3
_FILLED_WITH_CHILDREN, _FILLED_THROUGHOUT = _FILLED_WITHIN + 1, _FILLED_WITHIN + 3
# Of the steps that are ready, the lowest rank is taken.
_AT_ONCE, _PLAIN_FILL, _MADE_WHOLE, _HASHING_FILL, _RUNS_CODE = range(5)

Task = tuple[Any, int]
"""A stored value and a stage."""


class Cycle(NamedTuple):
    """The steps that build some values which all lead to each other."""

    steps: list[Task]


def schedule(
    root: Any,
    parts: list[Stored],
    declarations: Mapping[StoredType, TypeDeclaration],
    limits: Limits,
) -> list[Stored | Cycle]:
    """Put some of a tree's parts in order. A type that has no declaration gives placeholders."""
    rules, wanted = _Rules(declarations), set(parts)

    def parts_of(stored: Stored) -> Iterable[Any]:
        return (part for part in stored.parts() if type(part) in KINDS and part in wanted)

    groups = list(components([root, *parts], parts_of))
    check_hashing([s for group in groups for s in group], rules.hashes_children, limits)
    return [
        _order(root, group, rules) if is_cycle(group) else group[0]
        for group in groups
        if group[0] in wanted
    ]


def _order(root: Any, group: list[Any], rules: "_Rules") -> Cycle:
    positions = {stored: position for position, stored in enumerate(group)}
    waits: dict[Task, int] = {}
    waiting: dict[Task, list[Task]] = {}
    pending = [(stored, FILL) for stored in group]
    for step in pending:
        if step not in waits:
            needs = {
                (part, stage)
                for part, stage in rules.needs(*step)
                if type(part) in KINDS and part in positions
            }
            waits[step] = len(needs)
            pending += needs
            for need in needs:
                waiting.setdefault(need, []).append(step)

    def ranked(step: Task) -> tuple[int, int, int]:
        stored, stage = step
        return rules.patience(stored, stage), positions[stored], stage

    ready = sorted(ranked(step) for step, count in waits.items() if not count)
    steps = []
    while ready:
        _, position, stage = heapq.heappop(ready)
        if stage <= FILL:
            steps.append((group[position], stage))
        for step in waiting.get((group[position], stage), ()):
            waits[step] -= 1
            if not waits[step]:
                heapq.heappush(ready, ranked(step))
    if len(steps) < 2 * len(group):
        unmade = [stored for stored in group if waits[stored, MAKE]]
        stuck = (unmade or [stored for stored in group if waits[stored, FILL]])[-1]
        raise StructureError(
            f"this {type_label(stuck)} contains itself, and nothing on the way can be made empty "
            "and filled later; keep such a link as data (an index or a name) instead"
        ).at(paths_to(root, [stuck]).get(stuck, ()))
    return Cycle(steps)


def can_be_empty(declaration: TypeDeclaration | None) -> bool:
    """Tell whether the values of a type can be made before their contents, as placeholders can."""
    is_object = isinstance(declaration, ObjectType)
    return declaration is None or is_object or getattr(declaration, "empty", None) is not None


class _Rules:
    """What each step has to wait for, and what it had better wait for."""

    def __init__(self, declarations: Mapping[StoredType, TypeDeclaration]) -> None:
        self._declarations = declarations

    def _declaration(self, stored: Any) -> TypeDeclaration | None:
        is_typed = isinstance(stored, StoredNode | StoredLeaf)
        return self._declarations.get(stored.type) if is_typed else None

    def _hashes_by_value(self, stored: Any) -> bool:
        declaration = self._declaration(stored)
        return declaration is not None and hooks.hashes_by_value(declaration.cls)

    def hashes_children(self, stored: Any) -> bool:
        is_object = isinstance(self._declaration(stored), ObjectType)
        is_node = type(stored) is StoredNode and not is_object and self._hashes_by_value(stored)
        return is_node or is_tuple(stored)

    def needs(self, stored: Any, stage: int) -> Iterator[Task]:
        declaration = self._declaration(stored)
        is_holder = not is_tuple(stored) and can_be_empty(declaration)
        if stage == MAKE and isinstance(declaration, ObjectType):
            yield from self._arguments(stored)
        elif stage == MAKE and not is_holder:
            yield from self._contents(stored)
        elif stage == FILL:
            yield stored, MAKE
            if isinstance(stored, StoredNode | StoredLeaf | Attributed):
                yield stored.attributes, FILL
            if is_holder:
                yield from self._contents(stored)
        elif stage == _HASHABLE:
            if self._hashes_by_value(stored):
                yield stored, FILL
            if self.hashes_children(stored) and not is_holder:
                yield from ((child, _HASHABLE) for child in stored.children)
        elif stage >= _FILLED_WITHIN and self._is_collection(stored):
            yield stored, FILL
            if stage > _FILLED_WITHIN:
                inner = [stored.payload] if type(stored) is StoredLeaf else stored.children
                yield from ((child, stage - 1) for child in inner)

    def _is_collection(self, stored: Any) -> bool:
        """Tell whether this may be a plugin's or an object's temporary, which it will copy."""
        if type(stored) is StoredNode:
            declaration = self._declaration(stored)
            is_object = declaration is None or isinstance(declaration, ObjectType)
            return stored.key_kinds != "a" and not is_object
        return isinstance(stored, StoredSequence | StoredDict | StoredLeaf)

    def _contents(self, stored: Any) -> Iterator[Task]:
        yield from ((child, MAKE) for child in getattr(stored, "children", ()))
        declaration = self._declaration(stored)
        is_set = getattr(declaration, "unordered", False)
        for key in keys_in(stored) if is_set or type(stored) is not StoredLeaf else ():
            yield from [(key, MAKE), (key, _HASHABLE)]
        if isinstance(stored, StoredNode | StoredLeaf):
            static = stored.context if isinstance(stored, StoredNode) else stored.payload
            yield static, MAKE
            if declaration is not None:
                yield from [(static, FILL), (static, _FILLED_THROUGHOUT)]
        if isinstance(declaration, ObjectType) and isinstance(stored, StoredNode):
            for kind, key, child in zip(cycle(stored.key_kinds), stored.keys, stored.children):
                if kind == "a" and key == STATE:
                    yield child, _FILLED_WITH_CHILDREN

    def _arguments(self, stored: Any) -> Iterator[Task]:
        if type(stored) is not StoredNode:
            return
        kept = (
            set(filter(_is_position, stored.context.children)) if is_tuple(stored.context) else ()
        )
        for kind, key, child in zip(cycle(stored.key_kinds), stored.keys, stored.children):
            if not is_argument(kind, key):
                continue
            yield child, MAKE
            if key == ARGUMENTS and is_tuple(child):
                copied = (part for n, part in enumerate(child.children) if n not in kept)
                yield from ((part, _FILLED_THROUGHOUT) for part in copied)
            elif key != SELF:
                yield child, _FILLED_THROUGHOUT

    def patience(self, stored: Any, stage: int) -> int:
        """Rank a step. The more that its code may look at, the later it is taken."""
        declaration = self._declaration(stored)
        is_object = isinstance(declaration, ObjectType) and type(stored) is StoredNode
        if stage == MAKE:
            has_arguments = is_object and any(
                map(is_argument, cycle(stored.key_kinds), stored.keys)
            )
            return _MADE_WHOLE if has_arguments or not can_be_empty(declaration) else _AT_ONCE
        if stage != FILL:
            return _AT_ONCE
        if declaration is not None and (
            stored.type.version < declaration.version
            or (is_object and (stored.type.setter or hooks.has_setstate(declaration.cls)))
            or (is_object and stored.key_kinds != "a")
        ):
            return _RUNS_CODE
        return _HASHING_FILL if any(type(key) in KINDS for key in keys_in(stored)) else _PLAIN_FILL


def _is_position(value: Any) -> bool:
    return type(value) is int

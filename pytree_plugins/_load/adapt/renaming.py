"""The stage for `rename=`: move parts of a stored tree, all at once."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..._base.errors import StructureError
from ..._base.limits import Limits
from ..._base.scalars import SCALARS
from ..._base.text import brief
from ..._base.trampoline import Recursion, run
from ..._document.cycles import on_cycles, with_cycles_closed
from ..._document.labels import description
from ..._document.stored import (
    Container,
    Given,
    StoredDict,
    StoredNode,
    StoredSequence,
    as_container,
)
from ..options import Rename
from ..subtree import Subtree
from .keys import KeyFinder
from .leaf_moves import Move, moves_of_leaves
from .selecting import as_path, select


def rename(tree: Subtree, how: Rename, keys: KeyFinder, limits: Limits) -> Subtree:
    """Return a tree with parts moved from old paths to new ones."""
    if how is None:
        return tree
    cyclic = on_cycles(tree.root) if tree.may_loop else set()
    if isinstance(how, Mapping):
        moves = [Move(as_path(old), as_path(new)) for old, new in how.items()]
    else:
        root, moves = moves_of_leaves(tree.root, cyclic, how, keys, limits)
        tree = tree._replace(root=root)
    if not moves:
        return tree
    if not all(old and new for old, new in moves):
        raise StructureError("rename= cannot move the root; use select= for that")
    mover = _Mover(tree.root, keys, drops_any=not isinstance(how, Mapping))
    # Every old path is resolved before anything moves, so that two keys can swap.
    sources = [mover.locate(old) for old, _ in moves]
    if len(set(sources)) < len(sources):
        raise StructureError("rename= moves one value to two places")
    values = [parent.take(position) for parent, position in sources]
    # Parents go first. A key keeps its position if it ends up in the container that it was in.
    for index in sorted(range(len(moves)), key=lambda index: len(moves[index].new)):
        mover.put(moves[index].new, values[index], *sources[index])
    root = run(mover.finished(mover.root))
    return tree._replace(root=with_cycles_closed(root, mover.changed, cyclic))


_VACANT = object()


class _Draft:
    """A copy of a container that can be edited, which leaves whatever shares it as it was."""

    def __init__(self, original: Container, keys: KeyFinder) -> None:
        self.original, self._finder = original, keys
        self.keys, self.children = list(original.keys), list(original.children)
        self.key_kinds = [original.key_kinds[n % len(original.key_kinds)] for n in range(len(self))]
        self._new_positions: dict[Any, int] = {}
        self._taken: set[int] = set()
        self.changed = False

    def __len__(self) -> int:
        return len(self.keys)

    def position(self, key: Any) -> int | None:
        if key in self._new_positions:
            return self._new_positions[key]
        index = self._finder.index(self.original)
        position = index and self._finder.position(index, key)
        return None if position in self._taken else position

    def take(self, position: int) -> Any:
        self.keys[position] = _VACANT
        self._taken.add(position)
        self.changed = True
        return self.children[position]

    def is_emptied(self, of_any_type: bool) -> Recursion[bool]:
        """Tell whether the moves have taken all that this held, at any depth."""
        if self._new_positions or not self.keys:
            return False
        if not (of_any_type or isinstance(self.original, StoredDict)):
            return False
        for key, child in zip(self.keys, self.children, strict=True):
            if key is not _VACANT and not (
                isinstance(child, _Draft) and (yield child.is_emptied(of_any_type))
            ):
                return False
        return True

    def set(self, position: int, key: Any, value: Any) -> int:
        if position == len(self):
            kinds = self.original.key_kinds
            self.key_kinds.append(kinds if len(kinds) == 1 else "k")
        self.keys[position : position + 1] = [key if type(key) in SCALARS else Given(key)]
        self.children[position : position + 1] = [value]
        self._new_positions[key], self.changed = position, True
        return position


class _Mover:
    """Makes drafts of the containers along the paths.

    A dict that the moves leave empty is removed; with `drops_any`, so is any such container.
    """

    def __init__(self, root: Any, keys: KeyFinder, *, drops_any: bool) -> None:
        self._original, self._keys, self._drops_any = root, keys, drops_any
        self.root = self._draft(root, ())
        self.changed: dict[Container, Container] = {}

    def _draft(self, stored: Any, path: Sequence[Any]) -> _Draft:
        if isinstance(stored, _Draft):
            return stored
        container = as_container(stored)
        if container is None and not path:
            raise StructureError("rename= applies to what is selected, and that is a leaf")
        if container is None:
            raise StructureError(f"rename= leads through a leaf, at {brief(tuple(path))}")
        return _Draft(container, self._keys)

    def _descend(self, path: Sequence[Any]) -> _Draft:
        draft = self.root
        for depth, key in enumerate(path):
            position = draft.position(key)
            if position is None:
                position = draft.set(len(draft), key, {})
            inner = self._draft(draft.children[position], path[: depth + 1])
            draft.children[position], draft = inner, inner
        return draft

    def locate(self, path: tuple[Any, ...]) -> tuple[_Draft, int]:
        parent = self._descend(path[:-1])
        position = parent.position(path[-1])
        if position is None:
            select(Subtree(self._original), path, self._keys)  # Says which key is wrong.
            raise StructureError(f"rename= cannot move the attribute {brief(path[-1])}")
        return parent, position

    def put(self, path: Sequence[Any], value: Any, old_parent: _Draft, old_position: int) -> None:
        parent = self._descend(path[:-1])
        position = parent.position(path[-1])
        if position is None:
            position = old_position if parent is old_parent else len(parent)
        elif not self._goes(parent.children[position]):
            raise StructureError(f"rename= would put two values at {brief(tuple(path))}")
        parent.set(position, path[-1], value)

    def _goes(self, child: Any) -> bool:
        """Tell whether this is a container that is removed, as the moves have emptied it."""
        return isinstance(child, _Draft) and run(child.is_emptied(self._drops_any))

    def finished(self, draft: _Draft) -> Recursion[Container]:
        self.changed[draft.original] = result = yield from self._finished(draft)
        return result

    def _finished(self, draft: _Draft) -> Recursion[Container]:
        kept: list[tuple[Any, str, Any]] = []
        for key, kind, child in zip(draft.keys, draft.key_kinds, draft.children, strict=True):
            if self._goes(child) and key is not _VACANT:
                draft.changed = True
            elif key is not _VACANT:
                stored = (yield self.finished(child)) if isinstance(child, _Draft) else child
                kept.append((key, kind, stored))
        original = draft.original
        if isinstance(original, StoredSequence):
            if {key for key, _, _ in kept} != set(range(len(kept))):
                raise StructureError(f"rename= leaves a gap in a {description(original)}")
            by_position = {key: child for key, _, child in kept}
            return StoredSequence(original.cls, [by_position[n] for n in range(len(kept))])
        keys, children = [key for key, _, _ in kept], [child for _, _, child in kept]
        if not isinstance(original, StoredNode):
            return StoredDict(keys, children)
        kinds = original.key_kinds
        kinds = kinds if len(kinds) == 1 else "".join(kind for _, kind, _ in kept)
        return replace(original, keys=keys, key_kinds=kinds, children=children, moved=draft.changed)

"""The stage for `rename=`: move parts of a stored tree, all at once."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..._base.errors import StructureError
from ..._base.keys import shortest_kinds
from ..._base.limits import Limits
from ..._base.scalars import SCALARS
from ..._base.text import brief
from ..._base.trampoline import Recursion, run
from ..._document.entries import Entry, add_container, add_live_value, is_container
from ..._document.graph import on_cycles
from ..._document.labels import description
from ..._document.wire import DICT, NODE
from ..options import Rename
from ..subtree import Subtree
from .keys import KeyFinder
from .leaf_moves import Move, moves_of_leaves
from .selecting import as_path, select


def rename(tree: Subtree, how: Rename, keys: KeyFinder, limits: Limits) -> Subtree:
    """Apply `rename=` to a tree in a file, and return the renamed tree."""
    tree = tree.forked()
    cyclic = on_cycles(tree.table, tree.root.number) if isinstance(tree.root, Entry) else set()
    if isinstance(how, Mapping):
        moves = [Move(as_path(old), as_path(new)) for old, new in how.items()]
    else:
        root, moves = moves_of_leaves(tree.root, cyclic, how, keys, limits)
        tree = tree._replace(root=root)
    if not moves:
        return tree
    if not all(old and new for old, new in moves):
        raise StructureError("rename= cannot move the root; use select= for that")
    mover = _Mover(tree, keys, drops_any=not isinstance(how, Mapping))
    # Every old path is looked up before anything moves, so that two keys can be swapped.
    sources = [mover.locate(old) for old, _ in moves]
    if len(set(sources)) < len(sources):
        raise StructureError("rename= moves one value to two places")
    values = [parent.take(position) for parent, position in sources]
    mover.forget_paths()
    # Move shorter paths first, so that parents exist before their children. A key renamed within
    # its container keeps its position.
    for index in sorted(range(len(moves)), key=lambda index: len(moves[index].new)):
        mover.put(moves[index].new, values[index], *sources[index])
    root = run(mover.finished(mover.root))
    # Containers in a cycle were replaced by edited copies, so point the cycle's references at the
    # copies.
    return tree.at(root).redirected({n: new for n, new in mover.changed.items() if n in cyclic})


_VACANT = object()


class _Draft:
    """An editable copy of a stored container.

    Other places that share the original see no change.
    """

    def __init__(self, original: Entry, keys: KeyFinder) -> None:
        self.original, self._finder = original, keys
        self.keys, self.children = list(original.keys), list(original.children)
        self.key_kinds = list(map(original.key_kind, range(len(self))))
        self._new_positions: dict[Any, int] = {}
        self._taken: set[int] = set()
        self.changed = False

    def __len__(self) -> int:
        return len(self.keys)

    def position(self, key: Any) -> int | None:
        if key in self._new_positions:
            return self._new_positions[key]
        position = self._finder.position(self.original, key)
        return None if position in self._taken else position

    def take(self, position: int) -> Any:
        self.keys[position] = _VACANT
        self._taken.add(position)
        self.changed = True
        return self.children[position]

    def is_emptied(self, of_any_type: bool, known: dict["_Draft", bool]) -> Recursion[bool]:
        """Tell whether `rename=` has moved away everything that this container held.

        `known` has the answers for the drafts that have been asked since the last move.
        """
        if self not in known:
            known[self] = yield from self._holds_nothing(of_any_type, known)
        return known[self]

    def _holds_nothing(self, of_any_type: bool, known: dict["_Draft", bool]) -> Recursion[bool]:
        if self._new_positions or not self.keys:
            return False
        if not (of_any_type or self.original.kind == DICT):
            return False
        for key, child in zip(self.keys, self.children, strict=True):
            if key is not _VACANT and not (
                isinstance(child, _Draft) and (yield child.is_emptied(of_any_type, known))
            ):
                return False
        return True

    def set(self, position: int, key: Any, value: Any) -> int:
        if position == len(self):
            kinds = self.original.key_kinds
            self.key_kinds.append(kinds if len(kinds) == 1 else "k")
        stored_key = key if type(key) in SCALARS else add_live_value(self.original.table, key)
        self.keys[position : position + 1] = [stored_key]
        self.children[position : position + 1] = [value]
        self._new_positions[key], self.changed = position, True
        return position


class _Mover:
    """Carries out the moves of `rename=`, on editable copies of the containers along the paths.

    A dict that the moves leave empty is removed; with `drops_any`, so is any such container.
    """

    def __init__(self, tree: Subtree, keys: KeyFinder, *, drops_any: bool) -> None:
        self._tree, self._keys, self._drops_any = tree, keys, drops_any
        self.root = self._draft(tree.root, ())
        self.changed: dict[int, int] = {}
        # Maps each path that has been looked up to the container at that path.
        self._found: dict[tuple[Any, ...], _Draft] = {}
        # Caches, for each container, whether `rename=` has moved all its children out.
        self._emptied: dict[_Draft, bool] = {}

    def _draft(self, stored: Any, path: Sequence[Any]) -> _Draft:
        if not is_container(stored) and not path:
            raise StructureError("rename= applies to what is selected, and that is a leaf")
        if not is_container(stored):
            raise StructureError(f"rename= leads through a leaf, at {brief(tuple(path))}")
        return _Draft(stored, self._keys)

    def _descend(self, path: tuple[Any, ...]) -> _Draft:
        """Return an editable copy of the container at `path`.

        The copy replaces the original in the tree being renamed.

        Missing parents are created as dicts.
        """
        # Start from the cached parent if there is one, or renaming a deep chain would take
        # quadratic time.
        parent = self._found.get(path[:-1]) if path else None
        draft, first = (self.root, 0) if parent is None else (parent, len(path) - 1)
        for depth, key in enumerate(path[first:], first):
            position = draft.position(key)
            if position is None:
                position = draft.set(len(draft), key, add_container(self._tree.table, DICT, [], []))
            if not isinstance(draft.children[position], _Draft):
                draft.children[position] = self._draft(draft.children[position], path[: depth + 1])
            draft = draft.children[position]
        self._found[path] = draft
        return draft

    def forget_paths(self) -> None:
        """Clear the cache that maps paths to containers.

        A rename moves containers, which makes the cached paths stale.
        """
        self._found.clear()

    def locate(self, path: tuple[Any, ...]) -> tuple[_Draft, int]:
        parent = self._descend(path[:-1])
        position = parent.position(path[-1])
        if position is None:
            # This call raises an error that says which key of the path is missing.
            select(self._tree._replace(path=()), path, self._keys)
            raise StructureError(f"rename= cannot move the attribute {brief(path[-1])}")
        return parent, position

    def put(self, path: tuple[Any, ...], value: Any, old_parent: _Draft, old_position: int) -> None:
        parent = self._descend(path[:-1])
        position = parent.position(path[-1])
        if position is None:
            position = old_position if parent is old_parent else len(parent)
        elif not self._goes(parent.children[position], {}):
            raise StructureError(f"rename= would put two values at {brief(tuple(path))}")
        parent.set(position, path[-1], value)

    def _goes(self, child: Any, known: dict[_Draft, bool]) -> bool:
        """Tell whether `child` is a container that `rename=` has emptied and will remove."""
        return isinstance(child, _Draft) and run(child.is_emptied(self._drops_any, known))

    def finished(self, draft: _Draft) -> Recursion[Entry]:
        result = yield from self._finished(draft)
        self.changed[draft.original.number] = result.number
        return result

    def _finished(self, draft: _Draft) -> Recursion[Entry]:
        kept: list[tuple[Any, str, Any]] = []
        for key, kind, child in zip(draft.keys, draft.key_kinds, draft.children, strict=True):
            if self._goes(child, self._emptied) and key is not _VACANT:
                draft.changed = True
            elif key is not _VACANT:
                stored = (yield self.finished(child)) if isinstance(child, _Draft) else child
                kept.append((key, kind, stored))
        original, table = draft.original, self._tree.table
        if original.kind not in (DICT, NODE):
            if {key for key, _, _ in kept} != set(range(len(kept))):
                raise StructureError(f"rename= leaves a gap in a {description(original)}")
            kept.sort(key=lambda row: row[0])
        keys, children = [key for key, _, _ in kept], [child for _, _, child in kept]
        kinds = shortest_kinds("".join(kind for _, kind, _ in kept))
        tail = [original.static, original.attributes] if original.kind == NODE else []
        return add_container(
            table, original.kind, keys, children, kinds, original.type, tail, draft.changed
        )

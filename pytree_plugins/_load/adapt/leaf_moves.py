"""Turn a `rename=` function, which maps the paths of leaves, into moves of whole containers.

A container that moves whole keeps its type, where moving its leaves would make a new dict.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ..._base.errors import StructureError
from ..._base.limits import Limits, past_limit
from ..._base.text import brief
from ..._base.trampoline import Recursion, run
from ..._document.entries import is_container
from .keys import KeyFinder
from .selecting import as_path


class Move(NamedTuple):
    """One move of `rename=`: the old path and the new path, as tuples of plain keys."""

    old: tuple[Any, ...]
    new: tuple[Any, ...]


class _Wish(NamedTuple):
    """A stored value and its new path.

    A container has a new path only if all its children move under one common parent.
    """

    stored: Any
    old: tuple[Any, ...]
    new: tuple[Any, ...] | None
    leaves: int
    children: list["_Wish"]


def moves_of_leaves(
    root: Any,
    cyclic: set[int],
    function: Callable[[tuple[Any, ...]], Any],
    keys: KeyFinder,
    limits: Limits,
) -> tuple[Any, list[Move]]:
    """Apply a `rename=` function to every leaf's path, and list the resulting renames.

    The first result is the tree's new root.

    The root changes if the function strips the same first keys from every path.

    A container in `cyclic` is entered only once, and counts as a leaf wherever it occurs again.
    """
    # The number of leaves at or below each path after renaming.
    arrivals: Counter[tuple[Any, ...]] = Counter()
    entered: set[int] = set()
    if run(_count(root, cyclic, {})) > limits.max_nodes:
        what = "rename= with a function would visit too many paths of shared containers"
        raise past_limit(limits, "max_nodes", what)

    def wish_of(stored: Any, old: tuple[Any, ...]) -> Recursion[_Wish]:
        # An empty container counts as a leaf, so that `rename=` can move it too.
        is_open = is_container(stored) and stored.size > 0
        if is_open and stored.number in cyclic:
            is_open = stored.number not in entered
            entered.add(stored.number)
        if not is_open:
            new = _ask(function, old) if old else old
            arrivals.update(new[:length] for length in range(len(new) + 1))
            return _Wish(stored, old, new, 1, [])
        children = []
        for key, child in zip(keys.live_keys(stored), stored.children, strict=True):
            children.append((yield wish_of(child, (*old, key))))
        parents = {child.new[:-1] if child.new else None for child in children}
        parent = parents.pop() if len(parents) == 1 else None
        return _Wish(stored, old, parent, sum(child.leaves for child in children), children)

    top = inner = run(wish_of(root, ()))
    while len(inner.children) == 1 and inner.new != ():
        inner = inner.children[0]
    if inner.new == () and inner.children:
        top = inner
    return top.stored, _moves(top, arrivals)


def _moves(top: _Wish, arrivals: Counter[tuple[Any, ...]]) -> list[Move]:
    """Merge per-leaf renames into one rename of the parent, such as `a.*` to `b.*`.

    That is possible if no leaf from elsewhere is renamed into the parent's new path.
    """
    moves = []
    # A stack of values to visit. Each comes with its new path, assuming that only its parents are
    # renamed.
    pending = [(child, child.old[-1:]) for child in reversed(top.children)]
    while pending:
        wish, carried_to = pending.pop()
        if wish.new and (not wish.children or arrivals[wish.new] == wish.leaves):
            if wish.new != carried_to:
                moves.append(Move(wish.old[len(top.old) :], wish.new))
            carried_to = wish.new
        pending += [(child, (*carried_to, child.old[-1])) for child in reversed(wish.children)]
    return moves


def _ask(function: Callable[[tuple[Any, ...]], Any], old: tuple[Any, ...]) -> tuple[Any, ...]:
    answer = function(old)
    answer = tuple(answer) if isinstance(answer, Iterator) else answer
    if answer is None or not (new := as_path(answer)):
        raise StructureError(
            f"rename= gave {answer!r} for {brief(old)}; return a path, which may be the same. "
            "To leave values out, use like= with strict=False"
        )
    return new


def _count(stored: Any, cyclic: set[int], counts: dict[int, int]) -> Recursion[int]:
    """Count a saved value and all the values nested in it, once for each path to them.

    The time stays linear even when containers are shared.
    """
    if not is_container(stored):
        return 1
    if stored.number in counts:
        return counts[stored.number]
    count = counts[stored.number] = 1
    for child in stored.children:
        count += yield _count(child, cyclic, counts)
    if stored.number not in cyclic:
        counts[stored.number] = count
    return count

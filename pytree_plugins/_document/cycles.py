"""Find the cycles of a stored tree, and bound the hashing that they could cause."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from .._base.limits import Limits, past_limit
from .stored import KINDS, Stored, StoredDict, StoredLeaf, StoredNode, StoredSequence
from .traversal import with_replacements

PartsOf = Callable[[Any], Iterable[Any]]


def components(roots: Iterable[Any], parts_of: PartsOf = Stored.parts) -> Iterator[list[Any]]:
    """Yield groups of values that all lead to each other, each after the groups that it holds.

    A group is in the order in which a walk leaves its values. This is Tarjan's algorithm.
    """
    lowest: dict[Stored, float] = {}  # The earliest unfinished value that each is known to reach.
    left: list[Stored] = []
    stack: list[tuple[Any, int, int, Iterator[Any]]] = [(None, 0, 0, iter(roots))]
    while stack:
        stored, number, start, parts = stack[-1]
        for part in parts:
            if type(part) not in KINDS:
                continue
            if part not in lowest:
                lowest[part] = len(lowest)
                stack.append((part, len(lowest) - 1, len(left), iter(parts_of(part))))
                break
            if stored is not None:
                lowest[stored] = min(lowest[stored], lowest[part])
        else:
            stack.pop()
            if stored is None:
                return
            left.append(stored)
            if lowest[stored] == number:
                group, left[start:] = left[start:], []
                lowest.update(dict.fromkeys(group, float("inf")))
                yield group
            else:
                lowest[stack[-1][0]] = min(lowest[stack[-1][0]], lowest[stored])


def is_cycle(group: list[Any], parts_of: PartsOf = Stored.parts) -> bool:
    """Tell whether one of the `components` is a cycle, and not just a value."""
    return len(group) > 1 or any(part is group[0] for part in parts_of(group[0]))


def on_cycles(root: Any) -> set[Stored]:
    """Return the values of a tree that hold themselves."""
    return {stored for group in components([root]) if is_cycle(group) for stored in group}


def with_cycles_closed(root: Any, changed: Mapping[Any, Any], cyclic: set[Stored]) -> Any:
    """Have a changed tree's cycles lead to the `changed` values, and not back to the old ones."""
    replacements = {id(old): new for old, new in changed.items() if old in cyclic}
    return with_replacements(root, replacements) if replacements else root


def is_tuple(stored: Any) -> bool:
    """Tell whether a stored value is a tuple."""
    return type(stored) is StoredSequence and stored.cls is tuple


def keys_in(stored: Any) -> Iterable[Any]:
    """Return the values that may be hashed in order to build one: keys, or the items of a set."""
    if isinstance(stored, StoredDict | StoredNode):
        return stored.keys
    if isinstance(stored, StoredLeaf) and isinstance(stored.payload, StoredSequence):
        return stored.payload.children
    return ()


def check_hashing(parts: list[Any], hashes_children: Callable[[Any], bool], limits: Limits) -> None:
    """Apply the limits to the keys of a tree with cycles, which `Tally` cannot weigh.

    Hashing visits each occurrence of a shared value, and recurses in C.
    """

    def hashed_parts(stored: Any) -> Iterable[Any]:
        return stored.children if hashes_children(stored) else ()

    sizes: dict[Stored, tuple[int, int]] = {}  # Each value's height and weight.
    for group in components(parts, hashed_parts):
        # Within a cycle, a hash either stops of itself or ends in a `RecursionError`.
        measured = [
            [sizes.get(p, (0, 0)) for p in hashed_parts(s) if type(p) in KINDS] for s in group
        ]
        for stored, inner in zip(group, measured, strict=True):
            height = 1 + max((height for height, _ in inner), default=0)
            weight = 1 + sum(1 for _ in hashed_parts(stored)) + sum(weight for _, weight in inner)
            sizes[stored] = height, min(weight, limits.max_nodes + 1)
    # What is not among the parts, such as an array, is hashed by its identity.
    keys = [sizes.get(k, (0, 1)) for stored in parts for k in keys_in(stored) if type(k) in KINDS]
    if any(height > limits.max_depth for height, _ in keys):
        raise past_limit(limits, "max_depth", "a key is nested too deeply")
    if sum(weight for _, weight in keys) > limits.max_nodes:
        raise past_limit(limits, "max_nodes", "keys hold too many values, counting each occurrence")

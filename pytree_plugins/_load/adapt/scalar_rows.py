"""Find the children that the matcher can skip, because they hold only scalars.

A template says nothing about the values of scalars. So a scalar always fits a scalar, and so does a
container of such values if the template's has the same class and keys, as in a long history.
"""

from collections.abc import Callable, Sequence
from typing import Any, Final, TypeAlias

from ..._document.columns import is_scalar
from ..._document.entries import Entry
from ..._document.graph import check_every
from ..._document.table import NO_REF, Run, Shape, Table
from ..._document.wire import DICT
from ..._objects.attributes import slots_of
from ..._objects.hooks import holds_only_attributes
from ..._trees.nodes import UNKNOWN_NODE, Node
from ..._types.codecs import Codec, Parts, codec_of

# The most cells, nested ones included, that a skipped container may have. This check keeps no memo,
# so larger containers go to the matcher, which does. The bound also stops the check on a cycle.
_MOST_CELLS: Final = 64

Containers: TypeAlias = list[tuple[int, Any]]


class _Attributes(Codec):
    """Flattens an ordinary object whose whole state is its `__dict__`."""

    def split(self, value: Any) -> Parts:
        state: dict[Any, Any] = value.__dict__
        return "a", tuple(state), list(state.values()), None


class _Builtins(Codec):
    """Flattens a list, a tuple or a dict."""

    def split(self, value: Any) -> Parts:
        if type(value) is dict:
            return "k", tuple(value), list(value.values()), None
        return "i", (), list(value), None


class ScalarRows:
    """Remembers which of a template's classes match which stored shapes, to skip further ones.

    Args:
        table: The stored tree's table.
        take: An optional function that is called for each child that would be skipped. It gets a
            pair `(entry number, template's container)` for each container in the child. If it
            returns false, the child is visited after all.
    """

    def __init__(self, table: Table, take: Callable[[Containers], bool] | None = None) -> None:
        self._table = table
        self._take = take
        self._containers: Containers = []
        self._fitting: dict[Shape, tuple[Any, Codec]] = {}

    def allow(self, shape: Shape, node: Node) -> bool:
        """Enable a faster `like=` check for containers of a type that has already matched once.

        Returns:
            Whether this call has newly allowed it. A shape keeps the first class that it was given.
        """
        cls, declaration = node.cls, node.declaration
        if shape in self._fitting or shape.is_renamed:
            return False
        if declaration is not UNKNOWN_NODE:
            self._fitting[shape] = cls, codec_of(declaration) if declaration else _Builtins()
        elif holds_only_attributes(cls) and cls.__dictoffset__ and not slots_of(cls):
            self._fitting[shape] = cls, _Attributes()
        return shape in self._fitting

    def next_to_visit(
        self, stored: Entry, wanted: list[Any], matches: Any, position: int, skips_containers: bool
    ) -> int:
        """Find a container's next child that needs a full comparison with `like=`.

        Children that obviously match are skipped.

        The result is that child's position, or the container's size if there is none.

        Args:
            stored: The stored container.
            wanted: The template's children.
            matches: For each stored child, its position in `wanted`; `None` if all are in order.
            position: Where to start.
            skips_containers: Pass over containers too, and not just scalars.
        """
        run = self._table.runs[stored.number]
        first = run.end(stored.number) - run.shape.tail - stored.size
        while position < stored.size:
            check_every(position + 1)
            if matches is not None and matches[position] is None:
                break
            template = wanted[position] if matches is None else wanted[matches[position]]
            ref = run.ref(first + position)
            self._containers.clear()
            if self._room_after(ref, template, _MOST_CELLS if skips_containers else 0) < 0:
                break
            if self._take is not None and self._containers and not self._take(self._containers):
                break
            position += 1
        return position

    def _room_after(self, ref: int, template: Any, room: int) -> int:
        """Check cheaply whether a saved container of scalars matches the user's `template`.

        At most `room` items are examined.

        The container can be skipped if the template has a container of the same class and keys.

        The result is `room` minus the cells that were checked, or negative if the matcher has to
        visit the container.
        """
        if ref == NO_REF:
            return room if is_scalar(template) else -1
        run = self._table.runs[ref]
        start, end = run.start(ref), run.end(ref)
        if end - start > room or run.shape not in self._fitting:
            return -1
        cls, codec = self._fitting[run.shape]
        tail = end - run.shape.tail
        if type(template) is not cls or any(run.ref(n) != NO_REF for n in range(tail, end)):
            return -1
        try:
            kinds, keys, children, _ = codec.split(template)
        # Do not skip this value. The full comparison will raise the error again, with the right
        # path.
        except Exception:
            return -1
        is_alike = len(children) == run.shape.child_cells(end - start)
        if not (is_alike and kinds == run.shape.key_kinds and _has_keys(run, start, keys)):
            return -1
        room -= end - start
        if self._take is not None:
            self._containers.append((ref, template))
        for position, child in enumerate(children):
            room = self._room_after(run.ref(tail - len(children) + position), child, room)
            if room < 0:
                break
        return room


def has_same_keys(stored: Entry, kinds: str, keys: Sequence[Any]) -> bool:
    """Tell whether a stored container has exactly the given scalar keys, in the same order."""
    if kinds != stored.key_kinds or len(keys) != stored.size:
        return False
    run = stored.table.runs[stored.number]
    are_positions = type(keys) is range and stored.kind < DICT
    return are_positions or _has_keys(run, run.start(stored.number), tuple(keys))


def _has_keys(run: Run, start: int, keys: tuple[Any, ...]) -> bool:
    shared = run.shape.keys
    for position, key in enumerate(keys):
        if run.shape.has_own_keys:
            if run.ref(start + position) != NO_REF:
                return False
            own = run.cells[start + position]
        else:
            own = position if shared is None else shared[position]
        if own is not key and not (is_scalar(key) and own == key):
            return False
    return True

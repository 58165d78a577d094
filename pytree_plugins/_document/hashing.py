"""What a load hashes, and the limits that keep it from overflowing the stack or never ending.

Hashing a tuple recurses in C with no check of the stack, and visits a shared item each time that it
occurs. So a small file can stand for a key that would take years. Nothing else is limited in depth,
and nothing else counts a shared value twice, but the lists and dicts that a plugin gets to read.
"""

from collections.abc import Callable, Mapping
from typing import Any, Final

from .._base.errors import PytreeError
from .._base.limits import Limits, past_limit
from .._base.placeholder import StoredType
from .._objects import hooks
from .._objects.object_types import ARGUMENTS
from .._types.declarations import ArrayType
from .._types.rebuilding import ObjectType
from .entries import Entry, kind_of, numbers_of
from .graph import Stretch, check_every
from .table import NO_REF, Shape, Table
from .wire import DICT, LEAF, LIST, NODE, SCALAR, TUPLE

# Python does not cache an integer's hash, so each this many bits of a huge integer count as one
# visit.
_BITS_PER_VISIT: Final = 8192
_FREE_LEVELS: Final = 4


class TypeFacts:
    """How the entries of one shape are built and hashed.

    Attributes:
        declaration: `None` for the core's containers, and for what becomes a placeholder.
        is_object: The entries are ordinary objects, which are made from some children and then
            filled.
        is_set: An entry's payload, or its constructor's argument, is a list of items to hash.
        by_value: An entry's hash may depend on its contents.
        fields: The names of the children that such a hash visits; `None` if it may visit any.
        has_own_hash: The class has a hand-written `__hash__`, which may visit anything.
    """

    def __init__(self, shape: Shape, declaration: Any) -> None:
        cls = getattr(declaration, "cls", None) if shape.kind in (NODE, LEAF) else None
        self.declaration: Any = None if cls is None else declaration
        self.is_object = shape.kind == NODE and isinstance(declaration, ObjectType)
        self.is_set = (
            issubclass(declaration.cls, (set, frozenset))
            if self.is_object
            else shape.kind == LEAF and bool(getattr(declaration, "unordered", False))
        )
        self.by_value: bool = shape.kind == TUPLE or (
            cls is not None and hooks.hashes_by_value(cls)
        )
        is_typed = cls is not None and self.by_value
        self.fields: frozenset[str] | None = (
            hooks.hashed_fields(declaration.cls) if is_typed else None
        )
        self.has_own_hash = (
            is_typed and self.fields is None and declaration.cls.__hash__ is not tuple.__hash__
        )


class Hashing:
    """Works out what a load would hash in a table, given the declarations of the table's types."""

    def __init__(self, table: Table, declarations: Mapping[StoredType, Any]) -> None:
        self.table = table
        self._declarations = declarations
        self._facts: dict[Shape, TypeFacts] = {}
        # Two caches of each entry's depth and count of visited values: one for hashing it, and one
        # for a plugin that reads it.
        self._sizes: list[dict[int, tuple[int, int]]] = [{}, {}]

    def facts(self, number: int) -> TypeFacts:
        """Describe which parts of a saved value affect its hash.

        `number` is the value's index in the table.
        """
        shape = self.table.runs[number].shape
        facts = self._facts.get(shape)
        if facts is None:
            declaration = None if shape.type is None else self._declarations.get(shape.type)
            facts = self._facts[shape] = TypeFacts(shape, declaration)
        return facts

    def visited_by_hash(self, number: int) -> list[int]:
        """List the children that Python hashes in order to hash a given value."""
        facts = self.facts(number)
        # A frozenset caches its items' hashes, so hashing the set does not hash the items again.
        if not facts.by_value or facts.is_set:
            return []
        if facts.fields is None:
            return self.table.refs_of(number)
        entry = Entry(self.table, number)
        return numbers_of(entry.child(n) for n in range(entry.size) if entry.key(n) in facts.fields)

    def keys_in(self, number: int) -> list[int]:
        """List the stored values that a load must hash for a container: its keys or set items."""
        run = self.table.runs[number]
        if run.shape.tail and self.facts(number).is_set:
            entry = Entry(self.table, number)
            items = entry.static
            if entry.kind == NODE:
                arguments: Any = dict(zip(entry.keys, entry.children, strict=True)).get(ARGUMENTS)
                has_items = kind_of(arguments) == TUPLE and arguments.size
                items = arguments.child(0) if has_items else None
            return self.table.refs_of(items.number) if isinstance(items, Entry) else []
        start = run.start(number)
        return run.refs_between(start, start + run.shape.key_cells(run.end(number) - start))

    def check(
        self,
        stretches: list[Stretch],
        limits: Limits,
        located: Callable[[PytreeError, int], PytreeError],
        keys: list[int],
    ) -> None:
        """Raise `LimitError` if a key is nested too deeply, or the keys take too long to hash.

        `keys` lists further entries that the load will hash.
        """
        most_levels: int = limits.max_depth
        most_visits: int = limits.max_nodes
        visits = 0
        for key in keys:
            depth, count = self._size(key, False, most_visits)
            visits += count
            if depth > most_levels or visits > most_visits:
                raise located(_past_limit(limits, depth), key)
        for run, start, end in stretches:
            if not run.has_refs or not (run.shape.has_own_keys or run.shape.tail):
                continue
            facts = self.facts(start)
            # Contexts and payloads that a plugin reads count too. An array's payload does not, as
            # no plugin walks it.
            is_read = facts.declaration is not None and not (
                facts.is_set or facts.is_object or isinstance(facts.declaration, ArrayType)
            )
            for number in range(start, end):
                check_every(number)
                depth = 0
                static = run.refs[run.static_cell(number)] if is_read else NO_REF
                if static != NO_REF:
                    depth, count = self._size(static, True, most_visits)
                    visits += count
                if run.shape.has_own_keys or facts.is_set:
                    for key in self.keys_in(number):
                        levels, count = self._size(key, False, most_visits)
                        depth, visits = max(depth, levels), visits + count
                if depth > most_levels or visits > most_visits:
                    raise located(_past_limit(limits, depth), number)

    def _visited(self, number: int, is_read: bool) -> list[int]:
        if is_read and self.table.runs[number].shape.kind in (LIST, DICT):
            return self.table.refs_of(number)
        return self.visited_by_hash(number)

    def _size(self, root: int, is_read: bool, most: int) -> tuple[int, int]:
        """Return a value's nesting depth and item count, to estimate the cost of hashing it."""
        # Shortcut for the common case of a value that holds only scalars.
        if not self.table.runs[root].has_refs:
            return self._sum_of_parts(root, is_read, most)
        sizes = self._sizes[is_read]
        stack = [] if root in sizes else [root]
        while stack:
            number = stack.pop()
            if number < 0:
                sizes[~number] = self._sum_of_parts(~number, is_read, most)
            elif number not in sizes:
                # Count a reference back into a cycle as nothing: such a hash either stops by itself
                # or raises `RecursionError`.
                sizes[number] = 0, 0
                stack.append(~number)
                stack.extend(self._visited(number, is_read))
        return sizes[root]

    def _sum_of_parts(self, number: int, is_read: bool, most: int) -> tuple[int, int]:
        run, facts = self.table.runs[number], self.facts(number)
        kind, start = run.shape.kind, run.start(number)
        depth, visits = 0, 1
        if kind == TUPLE or (is_read and kind in (LIST, DICT)):
            visits += run.end(number) - start
        elif kind == SCALAR and type(run.cells[start]) is int:
            visits += run.cells[start].bit_length() // _BITS_PER_VISIT
        if run.has_refs:
            for ref in self._visited(number, is_read):
                levels, count = self._sizes[is_read][ref]
                depth, visits = max(depth, levels), visits + count
        if facts.has_own_hash:
            # A hand-written `__hash__` mostly reads only a name, so a long chain of such objects is
            # allowed. If it does recurse, Python's recursion limit stops it, provided that few
            # tuples lie between two objects.
            return max(depth - _FREE_LEVELS, 0), (1 if visits <= most else most + 1)
        return depth + facts.by_value, min(visits, most + 1)


def _past_limit(limits: Limits, depth: int) -> PytreeError:
    if depth > limits.max_depth:
        what = "the tuples in a key, a set or a plugin's data are nested too deeply"
        return past_limit(limits, "max_depth", what)
    return past_limit(limits, "max_nodes", "keys, sets or plugins' data repeat values too often")

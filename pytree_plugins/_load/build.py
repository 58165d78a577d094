"""The last stage: build the live value of each entry that a plan lists."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any, Final

from .._base.errors import PytreeError, invalid
from .._base.hashed_keys import HashedKeys
from .._base.placeholder import Placeholder
from .._base.scalars import BUILTIN_OF_NAME
from .._document import wire
from .._document.entries import Entry
from .._document.graph import check_every
from .._document.scheduling import MAKE, STAGES, Cycle
from .._document.table import NO_REF, TAIL_CELLS, Run, Shape
from .._objects.names import namespace_of
from .._trust.resolving import NamedValue
from .._types.rebuilding import is_argument, named_children
from .construct import Constructor, check_distinct, equal_keys, set_attributes, unhashable_key
from .resolve.planning import Plan

_BATCH_FROM: Final = 16


def build(
    plan: Plan, arrays: Iterable[tuple[int, Any]], into: dict[int, Callable[[], Any]] | None = None
) -> Any:
    """Build all the Python objects of a load, once its arrays have been read.

    The result gives each value by its number in the table.

    For `load_into`, `into` maps an entry to a function that empties and returns the caller's
    container, which is then filled.
    """
    builder = _Builder(plan, into or {})
    for number, value in arrays:
        builder.put(number, value)
    try:
        for step in plan.steps:
            if isinstance(step, list):
                builder.build_cycle(step)
            else:
                builder.build_stretch(step[0], step[1], step[2])
    except PytreeError as error:
        raise plan.tree.located(error, builder.number)
    return builder.values()


class _Builder:
    """Builds a plan's entries, each after its children. `number` is the entry now being built."""

    def __init__(self, plan: Plan, into: dict[int, Callable[[], Any]]) -> None:
        self._table = plan.tree.table
        self._declarations: dict[Any, Any] = plan.declarations
        self._device = plan.device
        self._has_placeholders = plan.has_placeholders
        # For a small part of a large file, keep the values in a dict: a list would be as long as
        # the file's table.
        size = len(self._table.runs)
        self._uses_dict: bool = plan.entry_count * 64 <= size
        self._in_dict: dict[int, Any] = defaultdict(type(None))
        self._in_list: list[Any] = [] if self._uses_dict else [None] * size
        self._into = into
        self._constructors: dict[Shape, Constructor] = {}
        self._hashed_keys = HashedKeys()
        self.number = 0

    def _get(self, number: int) -> Any:
        return self._in_dict[number] if self._uses_dict else self._in_list[number]

    def values(self) -> Any:
        return self._in_dict if self._uses_dict else self._in_list

    def put(self, number: int, value: Any) -> None:
        if self._uses_dict:
            self._in_dict[number] = value
        else:
            self._in_list[number] = value

    def _value(self, run: Run, index: int) -> Any:
        ref = run.ref(index)
        return run.cells[index] if ref == NO_REF else self._get(ref)

    def _values(self, run: Run, start: int, end: int) -> list[Any]:
        values = list(run.cells[start:end])
        if run.has_refs:
            refs = run.refs
            for index in range(start, end):
                ref = refs[index]
                if ref != NO_REF:
                    values[index - start] = self._get(ref)
        return values

    def _constructor(self, shape: Shape) -> Constructor:
        constructor = self._constructors.get(shape)
        if constructor is None:
            if shape.keys is not None:
                check_distinct(shape.key_kinds, shape.keys)
            declaration = self._declarations.get(shape.type)
            constructor = self._constructors[shape] = Constructor(shape, declaration, self._device)
        return constructor

    def build_stretch(self, run: Run, start: int, end: int) -> None:
        """Construct Python objects for the file's values at the indices `start` to `end`.

        For `load_into`, refill the caller's containers.
        """
        first_new = start
        for number in range(start, end if self._into else start):
            if number in self._into:
                check_every(number)
                if first_new < number:
                    self._build_new(run, first_new, number)
                self.number, first_new = number, number + 1
                self.put(number, self._into[number]())
                self._fill(run, number)
        if first_new < end:
            self._build_new(run, first_new, end)

    def _build_new(self, run: Run, start: int, end: int) -> None:
        self.number = start
        kind = run.shape.kind
        if kind == wire.NODE or kind == wire.LEAF:
            self._build_typed(run, start, end)
        elif kind == wire.LIST or kind == wire.TUPLE:
            self._build_sequences(run, start, end)
        else:
            for number in range(start, end):
                check_every(number)
                self.number = number
                self.put(number, self._untyped(run, number))

    def _build_sequences(self, run: Run, start: int, end: int) -> None:
        for number in range(start, end):
            check_every(number)
            low, high = int(run.start(number)), int(run.end(number))
            if run.shape.kind == wire.LIST:
                self.put(number, self._values(run, low, high))
            elif run.has_refs:
                self.put(number, tuple(self._values(run, low, high)))
            else:
                self.put(number, run.cells[low:high])

    def _untyped(self, run: Run, number: int) -> Any:
        kind, start, end = run.shape.kind, run.start(number), run.end(number)
        if kind == wire.DICT:
            return self._dict(run, start, end)
        if kind == wire.CLASS:
            return self._class(run.shape.type)
        if kind == wire.ATTRIBUTED:
            self._set_attributes(run, number, self._value(run, start))
            return self._value(run, start)
        if kind == wire.OMITTED:
            return Placeholder("omitted", run.cells[start])
        # An array that reaches this point is sharded and was not read, so return its
        # `ShardedArray`.
        if kind == wire.ARRAY:
            return run.cells[start].sharded
        return run.cells[start]

    def _dict(self, run: Run, start: int, end: int) -> dict[Any, Any]:
        result: dict[Any, Any] = {}
        keys = run.shape.keys
        first = start + run.shape.key_cells(end - start)
        try:
            for position in range(end - first):
                key = self._value(run, start + position) if keys is None else keys[position]
                self._hashed_keys.put(result, key, self._value(run, first + position))
        except Exception as error:
            raise unhashable_key(error) from error
        if len(result) != end - first:
            raise equal_keys()
        return result

    def _class(self, stored_type: Any) -> Any:
        if stored_type.name in BUILTIN_OF_NAME:
            return BUILTIN_OF_NAME[stored_type.name]
        declaration = self._declarations.get(stored_type)
        if isinstance(declaration, NamedValue):
            return declaration.value
        return Placeholder("class", stored_type) if declaration is None else declaration.cls

    def _build_typed(self, run: Run, start: int, end: int) -> None:
        constructor = self._constructor(run.shape)
        leaves: list[Any] | None = None
        if run.shape.kind == wire.LEAF and end - start >= _BATCH_FROM:
            payloads = self._values(run, run.start(start), run.start(end))[::TAIL_CELLS]
            leaves = constructor.leaves(payloads)
        for number in range(start, end):
            check_every(number)
            self.number = number
            maker = constructor
            try:
                value = (
                    self._construct(maker, run, number)
                    if leaves is None
                    else leaves[number - start]
                )
            except PytreeError:
                if not self._holds_placeholder(run, number):
                    raise
                maker = Constructor(run.shape, None, None)
                value = self._construct(maker, run, number)
            attributes = self._value(run, run.attributes_cell(number))
            if attributes is not None:
                set_attributes(maker.declaration, value, attributes)
            self.put(number, value)

    def _construct(self, constructor: Constructor, run: Run, number: int) -> Any:
        """Call a plugin to construct one Python object from its already loaded children.

        Instance attributes are set separately.
        """
        start, end = run.start(number), run.end(number)
        static_cell = run.static_cell(number)
        static = self._value(run, static_cell)
        if run.shape.kind == wire.LEAF:
            return constructor.leaf(static)
        first = start + run.shape.key_cells(end - start)
        keys = self._keys(run, start, first, static_cell)
        return constructor.node(keys, self._values(run, first, static_cell), static)

    def _keys(self, run: Run, start: int, first_child: int, end: int) -> Any:
        if not run.shape.has_own_keys:
            return range(end - start) if run.shape.keys is None else run.shape.keys
        keys = tuple(self._values(run, start, first_child))
        check_distinct(run.shape.key_kinds, keys)
        return keys

    def _set_attributes(self, run: Run, number: int, value: Any) -> None:
        attributes = self._value(run, run.attributes_cell(number))
        if attributes is None:
            return
        if run.shape.kind != wire.ATTRIBUTED:
            set_attributes(self._constructor(run.shape).declaration, value, attributes)
            return
        array = Entry(self._table, number).static
        # `load_into` fills the user's own arrays, and must not change their attributes.
        if array.kind == wire.ARRAY:
            if array.value.layout.type is None:
                raise invalid("an array without a type has attributes")
            set_attributes(self._declarations.get(array.value.layout.type), value, attributes)

    def _holds_placeholder(self, run: Run, number: int) -> bool:
        """Tell whether a value contains a stand-in for something that could not be loaded.

        If such an entry fails to build, it becomes a placeholder too.
        """
        if not self._has_placeholders:
            return False
        values = self._values(run, run.start(number), run.attributes_cell(number))
        seen: set[int] = set()
        for value in values:
            if isinstance(value, Placeholder):
                return True
            if id(value) not in seen and not isinstance(value, (type, ModuleType)):
                seen.add(id(value))
                if isinstance(value, (list, tuple, dict)):
                    values.extend([*value, *value.values()] if isinstance(value, dict) else value)
                values.extend(namespace_of(value).values())
        return False

    def build_cycle(self, tasks: Cycle) -> None:
        """Build the objects of a reference cycle, by creating them empty and then filling them.

        If an entry that holds a placeholder fails to build, its type is treated as unknown, and the
        whole cycle is built again.
        """
        while True:
            try:
                for task in tasks:
                    self.number = number = task // STAGES
                    check_every(number)
                    if task % STAGES == MAKE:
                        self.put(number, self._make(self._table.runs[number], number))
                    else:
                        self._fill(self._table.runs[number], number)
                return
            except PytreeError:
                run = self._table.runs[self.number]
                is_declared = self._declarations.get(run.shape.type) is not None
                if not (is_declared and self._holds_placeholder(run, self.number)):
                    raise
                self._declarations = {**self._declarations, run.shape.type: None}
                self._constructors.clear()

    def _make(self, run: Run, number: int) -> Any:
        shape, start, end = run.shape, run.start(number), run.end(number)
        if self._into and number in self._into:
            return self._into[number]()
        if shape.kind == wire.LIST or shape.kind == wire.DICT:
            return [] if shape.kind == wire.LIST else {}
        if shape.kind == wire.TUPLE:
            return tuple(self._values(run, start, end))
        if shape.kind == wire.ATTRIBUTED:
            return self._value(run, start)
        constructor = self._constructor(shape)
        if not constructor.can_be_empty:
            return self._construct(constructor, run, number)
        arguments: dict[Any, Any] = {}
        if constructor.takes_arguments:
            first = start + shape.key_cells(end - start)
            keys = shape.keys or self._values(run, start, first)
            named = named_children(
                shape.key_kinds, keys, self._values(run, first, run.static_cell(number))
            )
            arguments = {name: child for name, child in named.items() if is_argument(name)}
        return constructor.empty(arguments)

    def _fill(self, run: Run, number: int) -> None:
        shape, value = run.shape, self._get(number)
        start, end = run.start(number), run.end(number)
        if shape.kind == wire.LIST:
            value.extend(self._values(run, start, end))
        elif shape.kind == wire.DICT:
            for key, child in self._dict(run, start, end).items():
                value[key] = child
        elif shape.kind == wire.NODE or shape.kind == wire.LEAF:
            constructor = self._constructor(shape)
            if constructor.can_be_empty or number in self._into:
                first = start + shape.key_cells(end - start)
                static_cell = run.static_cell(number)
                keys = self._keys(run, start, first, static_cell)
                children = self._values(run, first, static_cell)
                constructor.fill(value, keys, children, self._value(run, static_cell))
        if shape.tail:
            self._set_attributes(run, number, value)

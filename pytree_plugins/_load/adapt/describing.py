"""Turn live values into table entries with a save's walk, so that load stages can read them."""

from collections.abc import Container
from typing import Any

from ..._base.errors import LimitError, PytreeError
from ..._base.placeholder import Placeholder, stored_type_of
from ..._document import wire
from ..._document.entries import add_entry
from ..._document.table import NO_REF, Shape, Table
from ..._objects.reduction import reduce
from ..._objects.trust import Trust
from ..._save.encoding import walking
from ..._save.groups import Group, Row
from ..._save.handlers import Handlers
from ..._save.walk import Handler
from ..._types.declarations import NodeType
from ..resolve.resolver import Resolver


def describe(
    values: list[Any],
    table: Table,
    resolver: Resolver,
    *,
    trusted_ids: Container[int] = (),
    only_containers: bool = False,
) -> list[int]:
    """Append in-memory Python values to `table`, as if they had been read from a file.

    `table` lists the values of a parsed file.

    The Python values are flattened as a save would flatten them.

    A value that a save would refuse gets a `LIVE_VALUE` entry, which the load returns unchanged.

    Args:
        values: The live values to describe.
        table: The table to append to.
        resolver: The load's resolver, which learns the declarations of the values' types.
        trusted_ids: The ordinary objects to look into: those that came from the file.
        only_containers: Describe only containers, and give every leaf a `LIVE_VALUE` entry.
    """
    handlers = _Describer(resolver, trusted_ids, only_containers)
    try:
        with walking(handlers.walk):
            results = [handlers.walk.add(value, []) for value in values]
        handlers.walk.groups.move_to(table)
    finally:
        handlers.walk.forget()
    resolver.learn(handlers.types.declarations)
    return [
        add_entry(table, Shape(wire.SCALAR), [scalar]).number
        if handle == NO_REF
        else handlers.walk.groups.number_of(handle)
        for scalar, handle in results
    ]


class _Describer(Handlers):
    def __init__(
        self, resolver: Resolver, trusted_ids: Container[int], only_containers: bool
    ) -> None:
        super().__init__(resolver.walker, None, Trust(), resolver.document.limits)
        self._walker, self._trusted_ids = resolver.walker, trusted_ids
        self._only_containers = only_containers
        self._live_values = Group(Shape(wire.LIVE_VALUE))

    def _as_it_is(self, value: Any) -> Row:
        return self._live_values, [value]

    def handler_of(self, cls: type) -> Handler:
        if cls is bytes:
            return Handler(self.long_scalar)
        if cls is Placeholder and self._only_containers:
            return Handler(
                lambda p: self._as_it_is(p) if stored_type_of(p) else self.placeholder(p)
            )
        if issubclass(cls, type) or (self._only_containers and not self._is_container(cls)):
            return Handler(self._as_it_is)
        return super().handler_of(cls)

    def _is_container(self, cls: type) -> bool:
        declaration = self._walker.declaration(cls)
        is_node = isinstance(declaration, NodeType) and not declaration.opaque
        return is_node or cls is str or cls is int

    def object_handler(self, cls: type) -> Handler:
        return Handler(self.by_protocol)

    def by_protocol(self, value: Any, refusal: str | None = None) -> Row:
        if id(value) not in self._trusted_ids:
            return self._as_it_is(value)
        return self.placeholder(reduce(value).stored)

    def instead_of(self, value: Any, error: PytreeError | None) -> Row:
        if isinstance(error, LimitError):
            raise error
        return self._as_it_is(value)

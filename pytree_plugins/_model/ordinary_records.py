"""`record` for an ordinary class: its state by the copy protocol, as the children of a node."""

from typing import Any

from . import hooks, object_types
from .attributes import check_attribute_name
from .errors import UnsupportedTypeError
from .keys import GetAttrKey
from .payloads import expect
from .rebuilding import ObjectType, Rebuilder
from .reduction import CannotReduceError, plain_columns, reduce
from .tables import Table
from .text import class_name


class OrdinaryRecord(ObjectType):
    """Has the layout of a trusted object, so it also reads what was saved by trust."""


def ordinary_record(cls: type, named: dict[str, Any]) -> OrdinaryRecord:
    """Declare a class, given the arguments that name it."""
    if hooks.has_own_reduce(cls) or any(map(hooks.is_built_in, cls.__mro__)):
        raise UnsupportedTypeError(
            f"{class_name(cls)} has a __reduce__ or a built-in base, so its attributes are not all "
            "that it holds; declare it with pt.NodeType or pt.LeafType"
        )
    rebuilder = Rebuilder(object_types.NEW, cls, lambda made: made is cls)

    def checked(pairs: list[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
        for key, _ in pairs:
            expect(key, GetAttrKey)
            if key.name not in (object_types.STATE, object_types.ARGUMENTS, object_types.KEYWORDS):
                check_attribute_name(cls, key.name)
            elif key.name == object_types.STATE:
                expect(key, hooks.has_setstate(cls), "its state is not a dict of attributes")
        return pairs

    def flatten(value: Any) -> tuple[list[tuple[Any, Any]], Any]:
        try:
            node = reduce(value).stored
        except CannotReduceError as error:
            raise UnsupportedTypeError(f"cannot save {class_name(cls)}: {error}") from error
        if node.kind != "node":
            raise UnsupportedTypeError(
                f"this {class_name(cls)} goes by a name, so it cannot be saved as a record; "
                "leave its class undeclared, and save it with trust="
            )
        return checked(list(zip(node.keys, node.children, strict=True))), node.context

    def to_columns(values: list[Any]) -> Table | None:
        flatten(values[0])  # It checks the names.
        return None if callable(values[0]) else plain_columns(values)  # Some may go by a name.

    def from_columns(table: Table) -> list[Any] | None:
        checked([(GetAttrKey(name), None) for name in table])
        return rebuilder.from_columns(table)

    return OrdinaryRecord(
        cls,
        flatten_with_keys=flatten,
        unflatten_with_keys=lambda pairs, kept: rebuilder.unflatten(checked(pairs), kept),
        to_columns=to_columns,
        from_columns=from_columns,
        create=rebuilder.create,
        fill=lambda value, pairs, kept: rebuilder.fill(value, checked(pairs), kept),
        **named,
    )

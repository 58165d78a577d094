"""Make one live value from its live parts, by its declaration."""

from collections.abc import Sequence
from typing import Any

from .._base.errors import StructureError, UnsupportedTypeError, from_plugin
from .._base.keys import Key
from .._base.text import cause
from .._document.stored import StoredLeaf, StoredNode
from .._objects.attributes import TYPE_HINT, set_state, type_hint_of
from .._trees.nodes import Node, check_attributes, close
from .._types.declarations import LeafType, NodeType, TypeDeclaration
from .resolve.missing import other_kind
from .resolve.resolver import upgrades_for


def distinct(keys: Sequence[Any], values: Sequence[Any]) -> dict[Any, Any]:
    """Make a dict, or raise if that would lose a value."""
    try:
        result = dict(zip(keys, values))  # noqa: B905 (A keyword makes zip twice as slow.)
    except Exception as error:
        raise StructureError(f"a stored key cannot be hashed: {cause(error)}") from error
    if len(result) != len(keys):
        raise StructureError("two stored keys are equal now, so a value would be lost")
    return result


def unflatten(
    declaration: TypeDeclaration,
    stored: StoredNode,
    keys: Sequence[Key],
    children: list[Any],
    context: Any,
) -> Any:
    """Make a node, upgrading it if need be."""
    if not isinstance(declaration, NodeType):
        raise other_kind(declaration, "a node")
    keys, children, context = upgraded(declaration, stored, keys, children, context)
    return close(Node(declaration.cls, declaration, keys, context), children)


def upgraded(
    declaration: NodeType,
    stored: StoredNode,
    keys: Sequence[Key],
    children: list[Any],
    context: Any,
) -> tuple[Sequence[Key], list[Any], Any]:
    """Return a node's parts as today's version has them."""
    if stored.moved and declaration.unflatten_with_keys is None:
        raise StructureError(
            f"{stored.type.label} is rebuilt by position, so renaming its keys needs like="
        )
    try:
        for upgrade in upgrades_for(declaration, stored.type):
            pairs, context = upgrade(list(zip(keys, children, strict=True)), context)
            keys, children = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    except Exception as error:
        raise from_plugin(error, "rebuild", stored.type.label)
    return keys, children, context


def upgraded_payload(declaration: TypeDeclaration, stored: StoredLeaf, payload: Any) -> Any:
    """Return a leaf's payload as today's version has it."""
    for upgrade in upgrades_for(declaration, stored.type):
        payload = upgrade(payload)
    return payload


def decode(declaration: TypeDeclaration, stored: StoredLeaf, payload: Any, device: Any) -> Any:
    """Make a leaf, upgrading it if need be."""
    if isinstance(declaration, NodeType) or declaration.decode is None:
        raise other_kind(declaration, "a leaf")
    try:
        payload = upgraded_payload(declaration, stored, payload)
        if (
            device is not None
            and isinstance(declaration, LeafType)
            and declaration.decode_on_device
        ):
            return declaration.decode_on_device(payload, device)
        return declaration.decode(payload)
    except Exception as error:
        raise from_plugin(error, "rebuild", stored.type.label)


def set_attributes(declaration: TypeDeclaration, value: Any, attributes: Any) -> Any:
    """Give a value its stored instance attributes, and return it."""
    if not attributes:
        return value
    # Only where the declaration asks: another's `decode` may return an object that is shared.
    if declaration.attributes is None:
        raise StructureError(f"the file has attributes for {declaration!r}, which takes none")
    if declaration.attributes is type_hint_of and (
        type(value) is not declaration.cls or attributes.keys() != {TYPE_HINT}
    ):
        raise StructureError("an object's state is in its children, and not beside them")
    try:
        check_attributes(declaration, attributes)
        for name, attribute in attributes.items():
            set_state(value, name, attribute)
    except UnsupportedTypeError as error:
        raise StructureError(str(error)) from None
    except Exception as error:
        raise from_plugin(error, "set the attributes of", declaration.serialized_type_name)
    return value

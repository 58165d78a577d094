"""Make one live value of a stored type from its live parts, upgrading them if need be."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

from .._base.errors import PytreeError, StructureError, UnsupportedTypeError, from_plugin
from .._base.keys import wrap_keys
from .._base.placeholder import NodePlaceholder, Placeholder
from .._base.text import cause
from .._document.scheduling import can_be_empty
from .._document.table import Shape
from .._document.wire import NODE
from .._objects.attributes import TYPE_HINT, set_state, slots_of, type_hint_of
from .._objects.hooks import has_setstate
from .._objects.object_types import RESERVED
from .._trees.lazy import LazyArray
from .._trees.nodes import check_attributes
from .._types.codecs import Codec, as_pairs, as_parts, codec_of
from .._types.declarations import NodeType
from .._types.rebuilding import ObjectType, is_argument
from .resolve.missing import other_kind
from .resolve.resolver import upgrades_for


class Constructor:
    """Builds the nodes or leaves of one shape, or placeholders if their type is unknown.

    Args:
        shape: The entries' shape, which has their stored type.
        declaration: The declaration of that type, or `None` if it is unknown.
        device: `device=`, for leaves that live on a device.

    Attributes:
        can_be_empty: A value can be made before its contents.
        takes_arguments: Some of the children may be needed even to create the empty value.
    """

    def __init__(self, shape: Shape, declaration: Any, device: Any) -> None:
        assert shape.type is not None
        self._type = shape.type
        self._is_node = shape.kind == NODE
        self._is_object = isinstance(declaration, ObjectType)
        self._kinds = shape.key_kinds
        self.declaration = declaration
        self._device = device if getattr(declaration, "decode_on_device", None) else None
        self.can_be_empty = can_be_empty(declaration)
        self.takes_arguments = shape.keys is None or any(is_argument(key) for key in shape.keys)
        self._upgrades: list[Any] = []
        self._codec = Codec()
        if declaration is None:
            return
        self._upgrades = upgrades_for(declaration, self._type)
        if self._is_node != isinstance(declaration, NodeType) or not (
            self._is_node or declaration.decode
        ):
            raise other_kind(declaration, "a node" if self._is_node else "a leaf")
        if self._is_node:
            self._codec = codec_of(declaration)
        if shape.is_renamed and declaration.unflatten_with_keys is None:
            raise StructureError(
                f"{self._type.label} is rebuilt by position, so renaming its keys needs like="
            )

    def node(self, keys: Any, children: list[Any], context: Any) -> Any:
        """Build a container by calling its plugin's unflatten function.

        It may keep the `children` list.
        """
        if self.declaration is None:
            wrapped = wrap_keys(self._kinds, keys)
            return NodePlaceholder("node", self._type, context, None, wrapped, children)
        try:
            kinds, keys, children, context = self._upgraded(keys, children, context)
            return self._codec.join(kinds, keys, children, context)
        except Exception as error:
            raise self._failure(error, keys)

    def leaf(self, payload: Any) -> Any:
        """Call a plugin's `decode` on stored data, after upgrading the data if it is old."""
        if self.declaration is None:
            return Placeholder("leaf", self._type, payload)
        try:
            for upgrade in self._upgrades:
                payload = upgrade(payload)
            if self._device is not None:
                return self.declaration.decode_on_device(payload, self._device)
            return self.declaration.decode(payload)
        except Exception as error:
            raise self._failure(error)

    def leaves(self, payloads: list[Any]) -> list[Any] | None:
        """Decode many values with one call of the plugin's `decode_many`, if it has one."""
        many = getattr(self.declaration, "decode_many", None)
        if many is None or self._upgrades or self._device is not None:
            return None
        try:
            values = many(payloads)
        # Decode the leaves one at a time, so that the error names the path of the bad leaf.
        except Exception:
            return None
        return list(values) if values is not None and len(values) == len(payloads) else None

    def empty(self, arguments: dict[Any, Any]) -> Any:
        """Create an empty container or object, to be filled later because it is in a cycle.

        `arguments` are an object's constructor's.
        """
        if self.declaration is None:
            cls, kind = (NodePlaceholder, "node") if self._is_node else (Placeholder, "leaf")
            return cls(kind, self._type)
        try:
            if self._is_object:
                return self.declaration.create(arguments)
            return self.declaration.empty()
        except Exception as error:
            raise self._failure(error)

    def fill(self, value: Any, keys: Any, children: list[Any], static: Any) -> None:
        """Fill a container that had to be created empty because it is part of a cycle."""
        if self.declaration is None:
            value.keys, value.children = type(value.keys)(wrap_keys(self._kinds, keys)), children
            value.context = static
            return
        try:
            if self._is_node:
                kinds, keys, children, static = self._upgraded(keys, children, static)
                self._codec.fill(value, kinds, keys, children, static)
                return
            for upgrade in self._upgrades:
                static = upgrade(static)
            self.declaration.fill(value, static)
        except Exception as error:
            raise self._failure(error, keys)

    def _upgraded(
        self, keys: Any, children: list[Any], context: Any
    ) -> tuple[str, Any, list[Any], Any]:
        if not self._upgrades:
            return self._kinds, keys, children, context
        pairs = as_pairs(self._kinds, keys, children)
        for upgrade in self._upgrades:
            pairs, context = upgrade(list(pairs), context)
        return as_parts(pairs, context)

    def _failure(self, error: Exception, keys: Any = ()) -> PytreeError:
        cls = self.declaration.cls
        is_slotted = self._is_object and not cls.__dictoffset__ and not has_setstate(cls)
        if is_slotted and isinstance(error, (AttributeError, TypeError)):
            for kind, key in zip(cycle(self._kinds), keys):
                if kind == "a" and key not in RESERVED and key not in slots_of(cls):
                    return StructureError(
                        f"{self._type.label} no longer has the slot {key!r}, which the file has a "
                        "value for; add the slot again, or a __setstate__ that takes the old state"
                    )
        return from_plugin(error, "rebuild", self._type.label)


def check_distinct(kinds: str, keys: Sequence[Any]) -> None:
    """Raise if a loaded container has two equal keys, or a key that cannot be hashed."""
    try:
        count = len(set(keys if len(kinds) == 1 else zip(kinds, keys, strict=True)))
    except Exception as error:
        raise unhashable_key(error) from error
    if count != len(keys):
        raise equal_keys()


def unhashable_key(error: Exception) -> PytreeError:
    """Return the error for a key that cannot be put in a dict."""
    return StructureError(f"a stored key cannot be hashed: {cause(error)}")


def equal_keys() -> PytreeError:
    """Return the error for two stored keys that compare equal once they are loaded."""
    return StructureError("two stored keys are equal now, so a value would be lost")


def set_attributes(declaration: Any, value: Any, attributes: Any) -> None:
    """Give a value its stored instance attributes."""
    if not attributes:
        return
    if declaration is None or type(value) is LazyArray:
        # A placeholder or a lazy array just keeps the attributes, so that saving it again stores
        # them.
        value.attributes = attributes
        return
    # Refuse attributes unless the type declares them, since its `decode` may return a shared
    # singleton.
    if declaration.attributes is None:
        raise StructureError(f"the file has attributes for {declaration!r}, which takes none")
    if declaration.attributes is type_hint_of and (
        type(value) is not declaration.cls or list(attributes) != [TYPE_HINT]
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

"""`record` for ordinary classes: the items of an object's pickling state become children."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .._base.errors import StructureError, UnsupportedTypeError
from .._base.keys import GetAttrKey
from .._base.payloads import expect
from .._base.placeholder import stored_type_of
from .._base.text import brief, class_name, listing
from .._objects import hooks, object_types
from .._objects.attributes import check_attribute_name, slots_of, type_hint_of
from .._objects.redefinitions import is_same_class
from .._objects.reduction import CannotReduceError, reduce
from .codecs import Pairs, as_parts
from .declarations import NodeType
from .rebuilding import ObjectType, Rebuilder

_ARGUMENTS = GetAttrKey(object_types.ARGUMENTS)
# This marker in a context says that the class declares its attributes, by annotations or slots. The
# names after it are attributes that the instance had although the class did not declare them.
_DECLARED = "declared, but for"


class OrdinaryRecord(ObjectType):
    """An ordinary class declared with `record`. It also reads objects that were saved by trust."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class HookedRecord(ObjectType):
    """A declared dataclass, attrs class or namedtuple that has its own pickling methods.

    Attributes:
        by_fields: The declaration that ignores the hooks. It reads a node that has no `__args__`,
            which was saved when the class had none.
    """

    by_fields: NodeType


def ordinary_record(cls: type, named: dict[str, Any]) -> OrdinaryRecord:
    """Declare that instances of a plain class are saved as their attributes.

    This implements `pt.record` for such a class.

    `named` has the serialized name, the version and so on.
    """
    if hooks.has_own_reduce(cls) or any(map(hooks.is_built_in, cls.__mro__)):
        raise UnsupportedTypeError(
            f"{class_name(cls)} has a __reduce__ or a built-in base, so its attributes are not all "
            "that it holds; declare it with pt.NodeType or pt.LeafType"
        )
    protocol = _CopyProtocol(cls)
    declared = set() if hooks.has_setstate(cls) else _declared_attributes(cls)

    def flatten(value: Any) -> tuple[Pairs, Any]:
        pairs, context = protocol.flatten(value)
        if declared:
            context = (*(context or ()), _DECLARED, *sorted(_names(pairs) - declared))
        return pairs, context

    def fill(value: Any, pairs: Pairs, context: Any) -> None:
        if declared and type(context) is tuple and _DECLARED in context:
            _check_still_declared(cls, _names(pairs) - declared, context)
        protocol.fill(value, pairs, context)

    return OrdinaryRecord(
        cls,
        flatten_with_keys=flatten,
        unflatten_with_keys=lambda pairs, context: protocol.made(fill, pairs, context),
        create=protocol.rebuilder.create,
        fill=fill,
        attributes=type_hint_of,
        **named,
    )


def hooked_record(by_fields: NodeType, named: dict[str, Any]) -> HookedRecord:
    """Declare how to save a dataclass that defines `__getstate__` or `__reduce__`.

    This implements `pt.record` for such classes.
    """
    protocol = _CopyProtocol(cls := by_fields.cls)
    unflatten_fields, fill_fields = by_fields.unflatten_with_keys, by_fields.fill
    assert unflatten_fields is not None

    def flatten(value: Any) -> tuple[Pairs, Any]:
        pairs, context = protocol.flatten(value)
        return list(({_ARGUMENTS: ()} | dict(pairs)).items()), context

    def create(arguments: dict[str, Any]) -> Any:
        is_by_hooks = object_types.ARGUMENTS in arguments
        return protocol.rebuilder.create(arguments) if is_by_hooks else object.__new__(cls)

    def fill(value: Any, pairs: Pairs, context: Any) -> None:
        if fill_fields is None or _ARGUMENTS in dict(pairs):
            protocol.fill(value, pairs, context)
        else:
            fill_fields(value, pairs, context)

    def unflatten(pairs: Pairs, context: Any) -> Any:
        if _ARGUMENTS in dict(pairs):
            return protocol.made(protocol.fill, pairs, context)
        return unflatten_fields(pairs, context)

    return HookedRecord(
        cls,
        flatten_with_keys=flatten,
        unflatten_with_keys=unflatten,
        create=create,
        fill=fill,
        # Wrapped to bypass the identity test in `set_attributes`, as a file that was saved by
        # fields may carry any attribute.
        attributes=lambda value: type_hint_of(value),
        by_fields=by_fields,
        **named,
    )


class _CopyProtocol:
    """Flattens and rebuilds one declared class through its pickling methods, needing no trust."""

    def __init__(self, cls: type) -> None:
        self._cls = cls
        self._how = object_types.CALL if hooks.has_own_reduce(cls) else object_types.NEW
        self.rebuilder = Rebuilder(self._how, cls, lambda made: made is cls)

    def flatten(self, value: Any) -> tuple[Pairs, Any]:
        try:
            reduction = reduce(value)
        except CannotReduceError as error:
            raise UnsupportedTypeError(f"cannot save {class_name(self._cls)}: {error}") from error
        node, stored = reduction.stored, stored_type_of(reduction.stored)
        is_own = is_same_class(reduction.cls, self._cls)
        if not stored or not is_own or (stored.name, stored.maker) != (self._how, None):
            raise UnsupportedTypeError(
                f"this {class_name(self._cls)} goes by a name or is made by a function, so it "
                "cannot be saved as a record; leave its class undeclared, and save it with trust="
            )
        return self._checked(list(zip(node.keys, node.children, strict=True))), node.context

    def _checked(self, pairs: Pairs) -> Pairs:
        for key, _ in pairs:
            expect(key, GetAttrKey)
            if key.name == object_types.STATE:
                expect(key, hooks.has_setstate(self._cls), "its state is not a dict of attributes")
            elif key.name not in (object_types.ARGUMENTS, object_types.KEYWORDS):
                check_attribute_name(self._cls, key.name)
        return pairs

    def fill(self, value: Any, pairs: Pairs, context: Any) -> None:
        self.rebuilder.fill(value, *as_parts(self._checked(pairs), context))

    def made(self, fill: Any, pairs: Pairs, context: Any) -> Any:
        value = self.rebuilder.create({key.name: child for key, child in self._checked(pairs)})
        fill(value, pairs, context)
        return value


def _declared_attributes(cls: type) -> set[str]:
    return set(slots_of(cls)).union(*map(_annotated_names, cls.__mro__))


def _annotated_names(cls: type) -> set[str]:
    try:
        return set(inspect.get_annotations(cls))
    # From Python 3.14 on, reading annotations evaluates them, which fails for a forward reference.
    except NameError:
        return set()


def _names(pairs: Pairs) -> set[str]:
    return {expect(key, GetAttrKey).name for key, _ in pairs} - object_types.RESERVED


def _check_still_declared(cls: type, undeclared: set[str], context: Sequence[Any]) -> None:
    if lost := sorted(name for name in undeclared if name not in context):
        raise StructureError(
            f"{class_name(cls)} no longer declares the stored attribute "
            f"{listing(list(map(brief, lost)))}; change the class back, or declare it with "
            "pt.record(..., version=, upgrades=)"
        )


def without_declared_names(context: Any) -> Any:
    """Remove the list of attribute names from the extra data that was saved with an object.

    This is done after an upgrade. The upgrade function has chosen the new attributes, so the old
    list no longer applies.
    """
    if type(context) is tuple and _DECLARED in context:
        return context[: context.index(_DECLARED)] or None
    return context

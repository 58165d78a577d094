"""Rebuild an ordinary object from the children that `_objects/reduction.py` took from it."""

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import cycle
from types import FunctionType, ModuleType
from typing import Any

from .._base.errors import StructureError
from .._base.payloads import expect
from .._base.scalars import CORE_TYPES
from .._base.text import class_name
from .._objects import hooks
from .._objects import object_types as types
from .._objects.attributes import set_state, type_hint_of
from .._objects.names import is_class
from .._objects.reduction import bind, forbidden_attribute
from .codecs import Codec, Parts
from .declarations import NodeType
from .fields import PlainObjects

_BY_NAME = dict[str, object]
_ARGUMENT_NAMES = (types.ARGUMENTS, types.KEYWORDS, types.SELF)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ObjectType(NodeType):
    """The declaration of an ordinary object, which is created first and given its state after.

    Attributes:
        create: Takes the children for which `is_argument` holds, by name.
    """

    create: Callable[[dict[str, Any]], Any]


def is_argument(name: object) -> bool:
    """Tell whether `name` is a reserved key for constructor arguments, such as `__args__`."""
    return name in _ARGUMENT_NAMES


class Rebuilder(Codec):
    """Rebuilds the ordinary objects of one stored type, whose trust has already been checked.

    Attributes:
        how: The name of the stored type.
        cls: The objects' class; for a method, the class that defines it.
        may_fill: Asked about the class of what was made, before any state is set on it.
        maker: The function that makes them; for a method, its definition.
        setter: The function that sets their state, if `__setstate__` does not.
        check_state: Is shown the class and the state before a `__setstate__` is, and may raise.
    """

    def __init__(
        self,
        how: str,
        cls: type,
        may_fill: Callable[[type], bool],
        maker: Any = None,
        setter: Any = None,
        check_state: Callable[[type, Any], object] = lambda cls, state: None,
    ) -> None:
        super().__init__(can_fill=True)
        self.how, self.cls, self.maker, self.setter = how, cls, maker, setter
        self.may_fill, self.check_state = may_fill, check_state

    def declaration(self) -> ObjectType:
        """Return an object that bundles the functions for rebuilding instances of `self.cls`.

        The result is a `NodeType`.
        """
        codec: Codec = self
        is_plain = self.how == types.NEW and hooks.holds_only_attributes(self.cls)
        if is_plain and self.setter is None and self.may_fill(self.cls):
            codec = PlainObjects(self.cls, codec)
        return ObjectType(
            _Unnamed if self.how == types.METHOD or self.cls in (object, *CORE_TYPES) else self.cls,
            serialized_type_name=self.how,
            create=self.create,
            attributes=type_hint_of if self.maker is None else None,
            **codec.functions(),
        )

    def split(self, value: Any) -> Parts:
        """Always raise, because this class is used only for loading, never for saving."""
        raise TypeError("tree operations see an ordinary object as one leaf")

    def join(self, kinds: str, keys: Sequence[Any], children: list[Any], context: Any) -> Any:
        """Create an object from its stored constructor arguments, and then set its state."""
        value = self.create(named_children(kinds, keys, children))
        self.fill(value, kinds, keys, children, context)
        return value

    def create(self, named: dict[str, Any]) -> Any:
        """Create an object from its stored constructor arguments, without setting its state yet."""
        cls: Any = self.cls
        if self.how == types.METHOD:
            return self._bound(named.get(types.SELF))
        arguments = expect(named[types.ARGUMENTS], tuple) if types.ARGUMENTS in named else ()
        keywords = expect(named[types.KEYWORDS], _BY_NAME) if types.KEYWORDS in named else {}
        if self.how == types.NEW:
            return cls.__new__(cls, *arguments, **keywords)
        if self.how != types.SUBCLASS:
            return (self.maker or cls)(*arguments, **keywords)
        base: Any = hooks.standard_base(cls)
        value = base.__new__(cls, *arguments)
        if hooks.has_own_reduce(base) and base.__init__ is not object.__init__:
            base.__init__(value, *arguments)
        return value

    def _bound(self, owner: Any) -> Any:
        is_own = self.cls in (owner if is_class(owner) else type(owner)).__mro__
        return bind(
            self.maker, expect(owner, is_own, "a method is bound to another class's object")
        )

    def fill(
        self, value: Any, kinds: str, keys: Sequence[Any], children: list[Any], context: Any
    ) -> None:
        """Add the stored list items or dict items to a new object, and then set its state."""
        named = named_children(kinds, keys, children)
        others = (
            [] if kinds == "a" else [r for r in zip(cycle(kinds), keys, children) if r[0] != "a"]
        )
        named = {name: child for name, child in named.items() if name not in _ARGUMENT_NAMES}
        if not others and named.keys() <= {types.STATE} and named.get(types.STATE) is None:
            return
        cls = type(value)
        is_code = isinstance(value, type | ModuleType | FunctionType) or self.how == types.METHOD
        if is_code or not self.may_fill(cls):
            raise StructureError(f"the file would set state on a {class_name(cls)}, and may not")
        # Take `extend` and `__setitem__` from the class, because the file controls the instance's
        # attributes.
        methods: Any = hooks.standard_base(cls) if self.how == types.SUBCLASS else cls
        _extend(methods, value, [child for kind, _, child in others if kind == "i"])
        for kind, key, child in others:
            if kind == "k":
                methods.__setitem__(value, key, child)
        self._set_state(value, named)

    def _set_state(self, value: Any, named: dict[str, Any]) -> None:
        cls, is_spread = type(value), types.STATE not in named
        for state in (named, named.get(types.STATE), named.get(types.DICT)):
            forbidden = forbidden_attribute(state)
            expect(state, not forbidden, f"an object's state would set its {forbidden}")
        passes_hook = types.DICT in named or (not is_spread and len(named) > 1)
        if hooks.has_setstate(cls) and (passes_hook or self.setter is not None):
            # This state would bypass the class's `__setstate__`, so let the allowlist's check
            # refuse it.
            self.check_state(cls, None)
        if types.DICT in named:
            object.__setattr__(value, "__dict__", expect(named.pop(types.DICT), dict))
        elif self.how != types.SUBCLASS and hooks.has_setstate(cls) and is_spread:
            named = {types.STATE: {sys.intern(name): part for name, part in named.items()} or None}
        state = named.pop(types.STATE, None)
        if state is None:
            pass
        elif self.setter is not None:
            self.setter(value, state)
        elif hooks.has_setstate(cls):
            self.check_state(cls, state)
            cls.__setstate__(value, state)
        else:
            _set_plain_state(value, state)
        for name, attribute in named.items():
            set_state(value, sys.intern(name), attribute)


class _Unnamed:
    """A stand-in for `cls` in the declaration of a value whose class is unknown, like a method."""


def named_children(kinds: str, keys: Sequence[Any], children: list[Any]) -> dict[Any, Any]:
    """Return the children whose keys are attribute names, as a dict."""
    return {key: child for kind, key, child in zip(cycle(kinds), keys, children) if kind == "a"}


def _extend(methods: Any, value: Any, items: Iterable[Any]) -> None:
    if items and hasattr(methods, "extend"):
        methods.extend(value, items)
        return
    for item in items:
        methods.append(value, item)


def _set_plain_state(value: Any, state: Any) -> None:
    plain, in_slots = state if type(state) is tuple and len(state) == 2 else (state, None)
    if expect(plain, dict | None):
        vars(value).update(plain)
    for name, attribute in (expect(in_slots, dict[str, object] | None) or {}).items():
        setattr(value, name, attribute)

"""Take an ordinary object apart, by Python's copy protocol, into a node with keyed children."""

import copyreg
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache, partial
from types import (
    BuiltinFunctionType,
    ClassMethodDescriptorType,
    FunctionType,
    MappingProxyType,
    MethodDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any, NamedTuple, TypeVar

from .._base.errors import UnsupportedTypeError
from .._base.keys import GetAttrKey, Key, MappingKey, SequenceKey
from .._base.placeholder import NodePlaceholder, Placeholder, stored_type_of
from .._base.scalars import SCALARS
from .._base.text import cause, class_name, what_is
from . import hooks
from . import object_types as types
from .attributes import TYPE_HINT, slots_of, state_of, type_hint_of
from .names import (
    Name,
    has_own_name,
    is_class,
    look_up,
    name_of,
    name_of_constant,
    name_of_function,
)
from .redefinitions import current, newer_definition

T = TypeVar("T")

METHOD_DEFINITIONS = (
    FunctionType,
    classmethod,
    MethodDescriptorType,
    WrapperDescriptorType,
    ClassMethodDescriptorType,
)

_NEW, _NEW_WITH_KEYWORDS = vars(copyreg)["__newobj__"], vars(copyreg)["__newobj_ex__"]
# This function is private, but cannot go away, because pickles of protocols 0 and 1 name it.
_RECONSTRUCTOR = vars(copyreg)["_reconstructor"]

_NAMELESS = "code is stored by the name that imports it, and no name leads to this"
_REDEFINED = "it has been redefined with other code, so its name now leads to another function"

# Cached, because keys are slow to make and many objects have the same attribute names.
_attribute_key = lru_cache(1024)(GetAttrKey)

_ANSWERS: ContextVar[dict[object, tuple[Any, Any]] | None] = ContextVar("answers", default=None)


class Reduction(NamedTuple):
    """An ordinary object or an importable name, taken apart in the form that a file stores.

    Attributes:
        stored: A placeholder with its type, and its live children.
        cls: The class that a load will find by name, if any.
        maker: The function that makes it, if its class does not.
        spread: The dict of state whose items became children, if there was one.
        state: What the copy protocol gave as its state.
        arguments: The positional arguments that create the object.
        keywords: The keyword arguments that create the object.
    """

    stored: Placeholder
    cls: type | None = None
    maker: Any = None
    spread: Any = None
    state: Any = None
    arguments: tuple[Any, ...] = ()
    keywords: Mapping[str, Any] = MappingProxyType({})

    @property
    def key_of_whole_state(self) -> str:
        """Return the key under which an object's state is saved: `__state__` or `__dict__`.

        The key is used only when the whole state is stored as one value.
        """
        is_subclass = getattr(stored_type_of(self.stored), "name", None) == types.SUBCLASS
        has_hook = self.cls is not None and hooks.has_setstate(self.cls)
        return types.STATE if has_hook and not is_subclass else types.DICT


class CannotReduceError(UnsupportedTypeError):
    """A value cannot be stored, whatever is trusted. The message gives only the reason."""


def reduce(value: Any, shared_states: Container[int] = ()) -> Reduction:
    """Split an object into saveable parts with `__reduce_ex__`, as `copy` and `pickle` do.

    This is used for values whose type has no plugin.

    The items of an object's state dict normally become separate children. A state dict whose id is
    in `shared_states` is also referred to from elsewhere, so it stays one child.
    """
    if type(value) is FunctionType:
        value = current(value)
    if (name := None if type(value) is MethodType else name_of(value)) is not None:
        return _named(name, value)
    if type(value) not in copyreg.dispatch_table and is_class(value):
        return _named(_findable(value), value)
    if is_bound(value):
        return _method(value)
    if isinstance(value, FunctionType | BuiltinFunctionType | ModuleType):
        if newer_definition(value) is not None:
            raise CannotReduceError(_REDEFINED)
        raise CannotReduceError("it is a module" if isinstance(value, ModuleType) else _NAMELESS)
    try:
        reduced = _once(_ask_to_reduce, value)
        if not isinstance(reduced, str):
            return _object(value, _Protocol(*reduced), shared_states)
    except CannotReduceError:
        raise
    except Exception as error:
        reason = f"it cannot be copied ({cause(error)})"
        is_code = has_own_name(value)
        raise CannotReduceError(_NAMELESS if is_code else reason) from error
    if (name := name_of_constant(value, reduced)) is None:
        raise CannotReduceError(f"it calls itself {reduced!r}, and its module has no such name")
    return _named(name, value)


@contextmanager
def each_hook_once() -> Iterator[None]:
    """Call each object's `__reduce__` at most once inside the `with` block, by caching it.

    A save takes the items of a set apart twice, first to sort them and then to store them. But a
    `__getstate__` may have side effects, such as draining a queue.
    """
    token = _ANSWERS.set({})
    try:
        yield
    finally:
        _ANSWERS.reset(token)


def _once(ask: Callable[[Any], T], subject: Any) -> T:
    """Return `ask(subject)`, reusing an earlier result if caching is on.

    `ask` is a pickling function.

    Caching is on within `each_hook_once`.
    """
    if (answers := _ANSWERS.get()) is None:
        return ask(subject)
    if (key := (ask, id(subject))) not in answers:
        # Keep `subject` alive too, so that no other object gets its id.
        answers[key] = ask(subject), subject
    answer: T = answers[key][0]
    return answer


def _ask_to_reduce(value: Any) -> Any:
    reduced: Any = copyreg.dispatch_table.get(type(value), hooks.reduce_ex)(value)
    if isinstance(reduced, str):
        return reduced
    # The list items and dict items from `__reduce__` may be iterators, which can be read only once.
    return [list(part or ()) if n in (3, 4) else part for n, part in enumerate(reduced)]


def _named(name: Name, value: Any) -> Reduction:
    stored = Placeholder("class", types.object_type(types.NAMED, name))
    return Reduction(stored, value if is_class(value) else None)


def _findable(cls: type) -> Name:
    """Return a class's import path. Raise for a standard library class that has none.

    Any other class needs no importable name, because a load can be given it in `trust=`.
    """
    name = Name.of_class(cls)
    if name.is_standard and look_up(name) is not cls:
        raise CannotReduceError(f"no name leads to the class {class_name(cls)}")
    return name


def is_bound(value: Any) -> bool:
    """Tell whether a value is a bound method, whether written in Python or in C."""
    return type(value) in (MethodType, MethodWrapperType) or (
        isinstance(value, BuiltinFunctionType) and not isinstance(value.__self__, ModuleType | None)
    )


def bind(definition: Any, owner: Any) -> Any:
    """Bind a method's definition to `owner`: an instance, or a class for a class method."""
    if isinstance(definition, classmethod | ClassMethodDescriptorType):
        return definition.__get__(None, owner)
    return definition.__get__(owner, type(owner))


def _method(method: Any) -> Reduction:
    owner = method.__self__
    for base in (owner if is_class(owner) else type(owner)).__mro__:
        for attribute, definition in vars(base).items():
            if isinstance(definition, METHOD_DEFINITIONS) and _binds_to(definition, method):
                module, qualname = _findable(base)
                how = types.object_type(types.METHOD, Name(module, f"{qualname}.{attribute}"))
                stored = NodePlaceholder("node", how, None, None, [GetAttrKey(types.SELF)], [owner])
                return Reduction(stored)
    raise CannotReduceError("it is bound to an object whose class does not define it")


def _binds_to(definition: Any, method: Any) -> bool:
    try:
        return bool(bind(definition, method.__self__) == method)
    # If binding fails, then `method` did not come from `definition`.
    except TypeError:
        return False


class _Protocol(NamedTuple):
    """What `__reduce__` returns."""

    maker: Any
    arguments: tuple[Any, ...]
    state: Any = None
    items: Iterable[Any] | None = None
    entries: Iterable[tuple[Any, Any]] | None = None
    setter: Any = None


def _object(value: Any, protocol: _Protocol, shared_states: Container[int]) -> Reduction:
    how, cls, maker, arguments, keywords = _creation(value, protocol)
    _, _, state, items, entries, setter = protocol
    if forbidden := forbidden_attribute(state):
        raise CannotReduceError(f"its state would set its {forbidden}, which a file may not")
    base = _once(hooks.base_that_copies, cls) if cls is type(value) and maker is None else None
    spread = None
    if base is not None and how == types.NEW and _is_interned(value, arguments):
        base = None
    if base is not None:
        # Read the items with the standard base class's methods, because a load restores them
        # through that base, and the subclass may have overridden its methods.
        how = types.SUBCLASS
        items = items and base.__iter__(value)  # type: ignore[attr-defined]
        entries = entries and base.items(value)  # type: ignore[attr-defined]
        named, spread = _state_beside_base(value, base, state, shared_states)
    elif cls is type(value) and _once(hooks.inherits_reduce_from_c, cls):
        named = {types.STATE: state, **_attributes(value, slots_of(cls))}
    else:
        named, spread = _state(value, cls, state, setter, shared_states)
    children = list(items or ())
    keys: list[Key] = list(map(SequenceKey, range(len(children))))
    for key, item in entries or ():
        keys.append(MappingKey(key))
        children.append(item)
    if maker is not None and not keys and state is None and named.keys() <= {types.STATE}:
        how, named = types.RESULT, {}
    if arguments or keywords:
        given = {types.ARGUMENTS: arguments, types.KEYWORDS: keywords}
        named = {name: part for name, part in given.items() if part} | named
    keys += map(_attribute_key, named)
    children += named.values()
    name = Name.of_class(cls) if maker else _once(_findable, cls)
    stored_type = types.object_type(how, name, _function_name(maker), _function_name(setter))
    hint = (type_hint_of(value) or None) if maker is None and cls is type(value) else None
    stored = NodePlaceholder("node", stored_type, _kept(value, arguments), hint, keys, children)
    return Reduction(stored, cls, maker, spread, state, arguments, keywords)


def forbidden_attribute(state: Any) -> str | None:
    """Return a forbidden key in an object's pickled state, such as `__class__`, or `None`.

    `__class__` would change the object's class, and `__array_interface__` names a memory address.
    """
    for part in state if type(state) is tuple else [state]:
        if isinstance(part, dict) and is_class(dict.get(part, "__class__")):
            return "__class__"
        for name in types.ADDRESS_ATTRIBUTES:
            if isinstance(part, dict) and dict.__contains__(part, name):
                return name
    return None


def _is_interned(value: Any, arguments: tuple[Any, ...]) -> bool:
    """Tell whether `cls.__new__(cls, *arguments)` returns the existing object `value`.

    Here `cls` is the class of `value`. Classes that intern their instances behave this way.
    """
    cls: Any = type(value)
    with suppress(Exception):  # Assume no interning if `__new__` rejects these arguments.
        return type(cls.__new__) is FunctionType and cls.__new__(cls, *arguments) is value
    return False


class _Creation(NamedTuple):
    """How an object is made. `maker` is the function that does it, unless its class does."""

    how: str
    cls: type
    maker: Any
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]


def _creation(value: Any, protocol: _Protocol) -> _Creation:
    maker: Any = protocol.maker
    arguments, keywords = protocol.arguments, {}
    if not callable(maker) or not isinstance(arguments, tuple):
        raise CannotReduceError("its __reduce__ gives no function with a tuple of arguments")
    # A partial is the only way in which a `__reduce__` can pass keyword arguments.
    if isinstance(maker, partial):
        maker, arguments, keywords = maker.func, maker.args + arguments, maker.keywords
    if maker is _NEW:
        cls, arguments = arguments[0], arguments[1:]
    elif maker is _NEW_WITH_KEYWORDS:
        cls, arguments, keywords = arguments
    elif maker is _RECONSTRUCTOR:
        cls, arguments = arguments[0], () if arguments[1] is object else arguments[2:]
    elif not is_class(maker) or (maker is reversed and type(value) is not reversed):
        return _Creation(types.CALL, type(value), maker, tuple(arguments), dict(keywords))
    elif hooks.has_own_reduce(maker):
        return _Creation(types.CALL, maker, None, tuple(arguments), dict(keywords))
    else:
        raise CannotReduceError(
            f"it is made by calling {class_name(maker)}, and a file may call only a class that "
            "has a __reduce__ of its own"
        )
    return _Creation(types.NEW, cls, None, tuple(arguments), dict(keywords))


def _function_name(function: Any) -> Name | None:
    if function is None:
        return None
    if (name := name_of_function(current(function))) is None:
        raise CannotReduceError(f"it is rebuilt by {what_is(function)}, which no name leads to")
    return name


def _kept(value: Any, arguments: tuple[Any, ...]) -> tuple[int, ...] | None:
    """Return the positions of the constructor's arguments that the object keeps as attributes.

    In a cycle, a load may pass such an argument before filling it.
    """
    if SCALARS.issuperset(map(type, arguments)):
        return None
    held = set(map(id, state_of(value, slots_of(type(value))).values()))
    positions = (n for n, argument in enumerate(arguments) if type(argument) not in SCALARS)
    return tuple(n for n in positions if id(arguments[n]) in held) or None


def _are_names(state: Any) -> bool:
    return (
        type(state) is dict and set(map(type, state)) <= {str} and types.RESERVED.isdisjoint(state)
    )


def _attributes(value: Any, slots: dict[str, Any]) -> dict[str, Any]:
    attributes = state_of(value, slots)
    if not _are_names(attributes):
        raise CannotReduceError("one of its attributes has a name that a file cannot hold")
    return _without_hint(attributes)


def _without_hint(state: dict[str, Any]) -> dict[str, Any]:
    state = state.copy()
    state.pop(TYPE_HINT, None)
    return state


def _is_shared(own: Any, value: Any, shared_states: Container[int]) -> bool:
    return own is value or id(own) in shared_states


def _state(
    value: Any, cls: type, state: Any, setter: Any, shared_states: Container[int]
) -> tuple[dict[str, Any], Any]:
    """Convert the result of an object's `__getstate__` into a dict of attributes to store.

    The second result is the state dict, if its items became separate children.
    """
    if state is None:
        return {}, None
    if setter is not None or hooks.has_setstate(cls):
        if setter is None and _are_names(state) and id(state) not in shared_states:
            return _without_hint(state) or {types.STATE: {}}, state
        return {types.STATE: state}, None
    plain, in_slots = state if type(state) is tuple and len(state) == 2 else (state, None)
    if not all(isinstance(part, dict | None) for part in (plain, in_slots)):
        raise CannotReduceError("its state is no dict, and it has no __setstate__")
    plain, in_slots, slots = plain or {}, in_slots or {}, slots_of(cls)
    if _are_names(in_slots) and in_slots.keys() <= slots.keys():
        own = vars(value) if type(value).__dictoffset__ and _is_whole(plain, vars(value)) else None
        if own is not None and _is_shared(own, value, shared_states):
            return {types.DICT: own, **in_slots}, None
        if _are_names(plain) and slots.keys().isdisjoint(plain):
            return _without_hint(plain) | in_slots, own
    return {types.STATE: state}, None


def _is_whole(state: dict[Any, Any], own: dict[Any, Any]) -> bool:
    """Tell whether a pickling state is the instance's `__dict__`, or a complete copy of it."""
    return state is own or list(map(id, state.values())) == list(map(id, own.values()))


def _state_beside_base(
    value: Any, base: type, state: Any, shared_states: Container[int]
) -> tuple[dict[str, Any], Any]:
    """Return the attributes to store for a subclass of a standard type, such as `deque`.

    The children are all the instance's attributes, and any further state that the base class
    reports.
    """
    of_base, cls = slots_of(base), type(value)
    slots = {name: slot for name, slot in slots_of(cls).items() if name not in of_base}
    own = vars(value) if cls.__dictoffset__ else None
    if own is not None and _is_shared(own, value, shared_states):
        named = {name: part for name, part in state_of(value, slots).items() if name in slots}
        named, spread = {types.DICT: own, **named}, None
    else:
        named, spread = _attributes(value, slots), own
    if not hooks.has_setstate(base):
        return named, spread
    if type(state) is dict:
        state = {name: part for name, part in state.items() if name not in (own or ())} or None
    return named if state is None else {types.STATE: state, **named}, spread

"""Get and set the fields of records and of plain objects, without running their class's code."""

from collections.abc import Callable
from sys import intern
from types import MemberDescriptorType
from typing import Any, Final, TypeAlias

from .._base.errors import StructureError
from .._base.payloads import expect
from .._base.text import brief, class_name, listing
from .._objects.attributes import class_attribute, set_state, slots_of, state_of
from .._objects.object_types import NOT_PLAIN
from .codecs import Codec, Parts

Defaults: TypeAlias = dict[str, Callable[[Any], Any] | None]
"""Maps each field's name to a function from the instance to the field's default, or to `None`."""

_new_object: Final[Any] = object.__new__
_new_tuple: Final[Any] = tuple.__new__
_tuple_items: Final[Any] = tuple.__iter__


class AttributeWriter:
    """Sets a fixed list of attributes on instances of a class, bypassing its `__setattr__`."""

    def __init__(self, cls: type, names: Any) -> None:
        self._names: list[str] = [intern(name) for name in names]
        # `None` means that attributes are set with the built-in `setattr`, which is fastest.
        self._set: Any = None
        if any(_is_intercepted(cls, name) for name in names):
            self._set = set_state
        elif class_attribute(cls, "__setattr__") is not vars(object)["__setattr__"]:
            self._set = object.__setattr__

    def write(self, value: Any, children: list[Any]) -> None:
        """Set an object's attributes, taking their values from `children` in order."""
        for position, name in enumerate(self._names):
            if self._set is None:
                setattr(value, name, children[position])
            else:
                self._set(value, name, children[position])


def _is_intercepted(cls: type, name: str) -> bool:
    """Tell whether a property or a similar descriptor would intercept setting an attribute."""
    member = class_attribute(cls, name)
    if type(member) is MemberDescriptorType and name in slots_of(cls):
        return False
    return hasattr(type(member), "__set__") or hasattr(type(member), "__delete__")


class _Fields(Codec):
    """The base of the codecs that store an instance of a record class field by field."""

    def __init__(self, cls: Any, defaults: Defaults) -> None:
        is_mutable = not issubclass(cls, tuple)
        super().__init__(is_mutable, is_mutable)
        self.cls = cls
        self.defaults = defaults
        self.names: tuple[str, ...] = tuple(defaults)
        self.slots = slots_of(cls)
        self.has_dict = bool(cls.__dictoffset__)
        # Caches the last tuple of keys that matched, because many objects in a row pass the same
        # tuple.
        self._own_keys: Any = self.names

    def are_own(self, keys: Any) -> bool:
        """Tell whether stored keys are exactly the class's current field names, in order."""
        if keys is not self._own_keys:
            if keys != self.names:
                return False
            self._own_keys = keys
        return True

    def state(self, value: Any) -> dict[str, Any]:
        """Return an instance's attributes by name. The result may be its actual `__dict__`."""
        if self.slots:
            return state_of(value, self.slots)
        state: dict[str, Any] = value.__dict__ if self.has_dict else {}
        return state

    def stored(self, keys: Any, children: list[Any], unset: Any) -> dict[str, Any]:
        """Map stored field names to values.

        Raise if the class has lost a field or needs a new one.
        """
        stored = dict(zip(keys, children, strict=True))
        lost = [brief(name) for name in stored if name not in self.defaults]
        gained = [
            repr(name)
            for name, default in self.defaults.items()
            if default is None and name not in stored and name not in unset
        ]
        problems = [f"no longer has the stored field {listing(lost)}"] if lost else []
        if gained:
            problems.append(f"has no default for the new field {listing(gained)}")
        if problems:
            raise StructureError(
                f"{class_name(self.cls)} {' and '.join(problems)}; change the class back, or "
                "declare it with pt.record(..., version=, upgrades=)"
            )
        return stored


class TupleFields(_Fields):
    """The codec for a namedtuple class."""

    def __init__(self, cls: Any, defaults: Defaults) -> None:
        super().__init__(cls, defaults)
        self._has_own_iter = class_attribute(cls, "__iter__") is not _tuple_items

    def split(self, value: Any) -> Parts:
        """Flatten a namedtuple into its field names and its items."""
        items: tuple[Any, ...] = tuple(_tuple_items(value)) if self._has_own_iter else value
        children = [item for item in items]  # noqa: C416 (`list` is slow with a subclass.)
        if len(children) != len(self.names):
            raise ValueError(f"it has {len(children)} items for its {len(self.names)} fields")
        return "a", self.names, children, None

    def join(self, kinds: str, keys: Any, children: list[Any], context: Any) -> Any:
        """Build a namedtuple from stored fields, using defaults for fields added since the save."""
        if not self.are_own(keys):
            stored = self.stored(keys, children, ())
            children = [
                default(None) if default and name not in stored else stored[name]
                for name, default in self.defaults.items()
            ]
        return _new_tuple(self.cls, children)

    def attributes(self, value: Any) -> dict[str, Any]:
        """Return the instance attributes that a namedtuple subclass has besides its items."""
        return self.state(value)


class ObjectFields(_Fields):
    """The codec for a dataclass or an attrs class. Its context lists any unset fields."""

    def __init__(self, cls: Any, defaults: Defaults) -> None:
        super().__init__(cls, defaults)
        self._writer = AttributeWriter(cls, self.names)

    def split(self, value: Any) -> Parts:
        """Flatten a dataclass or attrs instance into the names and values of its fields."""
        state = self.state(value)
        try:
            return "a", self.names, [state[name] for name in self.names], None
        except KeyError:
            names = tuple([name for name in self.names if name in state])
        unset = tuple([name for name in self.names if name not in state])
        return "a", names, [state[name] for name in names], unset

    def join(self, kinds: str, keys: Any, children: list[Any], unset: Any) -> Any:
        """Build a dataclass or attrs instance from stored fields, without calling `__init__`."""
        value = _new_object(self.cls)
        self.fill(value, kinds, keys, children, unset)
        return value

    def fill(self, value: Any, kinds: str, keys: Any, children: list[Any], unset: Any) -> None:
        """Set an instance's fields. A field that was added since the save gets its default."""
        if unset is None and self.are_own(keys):
            self._writer.write(value, children)
            return
        unset = () if unset is None else expect(unset, _NAMES)
        stored = self.stored(keys, children, unset)
        for name, default in self.defaults.items():
            if name in stored:
                set_state(value, name, stored[name])
            elif default is not None and name not in unset:
                set_state(value, name, default(value))

    def attributes(self, value: Any) -> dict[str, Any]:
        """Return the attributes of a dataclass or attrs instance that are not fields."""
        state = self.state(value)
        others: dict[str, Any] = {}
        if len(state) == len(self.names) and all(name in state for name in self.names):
            return others
        for name, attribute in state.copy().items():
            if name not in self.defaults:
                # Drop attrs' cached hash, because strings hash differently in every process.
                others[name] = None if name == "_attrs_cached_hash" else attribute
        return others


_NAMES: Any = tuple[str, ...]


class PlainObjects(Codec):
    """A fast codec for an ordinary class without pickling methods, whose state is its attributes.

    Args:
        cls: The class.
        general: The codec for nodes that have more than attributes, such as a shared `__dict__`.
    """

    def __init__(self, cls: type, general: Codec) -> None:
        super().__init__(True, True)
        self._cls = cls
        self._general = general
        self._writers: dict[Any, AttributeWriter | None] = {}

    def _writer(self, kinds: str, keys: Any) -> AttributeWriter | None:
        if kinds != "a":
            return None
        writer = self._writers.get(keys)
        if writer is None and NOT_PLAIN.isdisjoint(keys):
            writer = self._writers[keys] = AttributeWriter(self._cls, keys)
        return writer

    def split(self, value: Any) -> Parts:
        """Always raise an error, since this class is used only for loading."""
        return self._general.split(value)

    def join(self, kinds: str, keys: Any, children: list[Any], context: Any) -> Any:
        """Create an instance with `object.__new__`, and set the stored attributes on it."""
        writer = self._writer(kinds, keys)
        if writer is None:
            return self._general.join(kinds, keys, children, context)
        value = _new_object(self._cls)
        writer.write(value, children)
        return value

    def fill(self, value: Any, kinds: str, keys: Any, children: list[Any], context: Any) -> None:
        """Set the saved attributes on an instance that was made with `__new__` alone."""
        writer = self._writer(kinds, keys)
        if writer is None:
            self._general.fill(value, kinds, keys, children, context)
        else:
            writer.write(value, children)

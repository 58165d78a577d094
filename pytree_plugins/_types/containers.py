"""Declarations for mappings and sequences that hold just their items."""

from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice
from operator import is_
from typing import Any, TypeAlias, TypedDict, Unpack

from .._base.errors import PluginError, UnsupportedTypeError
from .._base.payloads import expect
from .._base.text import brief, cause, class_name
from .._objects.attributes import class_attribute, set_state, slots_of, state_of
from .._objects.hooks import hashes_by_value
from .._objects.likeness import (
    are_alike,
    compiled_contents,
    has_compiled_state,
    parts_of,
    reduction_of,
    storage_of,
)
from .._objects.names import Name, look_up
from .codecs import Codec, Parts
from .declarations import NodeType, T

_Items: TypeAlias = tuple[tuple[Any, ...], list[Any]]


class ContainerOptions(TypedDict, total=False):
    """What `mapping` and `sequence` pass on to `NodeType`."""

    attributes: Callable[[Any], Mapping[str, Any]] | None
    aliases: Sequence[str]
    version: int
    upgrades: Mapping[int, Callable[..., Any]]
    fallback: bool


def mapping(
    cls: type[T],
    *,
    serialized_type_name: str,
    build: Callable[[dict[Any, Any]], T] | None = None,
    unordered: bool = False,
    empty: Callable[[], T] | None = None,
    **options: Unpack[ContainerOptions],
) -> NodeType[T]:
    """Make a dict-like class saveable, and let tree operations map over its values.

    A save rebuilds each value, and fails if anything that the value holds would be lost.

    Args:
        cls: The class.
        serialized_type_name: The name in files. Never change it, as saved files refer to it.
        build: Makes an instance from a dict. The default is the class itself.
        unordered: The order of its items means nothing, as in a hash table.
        empty: Makes an empty instance that items can be assigned to. It lets a cycle be closed at
            this type.
        **options: `attributes`, `aliases`, `version`, `upgrades` and `fallback`, as in `NodeType`.
            By default, the attributes are those that `build` would not restore.

    Examples:
        >>> import pytree_plugins as pt
        >>> class Scores(dict):
        ...     pass
        >>> pt.register(pt.mapping(Scores, serialized_type_name="demo.Scores"))
        >>> type(pt.loads(pt.dumps(Scores(test=0.9)))) is Scores
        True
    """
    container = _Mapping(cls, build, unordered)
    if not hasattr(cls, "items"):
        raise PluginError(f"{class_name(cls)} has no items(); declare it with pt.sequence")
    return NodeType(
        cls,
        serialized_type_name=serialized_type_name,
        unordered=unordered,
        empty=empty,
        **container.functions(),
        **container.arguments(options),
    )


def sequence(
    cls: type[T],
    *,
    serialized_type_name: str,
    build: Callable[[list[Any]], T] | None = None,
    empty: Callable[[], T] | None = None,
    **options: Unpack[ContainerOptions],
) -> NodeType[T]:
    """Make a list-like class saveable, and let tree operations map over its items.

    A save rebuilds each value, and fails if anything that the value holds would be lost.

    Args:
        cls: The class.
        serialized_type_name: The name in files. Never change it, as saved files refer to it.
        build: Makes an instance from a list. The default is the class itself.
        empty: Makes an empty instance that has `extend`. It lets a cycle be closed at this type.
        **options: As in `mapping`.

    Examples:
        >>> import pytree_plugins as pt
        >>> class Route(list):
        ...     pass
        >>> pt.register(pt.sequence(Route, serialized_type_name="demo.Route"))
        >>> pt.tree_leaves(Route(["a", "b"]))
        ['a', 'b']
    """
    container = _Sequence(cls, build, unordered=False)
    if issubclass(cls, Mapping):
        raise PluginError(f"{class_name(cls)} would lose its values; declare it with pt.mapping")
    return NodeType(
        cls,
        serialized_type_name=serialized_type_name,
        empty=empty,
        **container.functions(),
        **container.arguments(options),
    )


class _Container(Codec):
    """The base of the codecs behind `mapping` and `sequence`, which check that nothing is lost."""

    def __init__(self, cls: type, build: Callable[[Any], Any] | None, unordered: bool) -> None:
        super().__init__(can_fill=True)
        if not isinstance(cls, type) or not callable(build or cls):
            raise PluginError(f"expected a class, and a function as build=, not {brief(cls)}")
        if build is None and issubclass(cls, defaultdict | deque):
            raise PluginError(
                f"{class_name(cls)} has a factory or a maxlen besides its items; "
                "give build=, or declare it with pt.NodeType"
            )
        self.cls, self.build, self._unordered = cls, build or cls, unordered
        self._slots = slots_of(cls)
        self._storage = storage_of(cls)
        self._shows_its_storage = self._storage is not None and _inherits(
            cls, self._storage, "items", "__iter__"
        )
        # A plain subclass of `dict` or `list` holds only items and attributes, so it needs no trial
        # rebuild.
        self._is_plain = self._shows_its_storage and build is None and _is_built_plainly(cls)
        self._holds_the_items: dict[str, bool] = {}

    def arguments(self, options: ContainerOptions) -> dict[str, Any]:
        has_state = self.cls.__dictoffset__ or self._slots
        return {"attributes": self._attributes if has_state else None, **options}

    def items(self, value: Any) -> _Items:
        """Return a container's keys, and a list of its values."""
        raise NotImplementedError

    def make(self, keys: Sequence[Any], children: list[Any]) -> Any:
        """Build a new container from keys and values, by calling the plugin's `build`."""
        raise NotImplementedError

    def checked_items(self, value: Any) -> _Items:
        """Return a container's keys and children. Raise if rebuilding from them would lose data."""
        keys, children = self.items(value)
        if not self._is_plain:
            built = self._checked_build(keys, children)
            if not (self._shows_its_storage or self._have_same_contents(value, built)):
                raise self._loss()
        return keys, children

    def _checked_build(self, keys: tuple[Any, ...], children: list[Any]) -> Any:
        try:
            built = self.make(keys, children.copy())
            if type(built) is self.cls and self._are_same((keys, children), self.items(built)):
                return built
            outcome = f"gives the {class_name(type(built))} {brief(built)}"
        except Exception as error:
            outcome = f"raises {cause(error)}"
        raise PluginError(
            f"building a {class_name(self.cls)} from its items {outcome}; give its declaration "
            "a build= that makes one"
        )

    def _are_same(self, first: _Items, second: _Items) -> bool:
        (keys, children), (other_keys, others) = first, second
        if keys != other_keys:
            positions = {key: position for position, key in enumerate(other_keys)}
            if not (self._unordered and positions.keys() == set(keys)):
                return False
            others = [others[positions[key]] for key in keys]
        return all(map(is_, children, others)) or are_alike(children, others)

    def _have_same_contents(self, value: Any, built: Any) -> bool:
        """Tell whether a container and its rebuilt copy have the same C-level contents.

        This detects lost state that `items()` does not show.
        """
        ours, theirs = compiled_contents(value), compiled_contents(built)
        # Skip the check if the class cannot be pickled, since there is no state to compare.
        if ours is None or theirs is None:
            return True
        if self._storage is not None and issubclass(self._storage, dict):
            # Ignore the order of the underlying dict: the order that users see is that of
            # `items()`, which has been compared already. The two differ in a sorted dict.
            own, rebuilt = (dict(zip(c[::2], c[1::2], strict=True)) for c in (ours, theirs))
            if own.keys() != rebuilt.keys():
                return False
            ours, theirs = list(own.values()), [rebuilt[key] for key in own]
        return self._are_alike(ours, theirs, value, built)

    def _are_alike(self, ours: Any, theirs: Any, value: Any, built: Any) -> bool:
        """Tell whether an item or attribute of a container matches that of the rebuilt copy.

        `ours` is a part of the original `value`, and `theirs` is the same part of the copy `built`.
        """
        parts = _parts_in_any_order if self._unordered else None
        return are_alike(ours, theirs, [(value, built)], parts)

    def _loss(self) -> UnsupportedTypeError:
        return UnsupportedTypeError(
            f"this {class_name(self.cls)} holds more than its items show, so building it from them "
            "would lose something; declare it with pt.NodeType or pt.LeafType, and store the rest"
        )

    def _attributes(self, value: Any) -> dict[str, Any]:
        """Return the attributes that would be lost if `value` were rebuilt from its items."""
        if not (state := state_of(value, self._slots)):
            return state
        rebuilt = self.make(*self.items(value))
        built = state_of(rebuilt, self._slots)
        kept = {
            name: each
            for name, each in state.items()
            if not (name in built and self._are_alike(each, built[name], value, rebuilt))
            and not _is_cached_hash(each, value)
        }
        for name in [name for name in kept if name in built and self._is_table(name, kept[name])]:
            # This attribute holds the items, and differs in the rebuilt copy. That may be only a
            # matter of layout, as in a hash table that has grown, so compare what `__reduce__`
            # gives for both.
            reductions = reduction_of(value), reduction_of(rebuilt)
            if reductions[0] is not None and self._are_alike(*reductions, value, rebuilt):
                del kept[name]
            elif _is_a_librarys_compiled_class(type(kept[name])):
                raise self._loss()
        return kept

    def _is_table(self, name: str, attribute: Any) -> bool:
        """Tell whether an attribute is where the container keeps its items.

        The test is to set the attribute on an empty container, and see whether that now has items.
        """
        if not self._shows_its_storage and not self._holds_the_items.get(name):
            with suppress(Exception):
                set_state(probe := self.make((), []), name, attribute)
                self._holds_the_items[name] = bool(self.items(probe)[0])
        return self._holds_the_items.get(name, False)


def _is_a_librarys_compiled_class(cls: type) -> bool:
    # Look the name up too, because a compiled class without a module, as is common in Rust, claims
    # to be from `builtins`.
    is_standard = (name := Name.of_class(cls)).is_standard and look_up(name) is cls
    return has_compiled_state(cls) and not storage_of(cls) and not is_standard


def _inherits(cls: type, base: type, *names: str) -> bool:
    return all(class_attribute(cls, name) is class_attribute(base, name) for name in names)


def _is_built_plainly(cls: type) -> bool:
    """Tell whether the call `cls(items)` runs only the standard library's code."""
    standard = next(base for base in cls.__mro__ if Name.of_class(base).is_standard)
    names = ["__new__", "__init__"]
    # The constructors of `dict` and `list` store the items directly. Others, such as those of
    # `OrderedDict` and `Counter`, call methods that a subclass may override.
    if standard is not dict and standard is not list:
        names += ["__setitem__", "update"]
    return type(cls) is type and _inherits(cls, standard, *names)


def _parts_in_any_order(value: Any) -> list[Any] | None:
    """List a value's contents for comparison. A dict's items are put in a canonical order."""
    if type(value) is dict:
        return [*chain.from_iterable(sorted(value.items(), key=lambda item: hash(item[0])))]
    return parts_of(value)


def _is_cached_hash(attribute: Any, owner: Any) -> bool:
    """Tell whether an attribute only caches `hash(owner)`, which differs in another process."""
    with suppress(TypeError):
        return type(attribute) is int and hashes_by_value(type(owner)) and attribute == hash(owner)
    return False


class _Mapping(_Container):
    def items(self, value: Any) -> _Items:
        if self._shows_its_storage and self._storage is dict:
            # Copy the dict in one step, because another thread may be adding items.
            items = dict.copy(value)
            return tuple(items), list(items.values())
        # Take the items in one call of `list`, because another thread may be adding items. That
        # call is the first to touch the iterator, and keeps no pair alive, so no garbage collection
        # can switch threads.
        lazily = chain.from_iterable(chain(value.items()))
        # Iterating over an `OrderedDict` never ends if two of its keys have become equal. Stop well
        # past its length; the repeated keys then fail the save.
        most_cells = 2 * (2 * len(value) + 1000) if self._storage is not None else None
        flat = list(islice(lazily, most_cells))
        return tuple(flat[::2]), flat[1::2]

    def make(self, keys: Sequence[Any], children: list[Any]) -> Any:
        return self.build(dict(zip(keys, children, strict=True)))

    def split(self, value: Any) -> Parts:
        return "k", *self.checked_items(value), None

    def join(self, kinds: str, keys: Sequence[Any], children: list[Any], context: None) -> Any:
        return self.make(expect(keys, kinds == "k", "a mapping has other keys"), children)

    def fill(
        self, value: Any, kinds: str, keys: Sequence[Any], children: list[Any], context: None
    ) -> None:
        for key, child in zip(keys, children, strict=True):
            value[key] = child


class _Sequence(_Container):
    def items(self, value: Any) -> _Items:
        children = list(value)
        return tuple(range(len(children))), children

    def make(self, keys: Sequence[Any], children: list[Any]) -> Any:
        return self.build(children)

    def split(self, value: Any) -> Parts:
        keys, children = self.checked_items(value)
        return "i" if keys else "k", keys, children, None

    def join(self, kinds: str, keys: Sequence[Any], children: list[Any], context: None) -> Any:
        return self.build(children)

    def fill(
        self, value: Any, kinds: str, keys: Sequence[Any], children: list[Any], context: None
    ) -> None:
        value.extend(children)

    def functions(self) -> dict[str, Any]:
        """Return the flatten and unflatten functions for a list-like class."""
        return super().functions() | {"unflatten_with_keys": None, "unflatten": self._by_position}

    def _by_position(self, children: list[Any], context: None) -> Any:
        return self.build(children)

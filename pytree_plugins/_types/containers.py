"""Declarations for mappings and sequences that hold just their items."""

from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice
from types import BuiltinMethodType, MethodType
from typing import Any, TypeAlias, TypedDict, Unpack
from weakref import ReferenceType

from .._base.errors import PluginError
from .._base.payloads import expect
from .._base.text import brief, cause, class_name
from .._objects.attributes import slots_of, state_of
from .._objects.hooks import hashes_by_value, is_built_in
from .codecs import Codec, Pairs, Parts, as_pairs
from .declarations import NodeType

_Items: TypeAlias = tuple[tuple[Any, ...], list[Any]]


class ContainerOptions(TypedDict, total=False):
    """What `mapping` and `sequence` pass on to `NodeType`."""

    attributes: Callable[[Any], Mapping[str, Any]] | None
    aliases: Sequence[str]
    version: int
    upgrades: Mapping[int, Callable[..., Any]]
    fallback: bool


def mapping(
    cls: type,
    *,
    serialized_type_name: str,
    build: Callable[[dict[Any, Any]], Any] | None = None,
    unordered: bool = False,
    empty: Callable[[], Any] | None = None,
    **options: Unpack[ContainerOptions],
) -> NodeType:
    """Declare a class that has `items()`. Its values are its children.

    Args:
        cls: The class.
        serialized_type_name: The name in files. Keep it for good.
        build: Makes an instance from a dict. The default is the class itself.
        unordered: The order of its items means nothing, as in a hash table.
        empty: Makes an empty instance that items can be assigned to. It lets a cycle be closed
            at this type.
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
    container = _Mapping(cls, build)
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
    cls: type,
    *,
    serialized_type_name: str,
    build: Callable[[list[Any]], Any] | None = None,
    empty: Callable[[], Any] | None = None,
    **options: Unpack[ContainerOptions],
) -> NodeType:
    """Declare a class that can be iterated over. Its items are its children.

    Args:
        cls: The class.
        serialized_type_name: The name in files. Keep it for good.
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
    container = _Sequence(cls, build)
    if issubclass(cls, Mapping):
        raise PluginError(f"{class_name(cls)} would lose its values; declare it with pt.mapping")
    return NodeType(
        cls,
        serialized_type_name=serialized_type_name,
        flatten_with_keys=container.flatten,
        unflatten=container.rebuild,
        fill=container.fill,
        empty=empty,
        **container.arguments(options),
    )


class _Container(ABC):
    """What the two kinds have in common."""

    def __init__(self, cls: type, build: Callable[[Any], Any] | None) -> None:
        if not isinstance(cls, type) or not callable(build or cls):
            raise PluginError(f"expected a class, and a function as build=, not {brief(cls)}")
        if build is None and issubclass(cls, defaultdict | deque):
            raise PluginError(
                f"{class_name(cls)} has a factory or a maxlen besides its items; "
                "give build=, or declare it with pt.NodeType"
            )
        self.cls, self.build = cls, build or cls
        self._slots = slots_of(cls)
        self._longest_built = -1

    def arguments(self, options: ContainerOptions) -> dict[str, Any]:
        has_state = self.cls.__dictoffset__ or self._slots
        return {"attributes": self._attributes if has_state else None, **options}

    @abstractmethod
    def items(self, value: Any) -> _Items:
        """Return an instance's bare keys and its children."""

    @abstractmethod
    def make(self, keys: Sequence[Any], children: list[Any]) -> Any:
        """Undo that."""

    def checked_items(self, value: Any) -> _Items:
        keys, children = self.items(value)
        # A wrong `build` must fail the save, and not the load. Trying it on every value would
        # double the work; the longest so far is the one that would show a limit on its size.
        if len(keys) > self._longest_built:
            self._check_build(keys, children)
            self._longest_built = len(keys)
        return keys, children

    def _check_build(self, keys: tuple[Any, ...], children: list[Any]) -> None:
        try:
            built = self.make(keys, children.copy())
            if type(built) is self.cls and _same_items((keys, children), self.items(built)):
                return
            outcome = f"gives the {class_name(type(built))} {brief(built)}"
        except Exception as error:
            outcome = f"raises {cause(error)}"
        raise PluginError(
            f"building a {class_name(self.cls)} from its items {outcome}; give its declaration "
            "a build= that makes one"
        )

    def _attributes(self, value: Any) -> dict[str, Any]:
        """Leave out the container's own workings, such as its table: `build` makes them anew."""
        if not (state := state_of(value, self._slots)):
            return state
        rebuilt = self.make(*self.items(value))
        built = state_of(rebuilt, self._slots)
        return {
            name: each
            for name, each in state.items()
            if not (name in built and _are_alike(each, built[name], {(id(value), id(rebuilt))}))
            and not _is_cached_hash(each, value)
        }


def _is_cached_hash(attribute: Any, owner: Any) -> bool:
    """Tell whether an attribute is its owner's hash, which differs in another process."""
    with suppress(TypeError):
        return type(attribute) is int and hashes_by_value(type(owner)) and attribute == hash(owner)
    return False


def _are_alike(first: Any, second: Any, seen: set[tuple[int, int]]) -> bool:
    """Compare two objects and all that they hold. The pairs of ids in `seen` count as alike."""
    pending = [(first, second)]
    for a, b in pending:
        if a is b or (id(a), id(b)) in seen:
            continue
        seen.add((id(a), id(b)))
        ours, theirs = _parts(a), _parts(b)
        if type(a) is not type(b) or (ours is None and _differ(a, b)):
            return False
        if ours is not None and theirs is not None:
            if len(ours) != len(theirs):
                return False
            pending += zip(ours, theirs, strict=True)
    return True


def _parts(value: Any) -> list[Any] | None:
    """Return what an object holds; `None` if only its `==` can tell."""
    cls = type(value)
    if cls.__module__ == "_thread":  # A lock.
        return []
    if cls in (MethodType, BuiltinMethodType):
        return [value.__name__, value.__self__]
    if cls is ReferenceType:
        return [value()]
    if isinstance(value, dict):
        return [*value, *value.values()]
    if isinstance(value, list | tuple | deque):
        return list(value)
    if any(map(is_built_in, cls.__mro__)):
        return None
    return list(chain.from_iterable(state_of(value, slots_of(cls)).items()))


def _same_items(first: _Items, second: _Items) -> bool:
    ours, theirs = (dict(zip(*items, strict=True)) for items in (first, second))
    return ours.keys() == theirs.keys() and not any(
        child is not theirs[key] and _differ(child, theirs[key]) for key, child in ours.items()
    )


def _differ(a: Any, b: Any) -> bool:
    with suppress(Exception):  # Such as the truth of an array.
        return not (a is b or (type(a) is type(b) and (a == b) is True))
    return True


class _Mapping(_Container, Codec):
    def __init__(self, cls: type, build: Callable[[Any], Any] | None) -> None:
        Codec.__init__(self, can_fill=True)
        _Container.__init__(self, cls, build)

    def items(self, value: Any) -> _Items:
        # Another thread may be adding items. So they are taken in one call of `list`, which is
        # also the first to touch the iterator, and keeps no pair for a collection to start on.
        lazily = chain.from_iterable(chain(value.items()))
        # An OrderedDict goes round for ever if two of its keys have become equal. Stop well past
        # its length; the repeats then fail the save.
        most_items = 2 * len(value) + 1000
        flat = list(islice(lazily, 2 * most_items))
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

    def flatten(self, value: Any) -> tuple[Pairs, None]:
        return as_pairs("i", *self.checked_items(value)), None

    def rebuild(self, children: list[Any], context: None) -> Any:
        return self.build(children)

    def fill(self, value: Any, pairs: Pairs, context: None) -> None:
        value.extend(child for _, child in pairs)

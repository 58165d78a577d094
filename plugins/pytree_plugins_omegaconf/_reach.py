"""Find what the interpolations within a config reach, without calling any resolver."""

from collections.abc import Callable
from typing import Any

from omegaconf import Container, DictConfig, Node, UnionNode, ValueNode
from omegaconf.errors import OmegaConfBaseException

import pytree_plugins as pt

from . import _private
from ._parents import ancestors, config_above, interpolation_of, nodes_within

# What stands for a resolver's result. It is text, so that it still shows within a longer key.
_UNKNOWN = "\0unknown\0"
_ABSENT = object()


class _UnknowableError(Exception):
    """Why only resolving an interpolation would tell where it leads."""


class Reach:
    """What a part of a config needs in order to resolve. Nodes are given by their ids.

    Attributes:
        whole: The nodes that are needed with all that they hold.
        passed: The nodes that an interpolation leads to, or through.
        listed: The configs whose keys are needed.
        calls: The names and arguments of the resolvers' calls, as their cache has them.

    Raises:
        UnsupportedTypeError: If that cannot be known.
    """

    def __init__(self, part: Any) -> None:
        self.whole: set[int] = set()
        self.passed: set[int] = set()
        self.listed: set[int] = set()
        self.calls: set[tuple[str, tuple[str, ...]]] = set()
        self._values: dict[int, Any] = {}
        self._pending: list[Any] = []
        self._need(part)
        for node in self._pending:
            try:
                self._need(self._value_of(node))
            except (_UnknowableError, OmegaConfBaseException, RecursionError) as error:
                raise pt.UnsupportedTypeError(
                    f"this is part of a larger config, and there is no telling how much of that "
                    f"{interpolation_of(node)!r:.100} needs: {error}. Save only the whole config, "
                    "or a resolved copy of the part: "
                    "OmegaConf.create(OmegaConf.to_container(part, resolve=True))"
                ) from None

    def _need(self, value: Any) -> None:
        if isinstance(value, Container) and id(value) not in self.whole:
            nodes = [node for node in nodes_within(value) if id(node) not in self.whole]
            self.whole.update(map(id, nodes))
            self._pending += filter(interpolation_of, nodes)

    def _value_of(self, node: Any) -> Any:
        """Return the config or the value that a node resolves to, as far as that is known."""
        content = _private.content_of(node)
        if isinstance(node, UnionNode) and isinstance(content, Node):
            return self._value_of(content)
        if isinstance(node, Container) and isinstance(content, dict | list):
            return node
        self.whole.add(id(node))
        if (text := interpolation_of(node)) is None:
            return _ABSENT if _private.is_missing(node) else content
        if id(node) not in self._values:
            self._values[id(node)] = _UNKNOWN  # If it leads back here, it fails in any config.
            self._values[id(node)] = _as_typed(node, self._evaluate(text, config_above(node)))
        return self._values[id(node)]

    def _evaluate(self, text: str, holder: Any, *, is_argument: bool = False) -> Any:
        if holder is None:
            return _UNKNOWN
        found: list[Any] = []

        def noted(value: Any) -> Any:
            found.append(value)
            return value

        def follow(key: Any) -> Any:
            value = self._select(key, holder)
            # OmegaConf refuses an interpolation to a config that holds it.
            fails = any(value is other for other in (_ABSENT, holder, *ancestors(holder)))
            return noted(_UNKNOWN if fails else value)

        def call(name: str, args: tuple[Any, ...], args_str: tuple[str, ...]) -> Any:
            self.calls.add((name, args_str))
            return noted(self._call(name, args, holder))

        result = _private.evaluate(text, follow, call, is_argument=is_argument)
        # A config that is the result may be only a step on the way to one of its items.
        for value in found[:-1] if found and found[-1] is result else found:
            self._need(value)
        return result

    def _select(self, key: Any, holder: Any) -> Any:
        value, steps = _private.start_and_steps(holder, key)
        if any(_UNKNOWN in step for step in steps):
            raise _UnknowableError("a key depends on a resolver, or on a missing value")
        for step in steps:
            if not isinstance(value, Container):
                # A resolver's result can hold only what its arguments have reached.
                return _UNKNOWN if _is_unknown(value) else _ABSENT
            if (node := _private.item_of(value, step)) is None:
                return _ABSENT
            self.passed.add(id(node))
            value = self._value_of(node)
        return value

    def _call(self, name: str, args: tuple[Any, ...], holder: Any) -> Any:
        if _UNKNOWN in name:
            raise _UnknowableError("a resolver's name depends on another resolver")
        resolver = _private.resolver_named(name)
        if resolver is None:
            raise _UnknowableError(f"no resolver {name!r} is registered")
        if not resolver.sees_config:
            return _UNKNOWN
        if not (resolver.is_built_in and name in _BUILT_IN):
            raise _UnknowableError(f"the resolver {name!r} takes _root_, _parent_ or _node_")
        if not args or not (name == "oc.create" or isinstance(args[0], str)):
            return _UNKNOWN
        return _BUILT_IN[name](self, holder, *args)

    def _oc_select(self, holder: Any, key: str, default: Any = None, *_: Any) -> Any:
        value = self._select(key, holder)
        return default if value is _ABSENT else value

    def _oc_keys(self, holder: Any, key: str, *_: Any) -> Any:
        if isinstance(config := self._select(key, holder), DictConfig):
            self.listed.add(id(config))
        return _UNKNOWN

    def _oc_values(self, holder: Any, key: str, *_: Any) -> Any:
        self._need(self._select(key, holder))
        return _UNKNOWN

    def _oc_decode(self, holder: Any, text: str, *_: Any) -> Any:
        if _UNKNOWN in text:
            raise _UnknowableError("oc.decode is given a resolver's text, which may name any key")
        return self._evaluate(text, holder, is_argument=True) if text else text

    def _oc_create(self, holder: Any, content: Any, *_: Any) -> Any:
        if _may_interpolate(content):
            raise _UnknowableError("oc.create is given text that may name any key")
        return _UNKNOWN


_BUILT_IN: dict[str, Callable[..., Any]] = {
    "oc.select": Reach._oc_select,
    "oc.deprecated": Reach._oc_select,
    "oc.dict.keys": Reach._oc_keys,
    "oc.dict.values": Reach._oc_values,
    "oc.decode": Reach._oc_decode,
    "oc.create": Reach._oc_create,
}


def _is_unknown(value: Any) -> bool:
    return isinstance(value, str) and _UNKNOWN in value


def _may_interpolate(value: Any) -> bool:
    if isinstance(value, Container):
        return any(map(interpolation_of, nodes_within(value)))
    if isinstance(value, dict | list | tuple):
        return any(map(_may_interpolate, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and ("${" in value or _UNKNOWN in value)


def _as_typed(node: Any, value: Any) -> Any:
    """Convert a result as its node would, since 1 and 1.0 are different keys."""
    if not isinstance(node, ValueNode) or isinstance(value, Container) or _is_unknown(value):
        return value
    try:
        return node.validate_and_convert(value)
    except OmegaConfBaseException:
        return _UNKNOWN

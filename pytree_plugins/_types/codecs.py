"""How the core takes a node apart and puts it together: with bare keys, which cost no objects.

A plugin's functions speak of `(key, child)` pairs, so `codec_of` adapts those. The library's own
declarations start from a codec, and get their functions from it.
"""

from typing import Any, TypeAlias

from mypy_extensions import mypyc_attr

from .._base.errors import PluginError
from .._base.keys import KEY_CLASSES, split_keys, wrap_keys
from .._base.text import brief, class_name

Parts: TypeAlias = tuple[str, tuple[Any, ...], list[Any], Any]
"""A flattened node: its keys' kinds, its plain keys, a list of its children, and its context."""
Pairs: TypeAlias = list[tuple[Any, Any]]


@mypyc_attr(allow_interpreted_subclasses=True)
class Codec:
    """Flattens and rebuilds one type of node, using plain keys instead of key objects.

    Attributes:
        can_fill: Whether the codec implements `fill`.
        only_sets_attributes: Whether `fill` only sets attributes, and so may be called twice.
    """

    def __init__(self, can_fill: bool = False, only_sets_attributes: bool = False) -> None:
        self.can_fill = can_fill
        self.only_sets_attributes = only_sets_attributes

    def split(self, value: Any) -> Parts:
        """Take a container apart into its keys, its children and its auxiliary data."""
        raise NotImplementedError

    def join(self, kinds: str, keys: Any, children: list[Any], context: Any) -> Any:
        """Rebuild a container from its keys, its children and its context.

        The arguments are what `split` returned. The container may keep the `children` list.
        """
        raise NotImplementedError

    def fill(self, value: Any, kinds: str, keys: Any, children: list[Any], context: Any) -> None:
        """Fill a container that was created empty because it is part of a cycle."""
        raise NotImplementedError

    def functions(self) -> dict[str, Any]:
        """Return the keyword arguments that register this object's flatten/unflatten methods.

        They are passed to `NodeType`.
        """
        return {
            "flatten_with_keys": self._flatten,
            "unflatten_with_keys": self._unflatten,
            "fill": self._fill if self.can_fill else None,
        }

    def _flatten(self, value: Any) -> tuple[Pairs, Any]:
        kinds, keys, children, context = self.split(value)
        return as_pairs(kinds, keys, children), context

    def _unflatten(self, pairs: Any, context: Any) -> Any:
        return self.join(*as_parts(pairs, context))

    def _fill(self, value: Any, pairs: Any, context: Any) -> None:
        self.fill(value, *as_parts(pairs, context))


class _PluginCodec(Codec):
    """A codec that calls a plugin's own `flatten_with_keys` and `unflatten` functions."""

    def __init__(self, declaration: Any) -> None:
        super().__init__(declaration.fill is not None)
        self._declaration = declaration

    def split(self, value: Any) -> Parts:
        pairs, context = self._declaration.flatten_with_keys(value)
        return as_parts(pairs, context, self._declaration.cls)

    def join(self, kinds: str, keys: Any, children: list[Any], context: Any) -> Any:
        if self._declaration.unflatten is not None:
            return self._declaration.unflatten(children, context)
        return self._declaration.unflatten_with_keys(as_pairs(kinds, keys, children), context)

    def fill(self, value: Any, kinds: str, keys: Any, children: list[Any], context: Any) -> None:
        self._declaration.fill(value, as_pairs(kinds, keys, children), context)


def codec_of(declaration: Any) -> Codec:
    """Return a `Codec` that flattens and rebuilds the values of a `NodeType`."""
    own = getattr(declaration.flatten_with_keys, "__self__", None)
    if isinstance(own, Codec) and all(
        getattr(declaration, name) == function for name, function in own.functions().items()
    ):
        return own
    return _PluginCodec(declaration)


def as_pairs(kinds: str, keys: Any, children: list[Any]) -> Pairs:
    """Build the list of `(key, child)` pairs that a plugin's unflatten function takes."""
    return list(zip(wrap_keys(kinds, keys), children, strict=True))


def as_parts(pairs: Any, context: Any, owner: Any = None) -> Parts:
    """Split the `(key, child)` pairs from a plugin into separate lists of keys and children.

    `owner` is the class whose flatten function returned the pairs, for the error message.
    """
    keys: list[Any] = []
    children: list[Any] = []
    for key, child in pairs:
        if type(key) not in KEY_CLASSES:
            source = "an upgrade" if owner is None else f"flattening {class_name(owner)}"
            raise PluginError(
                f"{source} gave the key {brief(key)}; "
                "use pt.SequenceKey, pt.MappingKey or pt.GetAttrKey"
            )
        keys.append(key)
        children.append(child)
    kinds, bare_keys = split_keys(keys)
    return kinds, bare_keys, children, context

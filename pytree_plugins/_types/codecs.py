"""How the core takes a node apart and puts it together: with bare keys, which cost no objects.

A plugin's functions speak of `(key, child)` pairs, so `codec_of` adapts those. The library's own
declarations start from a codec, and get their functions from it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

from .._base.errors import PluginError
from .._base.keys import KEY_CLASSES, split_keys, wrap_keys
from .._base.text import brief, class_name
from .declarations import NodeType

Parts: TypeAlias = tuple[str, tuple[Any, ...], list[Any], Any]
"""A node's kinds of keys, its bare keys, a new list of its children, and its context."""
Pairs: TypeAlias = list[tuple[Any, Any]]


@dataclass(frozen=True)
class Codec:
    """The functions of one type of node.

    Attributes:
        split: `value -> Parts`.
        join: `(*Parts) -> value`. It may keep the list of children.
        fill: `(value, *Parts)`, for a value that was made empty.
        only_sets_attributes: That is all that `fill` does, so it may be called twice.
    """

    split: Callable[[Any], Parts]
    join: Callable[[str, Sequence[Any], list[Any], Any], Any]
    fill: Callable[[Any, str, Sequence[Any], list[Any], Any], object] | None = None
    only_sets_attributes: bool = False

    def functions(self) -> dict[str, Any]:
        """Return the arguments for a `NodeType` that has this codec."""
        return {
            "flatten_with_keys": self._flatten,
            "unflatten_with_keys": self._unflatten,
            "fill": self.fill and self._fill,
        }

    def _flatten(self, value: Any) -> tuple[Pairs, Any]:
        kinds, keys, children, context = self.split(value)
        return as_pairs(kinds, keys, children), context

    def _unflatten(self, pairs: Pairs, context: Any) -> Any:
        return self.join(*as_parts(pairs, context))

    def _fill(self, value: Any, pairs: Pairs, context: Any) -> None:
        assert self.fill is not None
        self.fill(value, *as_parts(pairs, context))


def codec_of(declaration: NodeType) -> Codec:
    """Return the codec that a declaration's functions come from, or else one that calls them."""
    own = getattr(declaration.flatten_with_keys, "__self__", None)
    if type(own) is Codec and all(getattr(declaration, k) == f for k, f in own.functions().items()):
        return own
    fill = declaration.fill and partial(_fill, declaration.fill)
    return Codec(partial(_split, declaration), partial(_join, declaration), fill)


def as_pairs(kinds: str, keys: Sequence[Any], children: list[Any]) -> Pairs:
    """Return each child with its key, as a plugin gets them."""
    return list(zip(wrap_keys(kinds, keys), children, strict=True))


def as_parts(pairs: Any, context: Any, owner: type | None = None) -> Parts:
    """Undo that. `owner` is the class whose function has returned the pairs."""
    keys, children = [], []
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


def _split(declaration: NodeType, value: Any) -> Parts:
    pairs, context = declaration.flatten_with_keys(value)
    return as_parts(pairs, context, declaration.cls)


def _join(
    declaration: NodeType, kinds: str, keys: Sequence[Any], children: list[Any], context: Any
) -> Any:
    if declaration.unflatten is not None:
        return declaration.unflatten(children, context)
    assert declaration.unflatten_with_keys is not None
    return declaration.unflatten_with_keys(as_pairs(kinds, keys, children), context)


def _fill(
    fill: Any, value: Any, kinds: str, keys: Sequence[Any], children: list[Any], context: Any
) -> None:
    fill(value, as_pairs(kinds, keys, children), context)

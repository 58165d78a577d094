"""What is stored in place of a part's parent: the flags and the values that the part depends on.

Within a parent that is being saved too, a config refers to that instead.
"""

from typing import Any

from omegaconf import AnyNode, Container, DictConfig, Node, UnionNode

import pytree_plugins as pt

from . import _private
from ._parents import ancestors, config_above, has_interpolation, inherited_flags
from ._reach import Reach


class Excerpt:
    """The configs above a part, cut down for it. That waits for a save, as a template needs none.

    Attributes:
        part: The part, in an excerpt that is to be saved.
        hole: In a loaded one, an empty config that has the part's place among the cut-down ones.
    """

    def __init__(self, part: Any = None, hole: Any = None) -> None:
        self.part, self.hole = part, hole

    def __repr__(self) -> str:
        return "<what it inherits and interpolates>"


def parent_to_store(config: Any) -> Any:
    """Return what stands for a config's parent; `None` if it would behave the same without one."""
    if (parent := config_above(config)) is None or _private.original_of(config) is not None:
        return parent
    has_flags = any(_private.metadata_of(node)["flags"] for node in list(ancestors(config)))
    if not (has_flags or has_interpolation(config)):
        return None
    return parent if pt.is_ancestor(parent) else Excerpt(config)


class _Cutter:
    """Copies the ancestors of a part, with only the items that the part reaches."""

    def __init__(self, part: Any) -> None:
        self._reach = Reach(part)
        self._configs = [part, *(node for node in ancestors(part) if isinstance(node, Container))]
        self._line = set(map(id, (part, *ancestors(part))))
        self._copies: dict[int, Any] = {id(part): DictConfig({})}

    def hole(self) -> Any:
        # Each by itself, as an ancestor that is a copy has a parent which does not hold it.
        copies = list(map(self._copy, self._configs))
        for copy, parent in zip(copies, [*copies[1:], None], strict=True):
            _private.stand_in(copy, copy, parent)
        _private.keep_calls(copies[-1], self._reach.calls)
        return copies[0]

    def _copy(self, node: Any) -> Any:
        content = _private.content_of(node)
        if id(node) in self._copies:
            return self._copies[id(node)]
        if isinstance(node, UnionNode) and isinstance(content, Node):
            copy = _private.copy_of(node, self._copy(content))
        elif isinstance(node, Container):
            is_whole = id(node) in self._reach.whole
            copy = _private.copy_of(node, self._items(node, content), is_bare=not is_whole)
        else:
            return node
        self._copies[id(node)] = copy
        return copy

    def _items(self, config: Any, content: Any) -> Any:
        if isinstance(content, list):  # The others keep their places.
            return [self._copy_or_blank(node) for node in content]
        if not isinstance(content, dict):
            return content
        return {
            key: self._copy_or_blank(node)
            for key, node in content.items()
            if self._is_kept(node) or id(config) in self._reach.listed
        }

    def _is_kept(self, node: Any) -> bool:
        return any(id(node) in ids for ids in (self._reach.whole, self._reach.passed, self._line))

    def _copy_or_blank(self, node: Any) -> Any:
        return self._copy(node) if self._is_kept(node) else AnyNode("???")


def _encode(excerpt: Excerpt) -> Any:
    if excerpt.part is None:
        return excerpt.hole
    if has_interpolation(excerpt.part):
        return _Cutter(excerpt.part).hole()
    hole = DictConfig({})
    _private.stand_in(hole, hole, DictConfig({}, flags=inherited_flags(excerpt.part)))
    return hole


def _decode(hole: Any) -> Excerpt:
    has_parent = config_above(pt.expect(hole, Container)) is not None
    return Excerpt(hole=pt.expect(hole, has_parent, "an excerpt of a config has no parent"))


TYPES = [
    pt.LeafType(
        Excerpt,
        serialized_type_name="omegaconf.Excerpt",
        encode=_encode,
        decode=_decode,
    )
]

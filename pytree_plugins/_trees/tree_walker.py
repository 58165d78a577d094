"""Where tree operations differ from a save: they treat constants and unordered nodes specially."""

from typing import Any

from .._base.locks import cached_property
from .._base.scalars import is_hashable
from .._types.codecs import Parts
from .._types.declarations import NodeType, TypeDeclaration
from .._types.registry import Registry, catalog_of
from .nodes import Walker
from .ordering import Ordering


class Constant:
    """Wraps a constant as a node's context, and compares equal if the wrapped values do."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return type(other) is Constant and (self.value is other.value or self.value == other.value)

    def __repr__(self) -> str:
        return repr(self.value)


CONSTANT_NODE = NodeType(
    Constant,
    serialized_type_name="pytree_plugins.Constant",
    flatten_with_keys=lambda value: ((), Constant(value)),
    unflatten=lambda _, constant: constant.value,
)


class TreeWalker(Walker):
    """The walker of tree operations: a constant has no children, and unordered ones are sorted."""

    def __init__(self, registry: Registry | None) -> None:
        super().__init__(registry)
        self._declarations: dict[type, TypeDeclaration | None] = dict.fromkeys(self.leaf_classes)

    def declaration(self, cls: type) -> TypeDeclaration | None:
        """Look up how `tree_map` and the like flatten instances of a class."""
        if not is_hashable(cls):
            return None
        if cls not in self._declarations:
            is_constant = catalog_of(self.registry).is_constant(cls)
            self._declarations[cls] = CONSTANT_NODE if is_constant else super().declaration(cls)
        return self._declarations[cls]

    @cached_property
    def _ordering(self) -> Ordering:
        return Ordering(Walker(self.registry))

    def _split(self, declaration: NodeType, value: Any) -> Parts:
        kinds, keys, children, context = super()._split(declaration, value)
        if declaration.unordered:
            kinds, keys, children = self._ordering.in_order_of_keys(kinds, keys, children)
        return kinds, keys, children, context

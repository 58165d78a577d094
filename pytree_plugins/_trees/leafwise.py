"""Python's operators, applied leaf by leaf."""

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .._types.registry import Registry
from .in_place import change_in_place
from .mapping import apply, line_up, tree_map
from .spec import TreeSpec
from .tree_walker import TreeWalker

# Each name gives the special methods __name__ and, if it is binary, __rname__ and __iname__.
_OPERAND_COUNTS = {
    **dict.fromkeys(["neg", "pos", "abs", "invert"], 1),
    **dict.fromkeys(["add", "sub", "mul", "matmul", "truediv", "floordiv", "mod", "pow"], 2),
    **dict.fromkeys(["lshift", "rshift", "and", "or", "xor"], 2),
}


class Leafwise:
    """Wraps a tree so that operators apply to its leaves: `(Leafwise(a) * 0.5 + b).tree`.

    The other operand is a tree, wrapped or not, or a single leaf that goes with every leaf.
    An in-place operator changes the leaves that allow it, and replaces those that do not. Tied
    leaves change once.

    Examples:
        >>> import pytree_plugins as pt
        >>> (pt.Leafwise({"w": 2, "b": 4}) * 0.5 + {"w": 10, "b": 20}).tree
        {'w': 11.0, 'b': 22.0}
    """

    __array_ufunc__ = None  # Makes NumPy leave `array * Leafwise(...)` to the reflected method.

    def __init__(self, tree: Any, *, registry: Registry | None = None) -> None:
        self.tree = tree
        self._registry = registry

    def _line_up(self, other: Any) -> tuple[list[Any], list[Any], TreeSpec]:
        """Pair each leaf of this tree with its operand from `other`, for a binary operator."""
        walker = TreeWalker(self._registry)
        other = other.tree if isinstance(other, Leafwise) else other
        is_tree = walker.open(other) is not None
        (leaves, *operands), spec = line_up(self.tree, [other] if is_tree else [], None, walker)
        return leaves, operands[0] if is_tree else [other] * len(leaves), spec

    def _combine(self, operation: Callable[[Any, Any], Any], other: Any) -> Any:
        leaves, operands, spec = self._line_up(other)
        return spec.unflatten(apply(operation, [leaves, operands], spec))

    def __repr__(self) -> str:
        return f"Leafwise({self.tree!r})"

    # Declare the operators for type checkers, which cannot see methods that are added in a loop.
    if TYPE_CHECKING:

        def _unary(self) -> "Leafwise": ...
        def _binary(self, other: Any) -> "Leafwise": ...

        __neg__ = __pos__ = __abs__ = __invert__ = _unary
        __add__ = __sub__ = __mul__ = __matmul__ = __truediv__ = __floordiv__ = _binary
        __mod__ = __pow__ = __lshift__ = __rshift__ = __and__ = __or__ = __xor__ = _binary
        __radd__ = __rsub__ = __rmul__ = __rmatmul__ = __rtruediv__ = __rfloordiv__ = _binary
        __rmod__ = __rpow__ = __rlshift__ = __rrshift__ = __rand__ = __ror__ = __rxor__ = _binary


def _special_methods(name: str, operands: int) -> dict[str, Callable[..., Leafwise]]:
    plain = getattr(operator, f"__{name}__")

    def unary(self: Leafwise) -> Leafwise:
        return Leafwise(
            tree_map(plain, self.tree, registry=self._registry), registry=self._registry
        )

    def binary(self: Leafwise, other: Any) -> Leafwise:
        return Leafwise(self._combine(plain, other), registry=self._registry)

    def reflected(self: Leafwise, other: Any) -> Leafwise:
        return Leafwise(self._combine(lambda a, b: plain(b, a), other), registry=self._registry)

    def in_place(self: Leafwise, other: Any) -> Leafwise:
        leaves, operands, spec = self._line_up(other)
        results = change_in_place(f"__i{name}__", leaves, operands, spec)
        self.tree = spec.unflatten(results)
        return self

    if operands == 1:
        return {f"__{name}__": unary}
    return {f"__{name}__": binary, f"__r{name}__": reflected, f"__i{name}__": in_place}


for _name, _operands in _OPERAND_COUNTS.items():
    for _special, _method in _special_methods(_name, _operands).items():
        setattr(Leafwise, _special, _method)

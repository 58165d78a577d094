"""The two containers."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NoReturn, Self, TypeVar

T = TypeVar("T")
K = TypeVar("K")


def _refusal(plain: str) -> Callable[..., NoReturn]:
    def refuse(self: object, *args: Any, **kwargs: Any) -> NoReturn:
        name = type(self).__name__
        raise TypeError(
            f"an {name} cannot be changed; make a copy with {plain}(x), change that, "
            f"and wrap it in {name}(...)"
        )

    return refuse


class immutable_list(list[T]):
    """A list that cannot be changed. It equals a list of the same items, and hashes if they do."""

    __slots__ = ()
    __module__ = "pytree_plugins_immutable"

    def __new__(cls, items: Iterable[T] = (), /) -> Self:
        """Fill the list here, so that calling `__init__` again cannot refill it."""
        self = super().__new__(cls)
        list.extend(self, items)
        return self

    def __init__(self, items: Iterable[T] = (), /) -> None:
        pass

    append = clear = extend = insert = pop = remove = reverse = sort = _refusal("list")
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refusal("list")

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (list(self),)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({super().__repr__()})"


class immutable_dict(dict[K, T]):
    """A dict that cannot be changed. It equals a dict of the same items, and hashes if they do."""

    __slots__ = ()
    __module__ = "pytree_plugins_immutable"

    def __new__(cls, /, *args: Any, **kwargs: Any) -> Self:
        """Fill the dict here, so that calling `__init__` again cannot refill it."""
        self = super().__new__(cls)
        dict.__init__(self, *args, **kwargs)
        return self

    def __init__(self, items: Mapping[K, T] | Iterable[tuple[K, T]] = (), /, **kwargs: T) -> None:
        pass

    @classmethod
    def fromkeys(cls, keys: Iterable[Any], value: Any = None, /) -> Any:
        """Return an immutable dict with the same value for each key."""
        return cls(dict.fromkeys(keys, value))

    clear = pop = popitem = setdefault = update = _refusal("dict")
    __setitem__ = __delitem__ = __ior__ = _refusal("dict")

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))  # Equal dicts may differ in order.

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (dict(self),)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({super().__repr__()})"

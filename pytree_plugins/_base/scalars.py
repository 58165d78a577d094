"""The types that the core handles itself."""

SCALARS: frozenset[type] = frozenset({type(None), bool, int, float, str, bytes})
CONTAINERS: frozenset[type] = frozenset({list, tuple, dict})
CORE_TYPES = SCALARS | CONTAINERS
BUILTIN_OF_NAME = {f"builtins.{cls.__name__}": cls for cls in CORE_TYPES}


def is_hashable(cls: type) -> bool:
    """Tell whether a class can be a dict's key, which a metaclass's `__eq__` may prevent."""
    return type(cls).__hash__ is not None

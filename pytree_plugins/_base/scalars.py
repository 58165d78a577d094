"""The types that the core handles itself."""

SCALARS: frozenset[type] = frozenset({type(None), bool, int, float, str, bytes})
CONTAINERS: frozenset[type] = frozenset({list, tuple, dict})
CORE_TYPES = SCALARS | CONTAINERS
BUILTIN_OF_NAME = {f"builtins.{cls.__name__}": cls for cls in CORE_TYPES}


def is_hashable(cls: type) -> bool:
    """Tell whether the class object itself is hashable. A custom metaclass may prevent that."""
    return type(cls).__hash__ is not None

"""The types that the core handles itself."""

SCALARS: frozenset[type] = frozenset({type(None), bool, int, float, str, bytes})
CONTAINERS: frozenset[type] = frozenset({list, tuple, dict})
CORE_TYPES = SCALARS | CONTAINERS

"""The family of the node types that are registered with `jax.tree_util`."""

import enum
from collections import OrderedDict, defaultdict

import pytree_plugins as pt

from . import _export, _fields, _functions, _internals, _levels

_PYTHONS_OWN = (type(None), tuple, list, dict, OrderedDict, defaultdict)


def _claims(cls: type) -> bool:
    return (
        _internals.is_node(cls)
        and cls not in _PYTHONS_OWN
        and not issubclass(cls, enum.Enum)  # Its members are stored by name, static or not.
        and not _export.is_exported(cls)  # Exporting a type must not change how it is saved.
        and not _levels.is_plain_namedtuple(cls)
    )


def _declare(cls: type, *, serialized_type_name: str) -> pt.NodeType:
    declare = _functions.declare if _internals.has_own_functions(cls) else _fields.declare
    return declare(cls, serialized_type_name)


TYPES: list[pt.Declaration] = [
    pt.Family(
        serialized_type_name="jax.node",
        claims=_claims,
        declare=_declare,
        before=("stdlib.dataclass", "stdlib.namedtuple", "stdlib.attrs"),
    )
]

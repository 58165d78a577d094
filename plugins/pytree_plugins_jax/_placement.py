"""The sharding annotations of flax's nnx variables, which follow a template as the arrays do.

A variable's annotations are part of its auxiliary data, which a load takes from the file. But with
`like=`, the variable's array gets the template's sharding. So the context also has the annotations
as one leaf, which a load takes from the template, and which then overrides the auxiliary data.
"""

from typing import Any, NamedTuple

import pytree_plugins as pt

# flax has renamed some of these from release to release.
_KEYS = ("out_sharding", "sharding", "sharding_names", "sharding_rules", "mesh", "eager_sharding")


class Placement(NamedTuple):
    """Those of a variable's metadata that say how it is sharded, as pairs of a key and a value."""

    items: tuple[tuple[str, Any], ...]


def placement_of(cls: type, aux: Any) -> Placement | None:
    """Return the placement in a node's auxiliary data, if the node is an nnx variable."""
    is_variable = any(
        base.__name__ == "Variable" and base.__module__.startswith("flax.nnx")
        for base in cls.__mro__
    )
    return Placement(tuple(item for item in aux if item[0] in _KEYS)) if is_variable else None


def with_placement(aux: Any, placement: Placement) -> tuple[tuple[str, Any], ...]:
    """Return a variable's auxiliary data with other annotations."""
    others = [
        item for item in pt.expect(aux, tuple[tuple[str, object], ...]) if item[0] not in _KEYS
    ]
    return tuple(sorted([*others, *placement.items], key=lambda item: item[0]))


TYPES: list[pt.Declaration] = [
    pt.LeafType(
        Placement,
        serialized_type_name="jax.placement",  # The core's matcher knows this name.
        encode=lambda placement: placement.items,
        decode=lambda items: Placement(pt.expect(items, tuple[tuple[str, object], ...])),
    )
]

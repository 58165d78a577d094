"""All that the plugin relies on beyond JAX's documented API."""

import sys
from typing import Any

import jax
from jax import tree_util
from jax.extend.core.primitives import convert_element_type_p

# Making an array to ask for its type would start the backends, before the program has set them up.
_ARRAY_CLASSES = {
    cls.__name__: cls
    for cls in jax.Array.__subclasses__()
    if cls.__module__.startswith(("jax.", "jaxlib."))
    # A Python class that its compiled namesake has replaced may linger.
    and getattr(sys.modules.get(cls.__module__), cls.__name__, None) is cls
}
ARRAY_CLASS: type = _ARRAY_CLASSES["ArrayImpl"]
KEY_CLASS: type = _ARRAY_CLASSES["PRNGKeyArray"]
_KEY_FIELDS = ("_impl", "_base_array", "_consumed")

NO_MESH: Any = (
    None if jax.__version_info__ >= (0, 10) else sys.modules["jax._src.mesh"].empty_concrete_mesh
)
"""What `jax.set_mesh` takes to leave the current mesh."""

_TreeDef: Any = tree_util.PyTreeDef
_LEAF = tree_util.tree_structure(0)


def current_mesh() -> Any:
    """Return the mesh that `jax.set_mesh` has set."""
    if hasattr(jax.sharding, "get_mesh"):
        return jax.sharding.get_mesh()
    return sys.modules["jax._src.mesh"].get_concrete_mesh()  # jax 0.8.


def is_node(cls: type) -> bool:
    """Tell whether JAX takes a class for a node."""
    if hasattr(tree_util, "is_tree_node"):
        return bool(tree_util.is_tree_node(cls))
    registered = sys.modules["jax._src.tree_util"]._registry  # Before jax 0.10.
    return cls in registered or (issubclass(cls, tuple) and hasattr(cls, "_fields"))


def flatten_with_keys(value: Any) -> tuple[Any, Any]:
    """Return a node's `(key, child)` pairs and its auxiliary data."""
    return tree_util.default_registry.flatten_one_level_with_keys(value)  # type: ignore[no-any-return]


def added_attributes(array: Any) -> dict[str, Any]:
    """Return what a user has set on an array or on keys, without JAX's own fields and caches."""
    return {
        name: value
        for name, value in getattr(array, "__dict__", {}).items()
        if name not in _KEY_FIELDS and not hasattr(type(array), name)
    }


def weakly_typed(array: jax.Array) -> Any:
    """Return the same bits with a weak type. `lax` can do that only for the default dtypes."""
    return convert_element_type_p.bind(array, new_dtype=array.dtype, weak_type=True, sharding=None)


def _treedef(cls: type, aux: Any, size: int) -> Any:
    return _TreeDef.from_node_data_and_children(
        tree_util.default_registry, (cls, aux), [_LEAF] * size
    )


def _root_kind(treedef: Any) -> int:
    _, nodes = treedef.__getstate__()
    return int(nodes[-1][0])


_CUSTOM_KIND = _root_kind(tree_util.tree_structure(tree_util.Partial(abs)))  # type: ignore[no-untyped-call]


def has_own_functions(cls: type) -> bool:
    """Tell whether a registered class gave JAX functions, and not `register_dataclass` fields."""
    return issubclass(cls, tuple) or _root_kind(_treedef(cls, (), 0)) == _CUSTOM_KIND


def unflatten(cls: type, aux: Any, children: list[Any]) -> Any:
    """Call the unflatten function of a class that `has_own_functions`."""
    size = len(children)
    treedef = _treedef(cls, aux, size)
    if _root_kind(treedef) != _CUSTOM_KIND:
        # JAX has taken a registered namedtuple for a plain one, and dropped its `aux`.
        registry, nodes = treedef.__getstate__()
        treedef = _TreeDef.__new__(_TreeDef)
        treedef.__setstate__(
            (registry, [*nodes[:-1], (_CUSTOM_KIND, size, aux, cls, size, size + 1)])
        )
    return treedef.unflatten(children)


def coordination_client() -> Any:
    """Return the client of the service that `jax.distributed.initialize` has started, if it has."""
    return sys.modules["jax._src.distributed"].global_state.client

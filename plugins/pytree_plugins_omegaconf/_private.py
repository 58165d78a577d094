"""All that the plugin uses of OmegaConf's private API.

The public one resolves and converts what it reads and sets, and cannot tell a node's own flags
or its declared type, or where an interpolation leads. The names of a node's state are those of
OmegaConf's pickles, which it keeps readable.
"""

import dataclasses
import enum
import inspect
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import omegaconf
from omegaconf import Container, DictConfig, EnumNode, OmegaConf, UnionNode, ValueNode
from omegaconf._utils import split_key
from omegaconf.base import ContainerMetadata, Metadata
from omegaconf.errors import ConfigKeyError, KeyValidationError
from omegaconf.grammar_parser import parse
from omegaconf.grammar_visitor import GrammarVisitor
from omegaconf.omegaconf import _select_one

import pytree_plugins as pt

_KINDS = "Any None String Path Integer Bytes Float Boolean Enum Literal"
NODE_CLASSES: dict[str, type] = {
    kind: getattr(omegaconf.nodes, f"{kind}Node")
    for kind in _KINDS.split()
    if hasattr(omegaconf.nodes, f"{kind}Node")
} | {"Union": UnionNode}
"""The nodes that hold one value, by their names in files. Two are new in 2.4."""

ESCAPED_MISSING: type | None = getattr(
    getattr(omegaconf, "_missing", None), "_EscapedMissing", None
)
"""Since 2.4, the class of a `???` that is plain text."""

_ORIGINAL = "_pytree_plugins_original"
_STATE = {"_metadata", "_parent", "_flags_cache", "_content", "_val", _ORIGINAL}
_STATE |= {"enum_type", "fields", "ref_type"}  # These follow from the metadata.
_METADATA = {"ref_type", "object_type", "key_type", "element_type"}
_METADATA |= {"optional", "key", "flags", "flags_root", "resolver_cache"}


def metadata_of(node: Any) -> dict[str, Any]:
    """Return a node's types, key, flags and cache. Raise if it holds anything else."""
    metadata = dict(vars(node._metadata))
    if unknown := (vars(node).keys() - _STATE) | (metadata.keys() - _METADATA):
        raise pt.UnsupportedTypeError(
            f"the attribute {min(unknown)!r} of a {type(node).__name__} would be lost"
        )
    return metadata


def content_of(node: Any) -> Any:
    """Return a node's raw value, its inner node, or its dict or list of nodes."""
    return vars(node)["_val" if isinstance(node, ValueNode) else "_content"]


def set_content(union: Any, node: Any) -> None:
    """Replace a union's inner node."""
    vars(union)["_content"] = node


def parent_of(node: Any) -> Any:
    """Return the config or the union that a node belongs to, if any."""
    return vars(node).get("_parent")


def set_parent(node: Any, parent: Any) -> None:
    """Make a node resolve its interpolations in a parent, and inherit its flags."""
    vars(node).update(_parent=parent, _flags_cache=None)


def set_key(node: Any, key: Any) -> None:
    """Tell a node its key, which errors show."""
    node._metadata.key = key


def restore(node: Any, content: Any, metadata: dict[str, Any]) -> None:
    """Set all of a node but its parent, without validating, converting or resolving anything."""
    cache = metadata.pop("resolver_cache")
    restored = (ContainerMetadata if isinstance(node, Container) else Metadata)(**metadata)
    restored.resolver_cache.update(cache)
    state, hint = vars(node), restored.ref_type
    state.update(_metadata=restored, _parent=parent_of(node), _flags_cache=None)
    state["_val" if isinstance(node, ValueNode) else "_content"] = content
    if isinstance(node, EnumNode):
        is_enum = isinstance(hint, enum.EnumMeta)
        members = pt.expect(hint, is_enum, "an enum's node has no enum").__members__
        state.update(enum_type=hint, fields={name: m.value for name, m in members.items()})
    elif type(node) is NODE_CLASSES.get("Literal"):
        state["ref_type"] = hint


def copy_of(node: Any, content: Any, *, is_bare: bool = False) -> Any:
    """Copy a config or a union, with other content and no parent. A bare config has no schema."""
    metadata = node._metadata
    if is_bare:
        object_type = dict if isinstance(node, DictConfig) else metadata.object_type
        metadata = dataclasses.replace(
            metadata, ref_type=Any, element_type=Any, object_type=object_type, optional=True
        )
    copy = object.__new__(type(node))
    vars(copy).update(vars(node), _metadata=metadata, _content=content)
    set_parent(copy, None)
    return copy


def stand_in(copy: Any, original: Any, parent: Any) -> None:
    """Mark a copy whose parent is to be stored as it is, and whose items belong to `original`."""
    vars(copy)[_ORIGINAL] = original
    set_parent(copy, parent)


def original_of(config: Any) -> Any:
    """Return what `stand_in` was given for a config; `None` for a user's config."""
    return vars(config).get(_ORIGINAL)


def keep_calls(copy: Any, calls: set[tuple[str, tuple[str, ...]]]) -> None:
    """Leave a copy with the cached results of only these calls of resolvers."""
    cache: dict[str, Any] = defaultdict(dict)
    for name, results in copy._metadata.resolver_cache.items():
        cache[name] = {args: result for args, result in results.items() if (name, args) in calls}
    vars(copy)["_metadata"] = dataclasses.replace(copy._metadata, resolver_cache=cache)


def is_missing(node: Any) -> bool:
    """Tell whether a node is `???`, and not just that text."""
    return bool(node._is_missing())


@lru_cache(maxsize=1024)  # Parsing is slow, and a text is met once for each config above it.
def _parsed(text: str, is_argument: bool) -> Any:
    return parse(text, "singleElement", "VALUE_MODE") if is_argument else parse(text)


def evaluate(
    text: str, follow: Callable[[Any], Any], call: Callable[..., Any], *, is_argument: bool
) -> Any:
    """Evaluate text by OmegaConf's grammar, with other functions for its keys and resolvers."""
    visitor: Any = GrammarVisitor(lambda key, _: follow(key), call, None)
    return visitor.visit(_parsed(text, is_argument))


def start_and_steps(holder: Any, key: Any) -> tuple[Any, Sequence[str]]:
    """Return the config that an interpolation's key starts from, if any, and its parts."""
    try:
        start, rest = holder._resolve_key_and_root(key)
    except ConfigKeyError:
        return None, [""]
    if isinstance(key, str):  # As all are before 2.4.
        return start, split_key(rest) if rest else []
    return start, key.parts


def item_of(config: Any, step: str) -> Any:
    """Return the node that one part of an interpolation's key names, if any."""
    try:
        return _select_one(config, step, throw_on_missing=False, throw_on_type_error=False)[0]
    except KeyValidationError:
        return None


class Resolver(NamedTuple):
    """Whether a resolver is handed the config, and whether it is one of OmegaConf's."""

    sees_config: bool
    is_built_in: bool


def resolver_named(name: str) -> Resolver | None:
    """Describe a registered resolver. Only the closure of OmegaConf's wrapper has its function."""
    if (wrapper := OmegaConf._get_resolver(name)) is None:
        return None
    closure = inspect.getclosurevars(wrapper).nonlocals
    is_legacy = "legacy_register_resolver" in wrapper.__qualname__  # Those get only text.
    passes = (closure.get(f"pass_{what}", not is_legacy) for what in ("root", "parent", "node"))
    module = getattr(closure.get("resolver"), "__module__", None) or ""
    return Resolver(any(passes), module.startswith("omegaconf.resolvers."))

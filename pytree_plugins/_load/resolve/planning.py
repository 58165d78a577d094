"""The stage that resolves types: all that a load needs is found before any array is read."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, get_args

from ..._base.errors import PytreeError, invalid
from ..._base.placeholder import StoredType
from ..._document.scheduling import Cycle, schedule
from ..._document.stored import (
    AnyArray,
    Attributed,
    Container,
    Omitted,
    Stored,
    StoredBytes,
    StoredClass,
    StoredLeaf,
    StoredNode,
    StoredRun,
    StoredShards,
    StoredStack,
)
from ..._document.traversal import reachable
from ..._objects.object_types import is_by_trust
from ..._trees.core_types import BUILTIN_OF_NAME
from ..._trust.finder import Unknown
from ..._trust.resolving import NamedValue
from ..._types.declarations import TypeDeclaration
from ..subtree import Subtree
from .conversions import AS_SAVED, Conversion, Destination, Target, conversion_for
from .missing import Missing
from .resolver import Resolver

_ARRAYS = frozenset({*get_args(AnyArray), StoredStack})


class Plan(NamedTuple):
    """What to read and build.

    Attributes:
        tree: The stored tree.
        conversions: Each array to make, and how; for long bytes, `None`.
        others: Every other stored value, each after its parts; or the `Cycle` that it is in.
        declarations: What each type stands for. Those that are absent become placeholders.
        stripped: The arrays that leave their attributes behind.
        device: `device=`, for the leaves that live on one.
        has_placeholders: Whether anything will become one.
    """

    tree: Subtree
    conversions: dict[Any, Conversion | None]
    others: Sequence[Stored | Cycle]
    declarations: dict[StoredType, TypeDeclaration]
    stripped: set[Attributed]
    device: Any
    has_placeholders: bool


def resolve(
    tree: Subtree,
    parts: list[Stored],
    resolver: Resolver,
    destination: Destination,
    targets: Mapping[AnyArray, Target],
    *,
    keep_unknown: bool,
    keep_code: bool = False,
) -> Plan:
    """Plan to build a tree, which consists of `parts`. Raise with all that is unknown.

    With `keep_unknown` that becomes placeholders instead; with `keep_code`, only omitted code does.
    """
    pinned = _pinned(parts) if destination.framework is not None else set()

    def target_of(array: AnyArray) -> Target:
        return destination.overrule(targets.get(array, AS_SAVED), array in pinned)

    # An array's attributes belong to the framework that saved it, and stay behind with it.
    stripped = {
        part
        for part in (parts if targets or destination.framework else ())
        if type(part) is Attributed and target_of(part.array).changes_framework(part.array.layout)
    }
    if stripped:
        parts = reachable([tree.root], lambda s: [s.array] if s in stripped else s.parts())

    if resolver.has_objects:
        _import_trusted(tree, parts, resolver, keep_unknown)
    missing = Missing(tree, resolver.walker.registry)
    conversions: dict[Any, Conversion | None] = {}
    others: list[Stored] = []
    declarations: dict[StoredType, TypeDeclaration] = {}
    alike: dict[object, tuple[Conversion, Unknown | None]] = {}
    part: Any
    try:
        for part in parts:
            kind = type(part)
            if kind in _ARRAYS and (kind is not StoredShards or destination.assembling):
                key = (id(part.layout), id(targets.get(part)), part in pinned)
                if key not in alike:
                    alike[key] = conversion_for(part.layout, target_of(part), resolver)
                conversions[part], unknown = alike[key]
                if unknown is not None:
                    missing.add_type(part.layout.type, unknown, part)
            elif kind is StoredBytes:
                conversions[part] = None
            else:
                others.append(part)
                if kind is Omitted:
                    missing.add_code(part)
                elif (stored_type := _type_of(part, stripped)) and stored_type not in declarations:
                    answer = resolver.resolve(stored_type)
                    if not isinstance(answer, Unknown):
                        declarations[stored_type] = answer
                    elif kind is not Attributed:  # Its array has been noted.
                        missing.add_type(stored_type, answer, part)
    except PytreeError as error:
        raise tree.located(error, part)
    if missing.unmet and not keep_unknown and not (keep_code and missing.is_only_code):
        raise missing.error()
    unmet = bool(missing.unmet)
    order = _around_cycles(tree, others, declarations, resolver) if tree.may_loop else others
    return Plan(tree, conversions, order, declarations, stripped, destination.device, unmet)


def _import_trusted(
    tree: Subtree, parts: list[Stored], resolver: Resolver, keep_unknown: bool
) -> None:
    """Check every name before the first import. Records may then be found in the same modules."""
    users: dict[StoredType, list[Stored]] = {}
    for part in parts:
        if (stored_type := getattr(part, "type", None)) is not None and is_by_trust(stored_type):
            users.setdefault(stored_type, []).append(part)
    missing = Missing(tree, resolver.walker.registry)
    for stored_type in () if keep_unknown else users:
        if (unknown := resolver.untrusted(stored_type)) is not None:
            for user in users[stored_type]:
                missing.add_type(stored_type, unknown, user)
    if missing.unmet:
        raise missing.error()
    for stored_type, (user, *_) in users.items():
        answer = resolver.resolve(stored_type)
        fits = (StoredClass,) if isinstance(answer, NamedValue) else (StoredNode, StoredRun)
        if not isinstance(answer, Unknown) and any(type(u) not in fits for u in users[stored_type]):
            raise tree.located(invalid(f"{stored_type.label} is stored as the wrong kind"), user)


def _around_cycles(
    tree: Subtree,
    others: list[Stored],
    declarations: dict[StoredType, TypeDeclaration],
    resolver: Resolver,
) -> list[Stored | Cycle]:
    try:
        return schedule(tree.root, others, declarations, resolver.document.limits)
    except PytreeError as error:
        raise error.at(tree.path)


def _type_of(part: Stored, stripped: set[Attributed]) -> StoredType | None:
    """Return the type whose declaration it takes to build a value that is no array."""
    if isinstance(part, (StoredNode, StoredLeaf, StoredRun)):
        return part.type
    if isinstance(part, StoredClass) and part.type.name not in BUILTIN_OF_NAME:
        return part.type
    if isinstance(part, Attributed) and part not in stripped:
        return part.array.layout.type  # type: ignore[no-any-return]
    return None


def _pinned(parts: Iterable[Stored]) -> set[Stored]:
    """Return all that is in payloads, contexts and keys, which their plugins expect back."""
    static: list[Any] = []
    for part in parts:
        if isinstance(part, Container) and type(part.keys) is not range:
            static += part.keys
        if isinstance(part, StoredNode):
            static.append(part.context)
        elif isinstance(part, StoredLeaf):
            static.append(part.payload)
    return set(reachable(static))

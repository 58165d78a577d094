"""The last stage: build live values from stored ones."""

from collections.abc import Callable, Iterable, Sequence
from itertools import cycle
from typing import Any

from .._base.errors import PytreeError, from_plugin, invalid
from .._base.keys import Key
from .._base.placeholder import NodePlaceholder, Placeholder
from .._document.cycles import is_tuple
from .._document.scheduling import MAKE, Cycle, can_be_empty
from .._document.stored import (
    KINDS,
    Attributed,
    Given,
    Omitted,
    Stored,
    StoredClass,
    StoredDict,
    StoredLeaf,
    StoredNode,
    StoredRow,
    StoredRun,
    StoredSequence,
    StoredShards,
    StoredStack,
)
from .._document.traversal import reachable
from .._trees.core_types import BUILTIN_OF_NAME
from .._trust.resolving import NamedValue
from .._types.declarations import NodeType
from .._types.rebuilding import ObjectType, is_argument
from .construct import decode, distinct, set_attributes, unflatten, upgraded, upgraded_payload
from .resolve.conversions import Destination
from .resolve.planning import Plan, resolve
from .resolve.resolver import Resolver
from .rows import Numbered, build_rows
from .subtree import Subtree


def build(plan: Plan, arrays: Iterable[tuple[Stored, Any]]) -> dict[Stored, Any]:
    """Return the live value of each stored one, given those of the arrays."""
    builder = _Builder(plan, dict(arrays))
    built = builder.built
    stored: Any
    try:
        for item in plan.others:
            if type(item) is not Cycle:
                stored = item
                built[stored] = _BUILD_OF_KIND[type(stored)](builder, stored)
                continue
            for stored, stage in item.steps:
                if stage == MAKE:
                    built[stored] = builder.make(stored)
                else:
                    builder.fill(stored, built[stored])
    except PytreeError as error:
        raise plan.tree.located(error, builder.failed_row or stored)
    return built


def build_without_arrays(root: Any, resolver: Resolver, *, keep_unknown: bool = True) -> Any:
    """Build a value that needs only the document, such as a key or the metadata."""
    tree = Subtree(root, (), resolver.document.has_cycles)
    plan = resolve(tree, reachable([root]), resolver, Destination(), {}, keep_unknown=keep_unknown)
    return tree.value_in(build(plan, ()))


class _Builder:
    """Has a method for each kind of stored value, whose parts are in `built` by then."""

    def __init__(self, plan: Plan, built: dict[Stored, Any]) -> None:
        self._plan, self.built = plan, built
        self.failed_row: StoredRow | None = None
        self._numbered = Numbered()
        for stack in (stored for stored in built if type(stored) is StoredStack):
            self._numbered.put(~stack.first, built[stack])

    def _values(self, parts: Iterable[Any]) -> list[Any]:
        built = self.built
        return [built[part] if type(part) in KINDS else part for part in parts]

    def _value(self, part: Any) -> Any:
        return self.built[part] if type(part) in KINDS else part

    def sequence(self, stored: StoredSequence) -> Any:
        values = self._values(stored.children)
        return values if stored.cls is list else tuple(values)

    def mapping(self, stored: StoredDict) -> dict[Any, Any]:
        return distinct(self._values(stored.keys), self._values(stored.children))

    def _contents(self, stored: StoredNode) -> tuple[list[Key], list[Any], Any]:
        keys, children = stored.keyed(self._values(stored.keys)), self._values(stored.children)
        distinct(keys, children)
        return keys, children, self._value(stored.context)

    def node(self, stored: StoredNode, *, with_attributes: bool = True) -> Any:
        keys, children, context = self._contents(stored)
        attributes = self._value(stored.attributes) if with_attributes else None
        if (declaration := self._plan.declarations.get(stored.type)) is not None:
            try:
                value = unflatten(declaration, stored, keys, list(children), context)
                return set_attributes(declaration, value, attributes)
            except PytreeError:
                if not self._is_excused([keys, children, context]):
                    raise
        return NodePlaceholder("node", stored.type, context, attributes, keys, children)

    def leaf(self, stored: StoredLeaf, *, with_attributes: bool = True) -> Any:
        payload = self._value(stored.payload)
        attributes = self._value(stored.attributes) if with_attributes else None
        if (declaration := self._plan.declarations.get(stored.type)) is not None:
            try:
                value = decode(declaration, stored, payload, self._plan.device)
                return set_attributes(declaration, value, attributes)
            except PytreeError:
                if not self._is_excused([payload]):
                    raise
        return Placeholder("leaf", stored.type, payload, attributes)

    def _is_excused(self, values: list[Any]) -> bool:
        """A plugin need not cope with the placeholders that the caller asked to keep."""
        seen: set[int] = set()
        for value in values if self._plan.has_placeholders else ():
            if isinstance(value, Placeholder):
                return True
            if isinstance(value, list | tuple | dict) and id(value) not in seen:
                seen.add(id(value))
                values += [*value, *value.values()] if isinstance(value, dict) else value
        return False

    def class_(self, stored: StoredClass) -> Any:
        if stored.type.name in BUILTIN_OF_NAME:
            return BUILTIN_OF_NAME[stored.type.name]
        declaration = self._plan.declarations.get(stored.type)
        if isinstance(declaration, NamedValue):
            return declaration.value
        return Placeholder("class", stored.type) if declaration is None else declaration.cls

    def attributed(self, stored: Attributed) -> Any:
        value = self.built[stored.array]
        if stored in self._plan.stripped:
            return value
        (attributes,) = self._values([stored.attributes])
        if isinstance(value, Placeholder):
            value.attributes = attributes
            return value
        if stored.array.layout.type is None:
            raise invalid("an array without a type has attributes")
        declaration = self._plan.declarations[stored.array.layout.type]
        return set_attributes(declaration, value, attributes)

    def run(self, stored: StoredRun) -> list[Any]:
        for number, single in stored.singles.items():
            self._numbered.put(number, [self._value(single)])
        rows: list[Any] = []
        try:
            build_rows(stored.run.converted(self._numbered.values), stored.type, self._plan, rows)
        except PytreeError:
            self.failed_row = StoredRow(stored, len(rows))
            raise
        self._numbered.put(stored.first, rows)
        return rows

    # In a cycle, each value is first made, and later filled.

    def make(self, stored: Any) -> Any:
        if isinstance(stored, StoredSequence | StoredDict):
            return self.sequence(stored) if is_tuple(stored) else stored.cls()  # type: ignore[arg-type]
        if isinstance(stored, Attributed):
            return self.built[stored.array]
        declaration: Any = self._plan.declarations.get(stored.type)
        is_node = isinstance(stored, StoredNode)
        if declaration is None:
            return (
                NodePlaceholder("node", stored.type)
                if is_node
                else Placeholder("leaf", stored.type)
            )
        if not can_be_empty(declaration) or is_node != isinstance(declaration, NodeType):
            whole: Any = self.node if is_node else self.leaf
            return whole(stored, with_attributes=False)
        try:
            if isinstance(declaration, ObjectType):
                rows = zip(cycle(stored.key_kinds), stored.keys, stored.children)
                arguments = {key: child for kind, key, child in rows if is_argument(kind, key)}
                return declaration.create({key: self._value(c) for key, c in arguments.items()})
            return declaration.empty()
        except Exception as error:
            raise from_plugin(error, "rebuild", stored.type.label)

    def fill(self, stored: Any, value: Any) -> None:
        if isinstance(stored, StoredDict):
            value.update(self.mapping(stored))
        elif isinstance(stored, Attributed):
            self.attributed(stored)
        elif not isinstance(stored, StoredSequence):
            self._fill_typed(stored, value)
        elif stored.cls is list:
            value.extend(self._values(stored.children))

    def _fill_typed(self, stored: StoredNode | StoredLeaf, value: Any) -> None:
        declaration: Any = self._plan.declarations.get(stored.type)
        keys: Sequence[Key] = ()
        children: list[Any] = []
        if isinstance(stored, StoredNode):
            keys, children, static = self._contents(stored)
        else:
            static = self._value(stored.payload)
        attributes = self._value(stored.attributes)
        if isinstance(value, Placeholder):
            value.keys, value.children = tuple(keys), children
            value.context, value.attributes = static, attributes
            return
        try:
            if can_be_empty(declaration) and isinstance(stored, StoredLeaf):
                declaration.fill(value, upgraded_payload(declaration, stored, static))
            elif can_be_empty(declaration) and isinstance(stored, StoredNode):
                keys, children, static = upgraded(declaration, stored, keys, children, static)
                declaration.fill(value, list(zip(keys, children, strict=True)), static)
        except Exception as error:
            raise from_plugin(error, "rebuild", stored.type.label)
        set_attributes(declaration, value, attributes)


_BUILD_OF_KIND: dict[type, Callable[[_Builder, Any], Any]] = {
    StoredSequence: _Builder.sequence,
    StoredDict: _Builder.mapping,
    StoredNode: _Builder.node,
    StoredLeaf: _Builder.leaf,
    StoredClass: _Builder.class_,
    StoredRun: _Builder.run,
    StoredRow: lambda builder, stored: builder.built[stored.whole][stored.index],
    Attributed: _Builder.attributed,
    Omitted: lambda _, stored: Placeholder("omitted", stored.description),
    Given: lambda _, stored: stored.value,
    StoredShards: lambda _, stored: stored.sharded,  # Only if it is not to be assembled.
}

"""Build live values from stored ones."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .._model.attributes import set_state
from .._model.declarations import NodeType, TypeDeclaration
from .._model.errors import PytreeError, StructureError, UnsupportedTypeError, from_plugin, invalid
from .._model.limits import Limits
from .._model.placeholder import NodePlaceholder, Placeholder
from .._model.text import cause
from .._trees.nodes import check_attributes, close
from . import wire
from .array_builder import ArrayBuilder, Assemble, Destination
from .document import Document
from .missing import Needs, other_kind
from .resolver import BUILTIN_OF_NAME, Resolver, upgrades_for
from .stored import TO_BUILD, Entry, StoredArray, reachable

_AS_SAVED = Destination()


class Builder:
    """Builds what `root` holds. Creating it finds every type, or says which are unknown.

    `path` is where `root` is in the file. `arrays` lists the arrays whose bytes are needed, and
    `built` gets the live value of each stored one.
    """

    def __init__(
        self,
        document: Document,
        root: Any,
        resolver: Resolver,
        *,
        keep_unknown: bool,
        path: Sequence[Any] = (),
        destination: Destination = _AS_SAVED,
    ) -> None:
        self._document, self._root = document, root
        self._needs = Needs(root, path, resolver)
        self._entries, self.arrays, given = document.contents(root)
        pinned = self._pinned_arrays() if destination.framework is not None else set()
        # An array's attributes belong to the framework that saved it, and stay behind with it.
        self._stripped = [
            entry
            for entry in self._entries
            if entry.kind == wire.ATTRIBUTED
            and destination.new_framework(entry.context, entry.context in pinned)
        ]
        if self._stripped:
            roots = [root, *(entry.context for entry in self._stripped)]
            self._entries, self.arrays, given = reachable(roots, set(self._stripped))
        self.built: dict[Any, Any] = {item: item.value for item in given}
        self._array_builder = ArrayBuilder(self.arrays, pinned, destination, self._needs)
        self._declarations: dict[Entry, TypeDeclaration | None] = {}
        for entry in self._entries:
            if entry.kind == wire.OMITTED:
                self._needs.code(entry)
            elif entry.type is not None and not (
                entry.kind == wire.CLASS and entry.type.name in BUILTIN_OF_NAME
            ):
                self._declarations[entry] = self._needs.declaration(entry.type, [entry])
        if self._needs.unmet and not keep_unknown:
            raise self._needs.error()

    def _pinned_arrays(self) -> set[StoredArray]:
        """Return the arrays in payloads, contexts and keys, which their plugins expect back."""
        static = (
            value
            for entry in self._entries
            for value in (*entry.keys, None if entry.kind == wire.ATTRIBUTED else entry.context)
        )
        return set(reachable(static)[1])

    def check_expansion(self, limits: Limits) -> None:
        """Raise if copying views would take far more memory than the file has bytes."""
        long_bytes = (entry.context for entry in self._entries if entry.kind == wire.BYTES)
        self._array_builder.check_expansion(long_bytes, self._document, limits)

    def build(self, memory: Mapping[int, memoryview], assemble: Assemble | None = None) -> Any:
        """Build the value, given the segments' memory and a way to join sharded arrays."""
        built = self.built
        self._array_builder.build(built, self._document, memory, assemble)
        built.update([(entry, built[entry.context]) for entry in self._stripped])
        try:
            for entry in self._entries:
                built[entry] = self._entry(entry)
        except PytreeError as error:
            raise self._needs.located(error, entry)
        return self._values([self._root])[0]

    def _values(self, stored: Iterable[Any]) -> list[Any]:
        built = self.built
        return [built[value] if type(value) in TO_BUILD else value for value in stored]

    def _dict(self, keys: Sequence[Any], children: Sequence[Any]) -> dict[Any, Any]:
        built, result = self.built, {}
        try:
            for position, key in enumerate(keys):
                child = children[position]
                result[built[key] if type(key) in TO_BUILD else key] = (
                    built[child] if type(child) in TO_BUILD else child
                )
        except Exception as error:
            raise StructureError(f"a stored key cannot be hashed: {cause(error)}") from error
        if len(result) != len(keys):
            raise StructureError("two stored keys are equal now, so a value would be lost")
        return result

    def _entry(self, entry: Entry) -> Any:
        kind = entry.kind
        if kind == wire.DICT:
            return self._dict(entry.keys, entry.children)
        if kind == wire.LIST:
            return self._values(entry.children)
        if kind == wire.TUPLE:
            return tuple(self._values(entry.children))
        context, attributes = self._values([entry.context, entry.attributes])
        if kind == wire.BYTES:
            return bytes(context.span())
        if kind == wire.ATTRIBUTED:
            return self._attributed(entry.context, context, attributes)
        if entry.type is None:
            return Placeholder("omitted", context)
        if kind == wire.CLASS and entry.type.name in BUILTIN_OF_NAME:
            return BUILTIN_OF_NAME[entry.type.name]
        keys, children = entry.keyed(self._values(entry.keys)), self._values(entry.children)
        self._dict(keys, children)  # A node's keys must be distinct too.
        if (declaration := self._declarations[entry]) is not None:
            try:
                if kind == wire.CLASS:
                    return declaration.cls
                return _rebuild(declaration, entry, keys, list(children), context, attributes)
            except PytreeError:
                # A plugin need not cope with the placeholders that the caller asked to keep.
                if not (self._needs.unmet and _holds_placeholder([keys, children, context])):
                    raise
        if kind == wire.NODE:
            return NodePlaceholder("node", entry.type, context, attributes, keys, children)
        return Placeholder(
            "leaf" if kind == wire.LEAF else "class", entry.type, context, attributes
        )

    def _attributed(self, stored: StoredArray, value: Any, attributes: Any) -> Any:
        if isinstance(value, Placeholder):
            value.attributes = attributes
            return value
        if stored.layout.type is None:
            raise invalid("an array without a type has attributes")
        return _with_attributes(self._needs.resolver.resolve(stored.layout.type), value, attributes)


def _rebuild(
    declaration: TypeDeclaration,
    entry: Entry,
    keys: Sequence[Any],
    children: list[Any],
    context: Any,
    attributes: Any,
) -> Any:
    assert entry.type is not None
    try:
        if isinstance(declaration, NodeType) and entry.kind == wire.NODE:
            if entry.moved and declaration.unflatten_with_keys is None:
                raise StructureError(
                    f"{entry.type.label} is rebuilt by position, so renaming its keys needs like="
                )
            for upgrade in upgrades_for(declaration, entry.type):
                pairs, context = upgrade(list(zip(keys, children, strict=True)), context)
                keys, children = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
            value = close((declaration.cls, declaration, keys, context, None), children)
        elif isinstance(declaration, NodeType) or entry.kind == wire.NODE or not declaration.decode:
            raise other_kind(declaration, "a node" if entry.kind == wire.NODE else "a leaf")
        else:
            for upgrade in upgrades_for(declaration, entry.type):
                context = upgrade(context)
            value = declaration.decode(context)
    except Exception as error:
        raise from_plugin(error, "rebuild", entry.type.label)
    return _with_attributes(declaration, value, attributes) if attributes else value


def _with_attributes(declaration: Any, value: Any, attributes: Any) -> Any:
    # Only where the declaration asks: another's `decode` may return an object that is shared.
    if declaration.attributes is None:
        raise StructureError(f"the file has attributes for {declaration!r}, which takes none")
    try:
        check_attributes(declaration, attributes or {})
        for name, attribute in (attributes or {}).items():
            set_state(value, name, attribute)
    except UnsupportedTypeError as error:
        raise StructureError(str(error)) from None
    except Exception as error:
        raise from_plugin(error, "set the attributes of", declaration.serialized_type_name)
    return value


def _holds_placeholder(values: list[Any]) -> bool:
    seen: set[int] = set()
    for value in values:
        if isinstance(value, Placeholder):
            return True
        if isinstance(value, list | tuple | dict) and id(value) not in seen:
            seen.add(id(value))
            values += [*value, *value.values()] if isinstance(value, dict) else value
    return False

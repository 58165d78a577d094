"""Build live values from stored ones."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from .._model.array import Array
from .._model.attributes import set_state
from .._model.declarations import ArrayType, NodeType, TypeDeclaration
from .._model.errors import (
    BrokenAtLoadError,
    FormatError,
    PluginError,
    PytreeError,
    StructureError,
    UnknownTypeError,
    UnsupportedTypeError,
    from_plugin,
    invalid,
)
from .._model.keys import where
from .._model.limits import Limits, past_limit
from .._model.placeholder import NodePlaceholder, Placeholder, StoredType
from .._model.text import cause, listing, printable
from .._registry.registry import broken_plugins_note
from .._trees.nodes import check_attributes, close
from . import wire
from .document import Document
from .resolver import BUILTIN_OF_NAME, Resolver, Unknown
from .stored import TO_BUILD, Entry, StoredArray, Target, paths_to, reachable

_MOST_TYPES_LISTED = 100


class Builder:
    """Builds what `root` holds. Creating it finds every type, or says which are unknown.

    `path` is where `root` is in the file, and `target` is what `arrays=` and `device=` ask for.
    """

    def __init__(
        self,
        root: Any,
        resolver: Resolver,
        *,
        keep_unknown: bool,
        path: Sequence[Any] = (),
        target: Target = Target(None, None),  # noqa: B008
        assembling: bool = False,
    ) -> None:
        self._root, self._resolver, self._path = root, resolver, path
        self._keep_unknown, self._assembling = keep_unknown, assembling
        self._entries, self.arrays, given = reachable([root])
        self._built: dict[Any, Any] = {item: item.value for item in given}
        self._unknown: dict[StoredType | str, tuple[Unknown, list[Any]]] = {}
        self._declarations: dict[Entry, TypeDeclaration | None] = {}
        self._kept = False
        self._groups = self._group_arrays(target)
        for entry in self._entries:
            if entry.kind == wire.OMITTED:
                cure = Unknown("supply it with like=, or pass unknown='keep'")
                self._unknown.setdefault(f"the omitted {entry.context}", (cure, []))[1].append(
                    entry
                )
            elif entry.type is not None and not (
                entry.kind == wire.CLASS and entry.type.name in BUILTIN_OF_NAME
            ):
                self._declarations[entry] = self._declaration(entry.type, [entry])
        if self._unknown and not keep_unknown:
            raise self._unknown_types_error()

    def _located(self, error: PytreeError, stored: Any) -> PytreeError:
        return error.at((*self._path, *paths_to(self._root, [stored]).get(stored, ())))

    def _declaration(self, stored: StoredType, users: list[Any]) -> TypeDeclaration | None:
        try:
            answer = self._resolver.resolve(stored)
        except PytreeError as error:
            raise self._located(error, users[0])
        if isinstance(answer, Unknown):
            self._unknown.setdefault(stored, (answer, []))[1].extend(users)
            return None
        return answer

    def _unknown_types_error(self) -> PytreeError:
        listed = list(self._unknown.items())[:_MOST_TYPES_LISTED]
        paths = paths_to(self._root, [user for _, (_, users) in listed for user in users[:3]])
        lines = ["the file holds what cannot be built here:"]
        for what, (unknown, users) in listed:
            places = [where((*self._path, *paths.get(user, ()))) for user in users[:3]]
            at = listing(places + [""] * (len(users) - 3), 3)
            if isinstance(what, StoredType):
                lines.append(printable(f"{what.label} at {at}, written by {what.origin}"))
            else:
                lines.append(f"{what} at {at}")
            lines[-1] = f"  {lines[-1]}: {printable(unknown.cure)}"
        if len(self._unknown) > len(listed):
            lines.append(f"  and {len(self._unknown) - len(listed):,} more types")
        if all(unknown.too_new for unknown, _ in self._unknown.values()):
            return FormatError("\n".join(lines))
        note = (
            broken_plugins_note(self._resolver.walker.registry)
            if self._declarations or self.arrays
            else ""
        )
        return (BrokenAtLoadError if note else UnknownTypeError)("\n".join(lines) + note)

    def _group_arrays(self, asked: Target) -> list["_Group"]:
        """Settle how to build each array, once for all that are alike."""
        # A plugin expects back the arrays that it put in a payload, a context or a key.
        static = (
            value
            for entry in self._entries
            for value in (*entry.keys, None if entry.kind == wire.ATTRIBUTED else entry.context)
        )
        pinned = set(reachable(static)[1]) if asked.framework is not None else set()
        alike: dict[tuple[int, int, bool], list[StoredArray]] = {}
        for array in self.arrays:
            alike.setdefault((id(array.layout), id(array.target), array in pinned), []).append(
                array
            )
        return [self._group(arrays, asked, key[2]) for key, arrays in alike.items()]

    def _group(self, arrays: list[StoredArray], asked: Target, pinned: bool) -> "_Group":
        first = arrays[0]
        stored, wanted = first.layout.type, first.target or Target(None, None)
        framework = wanted.framework or (None if pinned else asked.framework)
        device = wanted.device if asked.device is None else asked.device
        if first.sharded is not None:
            framework = (framework or first.sharded.framework) if self._assembling else None
            if framework and self._keep_unknown and not self._resolver.has_framework(framework):
                framework = None
        try:
            if framework is not None and (stored is None or framework != stored.framework):
                return _Group(arrays, self._resolver.array_type(framework), None, device)
            declaration = None if stored is None else self._declaration(stored, arrays)
            if declaration is not None and not isinstance(declaration, ArrayType):
                raise _other_kind(declaration, "an array")
        except PytreeError as error:
            raise self._located(error, first) if error.path is None else error
        return _Group(arrays, declaration, stored, device)

    def check_expansion(self, document: Document, limits: Limits) -> None:
        """Raise if copying views would take far more memory than the file has bytes."""
        copied = [entry.context for entry in self._entries if entry.kind == wire.BYTES]
        for group in self._groups:
            if group.declaration is not None and not group.declaration.views:
                copied += [array for array in group.arrays if array.sharded is None]
        stored = sum(document.buffer_sizes[buffer] for buffer in {a.buffer for a in copied})
        excess = sum(array.layout.nbytes for array in copied) - stored
        if excess > limits.max_expansion_bytes:
            what = f"copies of overlapping or broadcast arrays need {excess:,} bytes more"
            raise past_limit(limits, "max_expansion_bytes", what)

    def build(
        self,
        document: Document,
        memory: Mapping[int, memoryview],
        assemble: Callable[[StoredArray], Array] | None = None,
    ) -> Any:
        """Build the value, given the segments' memory and a way to join sharded arrays."""
        buffers = [array.buffer for array in self.arrays]
        shared: dict[int, dict[Any, Any]] = {}
        if len(set(buffers)) < len(buffers):
            shared = {buffer: {} for buffer, count in Counter(buffers).items() if count > 1}
        built = self._built
        stored: Any = None
        try:
            for group in self._groups:
                make = group.maker()
                self._kept |= group.declaration is None
                for stored in group.arrays:
                    if stored.sharded is None:
                        built[stored] = make(_neutral(stored, document, memory, shared, group))
                    else:
                        built[stored] = make(assemble(stored)) if assemble else stored.sharded
            for stored in self._entries:
                built[stored] = self._entry(stored)
        except PytreeError as error:
            raise self._located(error, stored)
        return self._values([self._root])[0]

    def _values(self, stored: Iterable[Any]) -> list[Any]:
        built = self._built
        return [built[value] if type(value) in TO_BUILD else value for value in stored]

    def _entry(self, entry: Entry) -> Any:
        kind = entry.kind
        if kind == wire.DICT:
            return _keyed(self._values(entry.keys), self._values(entry.children))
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
            self._kept = True
            return Placeholder("omitted", context)
        if kind == wire.CLASS and entry.type.name in BUILTIN_OF_NAME:
            return BUILTIN_OF_NAME[entry.type.name]
        keys, children = entry.keyed(self._values(entry.keys)), self._values(entry.children)
        _keyed(keys, children)
        if (declaration := self._declarations[entry]) is not None:
            try:
                if kind == wire.CLASS:
                    return declaration.cls
                return _rebuild(declaration, entry, keys, list(children), context, attributes)
            except PytreeError:
                # A plugin need not cope with the placeholders that the caller asked to keep.
                if not (self._kept and _holds_placeholder([keys, children, context])):
                    raise
        self._kept = True
        if kind == wire.NODE:
            return NodePlaceholder("node", entry.type, context, attributes, keys, children)
        return Placeholder(
            "leaf" if kind == wire.LEAF else "class", entry.type, context, attributes
        )

    def _attributed(self, stored: StoredArray, value: Any, attributes: Any) -> Any:
        if isinstance(value, Placeholder):
            value.attributes = attributes
            return value
        for group in self._groups:
            if group.arrays[0].layout is stored.layout and type(value) is group.unconverted_class:
                return _with_attributes(group.declaration, value, attributes)
        return value  # Attributes belong to the framework that saved the array.


class _Group:
    """Arrays that are built the same way. `stored` is `None` if they change framework."""

    def __init__(
        self,
        arrays: list[StoredArray],
        declaration: ArrayType | None,
        stored: StoredType | None,
        device: Any,
    ) -> None:
        self.arrays, self.declaration, self.stored, self.device = (
            arrays,
            declaration,
            stored,
            device,
        )
        self.info = None if declaration and not stored else arrays[0].layout.info
        self.unconverted_class = declaration.cls if declaration and stored else None

    def maker(self) -> Callable[[Array], Any]:
        declaration, stored, device = self.declaration, self.stored, self.device
        if declaration is None:
            return lambda array: array if stored is None else Placeholder("array", stored, array)
        upgrades = _upgrades(declaration, stored) if stored else []

        def make(array: Array) -> Any:
            try:
                for upgrade in upgrades:
                    array = upgrade(array)
                return declaration.from_array(array, device)
            except Exception as error:
                raise from_plugin(error, "rebuild", declaration.serialized_type_name)

        return make


def _neutral(
    stored: StoredArray,
    document: Document,
    memory: Mapping[int, memoryview],
    shared: Mapping[int, dict[Any, Any]],
    group: _Group,
) -> Array:
    layout, buffer = stored.layout, stored.buffer
    data, start = memory[document.buffer_segments[buffer]], document.buffer_starts[buffer]
    if buffer in shared:
        data, start = data[start : start + document.buffer_sizes[buffer]], 0
    return Array(
        layout.dtype,
        layout.shape,
        data,
        strides=layout.strides,
        offset=start + stored.offset,
        itemsize=layout.itemsize,
        device=layout.device,
        info=group.info,
        shared=shared.get(buffer),
    )


def _keyed(keys: list[Any], children: list[Any]) -> dict[Any, Any]:
    try:
        keyed = dict(zip(keys, children, strict=True))
    except Exception as error:
        raise invalid(f"a key cannot be hashed: {cause(error)}") from error
    if len(keyed) != len(keys):
        raise StructureError("two stored keys are equal now, so one of their values would be lost")
    return keyed


def _upgrades(declaration: TypeDeclaration, stored: StoredType) -> list[Callable[..., Any]]:
    return [declaration.upgrades[old] for old in range(stored.version, declaration.version)]


def _other_kind(declaration: TypeDeclaration, kind: str) -> PluginError:
    return PluginError(f"the file holds {kind} of a type that is now {declaration!r}")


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
            for upgrade in _upgrades(declaration, entry.type):
                pairs, context = upgrade(list(zip(keys, children, strict=True)), context)
                keys, children = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
            value = close((declaration.cls, declaration, keys, context, None), children)
        elif isinstance(declaration, NodeType) or entry.kind == wire.NODE or not declaration.decode:
            raise _other_kind(declaration, "a node" if entry.kind == wire.NODE else "a leaf")
        else:
            for upgrade in _upgrades(declaration, entry.type):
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

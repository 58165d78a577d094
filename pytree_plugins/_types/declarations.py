"""What plugins declare. Making a declaration validates it, and registers nothing."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from types import MappingProxyType
from typing import Any, TypeAlias

from .._base.array import Array, ArraySpec
from .._base.errors import PluginError
from .._base.keys import Key
from .._base.scalars import CORE_TYPES
from .._base.text import brief, class_name
from .._objects.allowlist import Allowlist
from .._objects.trust import Trust


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Named:
    """The identity of a type in files."""

    serialized_type_name: str
    aliases: Sequence[str] = ()
    version: int = 1
    upgrades: Mapping[int, Callable[..., Any]] = field(default_factory=dict)
    fallback: bool = False

    def __post_init__(self) -> None:
        self._require(not isinstance(self.aliases, str), "aliases must be a sequence of names")
        object.__setattr__(self, "aliases", tuple(self.aliases))
        self._require(
            all(type(name) is str and name and name.isprintable() for name in self.names),
            "its name and aliases must be printable strings",
        )
        self._require(len(set(self.names)) == len(self.names), "it repeats a name in aliases")
        self._require(type(self.version) is int and self.version >= 1, "version starts at 1")
        self._require(
            isinstance(self.upgrades, Mapping)
            and all(
                old in range(1, self.version) and callable(upgrade)
                for old, upgrade in self.upgrades.items()
            ),
            "upgrades must map earlier versions to functions that give the next version",
        )
        object.__setattr__(self, "upgrades", MappingProxyType(dict(self.upgrades)))

    @property
    def names(self) -> tuple[str, ...]:
        """The name and the aliases."""
        return (self.serialized_type_name, *self.aliases)

    def _require(self, condition: object, complaint: str) -> None:
        if not condition:
            raise PluginError(f"{self!r} is invalid: {complaint}")

    def _require_functions(self, *names: str, optional: Sequence[str] = ()) -> None:
        for name in (*names, *(name for name in optional if getattr(self, name) is not None)):
            self._require(callable(getattr(self, name)), f"{name} must be a function")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.serialized_type_name!r})"


@dataclass(frozen=True, eq=False, repr=False)
class ClassDeclaration(Named):
    """A declaration for exactly one class, not its subclasses."""

    cls: type
    _: KW_ONLY
    attributes: Callable[[Any], Mapping[str, Any]] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.cls, type):  # `brief` is too slow to call for every declaration.
            self._require(False, f"{brief(self.cls)} is not a class")
        self._require(self.cls not in CORE_TYPES, f"{class_name(self.cls)} belongs to the core")
        self._require_functions(optional=["attributes"])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class NodeType(ClassDeclaration):
    """Declares a container, whose children tree operations visit.

    Attributes:
        cls: The class.
        serialized_type_name: The name in files. Keep it for good.
        flatten_with_keys: `value -> ([(key, child), ...], context)`. The context is any
            saveable value, and nodes match only if their contexts are the same.
        unflatten: `(children, context) -> value`, with the children in their flattened order.
        unflatten_with_keys: `([(key, child), ...], context) -> value`, instead of `unflatten`,
            for a type whose keys are not fixed by its context.
        attributes: `value -> {name: value}`, often `vars`: instance attributes to carry along.
        context_holds_code: Store a placeholder for any code in the context that is not trusted.
        unordered: The order of the children means nothing. The core sorts them by key, so that
            equal values give equal bytes and equal structures. It needs `unflatten_with_keys`.
        aliases: Earlier names.
        version: The version of the flattened layout.
        upgrades: `{version: function}`. Each takes `([(key, child), ...], context)` as two
            arguments, and returns the same pair for the next version.
        empty: `() -> value`. With `fill`, it lets a cycle be closed at this type.
        fill: `(value, [(key, child), ...], context) -> None`, which turns what `empty` gave into
            what unflattening would. The children may be unfinished.
        opaque: Tree operations see one leaf, as they should in a data frame. A file still has
            the children under their keys, for `select=`, `like=` and `inspect`.
        fallback: Take the lowest priority. Any other declaration of the class or the name then
            wins, and `omit=` can leave a value out even if it is code or holds arrays.
    """

    flatten_with_keys: Callable[[Any], tuple[Iterable[tuple[Key, Any]], Any]]
    unflatten: Callable[[list[Any], Any], Any] | None = None
    unflatten_with_keys: Callable[[list[tuple[Any, Any]], Any], Any] | None = None
    context_holds_code: bool = False
    opaque: bool = False
    unordered: bool = False
    empty: Callable[[], Any] | None = None
    fill: Callable[[Any, list[tuple[Any, Any]], Any], object] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_functions(
            "flatten_with_keys", optional=["unflatten", "unflatten_with_keys", "empty", "fill"]
        )
        self._require(self.empty is None or self.fill is not None, "empty needs fill")
        self._require(
            (self.unflatten is None) != (self.unflatten_with_keys is None),
            "give either unflatten or unflatten_with_keys",
        )
        self._require(
            not self.unordered or self.unflatten is None, "unordered needs unflatten_with_keys"
        )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LeafType(ClassDeclaration):
    """Declares a value that tree operations treat as one leaf.

    It takes `cls`, `serialized_type_name`, `attributes`, `aliases`, `version` and `fallback` as
    `NodeType` does. Each of its `upgrades` maps a payload to the next version's.

    Attributes:
        encode: `value -> payload`, which is any saveable value. Raise `UnsupportedTypeError`
            to refuse a value; the core adds the path.
        decode: `payload -> value`. The payload comes from a file, so check it.
        unordered: The payload is a list whose order means nothing. The core sorts it, so that
            equal values give equal bytes.
        array_spec: `value -> ArraySpec`, for a type that has a shape and a dtype to check in
            templates.
        decode_on_device: `(payload, device) -> value`, which a load with `device=` calls instead
            of `decode`, for a type that lives on a device.
        empty: `() -> value`. With `fill`, it lets a cycle be closed at this type.
        fill: `(value, payload) -> None`, which turns what `empty` gave into what `decode` would.
        encode_many: `[value, ...] -> [payload, ...]`, a quicker way to what `encode` gives for
            each. It may return `None`, to leave them to `encode`.
        decode_many: The same for `decode`.
        calls_payload: Merely reading the value can call its payload, as with a default factory.
            If a load hands it to other code, functions in it need trust by their exact names.
    """

    encode: Callable[[Any], Any]
    decode: Callable[[Any], Any]
    unordered: bool = False
    array_spec: Callable[[Any], ArraySpec | None] | None = None
    decode_on_device: Callable[[Any, Any], Any] | None = None
    empty: Callable[[], Any] | None = None
    fill: Callable[[Any, Any], object] | None = None
    encode_many: Callable[[list[Any]], list[Any] | None] | None = None
    decode_many: Callable[[list[Any]], list[Any] | None] | None = None
    calls_payload: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_functions(
            "encode",
            "decode",
            optional=[
                "array_spec",
                "decode_on_device",
                "empty",
                "fill",
                "encode_many",
                "decode_many",
            ],
        )
        self._require(self.empty is None or self.fill is not None, "empty needs fill")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ArrayType(ClassDeclaration):
    """Declares a framework's array, by its conversions to and from `Array`.

    It takes `cls`, `serialized_type_name`, `attributes`, `aliases`, `version` and `fallback` as
    `NodeType` does. Each of its `upgrades` maps an `Array` (or a payload) to the next version's.

    Attributes:
        framework: The name that `arrays=` takes, which is also the on-demand entry's name.
        to_array: `value -> Array`; or `None` for a value that is not plain strided memory,
            which then goes through `encode` and `decode`, as in a `LeafType`.
        from_array: `(array, device) -> value`. `device` is what the user or the template asked
            for, or `None` for `array.device`.
        default: This is the type that other frameworks' arrays are converted to.
        views: `from_array` keeps strides and uses the memory it is given, rather than copying.
        array_spec: `value -> ArraySpec`, where a template says more than `to_array` does.
        cast: `(array, dtype) -> Array`, a loaded array's values in another of the common dtypes.
            Without it, `cast=True` cannot be used with this type.
        filler: `value -> function`, for `load_into`. The function is given an array of this
            framework on the CPU, with the same shape, and copies it into `value`, converting its
            dtype. Raise `StructureError` if `value` cannot be written to.
        unstack: `value -> its parts along the first axis`, each as good as a loaded array. A load
            then makes many small arrays of one shape with one call of `from_array`.
        locate_many: `[value, ...] -> ([kind, ...], [address, ...])`, or `None` unless each value
            is itself the row-major `data` of its `Array`. Values of equal kinds must differ in
            nothing but their memory; a save then calls `to_array` only for the first in a row.
        from_boxes: `(shape, read, device) -> value`, for a sharded array of which this process
            needs only parts; or `None`, to have it read whole. `read(start, shape)` gives a box.
    """

    framework: str
    to_array: Callable[[Any], Array | None]
    from_array: Callable[[Array, Any], Any]
    encode: Callable[[Any], Any] | None = None
    decode: Callable[[Any], Any] | None = None
    default: bool = True
    views: bool = True
    array_spec: Callable[[Any], ArraySpec | None] | None = None
    cast: Callable[[Array, str], Array] | None = None
    filler: Callable[[Any], Callable[[Any], object]] | None = None
    unstack: Callable[[Any], Iterable[Any]] | None = None
    locate_many: Callable[[list[Any]], tuple[list[Any], list[int]] | None] | None = None
    from_boxes: Callable[[tuple[int, ...], Callable[..., Array], Any], Any] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(type(self.framework) is str and self.framework, "framework must be a name")
        self._require_functions(
            "to_array",
            "from_array",
            optional=[
                "encode",
                "decode",
                "array_spec",
                "cast",
                "filler",
                "unstack",
                "locate_many",
                "from_boxes",
            ],
        )
        self._require((self.encode is None) == (self.decode is None), "encode needs decode")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Family(Named):
    """Claims classes by a predicate. Files name a member by its module and class name.

    `serialized_type_name`, `aliases`, `version`, `upgrades` and `fallback` apply to every member.
    With `declare=record`, a step of `upgrades` takes a dict of fields, as it does for `record`.

    Attributes:
        claims: `cls -> bool`.
        declare: Called as `declare(cls, serialized_type_name=...)`, as `record` can be, and
            returns the member's declaration.
        before: Names of the families that this one wins against.
    """

    claims: Callable[[type], bool]
    declare: Callable[..., "NodeType | LeafType | ArrayType"]
    before: Sequence[str] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_functions("claims", "declare")
        before = (self.before,) if isinstance(self.before, str) else tuple(self.before)
        self._require(all(type(name) is str for name in before), "before must hold names")
        object.__setattr__(self, "before", before)


@dataclass(frozen=True, eq=False)
class Refusal:
    """Marks a class and its subclasses as never saved, whatever families or `omit=callable` say.

    `advice` tells the user what to save instead. A declaration for an exact class still wins.
    With `fallback=True`, so do families and `omit=callable`, and the refusal only supplies the
    advice. Trust overrules a refusal only if it has `unless_trusted=True`. Any other fallback
    refusal also keeps a load from making the class by trust, and so from getting around a `decode`.

    A fallback refusal may give a `substitute`: a function from an instance of exactly this class to
    a value of a declared class. A save stores that instead, as it does an array for a memmap.
    """

    cls: type
    _: KW_ONLY
    advice: str
    fallback: bool = False
    unless_trusted: bool = False
    substitute: Callable[[Any], Any] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.cls, type):
            raise PluginError(f"a Refusal is invalid: {brief(self.cls)} is not a class")


@dataclass(frozen=True, eq=False, kw_only=True)
class Constants:
    """Marks classes in which tree operations see no leaves. They carry such a value along whole.

    Two structures match only if their constants are equal. Files are not affected, and a
    declaration for an exact class still wins.

    Attributes:
        claims: `cls -> bool`.
    """

    claims: Callable[[type], bool]

    def __post_init__(self) -> None:
        if not callable(self.claims):
            raise PluginError("a Constants is invalid: claims must be a function")


TypeDeclaration: TypeAlias = NodeType | LeafType | ArrayType
Declaration: TypeAlias = TypeDeclaration | Family | Refusal | Constants | Trust | Allowlist
"""Anything that a plugin's list can hold."""

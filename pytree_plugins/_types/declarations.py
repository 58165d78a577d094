"""What plugins declare. Making a declaration validates it, and registers nothing."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from types import MappingProxyType
from typing import Any, Generic, TypeAlias

from typing_extensions import TypeVar

from .._base.array import Array, ArraySpec
from .._base.errors import PluginError
from .._base.keys import Key
from .._base.scalars import CORE_TYPES
from .._base.text import brief, class_name
from .._objects.allowlist import Allowlist
from .._objects.trust import Trust

# Covariant, so that a list of declarations of several classes is a list of declarations.
T = TypeVar("T", covariant=True, default=Any)
"""The class that a declaration is for."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Named:
    """The base of declarations that have a serialized name, aliases, a version and upgrades."""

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
        """The name under which files store this type, followed by its older names."""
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
class ClassDeclaration(Named, Generic[T]):
    """A declaration for exactly one class, not its subclasses."""

    cls: type[T]
    _: KW_ONLY
    attributes: Callable[[T], Mapping[str, Any]] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        # Format the message only on failure, because `brief` is slow.
        if not isinstance(self.cls, type):
            self._require(False, f"{brief(self.cls)} is not a class")
        self._require(self.cls not in CORE_TYPES, f"{class_name(self.cls)} belongs to the core")
        self._require_functions(optional=["attributes"])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class NodeType(ClassDeclaration[T]):
    """Declares a container, whose children tree operations visit.

    Most containers need only `cls`, `serialized_type_name`, `flatten_with_keys` and `unflatten`.
    The arguments that are marked *Rare* serve special cases, and can be skipped at first reading.

    Attributes:
        cls: The class.
        serialized_type_name: The name in files. Never change it, as saved files refer to it.
        flatten_with_keys: `value -> ([(key, child), ...], context)`. The context is any saveable
            value, and nodes match only if their contexts are the same.
        unflatten: `(children, context) -> value`, with the children in their flattened order.
        unflatten_with_keys: `([(key, child), ...], context) -> value`, instead of `unflatten`, for
            a type whose keys are not fixed by its context.
        attributes: `value -> {name: value}`, often `vars`: instance attributes to carry along.
        version: The version of the flattened layout. Increase it when the layout changes.
        upgrades: `{version: function}`. Each function takes `([(key, child), ...], context)` as two
            arguments, and returns the same pair for the next version.
        aliases: The type's earlier serialized names, which a load also accepts.
        opaque: Tree operations see one leaf, as they should in a data frame. A file still has the
            children under their keys, for `select=`, `like=` and `inspect`.
        unordered: The order of the children means nothing. The core sorts them by key, so that
            equal values give equal bytes and equal structures. It needs `unflatten_with_keys`.
        fallback: *Rare:* for a type that your users may already declare or omit. Any other
            declaration of the class or the name then wins, and `omit=` can leave any value out.
        empty: *Rare:* for a type that can be part of a cycle. `() -> value`, without contents.
        fill: *Rare:* goes with `empty`. `(value, [(key, child), ...], context) -> None` gives an
            empty value its contents. The children may be unfinished.
        context_holds_code: *Rare:* for a framework whose static data holds functions, as JAX's
            does. Untrusted code in the context is left out, and a load takes it from `like=`.
    """

    flatten_with_keys: Callable[[T], tuple[Iterable[tuple[Key, Any]], Any]]
    unflatten: Callable[[list[Any], Any], T] | None = None
    unflatten_with_keys: Callable[[list[tuple[Any, Any]], Any], T] | None = None
    context_holds_code: bool = False
    opaque: bool = False
    unordered: bool = False
    empty: Callable[[], T] | None = None
    fill: Callable[[T, list[tuple[Any, Any]], Any], object] | None = None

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
class LeafType(ClassDeclaration[T]):
    """Declares a value that tree operations treat as one leaf.

    Most leaves need only `cls`, `serialized_type_name`, `encode` and `decode`. A leaf also takes
    `attributes`, `aliases`, `version` and `fallback` as `NodeType` does, and each of its `upgrades`
    maps a payload to the next version's payload. The other arguments serve special cases.

    Attributes:
        encode: `value -> payload`, which is any saveable value. Raise `UnsupportedTypeError`
            to refuse a value; the core adds the path.
        decode: `payload -> value`. The payload comes from a file, so check it with `expect`.
        unordered: For a set. The payload is a list whose order means nothing, and the core sorts
            it, so that equal values give equal bytes.
        empty: *Rare:* for a type that can be part of a cycle. `() -> value`, without contents.
        fill: *Rare:* goes with `empty`. `(value, payload) -> None` gives an empty value its
            contents.
        calls_payload: *Rare:* for a default factory, or another value whose payload is called
            when the value is merely read. Functions in it may then need their exact names trusted.
        array_spec: *For array libraries.* `value -> ArraySpec`, for a type that has a shape and a
            dtype to check in templates, such as a sparse array.
        decode_on_device: *For array libraries.* `(payload, device) -> value`, which a load with
            `device=` calls instead of `decode`, for a type that lives on a device.
        encode_many: *For array libraries' scalars.* `[value, ...] -> [payload, ...]` is a quicker
            way to what `encode` gives for each. It may return `None`, to leave them to `encode`.
        decode_many: *For array libraries' scalars.* `[payload, ...] -> [value, ...]` is a quicker
            way to what `decode` gives for each. It may return `None`, to leave them to `decode`.
    """

    encode: Callable[[T], Any]
    decode: Callable[[Any], T]
    unordered: bool = False
    array_spec: Callable[[T], ArraySpec | None] | None = None
    decode_on_device: Callable[[Any, Any], T] | None = None
    empty: Callable[[], T] | None = None
    fill: Callable[[T, Any], object] | None = None
    encode_many: Callable[[list[T]], list[Any] | None] | None = None
    decode_many: Callable[[list[Any]], list[T] | None] | None = None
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
class ArrayType(ClassDeclaration[T]):
    """Declares a framework's array, by its conversions to and from `Array`.

    *This is for array libraries.* A type that merely holds an array needs only `NodeType` or
    `LeafType`. An array type needs `framework`, `to_array` and `from_array`; each argument after
    those adds one optional feature.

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
    to_array: Callable[[T], Array | None]
    from_array: Callable[[Array, Any], T]
    encode: Callable[[T], Any] | None = None
    decode: Callable[[Any], T] | None = None
    default: bool = True
    views: bool = True
    array_spec: Callable[[T], ArraySpec | None] | None = None
    cast: Callable[[Array, str], Array] | None = None
    filler: Callable[[T], Callable[[Any], object]] | None = None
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
    """Declares all classes that a predicate accepts, such as all dataclasses.

    A file names each member by its module and class name.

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
    """Declares that a class and its subclasses must not be saved, and says what to save instead.

    The error quotes `advice`. A refusal takes priority over families and over `omit=callable`, but
    not over a declaration of the exact class. With `fallback=True`, families and `omit=callable`
    take priority too, and the refusal only supplies the advice. Trust overrules a refusal only if
    it has `unless_trusted=True`. Any other fallback refusal also keeps a load from making the class
    by trust, and so from getting around a `decode`.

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
    """Declares classes whose values tree operations treat as static data, not as leaves.

    `tree_map` keeps such a value unchanged.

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

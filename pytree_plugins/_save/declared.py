"""The declared types that a save meets, and what a file records of each."""

from collections.abc import Callable, Iterable
from typing import Any

from .._base.errors import UnsupportedTypeError
from .._base.keys import where
from .._base.placeholder import Placeholder, StoredType
from .._base.scalars import CORE_TYPES, is_hashable
from .._base.text import brief, class_name, printable
from .._objects.names import Name
from .._objects.object_types import name_in
from .._objects.redefinitions import current
from .._trees.core_types import claim_of
from .._trees.nodes import Walker
from .._types.classes import why_not_found
from .._types.declarations import Refusal, TypeDeclaration
from .._types.registry import catalog_of


class DeclaredTypes:
    """Finds the declaration of each class in a tree that is being saved.

    The argument `path` returns the path of the value that the save is now at.

    Attributes:
        declarations: What a load will build each type with.
        warnings: About classes that a load will not find by itself.
    """

    def __init__(self, walker: Walker, path: Callable[[], Iterable[Any]]) -> None:
        self._walker, self._path = walker, path
        self.declarations: dict[StoredType, TypeDeclaration] = {}
        self.warnings: list[str] = []
        self._classes: dict[Name, type] = {}

    def declared(
        self, cls: type, *, with_fallbacks: bool = False
    ) -> tuple[TypeDeclaration, StoredType] | None:
        """Look up how a plugin saves a class. Raise if a plugin forbids saving the class."""
        if not is_hashable(cls) or issubclass(cls, Placeholder):
            return None
        if (claim := claim_of(cls, self._walker)) is None:
            return None
        is_fallback = (claim if isinstance(claim, Refusal) else claim.declaration).fallback
        if is_fallback and not with_fallbacks:
            return None
        if isinstance(claim, Refusal):
            raise UnsupportedTypeError(f"cannot save {class_name(cls)}: {claim.advice}")
        stored = claim.stored_type()
        if claim.family is not None:
            self.add_found_by_name(stored, cls, is_trusted=False)
        self.declarations[stored] = claim.declaration
        return claim.declaration, stored

    def substitute_for(self, cls: type) -> Callable[[Any], Any] | None:
        """Return a plugin's function for converting a `cls` instance to a saveable value.

        The result is `None` if no plugin has such a function.

        For example, such a function turns a `memmap` into an array.
        """
        catalog = catalog_of(self._walker.registry)
        refusal = catalog.refusal_of(cls, fallback=True) if is_hashable(cls) else None
        return refusal.substitute if refusal is not None and refusal.cls is cls else None

    def add_found_by_name(self, stored: StoredType, cls: type, *, is_trusted: bool) -> None:
        """Record that a load must find `cls` by its name. Raise if another class has that name."""
        known, cls = self._classes.get(name := name_in(stored)), current(cls)
        if known is not None and known is not cls:
            raise UnsupportedTypeError(
                f"two different classes are called {stored.label}, and a load could not tell "
                "them apart. If the class was redefined, as when a notebook's cell is changed "
                "and run again, make the older objects again; otherwise rename one of the two"
            )
        self._classes[name] = cls
        if known is None and (reason := why_not_found(cls, is_trusted=is_trusted)):
            self._warn(
                f"{printable(stored.label)} {reason}, so "
                "loading will need it in types= or like=, unless it is declared"
            )

    def _warn(self, problem: str) -> None:
        self.warnings.append(f"at {where(self._path())}: {problem}")

    def of_class_value(self, cls: type, *, with_fallbacks: bool = False) -> StoredType | None:
        """Return the name under which to store a class object, or `None` if no plugin knows it."""
        if not is_hashable(cls):
            return None
        if cls in CORE_TYPES:
            return StoredType(f"builtins.{cls.__name__}", 1)
        if isinstance(self._walker.claim(cls), Refusal):
            return None
        declared = self.declared(cls, with_fallbacks=with_fallbacks)
        return None if declared is None else declared[1]

    def of_framework(self, framework: str) -> StoredType:
        """Return the type name that files use for a framework's arrays, such as `torch.Tensor`."""
        claim = catalog_of(self._walker.registry, framework + ".").by_framework(framework)
        if claim is None:
            raise UnsupportedTypeError(
                f"no plugin makes arrays of the framework {brief(framework)}"
            )
        return claim.stored_type()

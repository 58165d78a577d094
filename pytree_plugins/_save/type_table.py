"""The document's table of types, as a save fills it."""

from typing import Any

from .._base.errors import UnsupportedTypeError
from .._base.keys import where
from .._base.placeholder import Placeholder, StoredType
from .._base.scalars import CORE_TYPES, is_hashable
from .._base.text import brief, class_name, printable
from .._objects.names import Name
from .._objects.object_types import name_in
from .._trees.core_types import claim_of
from .._trees.nodes import Walker
from .._types.classes import why_not_found
from .._types.declarations import ArrayType, Refusal, TypeDeclaration
from .._types.registry import catalog_of
from .trail import Trail


class TypeTable:
    """Numbers each type of a tree.

    Attributes:
        listed: The types, by their numbers.
        declarations: What a load will build each of them with.
        warnings: About classes that a load will not find by itself.
    """

    def __init__(self, walker: Walker, trail: Trail) -> None:
        self._walker, self._trail = walker, trail
        self.declarations: dict[StoredType, TypeDeclaration] = {}
        self.listed: list[StoredType] = []
        self.warnings: list[str] = []
        self._numbers: dict[StoredType, int] = {}
        self._declared: dict[tuple[type, bool], tuple[TypeDeclaration, int]] = {}
        self._classes: dict[Name, type] = {}

    def number(self, stored: StoredType) -> int:
        """Return the number of a type, adding it if it is new."""
        if stored not in self._numbers:
            self._numbers[stored] = len(self.listed)
            self.listed.append(stored)
        return self._numbers[stored]

    def rows(self) -> list[dict[str, Any]]:
        """Return the table as the document has it."""
        return [{k: v for k, v in t._asdict().items() if v is not None} for t in self.listed]

    def declared(self, cls: type, *, last: bool = False) -> tuple[TypeDeclaration, int] | None:
        """Return a class's declaration and number, if it has one. Raise if it is refused.

        With `last`, the last tier's declarations count too.
        """
        if not is_hashable(cls):
            return None
        if (cls, last) in self._declared or issubclass(cls, Placeholder):
            return self._declared.get((cls, last))
        claim = claim_of(cls, self._walker)
        if (
            claim
            and not last
            and (claim if isinstance(claim, Refusal) else claim.declaration).fallback
        ):
            return None
        if isinstance(claim, Refusal):
            raise UnsupportedTypeError(f"cannot save {class_name(cls)}: {claim.advice}")
        if claim is None:
            return None
        stored = claim.stored_type()
        if claim.family is not None:
            self.add_found_by_name(stored, cls, is_trusted=False)
        self.declarations[stored] = claim.declaration
        self._declared[cls, last] = claim.declaration, self.number(stored)
        return self._declared[cls, last]

    def is_array(self, cls: type) -> bool:
        """Tell whether a class is declared as an array, without adding it."""
        return isinstance(self._walker.declaration(cls), ArrayType)

    def add_found_by_name(self, stored: StoredType, cls: type, *, is_trusted: bool) -> None:
        """Note a class that a load will have to find by its name."""
        known = self._classes.get(name := name_in(stored))
        if known is not None and known is not cls:
            raise UnsupportedTypeError(
                f"two different classes are called {stored.label}, and a load could not tell "
                "them apart; declare them under two names with pt.register"
            )
        self._classes[name] = cls
        if known is None and (reason := why_not_found(cls, is_trusted=is_trusted)):
            self._warn(
                f"{printable(stored.label)} {reason}, so "
                "loading will need it in types= or like=, unless it is declared"
            )

    def _warn(self, problem: str) -> None:
        self.warnings.append(f"at {where(self._trail.path())}: {problem}")

    def of_class_value(self, cls: type, *, last: bool = False) -> int | None:
        """Return the number of a class that is itself a value, if it can be stored."""
        if not is_hashable(cls):
            return None
        if cls in CORE_TYPES:
            return self.number(StoredType(f"builtins.{cls.__name__}", 1))
        if isinstance(self._walker.claim(cls), Refusal):
            return None
        declared = self.declared(cls, last=last)
        return None if declared is None else declared[1]

    def of_framework(self, framework: str) -> int:
        """Return the number of a framework's default array type."""
        claim = catalog_of(self._walker.registry, framework + ".").by_framework(framework)
        if claim is None:
            raise UnsupportedTypeError(
                f"no plugin makes arrays of the framework {brief(framework)}"
            )
        return self.number(claim.stored_type())

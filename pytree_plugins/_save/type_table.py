"""The document's table of types, as a save fills it."""

from types import BuiltinFunctionType, ModuleType
from typing import Any

from .._model.attributes import class_attribute, slots_of, state_of
from .._model.declarations import Refusal, TypeDeclaration
from .._model.errors import UnsupportedTypeError
from .._model.keys import where
from .._model.placeholder import Placeholder, StoredType
from .._model.records import RecordNode
from .._model.scalars import CORE_TYPES, is_hashable
from .._model.text import brief, class_name, printable
from .._registry.classes import why_not_found
from .._registry.registry import catalog_of
from .._trees.core_types import claim_of
from .._trees.nodes import Walker
from .trail import Trail


class TypeTable:
    """Numbers each type of a tree.

    Attributes:
        listed: The types, by their numbers.
        warnings: About classes that a load will not find by itself, or that will lose something.
    """

    def __init__(self, walker: Walker, trail: Trail) -> None:
        self._walker, self._trail = walker, trail
        self.listed: list[StoredType] = []
        self.warnings: list[str] = []
        self._numbers: dict[StoredType, int] = {}
        self._declared: dict[type, tuple[TypeDeclaration, int]] = {}
        self._members: set[StoredType] = set()
        self._dropped: set[str] = set()

    def number(self, stored: StoredType) -> int:
        """Return the number of a type, adding it if it is new."""
        if stored not in self._numbers:
            self._numbers[stored] = len(self.listed)
            self.listed.append(stored)
        return self._numbers[stored]

    def rows(self) -> list[dict[str, Any]]:
        """Return the table as the document has it."""
        return [{k: v for k, v in t._asdict().items() if v is not None} for t in self.listed]

    def declared(self, cls: type) -> tuple[TypeDeclaration, int] | None:
        """Return a class's declaration and number, if it has one. Raise if it is refused."""
        if cls in self._declared or issubclass(cls, Placeholder):
            return self._declared.get(cls)
        claim = claim_of(cls, self._walker)
        if isinstance(claim, Refusal):
            raise UnsupportedTypeError(f"cannot save {class_name(cls)}: {claim.advice}")
        if claim is None:
            return None
        stored = claim.stored_type()
        if claim.family is not None:
            self._add_member(stored, cls)
            if isinstance(claim.declaration, RecordNode) and _has_own_getstate(cls):
                self._warn(
                    f"{printable(stored.label)} is saved by its fields, and its __getstate__ is "
                    "not called; to leave something out, declare the class with pt.NodeType"
                )
        self._declared[cls] = claim.declaration, self.number(stored)
        return self._declared[cls]

    def _add_member(self, stored: StoredType, cls: type) -> None:
        """Note a class that a load will have to find by its name."""
        if stored in self._members:
            raise UnsupportedTypeError(
                f"two different classes are called {stored.label}, and a load could not tell "
                "them apart; declare them under two names with pt.register"
            )
        self._members.add(stored)
        if reason := why_not_found(cls):
            self._warn(
                f"{printable(stored.label)} {reason}, so "
                "loading will need it in types= or like=, unless it is declared"
            )

    def note_dropped(self, value: Any) -> None:
        """Warn, once for each class, if what a context loses as code is data."""
        if _is_data(value) and (name := class_name(type(value))) not in self._dropped:
            self._dropped.add(name)
            self._warn(
                f"this {printable(name)} is not stored, and a load will take the template's, "
                "whatever it holds; to store it, declare the class with pt.register"
            )

    def _warn(self, problem: str) -> None:
        self.warnings.append(f"at {where(self._trail.path())}: {problem}")

    def of_class_value(self, cls: type) -> int | None:
        """Return the number of a class that is itself a value, if it can be stored."""
        if not is_hashable(cls):
            return None
        if cls in CORE_TYPES:
            return self.number(StoredType(f"builtins.{cls.__name__}", 1))
        if isinstance(self._walker.claim(cls), Refusal):
            return None
        declared = self.declared(cls)
        return None if declared is None else declared[1]

    def of_framework(self, framework: str) -> int:
        """Return the number of a framework's default array type."""
        claim = catalog_of(self._walker.registry, framework + ".").by_framework(framework)
        if claim is None:
            raise UnsupportedTypeError(
                f"no plugin makes arrays of the framework {brief(framework)}"
            )
        return self.number(claim.stored_type())


def _has_own_getstate(cls: type) -> bool:
    """Leave aside the one of `object`, and those that dataclasses and attrs write for slots."""
    module = getattr(class_attribute(cls, "__getstate__"), "__module__", None)
    return module is not None and module.partition(".")[0] not in ("dataclasses", "attr")


def _is_data(value: Any) -> bool:
    """Tell whether a value holds anything, unlike a sentinel, and is no function or module."""
    if callable(value) or isinstance(value, ModuleType):
        return False
    cls = type(value)
    is_built_in = any(
        isinstance(vars(c).get("__new__"), BuiltinFunctionType) for c in cls.__mro__[:-1]
    )
    return is_built_in or bool(state_of(value, slots_of(cls)))

"""Find a family's member again. A file selects among classes at hand, and never imports one."""

import sys

from .._model.attributes import class_attribute
from .discovery import namespace_of


def imported_class(module: str, qualname: str) -> type | None:
    """Return the class of that name, if its module has been imported."""
    found: object = sys.modules.get(module)
    for name in qualname.split("."):
        # Lazy modules import on attribute access, so look only at what is there.
        found = (vars(found) if _is_class(found) else namespace_of(found)).get(name)
    return found if _is_class(found) else None  # type: ignore[return-value]


def _is_class(value: object) -> bool:
    return issubclass(type(value), type)  # `isinstance` would ask a proxy for its `__class__`.


def has_finalizer(cls: type) -> bool:
    """Tell whether merely dropping an instance would run the class's code."""
    return class_attribute(cls, "__del__") is not None


def why_not_found(cls: type) -> str | None:
    """Say why a load will not find this class by itself; `None` if it will."""
    if has_finalizer(cls):
        return "has a __del__ method"
    if imported_class(str(cls.__module__), cls.__qualname__) is not cls:
        return "cannot be found under its name"
    return None

"""Find a class by its name among the modules that are already imported."""

from .._objects.attributes import class_attribute
from .._objects.names import Name, is_class, look_up
from .._objects.redefinitions import newer_definition


def imported_class(module: str, qualname: str) -> type | None:
    """Return the class `module.qualname` if its module is already imported, or else `None`."""
    found = look_up(Name(module, qualname))
    return found if is_class(found) else None


def has_finalizer(cls: type) -> bool:
    """Tell whether a class has a `__del__`, so that merely dropping an instance runs its code."""
    return class_attribute(cls, "__del__") is not None


def why_not_found(cls: type, *, is_trusted: bool = False) -> str | None:
    """Explain why a load could not find `cls` by name. Return `None` if a load could."""
    if has_finalizer(cls) and not is_trusted:
        return "has a __del__ method"
    if imported_class(*Name.of_class(cls)) is not cls:
        return "has been redefined" if newer_definition(cls) else "cannot be found under its name"
    return None

"""Find a class again by its name. Nothing here imports one."""

from .._objects.attributes import class_attribute
from .._objects.names import Name, is_class, look_up
from .._objects.redefinitions import newer_definition


def imported_class(module: str, qualname: str) -> type | None:
    """Return the class of that name, if its module has been imported."""
    found = look_up(Name(module, qualname))
    return found if is_class(found) else None


def has_finalizer(cls: type) -> bool:
    """Tell whether merely dropping an instance would run the class's code."""
    return class_attribute(cls, "__del__") is not None


def why_not_found(cls: type, *, is_trusted: bool = False) -> str | None:
    """Say why a load will not find this class by itself; `None` if it will."""
    if has_finalizer(cls) and not is_trusted:
        return "has a __del__ method"
    if imported_class(*Name.of_class(cls)) is not cls:
        return "has been redefined" if newer_definition(cls) else "cannot be found under its name"
    return None

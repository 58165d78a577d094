"""The names of classes, functions and constants, and the way from a name back to its value."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import EXTENSION_SUFFIXES
from types import BuiltinFunctionType, ClassMethodDescriptorType, FunctionType, MethodType
from typing import Any, NamedTuple, TypeGuard

from .attributes import class_attribute

_MOST_DECORATORS = 32


class Name(NamedTuple):
    """A module, and a qualified name within it."""

    module: str
    qualname: str

    @classmethod
    def of_class(cls, named: type) -> "Name":
        """Build a `Name` from a class's `__module__` and `__qualname__`."""
        return cls(parents_name(str(named.__module__)), named.__qualname__)

    @classmethod
    def parse(cls, text: str) -> "Name":
        """Parse a name that is written as `module:qualname`."""
        module, _, qualname = text.partition(":")
        return cls(parents_name(module), qualname)

    @property
    def package(self) -> str:
        """The top-level package of the name's module."""
        return self.module.partition(".")[0]

    @property
    def last(self) -> str:
        """The last part of the qualified name, such as `method` in `Class.method`."""
        return self.qualname.rpartition(".")[2]

    @property
    def owner(self) -> "Name":
        """The class part of a method's name: `module.Class` for `module.Class.method`."""
        return Name(self.module, self.qualname.rpartition(".")[0])

    @property
    def is_standard(self) -> bool:
        """Whether the name's module belongs to the standard library."""
        return self.package in sys.stdlib_module_names

    def __str__(self) -> str:
        return f"{self.module}.{self.qualname}" if self.module else self.qualname


def parents_name(module: str) -> str:
    """Map `__mp_main__`, a spawned worker's name for the main script, back to `__main__`."""
    return "__main__" if module == "__mp_main__" else module


def is_within(module: str, package: str) -> bool:
    """Tell whether `module` is `package` itself or one of its submodules."""
    return module == package or module.startswith(package + ".")


def namespace_of(holder: object) -> Any:
    """Return an object's `__dict__` without triggering the import of a lazily loaded module."""
    try:
        return object.__getattribute__(holder, "__dict__")
    except (AttributeError, TypeError):
        return {}


def is_class(value: object) -> TypeGuard[type]:
    """Tell whether a value is a class, without being fooled by a proxy's `__class__`."""
    return issubclass(type(value), type)


def look_up(name: Name) -> Any:
    """Find the value with a given name among the modules already imported, or return `None`.

    A dotted qualified name is followed only through classes, never through other objects.
    """
    first, *rest = name.qualname.split(".")
    found = namespace_of(sys.modules.get(name.module)).get(first)
    for step in rest:
        if not is_class(found):
            return None
        owner, found = found, class_attribute(found, step)
        if type(found) in (staticmethod, classmethod, ClassMethodDescriptorType):
            found = found.__get__(None, owner)
    return found


def name_of(value: Any) -> Name | None:
    """Return the importable name of a class or a function, or `None` if no name leads to it."""
    # A raw C classmethod descriptor cannot be imported, because `Class.method` gives a bound method
    # instead.
    if not callable(value) or type(value) is ClassMethodDescriptorType:
        return None
    if type(value) is MethodType:
        return _name_of_class_method(value)
    names = (name for code in _with_decorated(value) for name in _claimed_names(code))
    return next((name for name in names if look_up(name) is value), None)


def name_of_function(value: Any) -> Name | None:
    """Return a callable's importable name, even for a C class method like `ZoneInfo._unpickle`."""
    is_compiled = type(value) is BuiltinFunctionType
    return name_of(value) or (_name_of_class_method(value) if is_compiled else None)


def _name_of_class_method(method: Any) -> Name | None:
    """Return `Class.method` for a bound class method, using the class that it is bound to."""
    if not is_class(method.__self__):
        return None
    module, qualname = Name.of_class(method.__self__)
    name = Name(module, f"{qualname}.{_text(method, '__name__')}")
    return name if type(found := look_up(name)) is type(method) and found == method else None


def name_of_constant(value: Any, qualname: str) -> Name | None:
    """Return the importable name of a singleton whose `__reduce__` returned `qualname`."""
    name = Name(module_of(value), qualname)
    return name if look_up(name) is value else None


def module_of(value: Any) -> str:
    """Return a value's `__module__`, or else that of its class."""
    return parents_name(_text(value, "__module__") or str(type(value).__module__))


def has_own_name(value: Any) -> bool:
    """Tell whether a value is a callable with a `__name__`, as functions and classes are."""
    return callable(value) and _text(value, "__name__") is not None


def _text(value: Any, attribute: str) -> str | None:
    with suppress(Exception):  # The value's `__getattr__` may raise any exception.
        if type(text := getattr(value, attribute)) is str:
            return text
    return None


def _with_decorated(value: Any) -> Iterator[Any]:
    """Yield a callable, and then the functions that it wraps as a decorator.

    A decorator may not copy the name, so one of the wrapped functions may be the one that has it.
    """
    found = [value]
    for wrapper in found:
        yield wrapper
        held = [] if is_class(wrapper) else list(namespace_of(wrapper).values())
        for cell in (wrapper.__closure__ or ()) if type(wrapper) is FunctionType else ():
            with suppress(ValueError):  # The closure's cell has no value yet.
                held.append(cell.cell_contents)
        found += [inner for inner in held if type(inner) is FunctionType and inner not in found]
        del found[_MOST_DECORATORS:]


def _claimed_names(value: Any) -> Iterator[Name]:
    if (short := _text(value, "__name__")) is None:
        return
    module = _text(value, "__module__")
    if module is None and isinstance(owner := getattr(value, "__objclass__", None), type):
        module = owner.__module__
    for candidate in [parents_name(module)] if module else _compiled_modules():
        yield Name(candidate, _text(value, "__qualname__") or short)
        yield Name(candidate, short)


def _compiled_modules() -> list[str]:
    """List the names of the imported extension modules, plus `builtins`.

    These modules are searched for a value that has no `__module__`.
    """
    files = {name: namespace_of(m).get("__file__") for name, m in sys.modules.copy().items()}
    suffixes = tuple(EXTENSION_SUFFIXES)
    return ["builtins", *sorted(n for n, file in files.items() if str(file).endswith(suffixes))]

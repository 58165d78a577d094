"""The built-in exceptions and warnings, without their tracebacks, causes and contexts.

The children are the arguments, and then the notes and the fields that are set. No `__init__` runs
at a load, since the fields need not follow from the arguments.
"""

import builtins
from functools import partial
from typing import Any

import pytree_plugins as pt

_Pairs = list[tuple[Any, Any]]

_NOTES = "__notes__"
_UNICODE = "encoding object start end reason"
# An AttributeError's `obj` is left out: like a traceback, it leads to whatever was at hand.
_FIELDS: dict[type, str] = {
    AttributeError: "name",
    BaseExceptionGroup: "message exceptions",
    ImportError: "msg name path name_from",
    NameError: "name",
    OSError: "errno strerror filename filename2 winerror characters_written",
    StopIteration: "value",
    SyntaxError: "msg filename lineno offset text end_lineno end_offset print_file_and_line",
    SystemExit: "code",
    UnicodeDecodeError: _UNICODE,
    UnicodeEncodeError: _UNICODE,
    UnicodeTranslateError: _UNICODE,
}


def is_built_in(cls: Any) -> bool:
    """Tell whether something is one of the exception classes that need no import."""
    is_exception = isinstance(cls, type) and issubclass(cls, BaseException)
    return is_exception and vars(builtins).get(cls.__name__) is cls


def _field_names(cls: type) -> list[str]:
    return [name for base in cls.__mro__ for name in _FIELDS.get(base, "").split()]


def _check(cls: type, arguments: tuple[Any, ...], fields: dict[str, Any]) -> None:
    """Python's own `str` and `repr` take these on trust, and would read out of bounds."""
    if cls in (UnicodeDecodeError, UnicodeEncodeError, UnicodeTranslateError):
        text = bytes if cls is UnicodeDecodeError else str
        shape = {"encoding": str | None, "object": text, "start": int, "end": int, "reason": str}
        pt.expect(fields, shape, "the fields of a UnicodeError are of the wrong types")
        pt.expect(fields, fields["start"] >= 0, "a UnicodeError starts before its text")
    elif issubclass(cls, BaseExceptionGroup):
        pt.expect(arguments, tuple[object, object], "a group has other than two arguments")
        pt.expect(fields, {"message": str, "exceptions": tuple})
    pt.expect(fields.get(_NOTES), list | None, "its notes are not a list")


def _flatten(error: BaseException) -> tuple[_Pairs, None]:
    arguments = error.args
    found = {name: getattr(error, name, None) for name in _field_names(type(error))}
    fields = {name: field for name, field in found.items() if field is not None}
    if isinstance(error, OSError) and len(arguments) >= 2:
        # These print otherwise when they were given as None than when they are unset.
        given = zip(("errno", "strerror"), arguments, strict=False)
        fields |= {name: argument for name, argument in given if found[name] is argument}
    if _NOTES in vars(error):
        fields[_NOTES] = vars(error)[_NOTES]
    _check(type(error), arguments, fields)
    pairs: _Pairs = [(pt.SequenceKey(position), item) for position, item in enumerate(arguments)]
    return pairs + [(pt.GetAttrKey(name), field) for name, field in fields.items()], None


def _parts(cls: type, pairs: _Pairs) -> tuple[tuple[Any, ...], dict[str, Any]]:
    arguments = tuple(child for key, child in pairs if type(key) is pt.SequenceKey)
    fields = {key.name: child for key, child in pairs if type(key) is pt.GetAttrKey}
    is_known = fields.keys() <= {_NOTES, *_field_names(cls)}
    is_all = len(arguments) + len(fields) == len(pairs)
    pt.expect(fields, is_known and is_all, f"a {cls.__name__} has an unknown field")
    _check(cls, arguments, fields)
    return arguments, fields


def _fill(error: BaseException, pairs: _Pairs, context: None) -> None:
    error.args, fields = _parts(type(error), pairs)
    for name, field in fields.items():
        setattr(error, name, field)


def _unflatten(cls: type[BaseException], pairs: _Pairs, context: None) -> BaseException:
    _fill(error := cls.__new__(cls), pairs, context)
    return error


def _unflatten_group(cls: Any, pairs: _Pairs, context: None) -> Any:
    arguments, fields = _parts(cls, pairs)
    group = cls.__new__(cls, fields["message"], fields["exceptions"])
    group.args = arguments
    if _NOTES in fields:
        group.__notes__ = fields[_NOTES]
    return pt.expect(group, type(group) is cls, "a group's class does not fit its members")


def _attributes(error: BaseException) -> dict[str, Any]:
    return {name: attribute for name, attribute in vars(error).items() if name != _NOTES}


def _declare(cls: Any, **named: Any) -> pt.NodeType:
    if issubclass(cls, BaseExceptionGroup):  # Its members are fixed when it is made.
        named |= {"unflatten_with_keys": partial(_unflatten_group, cls)}
    else:
        named |= {"unflatten_with_keys": partial(_unflatten, cls)}
        named |= {"empty": partial(cls.__new__, cls), "fill": _fill}
    return pt.NodeType(
        cls, flatten_with_keys=_flatten, attributes=_attributes, opaque=True, **named
    )


TYPES = [
    pt.Family(
        serialized_type_name="stdlib.exception", claims=is_built_in, declare=_declare, fallback=True
    )
]

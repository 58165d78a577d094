"""The standard library's fallback types."""

import array
import io
import re
import sys
import time
from collections import ChainMap, OrderedDict, UserDict, UserList, defaultdict
from types import MappingProxyType

from pytree_plugins_stdlib._structs import VersionInfo
from support import assert_same

_FIELDS = """args errno strerror filename filename2 characters_written name path msg value code
lineno offset text end_lineno end_offset encoding object start end reason message exceptions"""


def _with(value, /, **attributes):
    for name, attribute in attributes.items():
        setattr(value, name, attribute)
    return value


def examples():
    file, noted = _with(io.BytesIO(b"abc\0"), name="a.bin"), _with(KeyError("a", [1]), status=404)
    file.seek(2)
    noted.add_note("while reading")
    return {
        "patterns": [re.compile("(?P<a>[à-ÿ]+)$", re.I | re.M), re.compile(rb"\w", re.L)],
        "arrays": [array.array("h", [1, -2]), array.array("d", [-0.0]), array.array("Q")],
        "chain": _with(ChainMap({"a": 1}, OrderedDict(a=2, b=3)), label="x"),
        "user dict": _with(UserDict({"a": 1, (2,): [3]}), label="x"),
        "user list": UserList([1, (2,)]),
        "proxy": MappingProxyType(OrderedDict(b=1, a=2)),
        "file": file,
        "times": [
            time.struct_time((2020, 1, 2, 3, 4, 5, 3, 2, 0, "CET", 3600)),
            time.struct_time(range(9)),
        ],
        "this version": sys.version_info,
        "another version": VersionInfo((3, 4, 1, "beta", 2)),
        "exceptions": [
            noted,
            UserWarning(),
            KeyboardInterrupt(),
            FileExistsError(17, "File exists", "a", None, "b"),
            BlockingIOError(11, "Try again", 5),
            _with(OSError("plain"), errno=2),
            OSError(None, None),
            ModuleNotFoundError("gone", name="a", path="a.py"),
            NameError("unknown", name="a"),
            _with(StopIteration(1), value=2),
            SystemExit(3),
            SyntaxError("bad", ("a.py", 1, 2, "x y", 1, 3)),
            UnicodeDecodeError("utf-8", b"a\xff", 1, 2, "invalid"),
            UnicodeEncodeError("ascii", "é", 0, 1, "too high"),
            UnicodeTranslateError("é", 0, 1, "unmapped"),
        ],
        "group": BaseExceptionGroup("all", [ExceptionGroup("some", (noted,)), SystemExit()]),
        "classes": [
            object,
            type,
            memoryview,
            property,
            zip,
            OSError,
            Warning,
            ChainMap,
            re.Pattern,
        ],
        "factories": [defaultdict(factory) for factory in (object, UserList, io.BytesIO, KeyError)],
    }


def check(loaded, example):
    if example is sys.version_info:  # The file has that of the Python which wrote it.
        assert loaded is example or (type(loaded) is VersionInfo and loaded != example)
        assert loaded >= (3, 11) and loaded.releaselevel == loaded[3]
        return
    if type(example) is io.BytesIO:
        assert type(loaded) is io.BytesIO and vars(loaded) == vars(example)
        assert (loaded.getvalue(), loaded.tell()) == (example.getvalue(), example.tell())
        return
    assert_same(loaded, example)
    if type(example) in (list, tuple):
        for ours, theirs in zip(loaded, example, strict=True):
            check(ours, theirs)
    elif isinstance(example, BaseException):
        assert str(loaded) == str(example)
        for name in _FIELDS.split():
            check(getattr(loaded, name, ...), getattr(example, name, ...))
    elif isinstance(example, time.struct_time):
        assert (loaded.tm_zone, loaded.tm_gmtoff) == (example.tm_zone, example.tm_gmtoff)

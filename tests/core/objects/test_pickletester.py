"""CPython's own tests of pickle, where the interpreter has them, run on this library instead."""

import io
import pickle
import re
import unittest
import warnings
from unittest import mock

import pytest

import pytree_plugins as pt
from support import ROOT

pickletester = pytest.importorskip("test.pickletester")

# These look at pickle's opcodes, protocols, frames and buffers, and not at values.
ABOUT_THE_WIRE = re.compile(
    "proto$|long[14]|short_tuples|singletons|global_ext|chunking|simple_newobj|complex_newobj"
    "|float_format|2x|efficiency|appends_on|setitems_on|fram|compat_pickle|buffer|newobj_not_class"
    "|newobj_overridden|evil_pickler|bytearray$|bad_getattr|reduce_ex_(called|overrides|calls)"
)
REFUSED = re.findall(r"`(test_\w+)`", (ROOT / "docs/objects.md").read_text())
NAMES = [name for name in vars(pickletester.AbstractPickleTests) if name.startswith("test_")]


class Adapter(pickletester.AbstractPickleTests, unittest.TestCase):
    """Trusts whatever each error asks for."""

    __test__ = False

    def dumps(self, value, *_, **__):
        problems = pt.check(value)
        asked = re.search(r"add trust=\[(.*?)\]", str(problems[0])) if problems else None
        try:
            return pt.dumps(value, trust=re.findall("'(.*?)'", asked[1]) if asked else ())
        except pt.UnsupportedTypeError as error:
            raise Refused(str(error)) from error

    def loads(self, data):
        return pt.loads(data, trust=pt.inspect(io.BytesIO(data)).needs_trust)


class Refused(pickle.PicklingError, TypeError):
    pass


@pytest.mark.parametrize("name", [name for name in NAMES if not ABOUT_THE_WIRE.search(name)])
def test_values(name):
    result = unittest.TestResult()
    with (
        mock.patch.object(pickletester, "protocols", [4]),
        warnings.catch_warnings(action="ignore"),
    ):
        Adapter(name).run(result)
    problems = [text for _, text in result.errors + result.failures]
    if name in REFUSED:
        assert problems
        assert all("Refused: " in text for text in problems), problems[0]
    else:
        assert not problems, problems[0]

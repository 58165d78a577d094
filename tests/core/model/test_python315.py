"""The built-in `frozendict` and sentinels need no trust."""

import builtins
import sys

import pytest

import pytree_plugins as pt
from golden import of_python315
from support import ROOT, rt

RELEASED = ROOT / "tests/released/python315-1.pytree"
IS_NEW = sys.version_info >= (3, 15)
needs_315 = pytest.mark.skipif(not IS_NEW, reason="it needs Python 3.15")

if IS_NEW:
    ABSENT = builtins.sentinel("ABSENT")


@needs_315
def test_a_frozendict_is_a_node_and_can_be_a_key():
    frozen = builtins.frozendict(b=1, a=2)
    assert repr(rt({frozen: frozen})) == repr({frozen: frozen})
    assert repr(pt.tree_map(str, frozen)) == repr(builtins.frozendict(b="1", a="2"))


@needs_315
def test_a_sentinel_comes_back_as_itself_or_is_refused():
    assert rt([ABSENT])[0] is ABSENT
    with pytest.raises(pt.UnsupportedTypeError, match="stored by its name"):
        pt.dumps(builtins.sentinel("ABSENT"))


def test_the_released_file():
    if not IS_NEW:
        with pytest.raises(pt.UnknownTypeError, match=r"builtins\.frozendict.*or Python"):
            pt.load(RELEASED)
        return
    for name, example in of_python315.examples().items():
        of_python315.check(pt.load(RELEASED, select=name), example)

"""A `longdouble` never changes in silence between machines."""

import numpy as np
import pytest

import pytree_plugins as pt
from support import run_python

VALUES = """
THIRD = np.longdouble(1) / 3
VALUES = [THIRD, np.clongdouble(THIRD), np.full(2, THIRD), np.ones(1, [("a", ">g")]), THIRD.dtype]
"""
# NumPy on ARM Linux has the same dtypes and sizes. Only this tells the encodings apart.
AS_ON_ARM = """
import types, numpy as np, numpy.ma
finfo, np.finfo = np.finfo, lambda cls: types.SimpleNamespace(nmant=112)
import pytree_plugins_numpy
np.finfo = finfo
"""


@pytest.mark.skipif(np.finfo(np.longdouble).nmant != 63, reason="it needs x86's longdouble")
def test_another_encoding_is_refused_both_ways(tmp_path):
    exec(VALUES, names := {"np": np})
    pt.save(names["VALUES"], tmp_path / "x86")
    code = """
pt.save(VALUES, "arm")
assert repr(pt.load("arm")) == repr(VALUES)
for index in range(len(VALUES)):
    try:
        pt.load("x86", select=index)
    except pt.UnknownTypeError as error:
        print(error)
"""
    output = run_python(AS_ON_ARM + VALUES + code, cwd=tmp_path).stdout
    assert output.count("encoded as x87, and this machine's as binary128") == 5
    for index in range(5):
        with pytest.raises(pt.UnknownTypeError, match="encoded as binary128"):
            pt.load(tmp_path / "arm", select=index)

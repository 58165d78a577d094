"""Arrow trusts its buffers, and aborts or reads out of bounds if they lie."""

import pytest

import pytree_plugins as pt
from support import run_python

pa = pytest.importorskip("pyarrow")

CODE = """
import pyarrow as pa
from golden.of_pyarrow import arrays

def variants(value):
    if type(value) is pt.Array:
        data = bytes(value.contiguous())
        for other in (b"", data[:-1], *(bytes([b]) * len(data) for b in (0, 0x7F, 0xFF))):
            yield pt.Array("uint8", (len(other),), other)
        yield None
    elif type(value) is int:
        yield from (-1, 0, value - 1, value + 1, 200, 2**31 - 1, 2**55, 2**63 - 1)
    elif type(value) is str:
        yield from ("null", "int8", "string", "string_view", "uuid", "struct", "")
    elif value is None:
        yield from (pt.Array("uint8", (size,), bytes(size)) for size in (0, 1, 64))
    elif type(value) in (list, tuple):
        yield from (value[:-1], value + value[-1:], value[::-1])
        for n, item in enumerate(value):
            yield from (type(value)([*value[:n], v, *value[n + 1 :]]) for v in variants(item))

refused = 0
without = pt.Registry(exclude=["pyarrow"])
for array in arrays().values():
    stored = pt.loads(pt.dumps(array), unknown="keep", registry=without)
    for stored.context in variants(stored.context):
        print(stored.context, file=sys.stderr, flush=True)
        try:
            loaded = pt.loads(pt.dumps(stored))
        except pt.PytreeError:
            refused += 1
        else:
            loaded.validate(full=True)
            assert loaded[:20].equals(loaded[:20]) or pa.types.is_floating(loaded.type)
print(refused)
"""


@pytest.mark.slow
def test_any_part_of_any_array_may_be_wrong():
    process = run_python(CODE, check=False)
    assert process.returncode == 0, process.stderr[-2000:]
    assert int(process.stdout) > 1000


@pytest.mark.parametrize(
    ("array", "data"),
    [
        (pa.array(["a", "b"]), pa.array([0, 99, 2], pa.int32())),
        (pa.array([[1], [2]]), pa.array([0, -5, 2], pa.int32())),
        (pa.array(["a", "b"]).dictionary_encode(), pa.array([0, 2], pa.int32())),
    ],
)
def test_an_index_out_of_bounds(array, data):
    stored = pt.loads(pt.dumps(array), unknown="keep", registry=pt.Registry(exclude=["pyarrow"]))
    _, (_, buffers, _) = stored.context
    buffers[1] = pt.Array("uint8", (data.nbytes,), data.buffers()[1].to_pybytes())
    with pytest.raises(pt.CorruptFileError, match="an Arrow array is invalid"):
        pt.loads(pt.dumps(stored))

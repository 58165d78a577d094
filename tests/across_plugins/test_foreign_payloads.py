"""Each part of each bundled payload, swapped for a small value that stands for a vast one."""

import pytest

from support import ROOT, run_python

CODE = """
import decimal, importlib, resource, signal, warnings
import numpy as np

warnings.simplefilter("ignore")
name, file = sys.argv[1:]
examples = importlib.import_module(f"golden.of_{name}").examples()
VAST = [
    range(10**11),
    np.broadcast_to(np.ones(1, "i8"), (10**11,)),
    10**11,
    decimal.Decimal("1e99999999"),
]
bare = pt.Registry(discover=False)


def variants(value, depth=0):
    yield from VAST
    if type(value) in (list, tuple) and depth < 6:
        for index, item in enumerate(value[:12]):
            for variant in variants(item, depth + 1):
                yield type(value)([*value[:index], variant, *value[index + 1 :]])
    elif type(value) is dict:
        for key, item in list(value.items())[:12]:
            yield from ({**value, key: variant} for variant in variants(item, depth + 1))


def outline(value):
    if type(value) in (list, tuple):
        return tuple(map(outline, value[:12]))
    return tuple(map(outline, value.values())) if type(value) is dict else type(value)


found = {}
pending = [pt.load(file, unknown="keep", registry=bare)]
pending.append(pt.loads(pt.dumps(pt.tree_structure({"a": [slice(1), {1: 2}]})), unknown="keep"))
for value in pending:
    if isinstance(value, pt.Placeholder):
        if value.kind in ("leaf", "node"):
            found.setdefault((value.type_name, outline(value.context)), value)
        pending += [value.context, *value.children]
    elif type(value) in (list, tuple, dict):
        pending += value.values() if type(value) is dict else value

used = int(open("/proc/self/statm").read().split()[0]) * 4096
resource.setrlimit(resource.RLIMIT_AS, (used + (2 << 30),) * 2)
tried = 0
for value in found.values():
    original = value.context
    for value.context in variants(original):
        print(value.type_name, repr(value.context)[:300], file=sys.stderr, flush=True)
        signal.alarm(20)
        try:
            pt.loads(pt.dumps(value))
        except pt.PytreeError as error:
            assert "MemoryError" not in str(error)
        tried += 1
    value.context = original
print(tried)
"""


@pytest.mark.parametrize(
    "name", ["stdlib", "numpy", "torch", "jax", "onnx", "paddle", "pandas", "pyarrow"]
)
def test_a_payload_of_another_type_is_refused_quickly(name):
    process = run_python(CODE, name, ROOT / f"tests/released/{name}-1.pytree", check=False)
    assert process.returncode == 0, process.stderr[-2500:]
    assert int(process.stdout) > 100

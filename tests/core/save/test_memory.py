"""What a save and a load take beyond the tree itself."""

import gc
import weakref

import numpy as np
import pytest

import pytree_plugins as pt
from support import run_python

MIB = 1 << 20


@pytest.mark.parametrize(
    ("arrays", "one_more"),
    [
        ("[np.ones(300 << 20, 'u1')]", 0),
        ("[np.ones(30_000, 'u1') for _ in range(10_000)]", 0),
        ("[np.ones((10_000, 10_000), 'u1').T for _ in range(3)]", 0),
        ("[np.ones(200 << 20, 'u1')[::2] for _ in range(3)]", 100 * MIB),
    ],
)
@pytest.mark.slow
def test_at_most_64_mib(path, arrays, one_more):
    code = f"""
        import numpy as np
        from support import peak_growth
        tree, path = {arrays}, sys.argv[1]
        print(peak_growth(lambda: pt.save(tree, path, fsync=False)))
        print(peak_growth(lambda: pt.load(path)) - sum(array.nbytes for array in tree))
        print(peak_growth(lambda: pt.verify(path)))
    """
    saving, loading, verifying = map(int, run_python(code, path).stdout.split())
    path.unlink()
    assert max(saving - one_more, loading, verifying) < 64 * MIB


def test_the_garbage_collector_is_left_alone(monkeypatch):
    for name in ("disable", "enable", "freeze", "set_threshold"):
        monkeypatch.setattr(gc, name, lambda *_: pytest.fail("that is the program's own"))
    assert pt.loads(pt.dumps([(1, [2])])) == [(1, [2])]


def test_arrays_are_freed_without_waiting_for_the_garbage_collector(path):
    array = np.ones(10)
    gc.disable()
    try:
        pt.save({"a": array, "view": array[::2], "set": {(1,), 2}}, path)
        pt.save_async({"a": array}, path).result()
        loaded = [pt.load(path)["a"], pt.load(path, like={"a": array})["a"]]
        references = [weakref.ref(value) for value in (array, *loaded)]
        del array, loaded
        assert [reference() for reference in references] == [None] * 3
    finally:
        gc.enable()

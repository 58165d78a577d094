"""Host memory, for arrays that live elsewhere. The device is a plugin that keeps only a sum."""

import pytest

from support import run_python

SETUP = """
    import numpy as np
    from support import peak_growth

    SIZE = 40 << 20

    class Remote:
        def __init__(self, value, device="tpu:0"):
            self.value, self.device = value, device

    def to_array(remote):
        fetch = lambda: np.full(SIZE, remote.value, "u1")
        return pt.Array("uint8", (SIZE,), fetch, device=remote.device, copies=True)

    pt.register(pt.ArrayType(
        Remote, serialized_type_name="t.Remote", framework="remote", to_array=to_array,
        from_array=lambda array, device: Remote(array.span()[-1], device or array.device),
    ))
    tree, path = [Remote(n) for n in range(10)], sys.argv[1]
"""


@pytest.mark.slow
@pytest.mark.parametrize("device", [None, "tpu:1"])
def test_a_load_holds_a_few_arrays_at_a_time(device, path):
    code = f"""
    pt.save(tree, path, fsync=False)
    loaded = []
    assert peak_growth(lambda: loaded.extend(pt.load(path, device={device!r}))) < 2.5 * SIZE
    assert [(r.value, r.device) for r in loaded] == [(n, {device!r} or "tpu:0") for n in range(10)]
    """
    run_python(SETUP + code, path)
    path.unlink()


@pytest.mark.slow
def test_a_background_save_holds_one_copy(path):
    code = """
    fetched, fetch = [], np.full
    np.full = lambda *arguments: fetched.append(fetch(*arguments)) or fetched[-1]
    assert peak_growth(lambda: pt.save_async(tree, path, fsync=False).result()) < 11.5 * SIZE
    assert [remote.value for remote in pt.load(path)] == list(range(10))
    """
    run_python(SETUP + code, path)
    path.unlink()

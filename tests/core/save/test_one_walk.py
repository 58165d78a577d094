"""A save walks the tree once: hooks run once, and nothing that they raise is lost."""

import sys

import numpy as np
import pytest

import pytree_plugins as pt
from ordinary import Plain
from support import run_python


class Outbox:
    def __init__(self):
        self.queue = [1, 2, 3]

    def __getstate__(self):
        queue, self.queue = self.queue, []
        return {"queue": queue}


@pytest.mark.parametrize(
    "around",
    [
        lambda box: [box, (plain := Plain(x=1)), vars(plain)],
        lambda box: [box, {box, Plain()}],
        lambda box: [box, *(Outbox() for _ in range(1000))],
    ],
)
@pytest.mark.parametrize("order", [list, reversed])
def test_a_hook_runs_once_for_each_object(around, order):
    tree, trust = list(order(around(Outbox()))), [Outbox, Plain]
    loaded = pt.loads(pt.dumps(tree, trust=trust), trust=trust)
    assert next(iter(order(loaded))).queue == [1, 2, 3]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="It has no timer signals.")
@pytest.mark.parametrize("operation", ["save", "load"])
def test_ctrl_c_ends_the_loops_at_once(operation):
    code = f"""
        import signal, time
        tree = [(n, [n, (n,)]) for n in range(400_000)]
        data = pt.dumps(tree)
        call = {{"save": lambda: pt.dumps(tree), "load": lambda: pt.loads(data)}}["{operation}"]
        started = time.monotonic()
        call()
        whole = time.monotonic() - started
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, whole / 5)
        started = time.monotonic()
        try:
            call()
        except KeyboardInterrupt:
            print((time.monotonic() - started) / whole)
    """
    assert float(run_python(code).stdout) < 0.8


def test_select_finds_a_key_as_a_dict_does():
    data = pt.dumps({np.int64(1): "x", np.str_("a"): "y", 2: "z"})
    assert [pt.loads(data, select=key) for key in (1, "a", np.int8(2))] == ["x", "y", "z"]

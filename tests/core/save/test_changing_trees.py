"""A tree that another thread changes gives a valid file, or a failed save."""

import contextlib
import itertools
import sys
import threading
from collections import OrderedDict, deque
from types import SimpleNamespace

import numpy as np
import pytest

import pytree_plugins as pt


@contextlib.contextmanager
def meanwhile(change):
    """Call `change` again and again on another thread, which gets its turn very often."""
    stop, interval = threading.Event(), sys.getswitchinterval()

    def keep_changing():
        for number in itertools.count():
            change(number)
            if stop.wait(1e-5):
                return

    thread = threading.Thread(target=keep_changing)
    sys.setswitchinterval(1e-5)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        sys.setswitchinterval(interval)


def rows(count=1000):
    return [{"step": n, "losses": [0.5]} for n in range(count)]


def toggle(items, number, value):
    items.append(value) if number % 2 == 0 else items.pop()


CHANGES = {
    "a list grows": (rows, lambda t, n: t.append({"step": n, "losses": []})),
    "an inner list grows and shrinks": (rows, lambda t, n: toggle(t[n // 2 % 9]["losses"], n, n)),
    "a tuple gets in": (rows, lambda t, n: toggle(t[0]["losses"], n, (1,))),
    "a key of another type": (
        rows,
        lambda t, n: t[0].pop(1) if n % 2 else t[0].setdefault(1, 1),
    ),
    "a dict grows": (lambda: {n: (n,) for n in range(300)}, lambda t, n: t.update({-n: (n,)})),
    "an ordered dict": (lambda: OrderedDict(enumerate(rows(99))), lambda t, n: t.update({-n: n})),
    "a deque": (lambda: deque(rows(300), 300), lambda t, n: t.append({"step": n})),
    "a set": (lambda: {(n,) for n in range(300)}, lambda t, n: t.add((-n,))),
    "a namespace": (lambda: SimpleNamespace(a=rows(99)), lambda t, n: setattr(t, f"b{n}", n)),
    "a bytearray": (lambda: bytearray(99), lambda t, n: t.append(1)),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_container_that_changes_still_saves_and_loads(name):
    make, change = CHANGES[name]
    tree = make()
    with meanwhile(lambda number: change(tree, number)):
        files = [pt.dumps({"history": tree}) for _ in range(10)]
    for data in files:
        copy = pt.loads(data)["history"]
        assert type(copy) is type(tree)
        if name == "a tuple gets in":
            assert copy[0]["losses"] in ([0.5], [0.5, (1,)])


@pytest.mark.parametrize(
    "change", [list.clear, list.reverse, lambda items: items.pop(0), lambda t: t[1].update(a=2)]
)
def test_a_shared_part_that_moves_is_not_mistaken_for_another(change):
    history = rows(3)
    best = history[1]
    # `omit=` is asked between the two, so it stands for the other thread.
    data = pt.dumps([history, print, best], omit=lambda v: v is print and (change(history) or True))
    copy = pt.loads(data, unknown="keep")
    assert copy[0] == rows(3) and copy[2] is copy[0][1]


@pytest.mark.parametrize("size", [100, 30_000, 3_000_000])
def test_an_array_that_changes_passes_its_checksums(path, size):
    weights = np.zeros(size, "f4")

    def update(number):
        weights[:: size // 100] = number

    with meanwhile(update):
        for _ in range(5):
            pt.save(weights, path, fsync=False)
            assert pt.load(path).shape == (size,)


def test_an_array_that_changes_at_every_write():
    weights, chunks = np.zeros(3_000_000), []

    def write(data):
        weights[:] += 1
        chunks.append(data)  # Kept, not copied, as some file-like objects do.

    pt.save(weights, SimpleNamespace(write=write))
    assert len(np.unique(pt.loads(b"".join(chunks)))) > 1

"""A load asks Linux for its pages a block at a time, and gives up huge ones that prove slow."""

import ctypes
import sys
from pathlib import Path

import pytest

from pytree_plugins._storage import memory

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has these calls.")


def flags_of(view):
    address, is_it = ctypes.addressof(ctypes.c_char.from_buffer(view)), False
    for line in Path("/proc/self/smaps").read_text().splitlines():
        first, *rest = line.split()
        if not first.endswith(":"):
            start, end = (int(bound, 16) for bound in first.split("-"))
            is_it = start <= address < end
        elif is_it and first == "VmFlags:":
            return rest


def test_what_lies_beside_a_part_on_its_pages_is_kept():
    view = memory.allocate(1 << 20)
    view[:100], view[-100:] = b"a" * 100, b"z" * 100
    memory.populate(view[100:-100])
    assert view == b"a" * 100 + bytes(len(view) - 200) + b"z" * 100


@pytest.mark.skipif(not Path("/sys/kernel/mm/transparent_hugepage").exists(), reason="It has none.")
def test_a_slow_block_ends_the_use_of_huge_pages(monkeypatch):
    monkeypatch.setattr(memory, "_HUGE_PAGES", memory._HugePages())
    monkeypatch.setattr(memory, "_SECONDS_FOR_SMALL_PAGES", 60)
    view = memory.allocate(16 << 20)
    memory.populate(view[: 2 << 20])
    assert "hg" in flags_of(view)
    monkeypatch.setattr(memory, "_SECONDS_FOR_SMALL_PAGES", -1)
    memory.populate(view[4 << 20 : 6 << 20])
    assert "nh" in flags_of(view)

"""A load asks Linux for its pages a block at a time."""

import sys

import pytest

from pytree_plugins._storage import memory

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has these calls.")


def test_what_lies_beside_a_part_on_its_pages_is_kept():
    view = memory.allocate(1 << 20)
    view[:100], view[-100:] = b"a" * 100, b"z" * 100
    memory.populate(view[100:-100])
    assert view == b"a" * 100 + bytes(len(view) - 200) + b"z" * 100

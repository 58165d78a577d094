import copy
import operator
import pickle
import subprocess
import sys
from collections import OrderedDict

import pytest

from corpus import Point
from pytree_plugins_immutable import freeze, immutable_dict, immutable_list, thaw
from support import ROOT, assert_same

ARGUMENTS = [(), (0,), ([(0, 5)],), (0, 5), (2,)]


@pytest.mark.parametrize(("cls", "plain"), [(immutable_list, [3, 0, 1]), (immutable_dict, {2: 1})])
def test_every_method_that_would_change_it_raises(cls, plain):
    refused = set()
    for name in set(dir(plain)) - {"__init__", "__class__"}:
        for arguments in ARGUMENTS:
            control, value = plain.copy(), cls(plain)
            try:
                getattr(control, name)(*arguments)
            except Exception:
                continue
            if control != plain:
                with pytest.raises(TypeError, match=rf"copy with {type(plain).__name__}\(x\)"):
                    getattr(value, name)(*arguments)
                assert value == plain
                refused.add(name)
    assert len(refused) == (12 if cls is immutable_list else 8)


def test_operators_and_a_second_init_change_nothing():
    items, mapping = immutable_list([1]), immutable_dict(a=1)
    for change, value, operand in [(operator.iadd, items, [2]), (operator.ior, mapping, {"b": 2})]:
        with pytest.raises(TypeError):
            change(value, operand)
        value.__init__(operand)
    assert (items, mapping) == ([1], {"a": 1})
    assert immutable_dict.fromkeys("a", 1) == mapping


def test_hashes_agree_with_equality():
    assert len({immutable_dict(a=1, b=2), immutable_dict(b=2.0, a=True)}) == 1
    assert len({immutable_list([1, 2]), immutable_list([1.0, 2]), immutable_list([2, 1])}) == 2
    with pytest.raises(TypeError, match="unhashable"):
        hash(immutable_list([[]]))


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_copies_keep_their_type(clone):
    value = immutable_dict(b=immutable_list([1]), a=2)
    assert_same(clone(value), value)


def test_freeze_and_thaw_reach_every_level():
    tree = {"a": [1, ({"b": []},)], "p": Point([2], OrderedDict(k=[3]))}
    frozen = immutable_dict(
        a=immutable_list([1, (immutable_dict(b=immutable_list()),)]),
        p=Point(immutable_list([2]), OrderedDict(k=immutable_list([3]))),
    )
    assert_same(freeze(tree), frozen)
    assert_same(thaw(frozen), tree)
    assert_same(freeze((5, [6])), (5, immutable_list([6])))


def test_type_checkers_see_the_item_types(tmp_path):
    (tmp_path / "use.py").write_text(
        "from pytree_plugins_immutable import immutable_dict, immutable_list\n"
        "reveal_type(immutable_list([1])[0])\nreveal_type(immutable_dict({'a': b''})['a'])\n"
    )
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", "use.py"]
    environment = {"MYPYPATH": str(ROOT / "plugins")}
    output = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert [line.rpartition(" ")[2] for line in output.stdout.splitlines()[:2]] == [
        '"int"',
        '"bytes"',
    ]

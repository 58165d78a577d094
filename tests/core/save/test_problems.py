"""`check`, and what a save says of the values that it refuses or cannot keep whole."""

import dataclasses
import functools
import warnings

import attrs
import numpy as np
import pytest

import pytree_plugins as pt
from corpus import TREES, Point


def troubled():
    odd = pt.Array("uint8", (1,), b"", info={"not plain": {1}})
    return {"f": len, "fine": np.ones(2), "p": Point(object(), [len]), "odd": [1, odd]}


PLACES = ["['f']", "['p'].x", "['p'].y[0]", "['odd'][1]"]


def test_check_gives_every_problem_with_its_path():
    problems = pt.check(troubled())
    assert [pt.keystr(problem.path) for problem in problems] == PLACES
    assert list(map(type, problems)) == [pt.UnsupportedTypeError] * 3 + [pt.PluginError]
    assert len(pt.check(troubled(), omit=callable)) == 2
    assert len(pt.check(1, metadata={"a": len, "b": np.ones(2)})) == 2


@pytest.mark.parametrize("name", TREES)
def test_check_accepts_what_saves(name):
    assert pt.check(TREES[name]) == []


def test_check_reads_no_bytes_and_stops_at_a_limit():
    assert pt.check(pt.Array("uint8", (5,), lambda: pytest.fail("it was read"))) == []
    problems = pt.check([len, tuple(range(100)), len], limits=pt.Limits(max_nodes=50))
    assert list(map(type, problems)) == [pt.UnsupportedTypeError, pt.LimitError]


def test_a_save_names_them_all_and_has_the_first_ones_path():
    with pytest.raises(pt.UnsupportedTypeError) as caught:
        pt.dumps(troubled())
    assert pt.keystr(caught.value.path) == PLACES[0]
    assert [line.split(": ")[0].split()[-1] for line in str(caught.value).splitlines()] == PLACES


def test_a_save_names_only_a_readable_number():
    with pytest.raises(pt.UnsupportedTypeError, match=r"(?s)\[19\].*pt.check") as caught:
        pt.dumps([len] * 1000)
    assert "[20]" not in str(caught.value)
    assert len(pt.check([len] * 1000)) == 1000


def test_an_object_that_can_be_called_is_not_taken_for_code():
    (problem,) = pt.check(np.poly1d([1, 2]))
    assert "omit=callable" not in str(problem)
    assert "add trust=['numpy.poly1d']" in str(problem)


@dataclasses.dataclass
class Client:
    token: str

    def __getstate__(self):
        return {"token": ""}


@dataclasses.dataclass(frozen=True, slots=True)
class Slotted:
    x: int


@attrs.define
class Defined:
    x: int


def test_generated_hooks_need_no_trust():
    assert pt.check([Slotted(1), Defined(1)]) == []
    assert [error.path for error in pt.check([Client("secret")])] == [(pt.SequenceKey(0),)]


def test_a_wrapped_function_is_the_same_code():
    data = pt.dumps({"f": np.tanh}, omit=callable)
    with warnings.catch_warnings(action="error"):
        for same in (
            np.tanh,
            functools.wraps(np.tanh, ["__name__"], ())(functools.partial(np.tanh)),
        ):
            assert pt.loads(data, like={"f": same}) == {"f": same}


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_a_set_that_holds_too_deep_a_tuple(depth):
    deep = 1
    for _ in range(12):
        deep = (deep,)
    with pytest.raises(pt.LimitError, match="max_depth"):
        pt.dumps({deep, 2.0}, limits=pt.Limits(max_depth=depth))

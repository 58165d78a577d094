"""What `omit=` picks is not in the file, or else the save fails."""

import collections
import dataclasses
import datetime
import functools
import pathlib

import numpy as np
import pytest

import pytree_plugins as pt
from support import run_python

SECRET = "hunter2"


@dataclasses.dataclass(frozen=True)
class Credentials:
    token: object


def fetch(*arguments, **options): ...


def in_an_array(value):
    (array := np.empty(1, object))[0] = value
    return array


def as_an_attribute(value):
    (table := collections.OrderedDict()).login = value
    return table


@pytest.mark.parametrize(
    "place",
    [lambda v: v, lambda v: (v,), lambda v: {v}, lambda v: {v: 1}, in_an_array, as_an_attribute],
)
def test_a_record_is_left_out_wherever_it_is(place):
    tree = {"x": place(Credentials(SECRET)), "w": np.ones(2)}
    data = pt.dumps(tree, metadata=[Credentials(SECRET)], omit=lambda v: type(v) is Credentials)
    assert SECRET.encode() not in data
    assert pt.loads(data, select="w").tolist() == [1, 1]


@pytest.mark.parametrize(
    "secret",
    [{"token": SECRET}, [SECRET], (SECRET,), pathlib.Path(SECRET), bytearray(SECRET.encode())],
)
def test_any_value_but_a_scalar_can_be_picked(secret):
    asked = []
    tree = {"secret": secret, "step": 10**30, "name": "long" * 99}
    data = pt.dumps(tree, omit=lambda v: asked.append(v) or v is secret)
    assert SECRET.encode() not in data and asked == [tree, secret]
    assert pt.loads(data, like=tree)["secret"] is secret


@pytest.mark.parametrize(
    "model",
    [np.ones(1), {"w": np.ones(1)}, Credentials([np.ones(1)]), np.ma.array([1]), in_an_array(0)],
)
def test_what_holds_arrays_is_not_dropped_in_silence(model):
    with pytest.raises(pt.UnsupportedTypeError, match=r"\['model'\].*take it out of the tree"):
        pt.dumps({"model": model}, omit=lambda v: v is model)


def test_a_plugins_own_container_is_not_left_out_from_under_it():
    with pytest.raises(pt.UnsupportedTypeError, match="pick the whole value"):
        pt.dumps({"seen": {SECRET}}, omit=lambda v: type(v) is list)


@pytest.mark.parametrize(
    "settings",
    [
        (pathlib.Path("a"), pathlib.Path("b")),
        (np.dtype("f4"), np.dtype("f8")),
        (np.float32(1), np.float32(2)),
        (datetime.date(2020, 1, 1), datetime.date(2020, 1, 2)),
    ],
)
def test_a_partial_of_plain_settings_is_left_out_whole(settings):
    ours, other = (functools.partial(fetch, setting, token=SECRET) for setting in settings)
    data = pt.dumps([ours], omit=callable)
    assert SECRET.encode() not in data and pt.loads(data, like=[ours]) == [ours]
    with pytest.raises(pt.StructureError, match="strict=False"):
        pt.loads(data, like=[other])


@pytest.mark.parametrize("data", [np.ones(1), Credentials(SECRET), {1}])
def test_a_partial_of_data_fails_the_save_with_advice_that_works(data):
    tree = [functools.partial(fetch, data, token=SECRET)]
    with pytest.raises(pt.UnsupportedTypeError, match=r"\[0\].*omit=lambda v: callable\(v\)"):
        pt.dumps(tree, omit=callable)
    assert SECRET.encode() not in pt.dumps(tree, omit=lambda v: callable(v))
    assert pt.loads(pt.dumps(tree, trust=fetch), trust=fetch)[0].func is fetch


def linear():
    return lambda step: step


def also_linear():
    return lambda step: step


def constant():
    return lambda step: 1


def test_a_lambda_may_have_moved_but_not_be_another():
    data = pt.dumps([linear()], omit=callable)
    assert pt.loads(data, like=[also_linear()])[0](3) == 3
    with pytest.raises(pt.StructureError, match="strict=False"):
        pt.loads(data, like=[constant()])


def test_a_lambdas_enclosing_function_may_have_been_renamed():
    code = """
        def old(): return lambda step: step
        data = pt.dumps([old()], omit=callable)
        del old
        def new(): return lambda step: 2 * step
        print(pt.loads(data, like=[new()])[0](3))
    """
    assert run_python(code).stdout == "6\n"

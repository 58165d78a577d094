"""The trial of `load_into` gives no live value to an object that is thrown away."""

import dataclasses
import gc
import io

import numpy as np
import pytest

import pytree_plugins as pt

SEEN = []


class Derives:
    def __init__(self, values):
        self.values = values

    def __setstate__(self, state):
        SEEN.append((self, state["values"]))
        self.values = state["values"]
        if not self.values.all():
            raise ValueError("a zero")


class Closes:
    def __init__(self, log):
        self.log = log

    def __del__(self):
        self.log.close()


@dataclasses.dataclass
class ClosingRecord:
    log: object
    __del__ = Closes.__del__


def load_into(state, saved, **options):
    data = pt.dumps(saved, trust=[Derives, Closes], **options)
    return pt.load_into(state, io.BytesIO(data), trust=[Derives, Closes])


@pytest.mark.parametrize("size", [3, 5_000_000])
def test_only_the_states_own_object_gets_the_states_array(size):
    state = {"held": (own := Derives(array := np.zeros(size)))}
    SEEN.clear()
    load_into(state, {"held": Derives(np.ones(size))})
    assert [holder for holder, given in SEEN if given is array] == [own]
    assert own.values is array and array.all()


def test_a_hook_that_refuses_the_files_arrays_changes_nothing():
    state = {"other": np.ones(1), "held": Derives(np.ones(2))}
    with pytest.raises(pt.PluginError, match="a zero"):
        load_into(state, {"other": np.zeros(1), "held": Derives(np.zeros(2))})
    assert state["other"].all() and state["held"].values.all()


@pytest.mark.filterwarnings("ignore:.*has a __del__")
@pytest.mark.parametrize("cls", [Closes, ClosingRecord])
def test_no_finalizer_closes_the_callers_file(cls):
    state, saved = {"held": cls(io.StringIO())}, {"held": cls(io.StringIO())}
    load_into(state, saved, omit=lambda v: isinstance(v, io.IOBase))
    gc.collect()
    assert not state["held"].log.closed


def test_the_rest_of_an_object_that_is_left_out_of_the_trial_is_still_tried():
    state, saved = ([np.full(1, n), Closes(io.StringIO())] for n in (1, 2))
    saved[1].more = Derives(np.zeros(1))
    with pytest.raises(pt.PluginError, match="a zero"):
        load_into(state, saved, omit=lambda v: isinstance(v, io.IOBase))
    assert state[0] == 1


def test_a_list_in_an_array_of_objects_is_still_the_states_list():
    def make(number):
        row, table = [np.full(1, number), number], np.empty(1, object)
        table[0] = row
        return {"row": row, "table": table}

    state = make(0)
    row, table = state.values()
    load_into(state, make(7))
    assert state["table"] is table and table[0] is state["row"] is row and row[0] == row[1] == 7

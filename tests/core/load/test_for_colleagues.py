"""Reading a file that someone else wrote: paths as printed, unknown records, and workers."""

import ast
import copy
import dataclasses
import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

import pytree_plugins as pt


@pytest.mark.parametrize("text", ["steps.1", "['steps'][1]", "steps/1"])
def test_a_path_given_as_text_is_answered_with_the_tuple_that_works(text):
    data = pt.dumps({"steps": [1, 2]})
    with pytest.raises(pt.StructureError, match="such as ") as caught:
        pt.loads(data, select=text)
    assert pt.loads(data, select=ast.literal_eval(str(caught.value).split("such as ")[1])) == 2


def test_a_placeholder_of_a_record_converts_to_a_dict():
    result, registry = dataclasses.make_dataclass("Result", ["auc"]), pt.Registry()
    registry.register(pt.record(result, serialized_type_name="absent.Result"))
    assert dict(pt.loads(pt.dumps(result(0.9), registry=registry), unknown="keep")) == {"auc": 0.9}


def test_a_long_string_counts_in_the_size_that_is_shown(path):
    pt.save({"model": {"text": "tree " * 200_000, "classes": np.arange(2)}}, path)
    assert re.search(r"model.*1\.0 MB", pt.inspect(path).render(depth=1))


def second_row(reader):
    return reader.array("x")[1].tolist()


def test_a_reader_can_be_sent_to_a_spawned_worker(path):
    pt.save({"x": np.arange(4).reshape(2, 2)}, path)
    spawn = multiprocessing.get_context("spawn")
    with pt.Reader(path) as reader, ProcessPoolExecutor(1, spawn) as pool:
        assert pool.submit(second_row, reader).result() == [2, 3]


def test_a_lazy_tree_can_be_copied(path):
    pt.save({"x": np.arange(4)}, path)
    with pt.Reader(path) as reader:
        assert copy.deepcopy(reader.load(lazy=True))["x"][3] == 3

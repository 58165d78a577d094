"""Time and memory go by what is loaded."""

import dataclasses
import io
import os
import time

import numpy as np
import pytest

import pytree_plugins as pt
from support import run_python


@pytest.mark.slow
def test_a_part_holds_about_its_own_size_and_no_descriptor(path):
    pt.save({f"t{n}": np.ones(200, "f4") for n in range(1100)}, path)
    code = """
        import os
        from support import peak_growth
        pt.load(sys.argv[1])
        parts, descriptors = [], len(os.listdir("/dev/fd"))
        for mmap in (False, True):
            loads = (pt.load(sys.argv[1], select=f"t{n}", mmap=mmap) for n in range(200))
            assert peak_growth(lambda: parts.extend(loads)) < 20 << 20
        assert len(os.listdir("/dev/fd")) == descriptors
    """
    run_python(code, path)


@dataclasses.dataclass(eq=False)
class Item:
    number: int
    shared: object


def a_set_of_records_that_share(n):
    vocabulary = {str(i): i for i in range(n)}
    items = {Item(i, vocabulary) for i in range(n)}
    return lambda: pt.dumps(items)


def renaming_tuple_keys(n):
    data = pt.dumps({("layer", i): 0 for i in range(n)})
    return lambda: pt.loads(data, rename={(("layer", i),): (("block", i),) for i in range(n)})


def renaming_by_a_function(n):
    data = pt.dumps({"m": {f"layer{i}": 0 for i in range(n)}})
    return lambda: pt.loads(data, rename=lambda path: path[::-1])


def reading_by_tuple_keys(n):
    data = pt.dumps({("layer", i): [i] for i in range(n)})

    def work():
        with pt.Reader(io.BytesIO(data)) as file:
            assert [file.load([("layer", i)])[0] for i in range(n)] == list(range(n))

    return work


def many_types(n):
    classes = [type(f"T{i}", (), {}) for i in range(n)]

    def work():
        registry = pt.Registry()
        for cls in classes:
            functions = {"encode": lambda _: None, "decode": lambda _, cls=cls: cls()}
            registry.register(
                pt.LeafType(cls, serialized_type_name=f"t.{cls.__name__}", **functions)
            )
        pt.loads(pt.dumps([cls() for cls in classes], registry=registry), registry=registry)

    return work


@pytest.mark.slow
@pytest.mark.parametrize(
    "case",
    [
        a_set_of_records_that_share,
        renaming_tuple_keys,
        renaming_by_a_function,
        reading_by_tuple_keys,
        many_types,
    ],
)
def test_ten_times_the_size_is_far_from_a_hundred_times_the_time(case):
    def seconds(work):
        start = time.process_time()
        work()
        return time.process_time() - start

    small, large = (min(map(seconds, [case(n)] * 3)) for n in (300, 3000))
    assert large < 30 * small


def test_many_bytes_count_as_array_data():
    tree = [os.urandom(100_000) for _ in range(100)]
    limits = pt.Limits(max_document_bytes=2 << 20)
    assert pt.loads(pt.dumps(tree, limits=limits), limits=limits) == tree

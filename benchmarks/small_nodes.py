"""Many small nodes, against pickle and against compiled serializers where they can do the work."""

import math
import pickle
import random
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import flax.serialization
import msgspec
import pyfory
import trees
from timing import OURS, Target, race

import pytree_plugins as pt

# Each tree, the type that msgspec needs to read it back exactly, and the most of pickle's time
# that a save and a load should take.
_WORK = [
    ("dataclasses", trees.dataclass_rows, list[trees.Sample], 1, 1),
    ("dataclasses beside a cycle", trees.beside_a_cycle, None, 1.25, 1.25),
    ("namedtuples", trees.namedtuple_rows, list[trees.Row], 1, 1),
    ("namedtuples in a dict", trees.namedtuples_by_name, dict[str, trees.Row], 1, 1),
    ("trusted objects", trees.objects, None, 1, 1),
    ("small arrays", trees.small_arrays, None, 1, 1),
    ("NumPy scalars", trees.numpy_scalars, None, 1, 1),
    ("a replay buffer", trees.replay_buffer, None, 1, 1),
    ("a Counter", trees.counter, None, 3, 3),
    ("tuples", trees.tuples, list[tuple[int, float, str]], 3.5, 2),
    ("dicts", trees.records, dict[str, list[dict]], 5, 1.6),
    ("an irregular tree", trees.irregular, None, 5, 2.5),
    ("a family of objects", trees.family, None, 5, 5),
    ("a forest", trees.forest, None, 10, 10),
    ("pairs", trees.pairs, None, 8, 4),
    ("datetimes", trees.datetimes, None, 5, 8),
    ("dates", trees.dates, None, 5, 8),
    ("Decimals", trees.decimals, None, 5, 8),
    ("UUIDs", trees.uuids, None, 5, 8),
    ("paths", trees.paths, None, 5, 8),
    ("enum members", trees.enum_members, None, 5, 8),
    ("integers of 100 bits", trees.large_integers, None, 5, 8),
    ("a set of objects", trees.set_of_objects, None, 15, 15),
    ("a set of frozensets", trees.set_of_frozensets, None, 15, 15),
    ("1,000 distinct classes", trees.distinct_classes, None, 15, 15),
]
_TRUST = ["trees", "sklearn"]


def _codecs(tree, schema):
    codecs = {
        OURS: (partial(pt.dumps, trust=_TRUST), partial(pt.loads, trust=_TRUST)),
        "pickle": (partial(pickle.dumps, protocol=5), pickle.loads),
    }
    if schema is not None:
        codecs["msgspec"] = (msgspec.msgpack.encode, msgspec.msgpack.Decoder(schema).decode)
    fory = pyfory.Fory(xlang=False, ref=True, strict=False)
    try:
        if schema is not None and not pt.tree_diff(fory.loads(fory.dumps(tree)), tree):
            codecs["Fory"] = (fory.dumps, fory.loads)
    except Exception as error:
        print(f"Fory cannot do this work: {error!r:.100}")
    return codecs


def _fragments():
    """Leave the heap as a long run might: full of holes, between objects that stay."""
    choices = random.Random(0)
    blocks = [bytes(choices.randrange(1, 300)) for _ in range(2_000_000)]
    choices.shuffle(blocks)
    return blocks[:1_000_000]


def _races(work, rounds, is_fragmented):
    name, make, schema, *ratios = work
    fragments = _fragments() if is_fragmented else None
    codecs = _codecs(tree := make(), schema)
    if make in (trees.small_arrays, trees.records):
        flaxs = flax.serialization
        codecs["flax"] = (flaxs.msgpack_serialize, flaxs.msgpack_restore)
    if fragments:
        name, codecs = f"{name}, fragmented", {who: codecs[who] for who in (OURS, "pickle")}
        ratios = [math.inf] * 2
    dumps = {who: partial(dump, tree) for who, (dump, _) in codecs.items()}
    files = {who: dump() for who, dump in dumps.items()}
    loads = {who: partial(load, files[who]) for who, (_, load) in codecs.items()}
    results = []
    for verb, rivals, limit in zip(("dumps", "loads"), (dumps, loads), ratios, strict=True):
        results.append(race(f"{verb} {name}", rivals, [Target("pickle", limit)], rounds))
    sizes = None if fragments else {who: len(file) for who, file in files.items()}
    return [results[0]._replace(sizes=sizes), results[1]]


def small_nodes(folder, rounds):
    """Each tree gets a new process, as what earlier work leaves in the heap changes the ratios."""
    scattered = (trees.dataclass_rows, trees.small_arrays, trees.irregular)
    worst_cases = [(work, True) for work in _WORK if work[1] in scattered]
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for work, is_fragmented in [*((work, False) for work in _WORK), *worst_cases]:
            yield from pool.submit(_races, work, rounds, is_fragmented).result()

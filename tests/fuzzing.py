"""The reader's fuzz target: `make fuzz`. It frames each input anew, so the checksums are right."""

import contextlib
import copy
import dataclasses
import io
import random
import sys
import warnings
from decimal import Decimal
from pathlib import Path
from unittest import mock

if __name__ == "__main__":
    import atheris

    with atheris.instrument_imports(exclude=["numpy", "argparse", "decimal", "fractions"]):
        import pytree_plugins_numpy  # noqa: F401
        import pytree_plugins_stdlib  # noqa: F401
        from pytree_plugins import inspect, load  # noqa: F401

import msgpack
import numpy as np

import forge
import ordinary
import pytree_plugins as pt
from corpus import TREES, Point
from pytree_plugins._document import packing

_SHARDED = pt.ShardedArray(
    "int8", (2,), (pt.Shard("a", 0, (0,), (1,)), pt.Shard("b", "k", (1,), (1,)))
)
_EXTRAS = [
    [inner := [1], [[inner]], print],
    pt.tree_structure({"a": Point(1, [2])}),
    [np.random.default_rng(1), np.random.Generator(np.random.Philox(1))],
    {"sharded": _SHARDED, "table": dataclasses.replace(_SHARDED, info={"a": 1})},
]
# Small values that stand for vast ones, for payloads to be pointed at.
_VAST = [range(10**11), np.broadcast_to(np.int8(1), (10**11,)), Decimal("1e99999999"), {1}]
_FILES = [
    pt.dumps(tree, omit=callable, metadata={"m": (1,)})
    for example in [*TREES.values(), *_EXTRAS]
    for tree in (example, [_VAST, example])
] + [
    pt.dumps(example, trust=ordinary.TRUST)
    for example in [*ordinary.objects().values(), *ordinary.cycles().values()]
]
with mock.patch.multiple(packing, RUN_FROM_ROWS=1, RUN_FROM_CELLS=1):  # Runs that fit a small file.
    _FILES += [
        pt.dumps([example, [example]], omit=callable, trust=ordinary.TRUST)
        for example in [
            *TREES.values(),
            *ordinary.objects().values(),
            [np.ones(2) + n for n in range(20)],
        ]
    ]
SEEDS = [
    (msgpack.packb(document), segments)
    for document, segments in map(forge.split, _FILES)
    if len(msgpack.packb(document)) + sum(map(len, segments)) < 4000
]
_BARE = pt.Registry(discover=False)
# Trusted code may do anything with its state, so these are classes that do little.
_TRUST = [
    f"ordinary.{name}"
    for names in (
        "Plain Derived Slots MoreSlots TupleState Reduced Named NewArguments",
        "ByFunction rebuild AttrDict Cache HttpError double",
    )
    for name in names.split()
]


def exercise(document, segments):
    """Read a file in every way. Any exception but a `PytreeError` escapes."""
    return exercise_file(forge.join(document, segments))


def exercise_file(data):
    try:
        summary = pt.inspect(io.BytesIO(data))
    except pt.PytreeError:
        return "refused"
    repr(summary), summary._repr_html_(), summary.needs_trust
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for read in (
            lambda: summary.metadata,
            lambda: pt.verify(io.BytesIO(data)),
            lambda: pt.loads(data, select=(0,), arrays="numpy"),
            lambda: pt.loads(data, like=[..., {"a": 0}], strict=False, rename={0: 1, 1: 0}),
            lambda: pt.loads(data),
            lambda: pt.loads(data, unknown="keep"),
            lambda: pt.loads(data, unknown="keep", trust=_TRUST),
            lambda: pt.loads(data, rename=lambda path: path[::-1], trust=_TRUST),
            lambda: pt.loads(data, unknown="keep", registry=_BARE),
        ):
            try:
                read()
            except pt.PytreeError as error:
                assert not isinstance(error.__cause__, MemoryError)
    return "loaded"


_ODD = [None, -1, 0, 1, 2, 5, 6, 2**31, 10**11, 2**63, "", "a", b"", 1.5, True, [], [0], [-1], {}]


def mutated(packed, choices):
    """Change a few values of a document, keeping it msgpack. `choices` is a `random.Random`."""
    document = msgpack.unpackb(packed)
    for _ in range(choices.randint(1, 3)):
        places, values = [document], []
        for place in places:
            values += (inner := list(place.values() if type(place) is dict else place))
            places += [item for item in inner if item and type(item) in (list, dict)]
        place = choices.choice(places)
        key = choices.choice(list(place) if type(place) is dict else range(len(place)))
        place[key] = copy.deepcopy(choices.choice(choices.choice([_ODD, values])))
    return msgpack.packb(document)


def with_foreign_payload(packed, choices):
    """Point a payload, a context or a part of one at an earlier value of any other type."""
    document = msgpack.unpackb(packed)
    entries = document["entries"]
    holders = [number for number, entry in enumerate(entries) if number and 2 <= entry[0] <= 6]
    if holders:
        number = choices.choice(holders)
        entry, other = entries[number], [choices.randrange(-len(document["arrays"][0]), number)]
        if entry[0] >= 5:
            entry[-2] = other
        elif entry[1]:
            entry[1][choices.randrange(len(entry[1]))] = other
    return msgpack.packb(document)


def with_link(packed, choices):
    """Make one entry a link to a later one, which closes a cycle if that holds it."""
    document = msgpack.unpackb(packed)
    entries = document["entries"]
    if len(entries) > 1:
        number = choices.randrange(len(entries) - 1)
        entries[number] = [14, choices.randrange(number + 1, len(entries))]
    return msgpack.packb(document)


CHANGES = [mutated, mutated, with_foreign_payload, with_link]


def mutate_input(data, most_bytes, seed):
    """Mix libFuzzer's changes of bytes, which seldom leave msgpack, with changes of values."""
    if seed % 5:
        with contextlib.suppress(Exception):
            return CHANGES[seed % 5 - 1](data, random.Random(seed))[:most_bytes]
    return atheris.Mutate(data, most_bytes)


_COMPRESSED = forge.split_compressed(
    pt.dumps(
        [np.arange(9000.0), np.linspace(0, 1, 500, dtype="f4"), np.zeros(70_000, "u1")],
        compress=True,
    )
)


def one_input(document):
    """Give a document segments of the sizes that it declares, where those are small.

    Now and then, take the input as a seed instead, to change a compressed file's blocks and map.
    """
    if (choices := random.Random(document)).random() < 0.1:
        exercise_file(
            forge.join_compressed(_COMPRESSED[0], *forge.mutated_blocks(_COMPRESSED[1], choices))
        )
    try:
        sizes = [forge.buffer_starts(s)[1] for s in msgpack.unpackb(document)["buffers"]]
        segments = [b"\1" * size for size in sizes] if sum(map(abs, sizes)) < 100_000 else []
    except Exception:
        segments = []
    exercise(document, segments)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for number, (packed, _) in enumerate(SEEDS):
        (folder / f"seed-{number}").write_bytes(packed)
    atheris.Setup(sys.argv, one_input, custom_mutator=mutate_input)
    atheris.Fuzz()

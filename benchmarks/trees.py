"""The trees that are measured. `scale` multiplies their size."""

import collections
import dataclasses
import datetime
import decimal
import enum
import itertools
import pathlib
import random
import typing
import uuid

import numpy as np


def gpt2_arrays(scale=1):
    """Float32 weights in the shapes of GPT-2 small: 148 arrays, 498 MB."""
    block = {
        "ln_1": (768,),
        "attn.c_attn": (768, 2304),
        "attn.c_proj": (768, 768),
        "ln_2": (768,),
        "mlp.c_fc": (768, 3072),
        "mlp.c_proj": (3072, 768),
    }
    layers = {f"h.{n}.{name}": shape for n in range(12) for name, shape in block.items()}
    shapes = {"wte.weight": (50257, 768), "wpe.weight": (1024, 768)}
    for name, shape in (layers | {"ln_f": (768,)}).items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    rng = np.random.default_rng(0)
    return {
        f"{copy}.{name}": rng.random(shape, "f4")
        for copy in range(scale)
        for name, shape in shapes.items()
    }


def small_arrays(scale=1):
    """20,000 arrays of 16 floats, three levels deep."""
    return {
        f"block{b}": {f"layer{n}": {k: np.full(16, n, "f4") for k in "wbmv"} for n in range(50)}
        for b in range(100 * scale)
    }


def records(scale=1):
    """100,000 dicts of five scalars and a short list."""
    rows = [
        {"id": n, "name": f"row{n}", "loss": n / 7, "ok": n % 2 == 0, "tag": None, "ids": [n, 1, 2]}
        for n in range(100_000 * scale)
    ]
    return {"rows": rows}


@dataclasses.dataclass
class Sample:
    step: int
    loss: float
    name: str
    done: bool


class Row(typing.NamedTuple):
    step: int
    loss: float
    name: str
    parent: int | None


Transition = collections.namedtuple("Transition", "state action reward next_state done")


class Particle:
    def __init__(self, number):
        self.number, self.mass, self.name, self.alive = number, number / 7, f"p{number}", True


def dataclass_rows(scale=1):
    """100,000 dataclasses of four scalars."""
    return [Sample(n, n / 7, f"run{n % 10}", n % 2 == 0) for n in range(100_000 * scale)]


def namedtuple_rows(scale=1):
    """100,000 namedtuples, in which a third of one field is `None`."""
    return [Row(n, n / 7, f"row{n}", n - 1 if n % 3 else None) for n in range(100_000 * scale)]


def namedtuples_by_name(scale=1):
    """The same, as a dict's values."""
    return {f"key{row.step}": row for row in namedtuple_rows(scale)}


def tuples(scale=1):
    """100,000 tuples of three scalars."""
    return [(n, n / 7, f"t{n}") for n in range(100_000 * scale)]


def numpy_scalars(scale=1):
    """100,000 `float32` scalars."""
    return list(np.random.default_rng(0).random(100_000 * scale, "f4"))


def replay_buffer(scale=1):
    """A deque of 20,000 transitions. Each state, of 8 floats, is also the last one's next state."""
    count = 20_000 * scale
    states = [np.full(8, n, "f4") for n in range(count + 1)]
    steps = (Transition(states[n], n % 4, n / 7, states[n + 1], False) for n in range(count))
    return collections.deque(steps, maxlen=count)


def irregular(scale=1):
    """Records, tuples and dicts of two to five children, mixed at random, with 90,000 leaves."""
    choices = random.Random(0)

    def grow(leaves):
        if leaves == 1:
            return choices.choice([choices.random(), choices.randrange(1000), "leaf", None])
        width = min(leaves, choices.randint(2, 5))
        cuts = [0, *sorted(choices.sample(range(1, leaves), width - 1)), leaves]
        children = [grow(end - start) for start, end in itertools.pairwise(cuts)]
        if width == 4:
            return choices.choice([Sample, Row])(*children)
        if choices.random() < 0.5:
            return tuple(children)
        return dict(zip(choices.sample("abcdefgh", width), children, strict=True))

    return grow(90_000 * scale)


def objects(scale=1):
    """100,000 instances of an ordinary class, with four scalars each."""
    return [Particle(n) for n in range(100_000 * scale)]


def beside_a_cycle(scale=1):
    """100,000 dataclasses, and a list that holds itself."""
    loop = []
    loop.append(loop)
    return {"rows": dataclass_rows(scale), "loop": loop}


def counter(scale=1):
    """A `Counter` of 100,000 words."""
    return collections.Counter({f"word{n}": n % 1000 for n in range(100_000 * scale)})


class Member:
    def __init__(self, number, parent):
        self.number, self.parent, self.children = number, parent, []


def family(scale=1):
    """12,000 ordinary objects that each know their parent and their children."""
    members = [Member(0, None)]
    for number in range(1, 12_000 * scale):
        members.append(Member(number, parent := members[(number - 1) // 4]))
        parent.children.append(members[-1])
    return members[0]


def forest(scale=1):
    """A fitted random forest of 100 small trees."""
    from sklearn.datasets import load_iris
    from sklearn.ensemble import RandomForestClassifier

    return RandomForestClassifier(100 * scale, random_state=0).fit(*load_iris(return_X_y=True))


def frames():
    """5,000 frames of 84 by 84 by 3 bytes: a few sprites that move over a textured background."""
    rng = np.random.default_rng(0)
    background = rng.integers(0, 256, (21, 21, 3), "u1").repeat(4, 0).repeat(4, 1)
    sprites = rng.integers(0, 256, (6, 8, 8, 3), "u1")
    places = np.abs(rng.integers(-2, 3, (5000, 6, 2)).cumsum(0)) % 76
    result = np.repeat(background[None], 5000, 0)
    for frame, corners in zip(result, places, strict=True):
        for sprite, (row, column) in zip(sprites, corners, strict=True):
            frame[row : row + 8, column : column + 8] = sprite
    return result


def datetimes(scale=1):
    """20,000 datetimes."""
    start = datetime.datetime(2000, 1, 1)
    return [start + datetime.timedelta(seconds=n * 4321.5) for n in range(20_000 * scale)]


def dates(scale=1):
    """20,000 dates."""
    return [datetime.date.fromordinal(700_000 + n) for n in range(20_000 * scale)]


def decimals(scale=1):
    """20,000 prices."""
    return [decimal.Decimal(n * 37) / 100 for n in range(20_000 * scale)]


def uuids(scale=1):
    """20,000 random UUIDs."""
    bits = random.Random(0).getrandbits
    return [uuid.UUID(int=bits(128), version=4) for _ in range(20_000 * scale)]


def paths(scale=1):
    """20,000 paths of four parts."""
    return [pathlib.Path(f"/data/part{n % 50}/image{n}.png") for n in range(20_000 * scale)]


Color = enum.Enum("Color", [f"COLOR_{n}" for n in range(10)], module=__name__)


def enum_members(scale=1):
    """100,000 references to the ten members of an enum."""
    return random.Random(0).choices(list(Color), k=100_000 * scale)


def large_integers(scale=1):
    """20,000 integers of 100 bits."""
    return [2**99 + n for n in range(20_000 * scale)]


def set_of_objects(scale=1):
    """A set of 5,000 ordinary objects."""
    return {Particle(n) for n in range(5000 * scale)}


def set_of_frozensets(scale=1):
    """A set of 5,000 edges of a graph, each a frozenset of two numbers."""
    return {frozenset({n, n + 1}) for n in range(5000 * scale)}


def distinct_classes(scale=1):
    """One object each of 1,000 classes."""
    classes = [type(f"Kind{n}", (Particle,), {}) for n in range(1000 * scale)]
    globals().update({cls.__name__: cls for cls in classes})
    return [cls(1) for cls in classes]


def pairs(scale=1):
    """60,000 pairs of an integer and a float."""
    return [(n, n / 3) for n in range(60_000 * scale)]

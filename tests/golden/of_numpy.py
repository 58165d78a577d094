"""What `format-1.pytree` lacks of NumPy and ml_dtypes, and the core's neutral arrays."""

import ml_dtypes
import numpy as np

import pytree_plugins as pt
from corpus import with_attributes
from support import assert_same

BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


def _used(bits):
    generator = np.random.Generator(bits)
    generator.integers(9, size=3, dtype="u4")  # Leaves half of a 64-bit word for the next draw.
    generator.spawn(2)
    return generator


def examples():
    legacy = np.random.RandomState(3)
    legacy.standard_normal()  # Leaves the second of a pair for the next draw.
    grid = np.arange(6, dtype="i2").reshape(2, 3)
    found = {
        "pt.Array": pt.Array("int16", (2, 3), grid.tobytes()),
        "array with attributes": with_attributes(np.ma.array([1, 2], mask=[0, 1]), unit="m"),
        "masked constant": np.ma.masked,
        "matrix": grid.view(np.matrix),
        "record": np.rec.array([(1, 2.5)], "i4,f4")[0],
        "dtypes": [np.dtype(code) for code in [*"?bBhHiIlLqQefdgFDGOT", "S3", ">U2", "V4"]],
        "time dtypes": [np.dtype("M8[s]"), np.dtype("m8[5ms]")],
        "scalars": [np.dtype(code).type(3) for code in "?bBhHiIlLqQefdFD"],
        "longdouble": np.longdouble(1) / 3,
        "clongdouble": np.clongdouble(1 - 2j) / 3,
        "SeedSequence": np.random.SeedSequence(2**70, spawn_key=(1, 2), n_children_spawned=3),
        "RandomState": legacy,
    }
    for name in BIT_GENERATORS:
        found[name] = _used(getattr(np.random, name)(7))
    for name, cls in sorted(vars(ml_dtypes).items()):
        if isinstance(cls, type) and issubclass(cls, np.generic):
            array = np.frombuffer(b"\1" * 2 * np.dtype(cls).itemsize, cls).copy()
            found[f"ml_dtypes.{name}"] = [array, array[0], array.dtype, cls]
    return found


def _observe(value):
    if isinstance(value, np.random.Generator):
        draws = value.integers(2**32, size=700, dtype="u4")
        return type(value.bit_generator), draws, value.spawn(1)[0].random(3)
    if isinstance(value, np.random.RandomState):
        return value.standard_normal(700)
    if isinstance(value, np.random.SeedSequence):
        return value.state, value.spawn(1)[0].generate_state(4)
    if isinstance(value, np.longdouble | np.clongdouble):  # Their padding is arbitrary.
        return value.real.as_integer_ratio(), value.imag.as_integer_ratio()
    if isinstance(value, pt.Array):
        return value.dtype, value.shape, bytes(value.contiguous())
    return value


def check(loaded, example):
    assert type(loaded) is type(example)
    if example is np.ma.masked:
        assert loaded is example
    else:
        assert_same(_observe(loaded), _observe(example))

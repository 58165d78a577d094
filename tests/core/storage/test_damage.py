"""Damage is always noticed, and files of other kinds are recognised."""

import gc
import gzip
import io
import pickle
import random
import re

import numpy as np
import pytest

import pytree_plugins as pt
from corpus import Point
from support import Stream, assert_same, flipped

SMALL = pt.dumps(
    {"p": Point(np.arange(5), "text"), "w": np.ones(20), "e": np.ones(0)}, metadata=[1]
)


def readers(path):
    def from_file(data, read=pt.load, **options):
        path.write_bytes(data)
        return read(path, **options)

    return [
        pt.loads,
        lambda data: pt.load(Stream(data)),
        lambda data: from_file(data, mmap=True),
        lambda data: from_file(data, pt.verify),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("data", [SMALL, pt.dumps(None)])
def test_every_flip_every_cut_and_trailing_bytes_raise(data, path):
    variants = [flipped(data, position, bit) for position in range(len(data)) for bit in range(8)]
    variants += [data[:length] for length in range(1, len(data))] + [data + b"\0", data + data]
    for read in readers(path):
        read(data)
        for variant in variants:
            with pytest.raises(pt.CorruptFileError):
                read(variant)


LARGE = {name: np.full(600_000, n) for n, name in enumerate("abc")} | {"tiny": np.ones(2), "n": 7}


@pytest.mark.slow
def test_300_random_flips_in_a_large_file():
    data, choices = bytearray(pt.dumps(LARGE)), random.Random(0)
    for _ in range(300):
        position, bit = choices.randrange(len(data)), 1 << choices.randrange(8)
        data[position] ^= bit
        with pytest.raises(pt.CorruptFileError):
            pt.loads(data)
        data[position] ^= bit


def test_damage_names_its_path_and_the_rest_can_be_rescued(path):
    data = pt.dumps(LARGE)
    for read in readers(path):
        gc.collect()  # The last error holds a mapping, and Windows writes to no mapped file.
        with pytest.raises(pt.CorruptFileError, match=r"damaged at \['b'\];"):
            read(flipped(data, len(data) // 2))
    for name in ("a", "c", "tiny", "n"):
        assert_same(pt.load(path, select=(name,)), LARGE[name])
    assert (pt.load(path, verify=False)["b"] != 1).sum() == 1
    with pytest.raises(pt.CorruptFileError, match=re.escape(str(path))):
        pt.load(path)


def test_the_arrays_of_one_save_do_not_pass_under_the_document_of_another():
    one, two = (pt.dumps({"step": n, "w": np.full(99, n)}) for n in (1, 2))
    cut = one.index(np.full(99, 1).tobytes())
    with pytest.raises(pt.CorruptFileError):
        pt.loads(one[:cut] + two[cut:])


def written(write, *arguments, **keywords):
    write(file := io.BytesIO(), *arguments, **keywords)
    return file.getvalue()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pickle.dumps({"a": 1}), "a pickle"),
        (pickle.dumps({"a": 1}, 0), "a pickle"),
        (b"\x08" + bytes(7) + b"{}      ", "safetensors.*convert"),
        (written(np.savez, a=np.ones(1)), r"\.npz.*convert"),
        (written(np.save, np.ones(1)), r"\.npy"),
        (gzip.compress(SMALL), "gzip.*decompress"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
        (b"\n<!DOCTYPE html><title>Sign in</title>", "HTML page"),
        (b"", "empty"),
        (bytes(1000), "not a pytree-plugins file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_formats_are_named(data, message, path):
    for read in readers(path):
        with pytest.raises(pt.FormatError, match=message):
            read(data)


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.slow
def test_a_torch_file_is_named(zipped, path):
    torch = pytest.importorskip("torch")
    torch.save({"w": torch.ones(1)}, path, _use_new_zipfile_serialization=zipped)
    with pytest.raises(pt.FormatError, match=r"PyTorch.*convert"):
        pt.load(path)

"""The files of `tests/released`, which every later version must load.

`PYTHONPATH=tests python tests/across_plugins/test_released.py [name ...]` writes those that do not
exist, and never overwrites. A new type goes into a new file.
"""

import importlib
import sys

import numpy as np
import pytest

import forge
import pytree_plugins as pt
from support import ROOT, assert_same

RELEASED = ROOT / "tests/released"
GRID = np.arange(12, dtype="i4").reshape(4, 3)

# The examples of each file, by the library that they need.
LIBRARIES = {
    "stdlib": "collections",
    "numpy": "numpy",
    "objects": "numpy",
    "columns": "numpy",
    "constants": "collections",
    "compressed": "zstandard",
    "differences": "zstandard",
    "torch": "torch",
    "jax": "jax",
    "onnx": "onnx_ir",
    "paddle": "paddle",
    "pandas": "pandas",
    "pyarrow": "pyarrow",
    "scipy": "scipy",
    "sklearn": "sklearn",
    "pydantic": "pydantic",
    "omegaconf": "omegaconf",
    "omegaconf_parts": "omegaconf",
    "more_stdlib": "collections",
    "hints": "typing",
    "everyday": "datetime",
    "more_torch": "torchao",
    "lazy_torch": "torch",
    "nnx": "flax",
}

NOT_MADE = {
    "pathlib.WindowsPath": "exists only on Windows",
    "paddle.CUDAPlace": "needs a GPU",
    "paddle.CUDAPinnedPlace": "needs a GPU",
    "paddle.XPUPlace": "needs an XPU",
    "paddle.CustomPlace": "needs a custom device",
}

pytestmark = pytest.mark.filterwarnings("ignore:.*(beta|prototype|experimental)")


def golden(name):
    pytest.importorskip(LIBRARIES[name])
    return importlib.import_module(f"golden.of_{name}")


def types_in(data):
    split = forge.split_compressed if "compressed" in forge.marker(data)[2] else forge.split
    return split(data)[0]["types"]


def trust_of(module):
    return getattr(module, "TRUST", ())


@pytest.mark.parametrize("name", LIBRARIES)
def test_a_file_holds_todays_examples(name):
    if name == "numpy" and np.__version__.startswith("1."):
        with pytest.raises(pt.UnknownTypeError, match="StringDType"):
            pt.load(RELEASED / "numpy-1.pytree")
        return
    module, path = golden(name), RELEASED / f"{name}-1.pytree"
    examples = module.examples()
    # A newer library may have more dtypes than the file, so the file's names are what is compared.
    names = pt.inspect(path).metadata["names"]
    like = {key: examples[key] if key == "omitted" else ... for key in names}
    stored = pt.load(path, like=like if "omitted" in names else None, trust=trust_of(module))
    assert names and list(stored) == names
    for key, loaded in stored.items():
        try:
            module.check(loaded, examples[key])
        except AssertionError as error:
            error.add_note(f"in the entry {key!r}")
            raise


def test_an_omitted_function_is_a_placeholder():
    config = pt.load(RELEASED / "stdlib-1.pytree", unknown="keep")["omitted"]
    function, number = config.layers
    assert (config.rate, function.kind, number) == (0.5, "omitted", 3)
    assert "abs" in function.type_name


def test_the_sharded_checkpoint():
    pt.verify(RELEASED / "sharded-1")
    assert_same(pt.load(RELEASED / "sharded-1"), {"model": {"w": GRID}, 0: (1,)})
    assert pt.inspect(RELEASED / "sharded-1").metadata == {"step": 1}
    assert_same(pt.load(RELEASED / "shard_tables-1"), np.arange(16).reshape(4, 4))
    with pt.ShardedDirectory(RELEASED / "rank_copies-1") as store:
        second = store.read(store.index().of_rank(1), (0, 0), GRID.shape)
    assert bytes(second.span()) == (GRID + 1).tobytes()


def test_the_incremental_step():
    run = pt.Checkpoints(RELEASED / "segment_files-1")
    pt.verify(run.path(1))
    assert_same(run.load(), {"large": np.zeros(1 << 16), "small": GRID})


@pytest.mark.parametrize(
    ("plugin", "library"),
    [
        (plugin.name, plugin.name if plugin.group.endswith("on_demand") else "collections")
        for plugin in pt.Registry().plugins()
        if plugin.distribution == "pytree-plugins"
    ],
)
def test_every_declared_name_is_in_a_file(plugin, library):
    pytest.importorskip(library)
    (info,) = (info for info in pt.Registry().plugins(load=True) if info.name == plugin)
    assert info.declarations, info.error
    declared = {
        d.serialized_type_name
        for d in info.declarations
        if not isinstance(d, pt.Refusal | pt.Trust | pt.Allowlist | pt.Constants)
    }
    stored = {
        type_["name"]
        for path in RELEASED.rglob("*.pytree")
        for type_ in types_in(path.read_bytes())
    }
    assert sorted(declared - stored) == sorted(declared & NOT_MADE.keys())


def write_sharded(path):
    store, shards = pt.ShardedDirectory(path), []
    for rank, (top, bottom, order) in enumerate([(0, 1, "C"), (1, 4, "F")]):
        box = np.array(GRID[top:bottom], order=order)
        shards.append(pt.Shard(store.write_shards(rank, {"w": box}), "w", (top, 0), box.shape))
    array = pt.ShardedArray("int32", GRID.shape, tuple(shards), "numpy")
    store.commit({"model": {"w": array}, 0: (1,)}, metadata={"step": 1})


def write_shard_tables(path):
    store, cells = pt.ShardedDirectory(path), dict(enumerate(np.arange(16).reshape(16, 1, 1)))
    file = store.write_shards(0, cells)
    shards = tuple(pt.Shard(file, n, divmod(n, 4), (1, 1)) for n in cells)
    store.commit(pt.ShardedArray("int64", (4, 4), shards, "numpy"))


def write_rank_copies(path):
    store = pt.ShardedDirectory(path)
    files = [store.write_shards(rank, {0: GRID + rank}) for rank in range(2)]
    copies = tuple(pt.Shard(file, 0, (0, 0), GRID.shape) for file in files)
    store.commit(pt.ShardedArray("int32", GRID.shape, copies[:1], "numpy", rank_copies=copies))


def write_segment_files(path):
    run = pt.Checkpoints(path, incremental=True, compress=True)  # So that the file is small.
    run.save(1, {"large": np.zeros(1 << 16), "small": GRID})


DIRECTORIES = {
    "segment_files": write_segment_files,
    "sharded": write_sharded,
    "shard_tables": write_shard_tables,
    "rank_copies": write_rank_copies,
}


def write_missing(names):
    for name in names:
        path = RELEASED / (f"{name}-1" if name in DIRECTORIES else f"{name}-1.pytree")
        if path.exists():
            continue
        if name in DIRECTORIES:
            DIRECTORIES[name](path)
        else:
            examples, trust = golden(name).examples(), trust_of(golden(name))
            pt.save(
                examples,
                path,
                omit=lambda v: v is abs,
                trust=trust,
                metadata={"names": list(examples)},
                **getattr(golden(name), "OPTIONS", {}),
            )
        print("wrote", path.relative_to(ROOT))


if __name__ == "__main__":
    write_missing(sys.argv[1:] or [*LIBRARIES, *DIRECTORIES])

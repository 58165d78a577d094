"""`compress=True`."""

import io
import os
import struct
import subprocess
import sys
import threading

import ml_dtypes
import numpy as np
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

import forge
import pytree_plugins as pt
from corpus import TREES, Point
from pytree_plugins._cli.main import main
from pytree_plugins._storage.compression import Compressor
from support import BLOCK, Counting, Stream, assert_same, flipped, run_python

RANDOM = np.random.default_rng(0)
WEIGHTS = RANDOM.normal(0, 0.02, (3000, 1024)).astype("f4")
SMALL = {"w": WEIGHTS[0, :200].copy(), "zeros": np.zeros(99), "names": ["a long name"] * 40}


def packed(tree, **options):
    return pt.dumps(tree, compress=True, **options)


@pytest.mark.parametrize("name", TREES)
def test_the_corpus(name):
    assert_same(pt.loads(packed(TREES[name])), TREES[name])


@pytest.mark.parametrize(
    ("array", "most"),
    [
        (WEIGHTS, 0.84),
        (WEIGHTS.astype(ml_dtypes.bfloat16), 0.67),
        (WEIGHTS.astype("f2"), 0.88),
        (WEIGHTS.view("c8"), 0.84),
        (np.arange(1_000_000), 0.01),
        (np.tile(WEIGHTS[0], 2000), 0.01),
        (np.frombuffer(RANDOM.bytes(3 * BLOCK + 1), "u1"), 1.002),
        (np.frombuffer(RANDOM.bytes(3 * BLOCK), "f4"), 1.002),
    ],
)
def test_sizes_and_every_bit(array, most):
    data = packed(array)
    assert len(data) <= most * array.nbytes
    assert_same(pt.loads(data), array)
    assert data == packed(array.copy())


def test_it_is_off_by_default_and_the_document_shrinks_too():
    tree = [Point(n % 7, [f"text number {n}"]) for n in range(5000)]
    assert forge.marker(pt.dumps(tree))[2] == ["columns"]
    assert forge.marker(packed(tree))[2] == ["columns", "compressed"]
    assert len(packed(tree)) < len(pt.dumps(tree)) / 5
    assert pt.loads(packed(tree)) == tree


def test_a_reader_written_from_the_specification():
    tree = {**SMALL, "large": WEIGHTS, "noise": np.frombuffer(RANDOM.bytes(70_000), "u1")}
    document, blocks = forge.split_compressed(data := packed(tree))
    segments = forge.expanded(document, blocks)
    assert (document, segments) == forge.split(pt.dumps(tree))
    assert_same(pt.loads(forge.join_compressed(document, blocks)), pt.loads(data))


def test_parts_read_only_their_blocks():
    file = Counting(packed({"first": WEIGHTS, "second": WEIGHTS + 1, "small": np.ones(3)}))
    assert pt.load(file, select="small").tolist() == [1, 1, 1]
    assert file.count < 10_000
    file.seek(0)
    with pt.Reader(file) as reader:
        assert_same(reader.array("second")[1000:1010], WEIGHTS[1000:1010] + 1)
    assert file.count < BLOCK


def test_mmap_streams_in_place_and_progress(path):
    reports = []
    pt.save({"w": WEIGHTS}, path, compress=True, progress=lambda *r: reports.append(r))
    assert reports == sorted(reports)
    assert reports[-1][0] == reports[-1][1] >= WEIGHTS.nbytes
    assert path.read_bytes() == packed({"w": WEIGHTS})
    mapped = pt.load(path, mmap=True, verify=False)["w"]
    assert_same(mapped, WEIGHTS)
    assert mapped.flags.writeable
    assert_same(pt.load(Stream(path.read_bytes()))["w"], WEIGHTS)
    assert_same(pt.load_into({"w": np.zeros_like(WEIGHTS)}, path)["w"], WEIGHTS)


def test_through_a_real_pipe():
    save = "import sys, numpy, pytree_plugins as pt; pt.save(numpy.arange(10**6), sys.stdout.buffer, compress=True)"  # noqa: E501
    with subprocess.Popen([sys.executable, "-c", save], stdout=subprocess.PIPE) as writer:
        assert_same(pt.load(writer.stdout), np.arange(10**6))


def test_every_call_that_saves(tmp_path):
    tree = {"w": np.zeros(100_000)}
    pt.save_async(tree, tmp_path / "background", compress=True).result()
    with pt.Checkpoints(tmp_path / "steps", compress=True) as steps:
        steps.save(1, tree)
        steps.save_async(2, tree)
    store = pt.ShardedDirectory(tmp_path / "sharded", compress=True)
    shard = pt.Shard(store.write_shards(0, tree), "w", (0,), (100_000,))
    store.commit({"w": pt.ShardedArray("float64", (100_000,), (shard,), "numpy")})
    pt.save(tree, tmp_path / "plain")
    assert (
        main(["convert", "--compress", str(tmp_path / "plain"), str(tmp_path / "converted.pytree")])
        == 0
    )
    (tmp_path / "plain").unlink()
    files = [file for file in tmp_path.rglob("*") if file.is_file() and file.suffix != ".json"]
    assert len(files) == 6
    assert all(file.stat().st_size < 2000 for file in files)
    for source in ("background", "steps/step-00000002.pytree", "sharded", "converted.pytree"):
        assert_same(pt.load(tmp_path / source), tree)


def test_a_background_save_compresses_after_its_pause(path, monkeypatch):
    threads, compress = set(), Compressor.compress
    monkeypatch.setattr(
        Compressor, "compress", lambda *a: threads.add(threading.get_ident()) or compress(*a)
    )
    pt.save_async(SMALL, path, compress=True).result()
    assert threads and threading.get_ident() not in threads


def test_show_gives_both_sizes(path, capsys):
    pt.save(np.zeros(1_000_000), path, compress=True)
    assert main(["show", str(path)]) == 0
    assert "compressed from 8.0 MB" in capsys.readouterr().out
    assert pt.inspect(io.BytesIO(pt.dumps(1))).uncompressed_bytes is None


def test_each_flipped_bit_and_each_cut_is_noticed_before_anything_is_expanded(monkeypatch):
    data = packed(SMALL)
    monkeypatch.setattr(Compressor, "expand", lambda *_: pytest.fail("damaged bytes were expanded"))
    flips = (flipped(data, n, n % 8) for n in range(len(data)))
    for damaged in (*flips, *(data[:n] for n in range(1, len(data))), data + b"\0", data + data):
        with pytest.raises(pt.CorruptFileError):
            pt.loads(damaged, verify=False)


def test_damage_is_named_and_the_rest_can_be_rescued():
    data = packed({"first": WEIGHTS, "second": WEIGHTS + 1})
    damaged = flipped(data, len(data) - 5000)
    for read in (pt.load, pt.verify):
        with pytest.raises(pt.CorruptFileError, match=r"damaged at \['second'\];"):
            read(io.BytesIO(damaged))
    assert_same(pt.loads(damaged, select="first"), WEIGHTS)


def test_a_save_refuses_what_would_expand_too_far(path):
    limits = pt.Limits(max_expansion_bytes=1 << 20)
    pt.save(WEIGHTS, path, compress=True, limits=limits)
    for tree in (np.zeros(1_000_000), "a" * 3_000_000):
        with pytest.raises(pt.LimitError, match="max_expansion_bytes"):
            pt.save(tree, path, compress=True, limits=limits)
        with pytest.raises(pt.LimitError, match="max_expansion_bytes"):
            pt.loads(packed(tree), limits=limits)
    assert_same(pt.load(path, limits=limits), WEIGHTS)


def zeros_file(blocks, block):
    document, _ = forge.split(pt.dumps(np.zeros(1, "u1")))
    document["buffers"], document["layouts"][0][3] = [[blocks * BLOCK]], [blocks * BLOCK]
    return forge.join_compressed(document, [block] * blocks)


def one_plane(frame):
    return struct.pack(">BBI", 1, 0, len(frame)) + frame


@pytest.mark.slow
def test_bombs_get_a_quick_refusal_under_a_memory_cap(tmp_path):
    honest, vast = zstandard.compress(bytes(BLOCK)), zstandard.compress(bytes(1 << 29))
    unsized = zstandard.ZstdCompressor(write_content_size=False).compress(bytes(1 << 29))
    assert pt.loads(zeros_file(2, one_plane(honest))).sum() == 0
    lying = vast.replace(struct.pack("<I", 1 << 29), struct.pack("<I", BLOCK), 1)
    files = [zeros_file(20_000, one_plane(honest))]
    files += [zeros_file(1, one_plane(frame)) for frame in (vast, unsized, lying)]
    files += [forge.join_compressed(frame, []) for frame in (vast, unsized, lying)]
    for number, data in enumerate(files):
        (tmp_path / str(number)).write_bytes(data)
    code = """
        import io, pathlib, resource, time, numpy, zstandard
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (400 << 20),) * 2)
        for path in pathlib.Path(sys.argv[1]).iterdir():
            for read in (pt.load, pt.verify):
                started = time.process_time()
                try:
                    read(path)
                except (pt.LimitError, pt.CorruptFileError):
                    assert time.process_time() - started < 2
                else:
                    sys.exit(f"{path} was read")
    """
    run_python(code, tmp_path)


@settings(max_examples=500)
@given(st.randoms(use_true_random=False))
def test_a_forged_map_or_block_gives_only_our_errors(choices):
    document, blocks = forge.split_compressed(packed([SMALL, np.arange(20_000.0)]))
    data = forge.join_compressed(document, *forge.mutated_blocks(blocks, choices))
    for read in (pt.load, pt.verify):
        try:
            read(io.BytesIO(data))
        except pt.CorruptFileError as error:
            assert (
                "invalid" in str(error) or "map of blocks" in str(error) or "damaged" in str(error)
            )


def test_an_error_names_the_extra(path):
    pt.save(SMALL, path, compress=True)
    code = """
        sys.modules["zstandard"] = None
        for call in (lambda: pt.load(sys.argv[1]), lambda: pt.save(1, sys.argv[1], compress=True)):
            try:
                call()
            except ImportError as error:
                print(error)
    """
    assert run_python(code, path).stdout.count("the extra `compress`") == 2
    assert_same(pt.load(path), SMALL)


@pytest.mark.slow
def test_memory_stays_within_64_mib_on_two_cores(path):
    code = """
        import os, numpy as np, zstandard
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
        def mib(field):
            return int(open("/proc/self/status").read().partition(field)[2].split()[0]) >> 10
        def growth(call):
            open("/proc/self/clear_refs", "w").write("5")
            before, _ = mib("VmRSS:"), call()
            return mib("VmHWM:") - before
        tree = [np.random.default_rng(n).random(1 << 24, "f4") for n in range(4)]
        assert growth(lambda: pt.save(tree, sys.argv[1], compress=True)) < 64
        assert growth(lambda: pt.load(sys.argv[1])) < 256 + 64
    """
    run_python(code, path)
    assert os.path.getsize(path) < 0.9 * (256 << 20)

"""URLs, against a real S3 server on loopback."""

import json
import threading
import uuid

import fsspec
import numpy as np
import pytest

import pytree_plugins as pt
from rollbacks import check_racing_writers, check_rollback
from servers import free_ports, program, running
from support import assert_same, command, run_python

TREE = {"a": np.arange(3_000_000), "b": np.ones(500_000), "c": np.arange(3_000_000), "n": (1,)}
KEYS = {"accessKey": "testing", "secretKey": "testing-secret"}
SERVICES = ["master", "volume", "filer", "s3"]


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    """Start SeaweedFS, and return the storage options for it."""
    import s3fs

    weed = program("weed", "SeaweedFS, from conda-forge")
    folder = tmp_path_factory.mktemp("weed")
    identity = {
        "name": "tests",
        "credentials": [KEYS],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    flags = [f"-{service}.port{kind}" for service in SERVICES for kind in ("", ".grpc")]
    ports = dict(zip(flags, free_ports(len(flags)), strict=True))
    arguments = [weed, "server", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
    arguments += ["-dir=.", "-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-volume.max=50"]
    arguments += ["-master.volumeSizeLimitMB=500", "-volume.minFreeSpace=0"]
    arguments += ["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]
    arguments += [f"{flag}={port}" for flag, port in ports.items()]
    options = {
        "key": KEYS["accessKey"],
        "secret": KEYS["secretKey"],
        "endpoint_url": f"http://127.0.0.1:{ports['-s3.port']}",
        "client_kwargs": {"region_name": "us-east-1"},
    }

    def make_bucket():
        store = s3fs.S3FileSystem(**options)
        store.makedirs("bucket", exist_ok=True)
        store.pipe("bucket/ready", b"yes")

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("NO_PROXY", "127.0.0.1,localhost")
        with running(arguments, folder, ports["-s3.port"], make_bucket):
            yield options


@pytest.fixture
def url(s3):
    return f"s3://bucket/{uuid.uuid4().hex}/state"


@pytest.fixture
def store(s3):
    return fsspec.filesystem("s3", **s3)


def test_save_load_inspect_and_verify(s3, url, store):
    with pytest.raises(FileNotFoundError, match=url):
        pt.load(url, storage_options=s3)
    pt.save_async("small", url, storage_options=s3).result()
    assert pt.load(url, storage_options=s3) == "small"
    pt.save(TREE, url, metadata="m", storage_options=s3)
    assert store.cat(url) == pt.dumps(TREE, metadata="m")
    assert_same(pt.load(url, storage_options=s3, mmap=True), TREE)
    assert pt.inspect(url, storage_options=s3).metadata == "m"
    pt.verify(url, storage_options=s3)
    store.pipe(url, (data := store.cat(url))[:-999] + b"?" + data[-998:])
    with pytest.raises(pt.CorruptFileError, match=r"s3://.*\['c'\]"):
        pt.verify(url, storage_options=s3)


def test_only_the_needed_ranges_are_fetched_and_neighbours_together(s3, url, store, monkeypatch):
    tree = {"layers": [np.ones(10_000) * n for n in range(80)], **TREE}
    pt.save(tree, url, storage_options=s3)
    sizes, fetch = [], store.cat_file
    monkeypatch.setattr(
        store, "cat_file", lambda *a, **k: sizes.append(len(d := fetch(*a, **k))) or d
    )
    pt.inspect(url, storage_options=s3)
    assert sizes == [65536]
    for key, most_bytes in [("b", 4_100_000), ("layers", 6_700_000)]:
        sizes.clear()
        assert_same(pt.load(url, select=(key,), storage_options=s3), tree[key])
        assert len(sizes) == 3  # The document, the arrays, the checksums.
        assert sum(sizes) < most_bytes


@pytest.mark.parametrize("stop", ["raise KeyboardInterrupt", "1 / 0", "os.kill(os.getpid(), 9)"])
@pytest.mark.parametrize("after", [0, 20_000_000])
def test_a_failed_or_killed_upload_leaves_the_old_object(s3, url, store, stop, after):
    pt.save("old", url, storage_options=s3)
    code = f"""
        import json, os, numpy as np
        def progress(done, total):
            if done > {after}:
                print("stopping", flush=True)
                {stop}
        options = json.loads(sys.argv[2])
        pt.save(np.ones(4_000_000), sys.argv[1], progress=progress, storage_options=options)
    """
    assert run_python(code, url, json.dumps(s3), check=False).stdout == "stopping\n"
    assert pt.load(url, storage_options=s3) == "old"
    unfinished = [upload["Key"] for upload in store.list_multipart_uploads("bucket")]
    assert "kill" in stop or not any(url.endswith(key) for key in unfinished)


def test_transfers_stream_in_bounded_memory(s3, url):
    code = """
        import json, numpy as np
        from support import peak_growth
        url, options = sys.argv[1], {"storage_options": json.loads(sys.argv[2])}
        pt.save(np.ones(1), url, **options)
        tree = np.ones(300 << 20, "u1")
        print(peak_growth(lambda: pt.save(tree, url, **options)))
        print(peak_growth(lambda: pt.load(url, **options)) - tree.nbytes)
    """
    growths = list(map(int, run_python(code, url, json.dumps(s3)).stdout.split()))
    # An upload's buffers take 85 to 110 MiB, depending on the threads' timing. A transfer that did
    # not stream would take a further 300 MiB.
    assert max(growths) < 150 << 20


def test_checkpoints_and_a_sharded_directory(s3, url, store):
    checkpoints = pt.Checkpoints(url, keep=2, best="loss", storage_options=s3)
    assert checkpoints.steps() == []
    for step in range(5):
        checkpoints.save_async(step, step, metadata={"loss": step})
    assert (checkpoints.steps(), checkpoints.load()) == ([0, 3, 4], 4)
    store.pipe(f"{url}/step-00000004.pytree", b"")
    with pytest.warns(UserWarning, match="step 4 is damaged"):
        assert checkpoints.load() == 3
    sharded = pt.ShardedDirectory(f"{url}-sharded/", storage_options=s3)
    shards = [pt.Shard(sharded.write_shards(n, {0: np.array([n])}), 0, (n,), (1,)) for n in (0, 1)]
    sharded.commit(pt.ShardedArray("int64", (2,), tuple(shards), "numpy"))
    assert pt.load(f"{url}-sharded", storage_options=s3).tolist() == [0, 1]


def test_the_command(s3, url, path):
    pt.save({"w": np.ones(3)}, path)
    options = ["--storage-options", json.dumps(s3)]
    command("convert", path, f"{url}.npz", *options)
    command("convert", f"{url}.npz", url, "--to", "pytree", *options)
    assert "float64[3]" in command("show", url, *options).stdout
    assert "intact" in command("verify", url, *options).stdout
    assert command("diff", url, path, *options).stdout == ""
    wrong = json.dumps(s3 | {"secret": "wrong"})
    assert len(command("show", url, "--storage-options", wrong, status=2).stderr.splitlines()) == 1


@pytest.mark.parametrize(
    "save", ["pt.save_async(tree, url, **options)", "steps.save_async(1, tree)"]
)
def test_a_script_that_ends_on_a_background_save(s3, url, save):
    code = f"""
        import json, time, numpy as np
        url, tree = sys.argv[1] + "/step-00000001.pytree", np.ones(3_000_000)
        slowly = lambda *_: time.sleep(0.05)
        options = dict(storage_options=json.loads(sys.argv[2]), progress=slowly)
        steps = pt.Checkpoints(sys.argv[1], **options)
        {save}
    """
    by_name = s3 | {"endpoint_url": s3["endpoint_url"].replace("127.0.0.1", "localhost")}
    assert run_python(code, url, json.dumps(by_name)).stderr == ""
    assert pt.Checkpoints(url, storage_options=s3).load().sum() == 3_000_000


def test_parts_are_even_and_nothing_is_left_behind(s3, url, store, monkeypatch):
    sizes, call = [], store.call_s3

    def spy(method, *arguments, **options):
        if method == "upload_part":
            sizes.append(len(options["Body"]))
        return call(method, *arguments, **options)

    monkeypatch.setattr(store, "call_s3", spy)
    pt.save([np.ones(size, "u1") for size in (7_000_001, 99, 19_000_000)], url, storage_options=s3)
    assert sorted(sizes)[1:] == [8 << 20] * 3
    assert not store.transaction.files


def test_steps_after_a_fork(s3, url):
    code = """
        import json, os
        steps = pt.Checkpoints(sys.argv[1], storage_options=json.loads(sys.argv[2]))
        steps.save(1, "parent")
        if not (child := os.fork()):
            steps.save_async(2, steps.load() + " and child").result()
            os._exit(0)
        print(os.waitpid(child, 0)[1], steps.load())
    """
    assert run_python(code, url, json.dumps(s3), timeout=60).stdout == "0 parent and child\n"


def test_a_universal_path_brings_its_options(s3, url):
    from upath import UPath

    pt.save(1, UPath(url, **s3) / "x")
    assert pt.load(f"{url}/x", storage_options=s3) == 1


@pytest.mark.parametrize(("module", "extra"), [("fsspec", "s3"), ("s3fs", "s3")])
def test_a_missing_extra_is_named(module, extra):
    code = f"sys.modules[{module!r}] = None; pt.load('s3://bucket/key')"
    assert f"need the extra pytree-plugins[{extra}]" in run_python(code, check=False).stderr


def test_a_rollback(s3, url):
    check_rollback(url, storage_options=s3)


def test_a_rollback_whose_copy_fails_leaves_the_run_as_it_was(s3, url, store, monkeypatch):
    steps = pt.Checkpoints(url, storage_options=s3)
    for step in (1, 2, 3):
        steps.save(step, step)
    before, copy, allowed = store.find(url), store.cp_file, iter([True, False])
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(store, "cp_file", lambda *paths: 1 / next(allowed) and copy(*paths))
        steps.rewind(1)
    store.invalidate_cache()
    assert (store.find(url), steps.steps()) == (before, [1, 2, 3])
    steps.rewind(1)
    aside = pt.Checkpoints(f"{url}/set-aside-001", storage_options=s3)
    assert (steps.load(), aside.load(2), aside.load(3)) == (1, 2, 3)


def test_a_huge_step_is_copied_in_few_enough_parts(s3, url, store, monkeypatch):
    """The step only claims to have 4 TiB, and s3fs's requests for its parts are counted."""
    steps, ranges = pt.Checkpoints(url, storage_options=s3), []
    steps.save(1, 1)
    info, call, size = store._info, store._call_s3, 4 << 40

    async def huge(path, *arguments, **options):
        return {"size": size} if "step-" in path else await info(path, *arguments, **options)

    async def count_parts(method, *arguments, **options):
        if method == "upload_part_copy":
            ranges.append(options["CopySourceRange"])
            return {"CopyPartResult": {"ETag": ""}}
        if "step-" not in options.get("Key", ""):
            return await call(method, *arguments, **options)
        return {"UploadId": ""}

    monkeypatch.setattr(store, "_info", huge)
    monkeypatch.setattr(store, "_call_s3", count_parts)
    steps.rewind(0)
    assert len(ranges) <= 10_000 and ranges[-1].endswith(f"-{size - 1}")


def test_processes_that_race_for_every_step(s3, url, store):
    check_racing_writers(url, storage_options=s3)
    store.invalidate_cache()
    assert len(store.find(url)) == 2  # The policy, and one step.


def test_several_parts_are_sent_at_once(s3, url, store, monkeypatch):
    meeting, call = threading.Barrier(4, timeout=60), store.call_s3

    def spy(method, *arguments, **options):
        if method == "upload_part" and options["PartNumber"] <= 4:
            meeting.wait()
        return call(method, *arguments, **options)

    monkeypatch.setattr(store, "call_s3", spy)
    pt.save(array := np.arange(7_000_000), url, storage_options=s3)
    assert_same(pt.load(url, storage_options=s3), array)


def test_an_object_replaced_by_a_smaller_one_during_a_load(s3, url):
    pt.save(TREE, url, storage_options=s3)
    with pt.Reader(url, storage_options=s3) as reader:
        pt.save(1, url, storage_options=s3)
        with pytest.raises(pt.CorruptFileError):
            reader.load()


def test_shards_are_exported_over_earlier_ones_and_opened(s3, url):
    folder, options = url.rpartition("/")[0] + "/model", {"storage_options": s3}
    for value in (1, 2):
        arrays = {name: np.full(100, value) for name in "abc"}
        pt.export_tree(arrays, f"{folder}/model.safetensors", max_shard_size=800, **options)
        with pt.open_tree(folder, **options) as tree:
            assert_same({name: lazy[...] for name, lazy in tree.items()}, arrays)
    pt.convert(folder, f"{folder}/model.safetensors", **options)
    names = fsspec.filesystem("s3", **s3, skip_instance_cache=True).find(folder)
    assert [name.rpartition("/")[2] for name in names] == ["model.safetensors"]

"""No failure in a save costs the file that was there."""

import errno
import gzip
import io
import os
import random
import signal
import stat
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import pytree_plugins as pt
from support import assert_same, run_python

WRITER = """
import itertools, signal, sys, numpy as np, pytree_plugins as pt
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits none.
for n in itertools.count(int(sys.argv[2])):
    pt.save({"n": n, "w": np.full(1_000_000, n)}, sys.argv[1], fsync=n % 2)
    print(flush=True)
"""


def start_writer(path, first=0):
    command = [sys.executable, "-c", WRITER, path, str(first)]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    process.stdout.readline()
    return process


def is_whole(path):
    tree = pt.load(path)
    return (tree["w"] == tree["n"]).all()


@pytest.mark.slow
def test_a_writer_killed_at_random_moments(path):
    moments = random.Random(0)
    for _ in range(30):
        with start_writer(path) as writer:
            time.sleep(moments.random() * 0.05)
            writer.kill()
        assert is_whole(path)
    assert len(os.listdir(path.parent)) > 1, "no kill landed inside a write"


@pytest.mark.slow
def test_ctrl_c_leaves_the_old_file_and_no_temp_file(path):
    moments = random.Random(1)
    for _ in range(8):
        with start_writer(path) as writer:
            time.sleep(moments.random() * 0.05)
            writer.send_signal(signal.SIGINT)
            try:
                assert writer.wait(60) == -signal.SIGINT
            finally:
                writer.kill()
        assert is_whole(path)
        assert os.listdir(path.parent) == [path.name]


def test_two_writers_and_a_reader_on_one_path(path):
    writers, seen = [start_writer(path, first) for first in (0, 10**6)], set()
    try:
        deadline = time.monotonic() + 60
        while len(seen) < 20 or not min(seen) < 10**6 <= max(seen):
            tree = pt.load(path)
            assert (tree["w"] == tree["n"]).all()
            assert time.monotonic() < deadline
            seen.add(tree["n"])
        assert [writer.poll() for writer in writers] == [None, None]
    finally:
        for writer in writers:
            writer.kill()
            writer.communicate()


@pytest.mark.parametrize("room", [10, 3_000_000, 8_004_100])
@pytest.mark.posix
def test_a_full_disk(path, room):
    pt.save("old", path)
    code = f"""
        import resource, numpy as np
        tree = np.ones(1_000_000)
        pt.dumps(tree)
        resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))
        try:
            pt.save(tree, sys.argv[1])
        except OSError as error:
            print(error.errno, error.filename)
    """
    assert run_python(code, path).stdout == f"{errno.EFBIG} {path}\n"
    assert (pt.load(path), os.listdir(path.parent)) == ("old", [path.name])


def test_an_unsaveable_tree_leaves_the_old_file(path):
    pt.save({"v": 1}, path)
    with pytest.raises(pt.UnsupportedTypeError):
        pt.save({"v": object()}, path)
    assert (pt.load(path), os.listdir(path.parent)) == ({"v": 1}, [path.name])


@pytest.mark.parametrize("fsync", [True, False])
def test_the_order_of_syncs_and_the_rename(tmp_path, monkeypatch, fsync):
    events, replace = [], os.replace
    monkeypatch.setattr(os, "fsync", lambda fd: events.append(os.fstat(fd).st_ino))
    monkeypatch.setattr(os, "replace", lambda *paths: (events.append("rename"), replace(*paths)))
    pt.save(1, path := tmp_path / "new" / "file", fsync=fsync)
    file, *folders = (place.stat().st_ino for place in (path, path.parent, tmp_path))
    folders = [] if sys.platform == "win32" else folders
    assert events == ([file, "rename", *folders] if fsync else ["rename"])


@pytest.mark.posix
def test_umask_mode_and_symlinks(tmp_path, path):
    run_python("import os; os.umask(0o022); pt.save(1, sys.argv[1])", path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o644
    path.chmod(0o640)
    (link := tmp_path / "link").symlink_to(path.name)
    pt.save(2, link)
    assert (link.is_symlink(), pt.load(path), stat.S_IMODE(path.stat().st_mode)) == (True, 2, 0o640)
    path.unlink()
    pt.save(3, link)
    assert pt.load(path) == 3


ONLY_POSIX_NAMES = [pytest.param(name, marks=pytest.mark.posix) for name in ("a::b [1]*", "\udc80")]


@pytest.mark.parametrize("name", ["a/b/no-suffix", "x.pt", "é" * 127, *ONLY_POSIX_NAMES])
def test_any_name_under_the_home_directory(tmp_path, monkeypatch, name):
    monkeypatch.setenv("USERPROFILE" if sys.platform == "win32" else "HOME", str(tmp_path))
    pt.save(1, f"~/{name}")
    assert pt.load(tmp_path / name) == pt.load(f"~/{name}") == 1


def test_errors_of_the_system_name_the_users_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    for operation, name, error in [
        (pt.load, "missing", FileNotFoundError),
        (lambda target: pt.save(1, target), "file/below", (NotADirectoryError, FileExistsError)),
        (lambda target: pt.save(1, target), ".", IsADirectoryError),
    ]:
        with pytest.raises(error) as caught:
            operation(name)
        assert str(caught.value).endswith(f": {name!r}")


TREE = {"large": np.arange(1_000_000), "small": np.arange(3), "last": np.ones(20_000)}


@pytest.mark.parametrize("select", [(), ("last",)])
@pytest.mark.posix
def test_a_fifo_is_written_and_read_in_one_pass(path, select):
    os.mkfifo(path)
    writer = threading.Thread(target=pt.save, args=(TREE, path))
    writer.start()
    assert_same(pt.load(path, select=select, mmap=True), TREE["last"] if select else TREE)
    writer.join()
    assert stat.S_ISFIFO(path.stat().st_mode)


def test_a_device_is_not_replaced():
    pt.save(TREE, os.devnull)
    assert stat.S_ISCHR(os.stat(os.devnull).st_mode)


class Trickle(io.RawIOBase):
    """A stream that moves a few bytes at a time, and cannot seek."""

    def __init__(self, data=b""):
        self.inner, self.sizes = io.BytesIO(data), random.Random(0)

    def write(self, data):
        return self.inner.write(data[: self.sizes.choice([1, 7, 70_000])])

    def readinto(self, buffer):
        return self.inner.readinto(buffer[: self.sizes.choice([1, 7, 70_000])])


@pytest.mark.parametrize("tree", [TREE, None, np.ones(1)])
def test_streams_that_read_and_write_short(tree):
    pt.save(tree, target := Trickle())
    assert target.inner.getvalue() == pt.dumps(tree)
    assert_same(pt.load(Trickle(pt.dumps(tree))), tree)


def test_file_objects_of_other_kinds(path):
    with gzip.open(path, "wb", compresslevel=1) as file:
        pt.save(TREE, file)
    with gzip.open(path) as file:
        assert_same(pt.load(file), TREE)
    with path.open("w+b") as file:
        file.write(b"prefix")
        pt.save(TREE, file)
        file.seek(6)
        assert_same(pt.load(file), TREE)
    with path.open("w") as file, pytest.raises(TypeError, match="text mode"):
        pt.save(1, file)
    with pytest.raises(TypeError, match="use loads"):
        pt.load(pt.dumps(1))


@pytest.mark.posix
def test_standard_output_that_is_a_file_is_not_replaced(path):
    path.write_bytes(b"log")
    with path.open("ab") as log:
        code = "import pytree_plugins as pt; pt.save(1, '/dev/stdout')"
        subprocess.run([sys.executable, "-c", code], stdout=log, check=True)
    assert path.read_bytes() == b"log" + pt.dumps(1)

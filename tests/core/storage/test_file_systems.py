"""Local file systems that are not ext4, and streams that are not plain files."""

import builtins
import bz2
import errno
import gzip
import io
import lzma
import os
import random
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import pytree_plugins as pt
from support import assert_same

fcntl = pytest.importorskip("fcntl")


def test_a_write_that_fails_only_at_close_leaves_the_old_file(path, monkeypatch):
    class FailsAtClose(io.BufferedWriter):
        def close(self):
            if not self.closed:
                super().close()
                raise OSError(errno.EDQUOT, "Disk quota exceeded")

    def open_(name, mode, *arguments, **options):
        return FailsAtClose(io.FileIO(name, mode, opener=options.get("opener")))

    pt.save("old", path)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="quota"):
        patch.setattr(builtins, "open", open_)
        pt.save("new", path)
    assert (pt.load(path), os.listdir(path.parent)) == ("old", [path.name])


def test_a_closed_temp_file_is_not_taken_for_abandoned(tmp_path, monkeypatch):
    replace = os.replace

    def tidy_then_replace(*paths):
        monkeypatch.undo()
        pt.Checkpoints(tmp_path).save(2, 0)
        replace(*paths)

    monkeypatch.setattr(os, "replace", tidy_then_replace)
    pt.save(0, tmp_path / "step-00000001.pytree")
    assert pt.Checkpoints(tmp_path).steps() == [1, 2]


def test_a_file_system_without_renames_is_refused_before_the_write(path, monkeypatch):
    def rename(*_):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    monkeypatch.setattr(os, "rename", rename)
    with pytest.raises(OSError, match=rf"cannot rename.*s3:// URL.*{path.name}"):
        pt.save(np.ones(9), path, progress=lambda *_: pytest.fail("it wrote"))
    assert os.listdir(path.parent) == []


def test_a_save_goes_on_if_another_clears_away_the_file_of_its_trial_rename(path, monkeypatch):
    rename, cleared = os.rename, []

    def clear_first(source, target):
        os.unlink(source)
        cleared.append(source)
        rename(source, target)

    monkeypatch.setattr(os, "rename", clear_first)
    pt.save(1, path)
    assert (len(cleared), pt.load(path), os.listdir(path.parent)) == (1, 1, [path.name])


@pytest.mark.parametrize("supported", [True, False])
def test_macos_gets_a_full_sync(path, monkeypatch, supported):
    calls = []

    def control(descriptor, command):
        calls.append(command)
        if not supported:
            raise OSError(errno.ENOTSUP, "")

    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    monkeypatch.setattr(os, "fsync", lambda _: calls.append("fsync"))
    pt.save(1, path)
    assert calls == ([51] if supported else [51, "fsync"]) * 2  # The file and its folder.


@pytest.mark.parametrize("url", ["s3://bucket", "gs://bucket", "simplecache::https://host"])
def test_a_url_in_a_path_is_not_taken_for_a_folder(tmp_path, monkeypatch, url):
    monkeypatch.chdir(tmp_path)
    for use in (lambda path: pt.save(1, path), pt.load, pt.Checkpoints):
        with pytest.raises(ValueError, match=r"lost a slash.*pathlib"):
            use(Path(url) / "x")
    assert os.listdir() == []
    pt.save(1, "run:/x")
    assert pt.load(tmp_path / "run:" / "x") == 1


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
@pytest.mark.parametrize("damage", [lambda z: z[:-100], lambda z: z[:50] + bytes(50) + z[100:]])
def test_a_damaged_compressed_stream(module, damage):
    data = module.compress(pt.dumps(random.Random(0).choices(range(99), k=9999)))
    with pytest.raises(pt.CorruptFileError):
        pt.load(module.open(io.BytesIO(damage(data))))


def test_two_checkpoints_in_one_stream():
    pt.save(np.ones(2), file := io.BytesIO())
    end = file.tell()
    pt.save("second", file)
    data = file.getvalue()
    for source in (io.BytesIO(data), SimpleNamespace(read=io.BytesIO(data).read)):
        with pytest.raises(pt.CorruptFileError, match=f"second checkpoint starts at byte {end}"):
            pt.load(source)
    assert_same([pt.loads(data[:end]), pt.loads(data[end:])], [np.ones(2), "second"])

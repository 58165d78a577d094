"""File systems that are not object stores, and mocks of those that cannot be run here."""

import json
import os
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs, urlsplit

import fsspec
import numpy as np
import pytest
from fsspec.asyn import AsyncFileSystem
from fsspec.implementations.memory import MemoryFileSystem
from upath import UPath

import pytree_plugins as pt
from servers import serving
from support import assert_same

TREE = {"a": np.arange(1_000_000), "n": (1,)}


@pytest.mark.parametrize(
    ("url", "options"),
    [
        ("memory://folder/state", {}),
        ("memory://run[lr=1]/x*[2]", {}),
        ("dir://x[1]", {"fs": MemoryFileSystem(), "path": "/wrapped"}),
        ("file://{path}", {}),
    ],
)
def test_a_failed_save_leaves_the_old_file(url, options, path):
    url = url.format(path=path)
    for tree in ("first", TREE):
        pt.save(tree, url, storage_options=options)
    with pytest.raises(ZeroDivisionError):
        pt.save("new", url, progress=lambda *_: 1 / 0, storage_options=options)
    assert_same(pt.load(url, storage_options=options), TREE)
    assert not [name for name in MemoryFileSystem.store if name.endswith("-tmp")]


def test_steps_in_a_folder_whose_name_looks_like_a_pattern():
    steps = pt.Checkpoints("memory://sweep[lr=1]/", keep=1)
    for step in (1, 2):
        steps.save(step, step)
    assert (steps.steps(), steps.load()) == ([2], 2)


def test_universal_paths(tmp_path):
    for folder in (
        UPath("memory://universal"),
        UPath(tmp_path),
        UPath((tmp_path / "uri").as_uri()),
    ):
        pt.save(TREE, folder / "x")
        assert (folder / "x").read_bytes() == pt.dumps(TREE)
        pt.Checkpoints(folder).save(1, "one")
        assert pt.load(folder / "step-00000001.pytree") == "one"


class WebHdfs(BaseHTTPRequestHandler):
    """The calls that a save makes. As specified, a rename onto a file answers `false`."""

    def log_message(self, *_):
        pass

    def do_GET(self):
        url, files = urlsplit(self.path), self.server.files
        path, query = url.path.removeprefix("/webhdfs/v1"), parse_qs(url.query)
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        operation, status, answer = query["op"][0], 200, {"boolean": True}
        if operation in ("CREATE", "APPEND") and "datanode" not in query:
            status = 307
        elif operation in ("CREATE", "APPEND"):
            files[path] = files[path] + body if operation == "APPEND" else body
        elif operation == "RENAME" and query["destination"][0] in files:
            answer = {"boolean": False}
        elif operation == "RENAME":
            files[query["destination"][0]] = files.pop(path)
        elif operation == "DELETE":
            files.pop(path, None)
        elif operation == "GETFILESTATUS" and path in files:
            answer = {"FileStatus": {"type": "FILE", "length": len(files[path])}}
        elif operation == "GETFILESTATUS":
            missing = {"exception": "FileNotFoundException", "message": path}
            status, answer = 404, {"RemoteException": missing}
        self.send_response(status)
        self.send_header("Location", f"http://{self.headers['Host']}{self.path}&datanode=1")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_PUT = do_POST = do_DELETE = do_GET


def test_webhdfs_does_not_keep_the_old_file_in_silence():
    with serving(WebHdfs) as server:
        server.files = {}
        url = f"webhdfs://127.0.0.1:{server.server_port}/run/state"
        pt.save("old", url)
        with pytest.raises(FileExistsError, match="cannot replace"):
            pt.save("new", url)
        assert server.files == {"/run/state": pt.dumps("old")}


def test_a_store_whose_move_refuses_to_replace():
    class LikeSmb(MemoryFileSystem):
        protocol = "likesmb"

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(path.removeprefix("likesmb:/"))

        def mv(self, source, target):
            if self.exists(target):
                raise FileExistsError(target)
            self.store[target] = self.store.pop(source)

    fsspec.register_implementation("likesmb", LikeSmb)
    pt.save("old", "likesmb://share/x")
    with pytest.raises(FileExistsError, match="save under a new name"):
        pt.save("new", "likesmb://share/x")
    assert (pt.load("likesmb://share/x"), LikeSmb().ls("/share", False)) == ("old", ["/share/x"])


def test_a_zonal_bucket_is_refused_before_it_is_opened():
    class Zonal(AsyncFileSystem):
        protocol = ("zonal", "gs")

        async def _is_zonal_bucket(self, bucket):
            return bucket == "fast"

        def _open(self, path, *arguments, **options):
            raise ConnectionError(f"opened {os.path.dirname(path)}")

    fsspec.register_implementation("zonal", Zonal)
    with pytest.raises(OSError, match="regional bucket"):
        pt.save(1, "zonal://fast/x")
    with pytest.raises(ConnectionError, match="opened regional"):
        pt.save(1, "zonal://regional/x")


@pytest.mark.parametrize("cache", ["simplecache", "filecache", "simplecache::filecache"])
def test_a_load_through_a_cache_gives_what_was_just_saved(tmp_path, cache):
    url = f"{cache}::memory://{tmp_path.name}/state"
    options = {name: {"cache_storage": str(tmp_path / name)} for name in cache.split("::")}
    for value in ("first", "other", "a longer one"):
        pt.save(value, url, storage_options=options)
        assert pt.load(url, storage_options=options) == value

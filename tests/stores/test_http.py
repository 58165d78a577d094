"""Web servers of every kind, on loopback."""

import re
import time
import traceback
from http.server import SimpleHTTPRequestHandler
from urllib.parse import urlsplit

import numpy as np
import pytest
import safetensors.numpy

import pytree_plugins as pt
from servers import serving
from support import assert_same, command

TREE = {"a": np.arange(3_000_000), "b": np.ones(500_000), "n": (1,)}


@pytest.fixture
def server(tmp_path):
    """Serve `tmp_path`. The attributes of the server say how."""

    class Handler(SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=tmp_path)

        def log_message(self, *_):
            pass

        def do_HEAD(self):
            self.send_error(403)  # As for a signed URL.

        def do_GET(self):
            file, server = tmp_path / urlsplit(self.path).path[1:], self.server
            server.requests.append(self.path)
            if len(server.requests) > server.good_requests:
                return self.send_error(server.status)
            if len(server.requests) in server.failing_requests:
                self.send_response(server.status)
                self.send_header("Retry-After", "1")
                return self.end_headers()
            if not file.is_file():
                return super().do_GET()
            data, wanted = file.read_bytes(), self.headers["Range"]
            if wanted and "ranges" in server.kind:
                first, last = map(int, re.findall(r"\d+", wanted))
                whole = "*" if "no total" in server.kind else len(data)
                self.send_response(206 if data else 416)
                self.send_header("Content-Range", f"bytes {first}-{last}/{whole}")
                data = data[first : last + 1]
            else:
                self.send_response(200)
            self.send_header("ETag", f'"{file.stat().st_mtime_ns}"')
            if server.kind != "no length":
                self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            if len(server.requests) in server.cut_requests:
                data = data[: len(data) // 2]
            server.sent += len(data)
            self.wfile.write(data)

    with serving(Handler) as server:
        server.kind, server.requests, server.sent, server.good_requests = "ranges", [], 0, 999
        server.failing_requests = server.cut_requests = ()
        server.url = f"http://127.0.0.1:{server.server_port}"
        yield server


def test_a_part_is_fetched_by_ranges(server, path):
    pt.save(TREE, path)
    assert_same(pt.load(f"{server.url}/{path.name}?sig=1", select="b"), TREE["b"])
    assert server.sent < 4_200_000
    assert_same(pt.load(f"{server.url}/{path.name}"), TREE)


@pytest.mark.parametrize("kind", ["plain", "no length", "ranges, no total"])
def test_other_servers_are_read_in_one_pass(server, path, kind):
    pt.save(TREE, path)
    server.kind = kind
    assert_same(pt.load(f"{server.url}/{path.name}"), TREE)
    assert server.sent <= path.stat().st_size + 65536
    path.write_bytes(path.read_bytes()[:-99])
    with pytest.raises(pt.CorruptFileError, match="cut short"):
        pt.load(f"{server.url}/{path.name}")


@pytest.mark.parametrize("kind", ["ranges", "plain", "no length"])
@pytest.mark.parametrize("ending", ["", "/", "?sig=1"])
def test_a_sharded_directory(server, tmp_path, kind, ending):
    store, arrays = pt.ShardedDirectory(tmp_path / "run"), {"b": TREE["b"], "c": np.ones(9999)}
    file = store.write_shards(0, arrays)
    store.commit(
        {
            key: pt.ShardedArray("float64", a.shape, (pt.Shard(file, key, (0,), a.shape),), "numpy")
            for key, a in arrays.items()
        }
    )
    server.kind = kind
    assert_same(pt.load(f"{server.url}/run{ending}"), arrays)
    pt.verify(f"{server.url}/run{ending}")
    assert "sig" not in ending or all(path.endswith(ending) for path in server.requests)


@pytest.mark.parametrize("good_requests", [0, 1])
@pytest.mark.parametrize(
    ("status", "error"),
    [(401, PermissionError), (403, PermissionError), (404, FileNotFoundError), (503, OSError)],
)
def test_the_real_status_and_no_secret(server, path, status, error, good_requests):
    pt.save(TREE, path)
    server.status, server.good_requests = status, good_requests
    url = f"{server.url}/{path.name}?X-Amz-Signature=hush".replace("//", "//me:hush@")
    with pytest.raises(OSError, match=f"HTTP {status}.*{path.name}") as caught:
        pt.load(url)
    assert type(caught.value) is error
    assert "hush" not in "".join(traceback.format_exception(caught.value))


def test_no_secret_in_other_messages(server, path):
    url = f"{server.url}/{path.name}?token=hush"
    pt.save(1, path)
    assert "hush" not in command("verify", url).stdout
    for data in (b"", b"<html>Sign in", pt.dumps(1)[:-1]):
        path.write_bytes(data)
        with pytest.raises(pt.PytreeError, match=path.name) as caught:
            pt.load(url)
        assert "hush" not in str(caught.value)
    server.status, server.good_requests = 403, 0
    for failing in (url, f"simplecache::{url}"):
        complaint = command("show", failing, status=2).stderr
        assert ("403" in complaint, "hush" in complaint) == (True, False)
    with pytest.raises(OSError, match="can only be read"):
        pt.save(1, url)


def test_a_reader_fetches_only_a_slices_blocks(server, path):
    pt.save(TREE, path)
    with pt.Reader(f"{server.url}/{path.name}") as file:
        assert file.keys() == list(TREE)
        assert_same(file.array("a")[-5:], TREE["a"][-5:])
    assert server.sent < 3 << 20


@pytest.mark.parametrize("status", [429, 503])
def test_a_passing_failure_is_tried_again_after_the_pause_that_the_server_asks(
    server, path, status
):
    pt.save(TREE, path)
    server.status, server.failing_requests, started = status, (1, 3), time.monotonic()
    assert_same(pt.load(f"{server.url}/{path.name}"), TREE)
    assert time.monotonic() - started > 2


@pytest.mark.parametrize("kind", ["ranges", "plain"])
def test_a_connection_that_is_cut_is_made_again(server, path, kind):
    pt.save(TREE, path)
    server.kind, server.cut_requests = kind, (1, 2, 4)
    assert_same(pt.load(f"{server.url}/{path.name}"), TREE)


@pytest.mark.parametrize(("status", "requests"), [(400, 1), (503, 5)])
def test_how_often_a_request_is_made(server, status, requests):
    server.status, server.good_requests = status, 0
    with pytest.raises(OSError, match=f"HTTP {status}"):
        pt.load(f"{server.url}/file")
    assert len(server.requests) == requests


def test_safetensors_are_read_by_ranges_and_never_from_two_versions(server, tmp_path):
    arrays = {"a": TREE["a"], "b": TREE["b"]}
    safetensors.numpy.save_file(arrays, tmp_path / "model.safetensors")
    with pt.open_tree(f"{server.url}/model.safetensors?sig=1") as tree:
        assert_same(tree["a"][-5:], arrays["a"][-5:])
        assert server.sent < 1 << 20
        safetensors.numpy.save_file(
            pt.tree_map(np.negative, arrays), tmp_path / "model.safetensors"
        )
        for read in (lambda: tree["a"][9000:9005], lambda: pt.dumps(tree)):
            with pytest.raises(FileNotFoundError, match="was replaced"):
                read()

"""`hf://` URLs: the real huggingface_hub client, against a mock of the Hub on loopback."""

import base64
import json
import re
from http.server import BaseHTTPRequestHandler
from urllib.parse import unquote

import numpy as np
import pytest

import pytree_plugins as pt
from servers import serving
from support import assert_same

TREE = {"w": np.arange(50_000), "step": 7}


class Hub(BaseHTTPRequestHandler):
    """One flat repository, whose files are in `server.files`."""

    def log_message(self, *_):
        pass

    def answer(self, value, status=200):
        body = value if isinstance(value, bytes) else json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        path, files = unquote(self.path.partition("?")[0]), self.server.files
        if "/resolve/" in path:
            data = files[path.rpartition("/")[2]]
            span = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
            return self.answer(*((data[int(span[1]) : int(span[2]) + 1], 206) if span else (data,)))
        if "/tree/" in path:
            rows = [{"path": n, "size": len(d), "oid": f"{hash(d):x}"} for n, d in files.items()]
            return self.answer([row | {"type": "file"} for row in rows])
        return self.answer({"id": "me/model", "sha": "0" * 40})

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if "/preupload/" in self.path:
            mode = {"uploadMode": "regular", "shouldIgnore": False}
            return self.answer({"files": [file | mode for file in json.loads(body)["files"]]})
        assert "/commit/" in self.path
        self.server.commits += 1
        for line in map(json.loads, body.splitlines()):
            if line["key"] == "file":
                self.server.files[line["value"]["path"]] = base64.b64decode(
                    line["value"]["content"]
                )
        url = f"{self.server.options['endpoint']}/me/model/commit/{'1' * 40}"
        return self.answer({"commitUrl": url, "commitOid": "1" * 40})


@pytest.fixture
def hub(monkeypatch):
    from huggingface_hub import constants

    with serving(Hub) as server:
        endpoint = f"http://127.0.0.1:{server.server_port}"
        server.files, server.commits, server.options = {}, 0, {"endpoint": endpoint, "token": False}
        # The client falls back on these, and must reach nothing but the mock.
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield server


@pytest.mark.parametrize("repository", ["me/model", "datasets/me/model", "me/model@main"])
def test_a_save_is_one_commit_and_loads(hub, repository):
    url, options = f"hf://{repository}/m.pytree", {"storage_options": hub.options}
    pt.save(TREE, url, **options)
    assert (hub.commits, list(hub.files)) == (1, ["m.pytree"])
    assert_same(pt.load(url, **options), TREE)
    pt.verify(url, **options)
    assert pt.Checkpoints(f"hf://{repository}", **options).steps() == []


def test_a_save_that_fails_halfway_commits_nothing(hub):
    tree = {"a": np.ones(3_000_000), "b": pt.LazyArray((99_999,), "int8", lambda: 1 / 0)}
    with pytest.raises(pt.PluginError, match="ZeroDivisionError"):
        pt.save(tree, "hf://me/model/m.pytree", storage_options=hub.options)
    assert hub.commits == 0


def test_a_models_repository_opens_as_a_folder(hub):
    options = {"storage_options": hub.options}
    pt.export_tree({"w": TREE["w"]}, "hf://me/model/model.safetensors", **options)
    with pt.open_tree("hf://me/model", **options) as tree:
        assert_same(tree["w"][40_000:], TREE["w"][40_000:])
    assert hub.commits == 1

"""Runs on `gs://`, through the real gcsfs and a loopback mock of the JSON API's few calls."""

import json
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest

import pytree_plugins as pt
from rollbacks import check_rollback
from servers import serving


class Bucket(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        url = urlsplit(self.path)
        self.query, self.objects = dict(parse_qsl(url.query)), self.server.objects
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        names = [unquote(part) for part in url.path.partition("/b/bucket")[2].split("/")[2:]]
        try:
            status, answer, headers = (
                self.upload(body) if "uploadType" in self.query else self.on_objects(*names)
            )
        except KeyError:
            status, answer, headers = 404, {"error": {"code": 404, "message": "Not found"}}, {}
        data = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(status)
        for header in {"Content-Length": str(len(data)), **headers}.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_PUT = do_DELETE = do_GET

    def describe(self, name):
        return {"name": name, "bucket": "bucket", "size": len(self.objects[name])}

    def upload(self, body):
        """These tests' files are small, so each comes in one request."""
        if "id" not in self.query:
            self.server.uploads.append(json.loads(body)["name"])
            location = f"http://{self.headers['Host']}{self.path}&id={len(self.server.uploads) - 1}"
            return 200, {}, {"Location": location}
        name = self.server.uploads[int(self.query["id"])]
        if self.command != "DELETE":
            self.objects[name] = body
        return 200, self.describe(name), {}

    def on_objects(self, name="", action=None, *target):
        if not name:
            prefix = self.query.get("prefix", "")
            rests = [key.removeprefix(prefix) for key in self.objects if key.startswith(prefix)]
            folders = {prefix + rest.partition("/")[0] + "/" for rest in rests if "/" in rest}
            items = [self.describe(prefix + rest) for rest in rests if "/" not in rest]
            return 200, {"items": items, "prefixes": sorted(folders)}, {}
        if action == "rewriteTo":
            self.objects[target[-1]] = self.objects[name]
            return 200, {"done": True}, {}
        if self.command == "DELETE":
            return 204, self.objects.pop(name)[:0], {}
        if self.query.get("alt") != "media":
            return 200, self.describe(name), {}
        first, _, last = self.headers.get("Range", "bytes=0-")[6:].partition("-")
        return 206, self.objects[name][int(first) : int(last) + 1 if last else None], {}


@pytest.fixture
def server(monkeypatch):
    with serving(Bucket) as server:
        server.objects, server.uploads = {}, []
        server.handle_error = lambda *_: None  # gcsfs drops requests that it has raced.
        endpoint = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", endpoint)
        server.options = {"token": "anon", "endpoint_url": endpoint, "project": "tests"}
        yield server


@pytest.mark.parametrize("name", ["run", "layers=[64,64]", "run#1", "what?*"])
def test_a_rollback_whatever_the_runs_name(server, name):
    check_rollback(f"gs://bucket/{name}", storage_options=server.options)
    assert {key.partition("/")[0] for key in server.objects} == {name}
    assert len(server.objects) == 5


def test_folders_that_have_placeholders_are_set_aside_and_pruned(server):
    for step in (1, 2):
        folder = f"run/step-{step:08d}/"
        server.objects[folder] = b""
        pt.ShardedDirectory(f"gs://bucket/{folder}", storage_options=server.options).commit(step)
    run = pt.Checkpoints("gs://bucket/run", keep=1, storage_options=server.options)
    run.load(1)
    run.save(2, "new")
    assert sorted(server.objects) == [
        "run/pytree-run.json",
        "run/set-aside-001/step-00000002/index.pytree",
        "run/step-00000002.pytree",
    ]


def test_a_save_does_not_take_its_name_for_another_objects_version(server):
    pt.save("other", "gs://bucket/model", storage_options=server.options)
    with pytest.raises(ValueError, match="names a version"):
        pt.save("new", "gs://bucket/model#1", storage_options=server.options)
    assert pt.load("gs://bucket/model", storage_options=server.options) == "other"

"""What the tests of stores share, to run servers of their own on loopback."""

import os
import shutil
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager
from http.server import ThreadingHTTPServer

import pytest


def free_ports(count):
    with ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]


def program(name, source):
    """Find a server's program, or skip; in CI, its absence is a failure."""
    found = shutil.which(name)
    if found is None:
        assert not os.environ.get("PYTREE_REQUIRE_STORES"), f"{name} is not on PATH"
        pytest.skip(f"needs `{name}` on PATH: {source}")
    return found


@contextmanager
def running(arguments, folder, port, use_it):
    """Run a server, from the moment at which `use_it` stops raising `OSError`."""
    with open(folder / "log", "w") as log:
        server = subprocess.Popen(arguments, cwd=folder, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + 120
        while True:
            alive = server.poll() is None and time.monotonic() < deadline
            assert alive, (folder / "log").read_text()[-3000:]
            try:
                socket.create_connection(("127.0.0.1", port), 1).close()
                use_it()
                break
            except OSError:
                time.sleep(0.3)
        yield
    finally:
        server.kill()
        server.wait()
        shutil.rmtree(folder)


@contextmanager
def serving(handler):
    """Serve HTTP on a thread, and give the server."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()

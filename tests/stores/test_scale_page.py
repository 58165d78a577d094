"""Every Python block of docs/scale.md runs as printed, on loopback.

The tests add only what the page asks of its reader: an S3 profile, or initialized processes.
"""

import os
import re
import sys

import numpy as np
import pytest

import pytree_plugins as pt
from jax_plugin.jax_processes import finish, start
from stores.test_s3 import s3  # noqa: F401
from support import ROOT, assert_same, run_python

PAGE = (ROOT / "docs/scale.md").read_text()
# A new block on the page breaks this line, until a test below runs it.
URLS, JAX, TORCH, TORCH_ASYNC, JAX_STEPS, TORCH_STEPS, DCP = re.findall(
    r"^```python\n(.*?)^```$", PAGE, re.MULTILINE | re.DOTALL
)

ARGUMENTS = """
import sys
COUNT, RANK, PORT = (int(argument.partition("=")[2]) for argument in sys.argv[1:])
"""
START_JAX = """
import jax
jax.config.update("jax_cpu_collectives_implementation", "gloo")
jax.config.update("jax_num_cpu_devices", 2)
jax.distributed.initialize(
    coordinator_address=f"127.0.0.1:{PORT}",
    coordinator_bind_address=f"127.0.0.1:{PORT}",
    num_processes=COUNT,
    process_id=RANK,
    cluster_detection_method="deactivate",
)
"""
# The ranks meet through a file, because torch's TCP store would listen on every interface.
START_TORCH = """
import pathlib, torch.distributed
store = pathlib.Path("store").absolute().as_uri()
torch.distributed.init_process_group("gloo", init_method=store, rank=RANK, world_size=COUNT)
"""
STOP_TORCH = """
assert state["step"] == 100
torch.distributed.barrier()
torch.distributed.destroy_process_group()
"""


@pytest.fixture
def on_two_processes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    return lambda *blocks: finish(start(2, "-c", "\n".join([ARGUMENTS, *blocks])))


def test_urls(s3, tmp_path):  # noqa: F811
    config = tmp_path / "config"
    config.write_text(
        "[profile training]\n"
        f"aws_access_key_id = {s3['key']}\n"
        f"aws_secret_access_key = {s3['secret']}\n"
        "region = us-east-1\n"
    )
    environment = {
        "S3_ENDPOINT": s3["endpoint_url"],
        "AWS_CONFIG_FILE": str(config),
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }
    run_python(URLS + "assert head.shape == (8,)", env=environment, cwd=tmp_path)
    pt.verify("s3://bucket/run/state.pytree", storage_options=s3)


def test_jax(on_two_processes):
    on_two_processes(START_JAX, JAX, JAX_STEPS, "assert state['weight'].sharding == rows")
    expected = {"weight": np.arange(48, dtype="float32").reshape(24, 2), "step": 100}
    assert len(pt.ShardedDirectory("checkpoint").index()["weight"].shards) == 4
    assert_same(pt.load("checkpoint", arrays="numpy"), expected)
    assert_same(pt.Checkpoints("steps").load(100, arrays="numpy"), expected)


def test_torch(on_two_processes):
    on_two_processes(START_TORCH, TORCH, TORCH_ASYNC, DCP, TORCH_STEPS, STOP_TORCH)
    assert len(pt.ShardedDirectory("checkpoint").index()["model"]["weight"].shards) == 2
    saved = pt.load("checkpoint", arrays="numpy")
    assert (saved["step"], saved["model"]["weight"].shape) == (100, (8, 8))
    assert_same(pt.Checkpoints("steps").load(100, arrays="numpy"), saved)

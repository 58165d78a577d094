"""Real torch ranks for the tests: processes under torchrun that meet on loopback."""

import datetime
import os
import subprocess
import sys


def launch(script, ranks, meeting_place, *arguments):
    """Run a script on some ranks, and return the finished launcher. `meeting_place` is a path."""
    command = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    command += ["--rdzv-backend=c10d", "--rdzv-conf=store_type=file", "--local-addr=127.0.0.1"]
    command += [f"--rdzv-endpoint={meeting_place}.rendezvous", script, *arguments]
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    environment = os.environ | {
        "GLOO_SOCKET_IFNAME": loopback,
        "NCCL_SOCKET_IFNAME": loopback,
        "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1",
        "OMP_NUM_THREADS": "1",
        "PYTHONPATH": os.path.dirname(__file__),
        "MEETING_PLACE": meeting_place.with_name(f"{meeting_place.name}.store").as_uri(),
    }
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)


def join(backend="gloo"):
    """Start the process group of a script that `launch` runs, and return this rank."""
    import torch.distributed as dist

    # The ranks meet through a file, because torch's TCP store would listen on every interface.
    dist.init_process_group(
        backend,
        init_method=os.environ["MEETING_PLACE"],
        rank=int(os.environ["RANK"]),
        world_size=int(os.environ["WORLD_SIZE"]),
        timeout=datetime.timedelta(seconds=120),
    )
    return dist.get_rank()

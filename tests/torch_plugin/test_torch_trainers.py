"""Real trainers under `patched`. One process begins every run, and a second resumes them all."""

from importlib.util import find_spec

import pytest

import pytree_plugins as pt
from support import assert_same, run_python

LIBRARIES = ("transformers", "accelerate", "peft", "lightning", "jsonargparse")
NAMES = ("trainer", "peft", "accelerate", "lightning")

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not all(map(find_spec, LIBRARIES)), reason=f"needs {LIBRARIES}"),
]

BEGIN = """
    from pytree_plugins_torch import patched
    from torch_plugin.trainer_runs import RUNS, TRUST

    for name, run in RUNS.items():
        pt.save(run(f"{name}/theirs", None), f"{name}/whole.pytree")
        with patched(trust=TRUST.get(name)):
            run(f"{name}/ours", None)
"""
RESUME = """
    import torch
    from pytree_plugins_torch import patched
    from torch_plugin.trainer_runs import RUNS, TRUST

    for name, run in RUNS.items():
        for origin in ("ours", "theirs"):
            with patched(trust=TRUST.get(name)):
                state = run(f"{name}/after_{origin}", f"{name}/{origin}")
            pt.save(state, f"{name}/after_{origin}.pytree")

    with patched(trust=TRUST["trainer"]):  # A resume does not read this file, but users do.
        arguments = torch.load("trainer/ours/checkpoint-2/training_args.bin", weights_only=False)
    assert (arguments.max_steps, arguments.device.type) == (6, "cpu")
"""


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for code in (BEGIN, RESUME):
        run_python(code, cwd=folder, env={"HF_HUB_OFFLINE": "1"})
    return folder


def binary_files(folder):
    others = (".json", ".md", ".yaml", ".safetensors")
    return [file for file in folder.rglob("*") if file.is_file() and file.suffix not in others]


def test_each_resumes_bit_for_bit_and_writes_no_pickle(runs, subtests):
    # One test, so that parallel workers do not each repeat the runs.
    for name in NAMES:
        folder = runs / name
        with subtests.test(name):
            for origin in ("ours", "theirs"):
                resumed = pt.load(folder / f"after_{origin}.pytree")
                assert_same(resumed, pt.load(folder / "whole.pytree"))
            assert {file.read_bytes()[:2] for file in binary_files(folder / "theirs")} == {b"PK"}
            for written in ("ours", "after_ours", "after_theirs"):
                files = binary_files(folder / written)
                assert files
                for file in files:
                    pt.verify(file)

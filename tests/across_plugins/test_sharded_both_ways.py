"""One sharded directory serves JAX and FSDP2."""

import pytree_plugins as pt
from jax_plugin.jax_processes import run
from torch_plugin.test_torch_ranks import torchrun


def test_from_jax_to_fsdp2_and_back(tmp_path):
    run(2, "for_torch", tmp_path / "by-jax")
    torchrun(tmp_path, "both", (2, "with_jax"))
    loaded, imported_jax = pt.load(tmp_path / "both-with_jax-1.pytree")
    assert (loaded["step"], imported_jax) == (3, False)
    assert loaded["model"]["weight"].flatten().tolist() == list(range(144))
    assert loaded["model"]["bias"].tolist() == list(range(12))
    run(2, "from_torch", tmp_path / "by-torch")

"""These tests run on the device that PYTREE_TEST_DEVICE names: "cpu", the default, or "cuda"."""

import os

import pytest
import torch


@pytest.fixture(scope="session")
def device():
    """The device under test. If it is missing, every test fails rather than skips."""
    name = os.environ.get("PYTREE_TEST_DEVICE", "cpu")
    assert name in ("cpu", "cuda"), "PYTREE_TEST_DEVICE must be cpu or cuda"
    assert name == "cpu" or torch.cuda.is_available(), "torch finds no CUDA device"
    return torch.empty(0, device=name).device

"""The rules of a run's directory, as checks that run on every kind of store."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import pytree_plugins as pt
from support import run_python

STRICT = {"PYTHONWARNINGS": "error::UserWarning"}


def check_rollback(directory, **options):
    first = pt.Checkpoints(directory, keep=5, best="loss", **options)
    for step, loss in [(100, 0.5), (200, 0.1), (300, 0.3)]:
        first.save(step, f"first {step}", metadata={"loss": loss})

    second = pt.Checkpoints(directory, **options)
    with pytest.raises(pt.StepExistsError):
        second.save(200, "fresh")
    assert second.load(100) == "first 100"
    second.save_async(200, "second 200", metadata={"loss": 0.7}).result()

    third = pt.Checkpoints(directory, **options)
    assert (third.steps(), third.load(), third.best_step()) == ([100, 200], "second 200", 100)
    aside = pt.Checkpoints(f"{directory}/set-aside-001", **options)
    assert [aside.load(step) for step in aside.steps()] == ["first 200", "first 300"]


def check_racing_writers(directory, **options):
    """Three processes save the same steps as fast as they can, each keeping only the last."""
    code = """
        import contextlib, json, numpy as np
        run = pt.Checkpoints(sys.argv[1], keep=1, **json.loads(sys.argv[2]))
        for step in range(12):
            with contextlib.suppress(pt.StepExistsError):  # Another process is ahead.
                run.save(step, {"base": np.ones(40_000), "own": np.full(40_000, step)})
            state = pt.Checkpoints(sys.argv[1], **json.loads(sys.argv[2])).load()
            assert state["own"][0] >= step and state["base"].all()
    """
    with ThreadPoolExecutor(3) as pool:
        arguments = code, directory, json.dumps(options)
        for racer in [pool.submit(run_python, *arguments, env=STRICT) for _ in range(3)]:
            racer.result()
    run = pt.Checkpoints(directory, **options)
    assert run.load()["own"][0] == 11
    run.save(12, "last")
    assert run.steps() == [12]

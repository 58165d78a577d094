"""What a call on a run does never depends on whether a background save has finished."""

import random
import time
from concurrent import futures

import pytest

import pytree_plugins as pt


def outcomes(directory, seed, is_slow):
    """Make some random calls, with a disk that is either instant or slower than all of them."""
    choices, results = random.Random(seed), []
    run = pt.Checkpoints(directory, best="loss", incremental=seed % 2 == 0, fsync=False)
    for step in (1, 3, 5):
        run.save(step, step)

    def save_async(step):
        def progress(done, total):
            time.sleep(0.01 * is_slow)
            if fails:
                raise OSError("no room")

        fails, loss = choices.random() < 0.3, choices.random()
        future = run.save_async(step, loss, metadata={"loss": loss}, progress=progress)
        futures.wait([] if is_slow else [future])

    calls = {
        "save_async": save_async,
        "save": lambda step: run.save(step, step),
        "load": run.load,
        "report": lambda step: run.report(step, {"loss": 0.2}),
        "path": lambda step: run.path(step).removeprefix(str(directory)),
        "best_step": lambda step: run.best_step(),
    }
    for name in choices.choices(list(calls), [8, 1, 3, 1, 1, 1], k=14):
        try:
            results.append(calls[name](choices.randrange(1, 9)))
        except OSError as error:
            results.append(type(error))
    try:
        run.wait()
    except OSError:
        results.append("the last save failed")
    return results, {step: run.load(step) for step in run.steps()}


@pytest.mark.parametrize("seed", range(12))
def test_a_slow_disk_changes_no_outcome(tmp_path, seed):
    assert outcomes(tmp_path / "slow", seed, True) == outcomes(tmp_path / "fast", seed, False)


def test_a_progress_callback_may_ask_about_its_own_run(tmp_path):
    run, seen = pt.Checkpoints(tmp_path), []
    run.save_async(1, 0, progress=lambda *_: seen.append(run.steps())).result(60)
    assert seen[0] == []

"""Background saves and numbered steps, when something goes wrong."""

import gc
import os
import subprocess
import sys
import time
import warnings
from concurrent import futures

import numpy as np
import pytest

import pytree_plugins as pt
from support import run_python


def test_ctrl_c_at_any_step_of_save_async_leaves_later_saves_and_the_exit_working(path):
    code = """
        import faulthandler, itertools, threading
        faulthandler.dump_traceback_later(100, exit=True)
        path = sys.argv[1]
        pt.save_async(0, path, fsync=False).result()
        for moment in itertools.count():
            steps = itertools.count()

            def trace(frame, event, argument):
                name = frame.f_code.co_filename
                if name.endswith(("api.py", "threading.py")) or "_background" in name:
                    frame.f_trace_opcodes = True
                    if next(steps) == moment:
                        raise KeyboardInterrupt
                    return trace

            try:
                sys.settrace(trace)
                pt.save_async([moment], path, fsync=False)
                break
            except KeyboardInterrupt:
                pass
            finally:
                sys.settrace(None)
            pt.save_async(moment, path, fsync=False).result(20)
            assert pt.load(path) == moment
        print(moment)
    """
    assert int(run_python(code, path).stdout) > 40


def test_a_failed_save_frees_its_snapshot(path):
    code = """
        import numpy as np
        from support import peak_growth
        tree, futures = np.ones(40 << 20, "u1"), []

        def fail_often():
            for number in range(10):
                options = {"progress": lambda *_: 1 / 0} if number % 2 else {}
                futures.append(pt.save_async(tree, "/dev/full", **options))
                assert futures[-1].exception()

        print(peak_growth(fail_often) >> 20)
    """
    assert int(run_python(code).stdout) < 100


def test_what_cannot_be_saved_is_raised_at_once(path):
    for save_async in (pt.Checkpoints(path.parent).save_async, lambda _, t: pt.save_async(t, path)):
        with pytest.raises(pt.UnsupportedTypeError, match=r"at \[1\]"):
            save_async(1, [np.ones(3), object()])
    assert not os.listdir(path.parent)


def test_a_later_error_says_where_it_came_from(path):
    assert "in fail" in pt.save_async(1, path, progress=fail).exception().__notes__[0]


def test_the_error_that_the_caller_is_handling_keeps_its_traceback(path):
    try:
        raise KeyError
    except KeyError as error:
        assert pt.save_async(1, path, progress=fail).exception()
        assert error.__traceback__ is not None


def test_a_callback_may_save_to_the_same_target_before_the_exit(path):
    code = """
        import time
        slowly = lambda *_: time.sleep(0.2)
        future = pt.save_async(1, sys.argv[1], progress=slowly)
        future.add_done_callback(lambda _: pt.save(2, sys.argv[1], progress=slowly))
    """
    run_python(code, path, timeout=60)
    assert pt.load(path) == 2


def fail(*_):
    raise OSError("no room")


@pytest.mark.parametrize(
    "then",
    [lambda s: s.save(2, 0), lambda s: s.save_async(2, 0), lambda s: s.wait(), lambda s: None],
)
def test_within_a_block_an_unclaimed_error_is_raised_once(tmp_path, then, caplog):
    with pytest.raises(OSError, match="no room"), pt.Checkpoints(tmp_path) as steps:
        steps.save_async(1, 0, progress=fail)
        assert steps.steps() == []
        then(steps)
    with steps:
        steps.save_async(3, 0)
    gc.collect()
    assert (steps.steps(), caplog.records) == ([3], [])


@pytest.mark.parametrize(
    "then",
    [
        lambda s: s.save(2, 0),
        lambda s: s.save_async(2, 0),
        lambda s: s.wait(),
        lambda s: s.load(),
        lambda s: s.rewind(0),
    ],
)
def test_without_a_block_an_unclaimed_error_is_raised_once_too(tmp_path, then):
    steps = pt.Checkpoints(tmp_path)
    steps.save(0, 0)
    steps.save_async(1, 0, progress=fail)
    assert steps.steps() == [0]
    with pytest.raises(OSError, match="no room"):
        then(pt.Checkpoints(tmp_path))
    steps.wait()


@pytest.mark.parametrize("save", [pt.save, pt.save_async])
def test_the_next_save_to_a_file_raises_an_unclaimed_error(path, save):
    futures.wait([pt.save_async(1, path, progress=fail)])
    pt.save(1, path.with_name("other"))
    with pytest.raises(OSError, match="no room"):
        save(2, path)
    pt.save(3, path)


def test_errors_that_are_not_raised_by_the_steps(tmp_path):
    with pytest.raises(KeyError), pt.Checkpoints(tmp_path) as steps:
        assert steps.save_async(2, 0, progress=fail).exception()
        steps.save(3, 0)
        hidden = steps.save_async(4, 0, progress=fail)
        raise KeyError
    assert type(hidden.exception()) is OSError


@pytest.mark.parametrize("method", ["save", "save_async"])
def test_arrays_with_no_axes_as_steps_and_metrics(tmp_path, method):
    with pt.Checkpoints(tmp_path, keep=1, best="loss") as steps:
        step = np.array(0)
        for loss in (0.5, 0.25, 0.75):
            getattr(steps, method)(step, int(step), metadata={"loss": np.array(loss)})
            step += 1
    assert (steps.steps(), steps.load(np.array(1.0))) == ([1, 2], 1)
    for wrong in (np.array(1.5), np.ones(2, int), "1"):
        with pytest.raises(TypeError, match="a step must be an integer"):
            steps.save(wrong, 0)


def test_a_best_key_that_no_step_has(tmp_path):
    steps = pt.Checkpoints(tmp_path, keep=1, best="val_loss")
    steps.save(0, 0, metadata={"val/loss": 0.1, "epoch": 0})
    with pytest.warns(UserWarning, match=r"best='val_loss'.*keys are: 'val/loss', 'epoch'"):
        steps.save(1, 0, metadata={"val/loss": 0.5})
    assert steps.steps() == [0, 1]
    with warnings.catch_warnings(action="error"):  # Not every step need have it.
        steps.save(2, 0, metadata={"val_loss": 0.5})
        steps.save(3, 0)
    assert steps.steps() == [2, 3]


def test_a_load_looks_again_when_its_step_is_pruned(tmp_path):
    code = """
import itertools, sys, pytree_plugins as pt
steps = pt.Checkpoints(sys.argv[1], keep=1, fsync=False)
for step in itertools.count(1):
    steps.save(step, step)
"""
    steps = pt.Checkpoints(tmp_path)
    steps.save(0, 0)
    with subprocess.Popen([sys.executable, "-c", code, tmp_path]) as trainer:
        try:
            deadline = time.monotonic() + 60
            while (step := steps.load()) < (100 if sys.platform == "win32" else 500):
                assert step == steps.loaded_step
                assert time.monotonic() < deadline
        finally:
            trainer.kill()


def test_a_file_that_something_else_lacks_is_not_looked_for_again(tmp_path):
    steps = pt.Checkpoints(tmp_path)
    steps.save(1, np.ones(1))
    with pytest.raises(FileNotFoundError):
        steps.load(progress=lambda *_: os.stat("absent"))


def test_exit_with_an_open_sharded_directory(tmp_path):
    code = """
        import numpy as np
        store = pt.ShardedDirectory(sys.argv[1])
        shard = pt.Shard(store.write_shards(0, {0: np.ones(1)}), 0, (0,), (1,))
        store.read(pt.ShardedArray("float64", (1,), (shard,)), (0,), (1,))
    """
    assert run_python(code, tmp_path, env={"PYTHONWARNINGS": "error"}).stderr == ""

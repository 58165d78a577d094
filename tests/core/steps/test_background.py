"""`save_async` and `Checkpoints`."""

import gc
import multiprocessing
import os
import threading
from collections import namedtuple

import numpy as np
import pytest

import pytree_plugins as pt
from support import run_python


class Gate:
    """A progress callback that holds its save until it is opened."""

    def __init__(self):
        self.reached, self.opened = threading.Event(), threading.Event()

    def __call__(self, done, total):
        self.reached.set()
        assert self.opened.wait(60)


@pytest.fixture
def gate():
    gate = Gate()
    yield gate
    gate.opened.set()


def test_later_changes_do_not_reach_the_file(path, tmp_path, gate):
    tree = {"w": np.zeros(1_000_000), "small": np.zeros(2), "list": [1]}
    expected = pt.dumps(tree)
    pt.save_async(0, path, progress=gate)
    future = pt.save_async(tree, path)
    tree["w"][:] = tree["small"][:] = tree["list"][0] = 9
    gate.opened.set()
    future.result()
    assert path.read_bytes() == expected


def test_saves_to_one_target_finish_in_order_and_are_bounded(path, gate):
    pt.save_async(1, path, progress=gate)
    second = pt.save_async(2, path.parent / "." / path.name)
    third = threading.Thread(target=pt.save_async, args=(0, path.with_name("other")))
    last = threading.Thread(target=pt.save, args=(3, path))
    for thread in (third, last):
        thread.start()
        thread.join(0.3)
        assert thread.is_alive()
    assert not second.done()
    gate.opened.set()
    third.join()
    last.join()
    assert pt.load(path) == 3


def test_errors_surface_through_the_future_and_only_there(path, caplog):
    with pytest.raises(pt.UnsupportedTypeError, match=r"\[0\]"):
        pt.save_async([object()], path).result()
    assert isinstance(pt.save_async(1, path.parent).exception(), IsADirectoryError)
    gc.collect()
    assert caplog.records == []


@pytest.mark.parametrize("keep", ["", "future = "])
def test_an_error_that_nobody_asks_for_is_logged_and_fails_the_process(tmp_path, keep):
    code = f"""
        import atexit
        atexit.register(print, "cleaned up")
        {keep}pt.save_async(1, sys.argv[1])
    """
    process = run_python(code, tmp_path, check=False)
    assert process.stderr.count("nobody asked") == 1
    assert "IsADirectoryError" in process.stderr
    assert (process.returncode, process.stdout) == (120, "cleaned up\n")


def test_an_error_that_was_asked_for_leaves_the_status_alone(tmp_path):
    assert run_python("assert pt.save_async(1, sys.argv[1]).exception()", tmp_path).stderr == ""


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_an_unseen_error_fails_a_worker_process(tmp_path, method):
    code = """
        import multiprocessing
        context = multiprocessing.get_context(sys.argv[2])
        worker = context.Process(target=pt.save_async, args=(1, sys.argv[1]))
        worker.start()
        worker.join()
        print(worker.exitcode != 0)
    """
    assert run_python(code, tmp_path, method).stdout == "True\n"


def test_the_interpreter_waits_at_exit(tmp_path):
    code = """
        import atexit, os, time, numpy as np
        os.chdir(sys.argv[1])
        atexit.register(pt.save_async, np.ones(2_000_000), os.path.abspath("late"))
        pt.save_async(np.ones(2_000_000), "slow", progress=lambda *_: time.sleep(0.1))
        os.chdir("/")
    """
    run_python(code, tmp_path)
    assert pt.load(tmp_path / "slow").sum() == pt.load(tmp_path / "late").sum() == 2_000_000


@pytest.mark.posix
def test_a_forked_child_does_not_wait_for_its_parents_saves(path):
    code = """
        import os, threading, numpy as np
        tree, release = np.ones(2_000_000), threading.Event()
        for _ in range(2):
            pt.save_async(tree, sys.argv[1], progress=lambda *_: release.wait())
        if not (child := os.fork()):
            pt.save(tree, sys.argv[1])
            pt.save_async(tree * 2, sys.argv[1]).result()
            os._exit(int(pt.load(sys.argv[1]).sum() != 4_000_000))
        print(os.waitpid(child, 0)[1])
        release.set()
    """
    assert run_python(code, path, timeout=60).stdout == "0\n"


@pytest.mark.parametrize("method", ["save", "save_async"])
def test_the_latest_and_the_best_steps_are_kept(tmp_path, method):
    checkpoints = pt.Checkpoints(tmp_path / "new", keep=2, best="loss", fsync=False, select="step")
    for step, loss in [(0, float("nan")), (5, np.float32(0.25)), (9, 0.5), (10, 0.7), (100, 0.6)]:
        getattr(checkpoints, method)(step, {"step": step}, metadata={"loss": loss})
    assert (checkpoints.steps(), checkpoints.best_step()) == ([5, 10, 100], 5)
    assert (checkpoints.load(), checkpoints.load(10, select=())) == (100, {"step": 10})
    assert pt.Checkpoints(tmp_path / "new", best="loss", mode="max").best_step() == 10
    with pytest.raises(FileNotFoundError, match=r"no step 9; it has \[5, 10, 100\]"):
        checkpoints.load(9)


def test_an_old_step_goes_only_once_the_new_one_is_on_disk(tmp_path, gate):
    checkpoints = pt.Checkpoints(tmp_path, keep=1)
    checkpoints.save(1, "one")
    with pytest.raises(pt.UnsupportedTypeError):
        checkpoints.save(2, object())
    checkpoints.save_async(3, "three", progress=gate)
    assert gate.reached.wait(60)
    assert pt.load(tmp_path / "step-00000001.pytree") == "one"
    gate.opened.set()
    assert checkpoints.steps() == [3]


def test_load_falls_back_past_damage_but_nothing_else(tmp_path):
    checkpoints = pt.Checkpoints(tmp_path)
    with pytest.raises(FileNotFoundError, match="no checkpoint"):
        checkpoints.load()
    for step in (1, 2, 3):
        checkpoints.save(step, {step: np.full(9, step)})
    with pytest.raises(pt.StructureError):
        checkpoints.load(select=2)
    (tmp_path / "step-00000003.pytree").write_bytes(b"")
    os.truncate(tmp_path / "step-00000002.pytree", 300)
    with pytest.warns(UserWarning, match="step [23] is damaged") as warned:
        assert list(checkpoints.load()) == [1]
    assert len(warned) == 2
    with pytest.raises(pt.CorruptFileError):
        checkpoints.load(2)


def test_only_its_own_abandoned_files_are_cleared(tmp_path, gate):
    die = "import os; pt.save(1, sys.argv[1], progress=lambda *_: os.kill(os.getpid(), 9))"
    run_python(die, tmp_path / "notes.pytree", check=False)
    for name in ("step-1.pytree", "step-00000001.pytree.bak", "log.tmp"):
        (tmp_path / name).touch()
    (tmp_path / "step-00000000.pytree").mkdir()
    live = pt.save_async(7, tmp_path / "step-00000007.pytree", progress=gate)
    assert gate.reached.wait(60)
    others = set(os.listdir(tmp_path))
    run_python(die, tmp_path / "step-00000004.pytree", check=False)
    assert len(os.listdir(tmp_path)) == len(others) + 1 == 7
    pt.Checkpoints(tmp_path, keep=1).save(5, 5)
    assert set(os.listdir(tmp_path)) == others | {"step-00000005.pytree", "pytree-run.json"}
    gate.opened.set()
    live.result()


@pytest.mark.parametrize("options", [{"keep": 0}, {"mode": "best"}, {"fsnyc": False}])
def test_bad_options_are_refused(tmp_path, options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        pt.Checkpoints(tmp_path, **options)


def test_a_damaged_step_does_not_count_as_kept(tmp_path):
    checkpoints = pt.Checkpoints(tmp_path, keep=2)
    for step in (1, 2):
        checkpoints.save(step, step)
    os.truncate(checkpoints.path(2), 20)
    with pytest.warns(UserWarning, match="damaged"):
        assert checkpoints.load() == checkpoints.loaded_step == 1
    pt.Checkpoints(tmp_path, keep=2).save(3, 3)
    assert checkpoints.steps() == [1, 2, 3]
    checkpoints.save(4, 4)
    assert checkpoints.steps() == [3, 4]


def test_the_best_step_survives_metadata_that_cannot_be_built(tmp_path):
    checkpoints = pt.Checkpoints(tmp_path, keep=1, best="loss", limits=pt.Limits(max_nodes=100))
    with pytest.warns(UserWarning, match="cannot be found"):
        checkpoints.save(1, 1, metadata={"loss": 0.2, "config": namedtuple("Lost", "")()})
    checkpoints.save(2, [0] * 300, metadata={"loss": 0.1}, limits=pt.Limits())
    for step in (3, 4):
        checkpoints.save(step, step, metadata={"loss": 0.9})
    assert checkpoints.steps() == [1, 2, 4]


def test_a_signal_handler_can_save_during_a_snapshot(tmp_path):
    code = """
        import signal
        checkpoints = pt.Checkpoints(sys.argv[1])
        signal.signal(signal.SIGTERM, lambda *_: checkpoints.save(2, "preempted"))
        interrupting = pt.Array("uint8", (1,), lambda: signal.raise_signal(signal.SIGTERM) or b"a")
        checkpoints.save_async(1, interrupting).result()
        print(checkpoints.steps())
    """
    assert run_python(code, tmp_path, timeout=60).stdout == "[1, 2]\n"

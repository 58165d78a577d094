"""Saves at or below the steps that a directory has."""

import errno
import itertools
import os
import shutil

import pytest

import pytree_plugins as pt
from rollbacks import check_rollback
from support import flipped, run_python


@pytest.fixture
def run(tmp_path):
    checkpoints = pt.Checkpoints(tmp_path / "run")
    for step in (100, 200, 300):
        checkpoints.save(step, f"old {step}")
    return tmp_path / "run"


def contents(directory):
    checkpoints = pt.Checkpoints(directory)
    return [checkpoints.load(step) for step in checkpoints.steps()]


@pytest.mark.parametrize("scheme", ["", "memory://", "simplecache::memory://"])
def test_a_rollback(tmp_path, scheme):
    check_rollback(f"{scheme}{tmp_path}")


def test_looking_at_an_old_step_changes_nothing(run):
    checkpoints = pt.Checkpoints(run)
    checkpoints.load(100)
    checkpoints.save(400, "new")
    assert checkpoints.steps() == [100, 200, 300, 400]
    assert not list(run.glob("set-aside*"))


def test_the_step_last_saved_or_loaded_is_replaced(run):
    checkpoints = pt.Checkpoints(run)
    checkpoints.load(200)
    checkpoints.save(200, "again")
    checkpoints.save_async(200, "and again")
    assert contents(run) == ["old 100", "and again", "old 300"]


@pytest.mark.parametrize("method", ["save", "save_async"])
@pytest.mark.parametrize(("loaded", "step"), [(None, 0), (None, 300), (200, 150), (300, 200)])
def test_any_other_save_is_refused_before_anything_is_written(run, method, loaded, step):
    before = {file: file.read_bytes() for file in run.iterdir()}
    checkpoints = pt.Checkpoints(run, keep=1)
    if loaded is not None:
        checkpoints.load(loaded)
    with pytest.raises(FileExistsError, match=r"load\(\).*rewind\(.*another directory") as caught:
        getattr(checkpoints, method)(step, "new")
    assert {file: file.read_bytes() for file in run.iterdir()} == before
    checkpoints.rewind(int(str(caught.value).partition("rewind(")[2].partition(")")[0]))
    checkpoints.save(step, "new")
    assert checkpoints.load() == "new"


def test_a_load_allows_one_rollback_only(run):
    checkpoints = pt.Checkpoints(run)
    checkpoints.load(100)
    checkpoints.save_async(400, "new")
    with pytest.raises(pt.StepExistsError):
        checkpoints.save_async(350, "lower")


def test_a_tree_that_cannot_be_saved_rolls_nothing_back(run):
    checkpoints = pt.Checkpoints(run)
    checkpoints.load(100)
    with pytest.raises(pt.UnsupportedTypeError):
        checkpoints.save(150, object())
    assert checkpoints.steps() == [100, 200, 300]


def test_a_resume_past_a_damaged_step(run):
    file = run / "step-00000300.pytree"
    file.write_bytes(damaged := flipped(file.read_bytes(), 60))
    checkpoints = pt.Checkpoints(run)
    with pytest.warns(UserWarning, match="step 300 is damaged"):
        assert checkpoints.load() == "old 200"
    checkpoints.save(300, "new")
    assert contents(run) == ["old 100", "old 200", "new"]
    assert (run / "set-aside-001" / file.name).read_bytes() == damaged


def test_what_is_set_aside_is_never_deleted(run):
    checkpoints = pt.Checkpoints(run, keep=1)
    checkpoints.rewind(300)
    checkpoints.rewind(200)
    checkpoints.rewind(-1)
    for step in range(0, 500, 100):
        checkpoints.save(step, "new")
    assert checkpoints.steps() == [400]
    assert list(map(contents, sorted(run.glob("set-aside-*")))) == [
        ["old 300"],
        ["old 100", "old 200"],
    ]


@pytest.mark.posix
def test_a_link_that_is_set_aside_still_leads_to_its_file(run):
    pt.save("elsewhere", run.parent / "model.pytree")
    (run / "step-00000400.pytree").symlink_to("../model.pytree")
    pt.Checkpoints(run).rewind(300)
    assert contents(run / "set-aside-001") == ["elsewhere"]


@pytest.mark.slow
def test_a_kill_at_any_moment_of_a_rollback_loses_nothing(run, tmp_path):
    code = """
        import itertools, os
        checkpoints, changes = pt.Checkpoints(sys.argv[1]), itertools.count()
        checkpoints.load(100)

        def die(event, arguments):
            is_write = event == "open" and "x" in (arguments[1] or "")
            is_change = is_write or event in ("os.rename", "os.remove", "os.mkdir")
            if is_change and next(changes) == int(sys.argv[2]):
                os._exit(9)

        sys.addaudithook(die)
        checkpoints.save(200, "new 200")
    """
    states = set()
    for moment in itertools.count():
        copy = shutil.copytree(run, tmp_path / str(moment))
        status = run_python(code, copy, moment, check=False).returncode
        states.add(seen := tuple(contents(copy)))
        pt.Checkpoints(copy, keep=None).save(1000, "later")
        assert contents(copy) == [*seen, "later"]
        everything = {pt.load(file) for file in copy.rglob("step-*.pytree")}
        assert everything >= {"old 100", "old 200", "old 300"}
        assert not list(copy.glob("*.unfinished"))
        if status != 9:
            break
    assert states == {("old 100", "old 200", "old 300"), ("old 100",), ("old 100", "new 200")}


def test_the_step_last_saved_is_replaced_though_an_earlier_one_was_loaded(run):
    checkpoints = pt.Checkpoints(run)
    checkpoints.save(400, "first")
    checkpoints.load(100)
    checkpoints.save(400, "second")
    assert contents(run) == ["old 100", "old 200", "old 300", "second"]


def test_saving_the_loaded_step_again_does_not_use_up_the_rollback(run):
    checkpoints = pt.Checkpoints(run)
    checkpoints.load(200)
    checkpoints.save(200, "edited")
    checkpoints.save(250, "new")
    assert contents(run) == ["old 100", "edited", "new"]
    assert contents(run / "set-aside-001") == ["old 300"]


def no_room(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize("incremental", [False, True])
def test_a_failed_save_changes_no_step_and_no_policy(run, incremental):
    before = {file: file.read_bytes() for file in run.iterdir()}
    checkpoints = pt.Checkpoints(run, keep=1, incremental=incremental)
    checkpoints.load(100)
    with pytest.raises(OSError, match="No space"):
        checkpoints.save(200, bytearray(1 << 20), progress=no_room)
    assert {file: file.read_bytes() for file in run.iterdir()} == before


def test_a_failed_save_gives_no_right_to_its_step(run):
    checkpoints = pt.Checkpoints(run)
    with pytest.raises(OSError, match="No space"):
        checkpoints.save(400, "ours", progress=no_room)
    pt.Checkpoints(run).save(400, "theirs")
    with pytest.raises(pt.StepExistsError):
        checkpoints.save(400, "ours")


@pytest.fixture
def step_200_cannot_move(monkeypatch):
    rename = os.rename

    def refuse(source, target):
        if "set-aside-" in os.path.dirname(target) and "200" in os.path.basename(target):
            raise OSError(errno.EIO, "stuck")
        rename(source, target)

    monkeypatch.setattr(os, "rename", refuse)


def test_a_rollback_whose_move_fails_blocks_no_later_save(run, step_200_cannot_move):
    checkpoints = pt.Checkpoints(run)
    checkpoints.load(100)
    with pytest.raises(OSError, match="stuck"):
        checkpoints.save(150, "new")
    assert len(os.listdir(run)) == 4
    pt.Checkpoints(run).save(400, "later")
    assert contents(run) == ["old 100", "old 200", "old 300", "later"]


def test_a_killed_rollback_that_cannot_be_finished_blocks_no_save(run, step_200_cannot_move):
    (run / "set-aside-001.above-100.unfinished").touch()
    with pytest.warns(UserWarning, match="could not set aside every step above 100.*stuck"):
        pt.Checkpoints(run).save(400, "later")
    assert contents(run) == ["old 100", "old 200", "later"]
    assert contents(run / "set-aside-001") == ["old 300"]


def test_a_users_own_files_move_with_a_step_where_folders_cannot_be_renamed(tmp_path, monkeypatch):
    checkpoints, rename = pt.Checkpoints(tmp_path, incremental=True), os.rename
    checkpoints.save(1, bytearray(1 << 20))
    (tmp_path / "step-00000001/tokenizer").mkdir()
    (tmp_path / "step-00000001/tokenizer/vocabulary").write_text("mine")
    monkeypatch.setattr(os, "link", no_room)
    monkeypatch.setattr(os, "rename", lambda a, b: no_room() if os.path.isdir(a) else rename(a, b))
    checkpoints.rewind(0)
    assert sorted(os.listdir(tmp_path)) == ["pytree-run.json", "set-aside-001"]
    assert contents(tmp_path / "set-aside-001") == [bytearray(1 << 20)]
    assert (tmp_path / "set-aside-001/step-00000001/tokenizer/vocabulary").read_text() == "mine"


def test_a_step_that_another_save_adds_to_the_same_rollback_stays(run):
    ours, theirs = pt.Checkpoints(run), pt.Checkpoints(run)
    assert ours.load(100) == theirs.load(100)
    later = [lambda: theirs.save(200, "theirs")]
    ours.save(150, "ours", progress=lambda *_: later and later.pop()())
    assert contents(run) == ["old 100", "ours", "theirs"]
    assert list(map(contents, run.glob("set-aside-*"))) == [["old 200", "old 300"]]

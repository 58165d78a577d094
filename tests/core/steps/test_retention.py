"""Ways in which deleting old steps could cost a checkpoint."""

import contextlib
import os
import uuid

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pytree_plugins as pt
from support import flipped, run_python


def test_a_best_step_that_is_restored_from_a_copy_is_kept(tmp_path):
    checkpoints = pt.Checkpoints(tmp_path, keep=1, best="loss")
    for step, loss in [(1, 0.1), (2, 0.5)]:
        checkpoints.save(step, bytearray(100_000), metadata={"loss": loss})
    good = (file := tmp_path / "step-00000001.pytree").read_bytes()
    file.write_bytes(flipped(good, 50_000))
    with pytest.raises(pt.CorruptFileError):
        checkpoints.load(1)
    assert checkpoints.best_step() == 2
    file.write_bytes(good)
    checkpoints.save(3, 0, metadata={"loss": 0.9})
    checkpoints.load(1)
    assert (checkpoints.steps(), checkpoints.best_step()) == ([1, 2, 3], 1)


def test_a_higher_step_does_not_displace_the_best_so_far(tmp_path):
    checkpoints = pt.Checkpoints(tmp_path, keep=None, best="loss")
    for step, loss in [(2, 0.2), (3, 0.8), (5, 0.1)]:
        checkpoints.save(step, 0, metadata={"loss": loss})
    checkpoints = pt.Checkpoints(tmp_path, keep=1)
    checkpoints.load(3)
    checkpoints.save(3, 0, metadata={"loss": 0.8})
    assert checkpoints.steps() == [2, 3, 5]


@pytest.mark.posix
def test_a_linked_directory_loses_only_its_link(tmp_path):
    pt.ShardedDirectory(tmp_path / "pretrained").commit({"w": 1})
    (tmp_path / "run").mkdir()
    (tmp_path / "run/step-00000000").symlink_to(tmp_path / "pretrained")
    checkpoints = pt.Checkpoints(tmp_path / "run", keep=1)
    assert checkpoints.load() == {"w": 1}
    checkpoints.save(1, 0)
    assert checkpoints.steps() == [1] and pt.load(tmp_path / "pretrained") == {"w": 1}


def test_another_file_with_a_steps_name_is_left_alone(tmp_path):
    (tmp_path / "step-00000001").write_text("notes")
    checkpoints = pt.Checkpoints(tmp_path, keep=1)
    checkpoints.save(1, 0, metadata={None: "not a metric"})
    checkpoints.save_async(2, 0, storage_options={}).result()
    assert checkpoints.steps() == [2] and (tmp_path / "step-00000001").read_text() == "notes"


def test_a_steps_path_leads_to_it_from_any_working_directory(tmp_path):
    with contextlib.chdir(tmp_path):
        checkpoints = pt.Checkpoints("run")
        checkpoints.save(1, "one")
        assert checkpoints.path(1) == os.path.join("run", "step-00000001.pytree")
    assert pt.load(checkpoints.path(1)) == "one"


def train(checkpoints, metrics, key="acc", first=1):
    for step, metric in enumerate(metrics, first):
        checkpoints.save(step, step, metadata={key: metric})
    return checkpoints.steps()


def test_a_bare_reopening_keeps_the_policy(tmp_path):
    first = pt.Checkpoints(tmp_path, keep=2, keep_every=3, best="acc", mode="max")
    assert train(first, [0.9, 0.1, 0.2, 0.3]) == [1, 3, 4]
    assert train(pt.Checkpoints(tmp_path), [0.1] * 4, first=5) == [1, 3, 6, 7, 8]
    assert pt.Checkpoints(tmp_path, best="acc").best_step() == 1
    assert train(pt.Checkpoints(tmp_path, keep=1), [0.1] * 2, first=9) == [1, 3, 6, 9, 10]
    cleared = pt.Checkpoints(tmp_path, keep_every=None, best=None)
    assert train(cleared, [0.1], first=11) == [11]


def test_only_a_save_stores_the_policy(tmp_path):
    train(pt.Checkpoints(tmp_path, keep=None), [0] * 2)
    assert pt.Checkpoints(tmp_path, keep=1).load() == 2
    assert train(pt.Checkpoints(tmp_path), [0] * 3, first=3) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("key", ["loss", "val/Loss", "word_error_rate", "perplexity"])
def test_keys_whose_lowest_is_the_best(tmp_path, key):
    assert train(pt.Checkpoints(tmp_path, keep=1, best=key), [2, 1, 3], key) == [2, 3]


@pytest.mark.parametrize("key", ["accuracy", "neg_log_loss", "test_neg_mean_squared_error"])
def test_other_keys_need_a_mode(tmp_path, key):
    train(pt.Checkpoints(tmp_path, best="loss"), [1], "loss")
    with pytest.raises(ValueError, match="mode='max'"):
        pt.Checkpoints(tmp_path, best=key)


def test_nothing_is_deleted_until_keep_is_given(tmp_path):
    run = pt.Checkpoints(tmp_path, keep_every=2, best="acc", mode="max", keep_best=2)
    assert train(run, [0] * 5) == [1, 2, 3, 4, 5]
    assert train(pt.Checkpoints(tmp_path, keep=1), [0], first=6) == [1, 2, 4, 6]


@pytest.mark.parametrize("text", ["", "[]", '{"keep": 0}', '{"keep_for_days": 3}'])
def test_a_damaged_policy_deletes_nothing_and_does_not_stop_a_load(tmp_path, text):
    train(pt.Checkpoints(tmp_path), [0] * 3)
    (tmp_path / "pytree-run.json").write_text(text)
    with pytest.raises(pt.FormatError, match=r"pytree-run\.json.*Delete it"):
        pt.Checkpoints(tmp_path).save(4, 0)
    assert (pt.Checkpoints(tmp_path).steps(), pt.Checkpoints(tmp_path).load()) == ([1, 2, 3], 3)


def test_a_best_step_that_another_process_has_replaced_is_read_again(tmp_path):
    checkpoints = pt.Checkpoints(tmp_path, keep=1, keep_every=10, best="loss")
    train(checkpoints, [0.1, 0.5], "loss", first=10)
    pt.save(0, checkpoints.path(10), metadata={"loss": 0.9})
    assert train(checkpoints, [0.7], "loss", first=12) == [10, 11, 12]


@given(
    st.lists(st.none() | st.integers(0, 5), min_size=1, max_size=12),
    st.integers(1, 4),
    st.none() | st.integers(2, 4),
    st.booleans(),
)
@settings(max_examples=60)
@pytest.mark.filterwarnings("ignore:no step has a number")
def test_what_is_kept_is_what_the_policy_says(losses, keep, every, reopens):
    directory = f"memory://{uuid.uuid4().hex}"
    checkpoints = pt.Checkpoints(directory, keep=keep, keep_every=every, best="loss")
    for step, loss in enumerate(losses):
        checkpoints.save(step, 0, metadata={} if loss is None else {"loss": loss})
        checkpoints = pt.Checkpoints(directory) if reopens else checkpoints
    steps = range(len(losses))
    best = min((s for s in steps if losses[s] is not None), key=losses.__getitem__, default=None)
    kept = [
        s for s in steps if best in (s, None) or s in steps[-keep:] or (every and not s % every)
    ]
    assert (checkpoints.steps(), checkpoints.best_step()) == (kept, best)


@pytest.mark.parametrize("losses", ["1 / step", "step", "abs(step - 3)"])
@pytest.mark.parametrize("policy", ["keep=2, keep_every=2", "keep=30"])
@pytest.mark.slow
def test_a_save_opens_as_many_files_however_many_are_kept(tmp_path, losses, policy):
    code = f"""
        opened = []
        sys.addaudithook(lambda event, details: event == "open" and opened.append(details[0]))
        checkpoints = pt.Checkpoints(sys.argv[1], {policy}, best="loss", fsync=False)
        for step in range(1, 100):
            opened.clear()
            checkpoints.save(step, 0, metadata={{"loss": {losses}}})
            steps = [name for name in opened if str(name).endswith('.pytree')]
            assert step < 3 or (len(steps) <= 6 and len(opened) <= 14), (step, opened)
        print(len(checkpoints.steps()))
    """
    assert int(run_python(code, tmp_path).stdout) >= 30


def test_options_may_be_iterators(tmp_path):
    checkpoints = pt.Checkpoints(tmp_path, trust=(name for name in ["builtins.len"]))
    for step in (1, 2):
        checkpoints.save(step, len)
    assert checkpoints.load(1) is checkpoints.load(2) is len


@pytest.mark.parametrize("reopens", [False, True])
def test_the_few_best_steps_are_kept(tmp_path, reopens):
    run = pt.Checkpoints(tmp_path, keep=1, best="loss", keep_best=3)
    for step, loss in enumerate([0.5, 0.1, 0.9, 0.3, 0.3, 0.8, 0.2, 0.7]):
        run.save(step, step, metadata={"loss": loss})
        run = pt.Checkpoints(tmp_path) if reopens else run
    assert (run.steps(), run.best_step()) == ([1, 3, 6, 7], 1)
    assert train(pt.Checkpoints(tmp_path, keep_best=None), [0.9], "loss", first=8) == [1, 8]


@pytest.mark.parametrize("options", [{"keep_best": 2}, {"keep_best": 0, "best": "loss"}])
def test_keep_best_needs_a_key_and_a_count(tmp_path, options):
    with pytest.raises(ValueError, match="keep_best"):
        pt.Checkpoints(tmp_path, keep=1, **options)


def test_a_new_process_searches_many_milestones_a_few_at_a_time(tmp_path):
    losses = [0.1, *[0.5] * 50, 0.2]
    for step, loss in zip([*range(0, 102, 2), 243], losses, strict=True):
        pt.save(0, tmp_path / f"step-{step:08d}.pytree", metadata={"loss": loss}, fsync=False)
    run = pt.Checkpoints(tmp_path, keep=1, keep_every=2, best="loss", fsync=False)
    assert 243 in train(run, [0.9], "loss", first=244)  # Only step 0 beats it.
    assert 243 not in train(run, [0.9] * 2, "loss", first=245)


@pytest.mark.slow
@pytest.mark.posix
@pytest.mark.parametrize("incremental", [False, True])
@pytest.mark.parametrize(
    "policy", ["", "keep=3, keep_every=1", "keep=3, keep_every=1, best='loss'"]
)
def test_a_first_save_and_a_load_among_many_steps_open_few(tmp_path, policy, incremental):
    code = f"""
        import os
        os.chdir(sys.argv[1])
        run = pt.Checkpoints(sys.argv[1], incremental={incremental}, {policy})
        run.save(0, 0, metadata={{"loss": 1}})
        for step in range(1, 2000):
            if {incremental}:
                os.mkdir(folder := f"step-{{step:08d}}")
                os.link(f"step-00000000/index.pytree", f"{{folder}}/index.pytree")
            else:
                os.link("step-00000000.pytree", f"step-{{step:08d}}.pytree")
        events = []
        sys.addaudithook(lambda event, _: event in ("open", "os.scandir") and events.append(event))
        run = pt.Checkpoints(sys.argv[1])
        run.load()
        run.save(2000, 0, metadata={{"loss": 1}})
        print(len(events))
    """
    assert int(run_python(code, tmp_path).stdout) < 60

import json
from pathlib import Path

import jax
import pytest

import pytree_plugins as pt
from jax_plugin.jax_training_runs import RUNS, digest, start_equinox, start_linen, train
from support import run_python


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return Path(tmp_path_factory.mktemp("runs"))


@pytest.fixture(scope="module")
def saved(folder):
    runs = {name: train(name, start(0)) for name, (start, _, _) in RUNS.items()}
    for name, run in runs.items():
        pt.save(run, folder / name, omit=callable if name == "equinox" else None)
    return runs


@pytest.fixture(scope="module")
def resumed(saved, folder):
    process = run_python(
        """
        import json
        from jax_plugin.jax_training_runs import RUNS, digest, train

        digests = {}
        for name, (start, _, needs_template) in RUNS.items():
            run = pt.load(f"{sys.argv[1]}/{name}", like=start(1) if needs_template else None)
            digests[name] = digest(train(name, run))
        print(json.dumps(digests))
        """,
        folder,
    )
    return json.loads(process.stdout)


@pytest.mark.parametrize("name", RUNS)
def test_training_resumes_bit_for_bit_in_a_new_process(name, saved, resumed):
    assert resumed[name] == digest(train(name, saved[name])) != digest(saved[name])


def test_a_train_state_takes_only_its_code_from_the_template(saved, folder):
    template = start_linen(1)
    state, _ = pt.load(folder / "linen", like=template)
    assert type(template[0].step) is int and isinstance(state.step, jax.Array) and state.step == 3
    assert state.apply_fn is template[0].apply_fn and state.tx.update is template[0].tx.update
    with pytest.raises(pt.UnknownTypeError, match=r"apply_fn.*like="):
        pt.load(folder / "linen")


def test_parameters_load_alone_with_no_template(saved, folder):
    params = pt.load(folder / "linen", select=(0, "params"))
    assert digest(params) == digest(saved["linen"][0].params)


def test_an_abstract_template_is_enough(saved, folder):
    run = pt.load(folder / "linen", like=jax.eval_shape(start_linen, 1))
    assert digest(run) == digest(saved["linen"])


def test_a_function_among_equinox_children_needs_omit():
    with pytest.raises(pt.UnsupportedTypeError, match=r"\.activation.*omit=callable"):
        pt.dumps(start_equinox(0))

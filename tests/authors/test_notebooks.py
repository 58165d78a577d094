"""Cells that are run again, in a real IPython kernel."""

import textwrap

import pytest
from jupyter_client.manager import start_new_kernel

DEFINITIONS = {
    "dataclass": ("@dataclass\nclass Thing:\n    auc: float", "Thing(0.5)"),
    "slots": ("@dataclass(slots=True, frozen=True)\nclass Thing:\n    auc: float", "Thing(0.5)"),
    "namedtuple": ("class Thing(NamedTuple):\n    auc: float", "Thing(0.5)"),
    "enum": ("class Thing(Enum):\n    auc = 1", "Thing.auc"),
    "function": ("def Thing(x):\n    return x.auc", "Thing"),
}
STEPS = "class Steps(list): pass\npt.register(pt.sequence(Steps, serialized_type_name='a.Steps'))"


@pytest.fixture(scope="module")
def kernel():
    manager, client = start_new_kernel(startup_timeout=120)
    yield client
    client.stop_channels()
    manager.shutdown_kernel(now=True)


@pytest.fixture
def run(kernel):
    """Give a function that runs cells, and returns the last one's error as text, or `None`."""

    def run(*cells):
        error = None
        for cell in cells:
            assert error is None
            reply = kernel.execute_interactive(textwrap.dedent(cell), timeout=120)["content"]
            error = None if reply["status"] == "ok" else f"{reply['ename']}: {reply['evalue']}"
        return error

    imports = """
        import pytree_plugins as pt
        from dataclasses import dataclass
        from enum import Enum
        from typing import NamedTuple
    """
    assert run("%reset -f", imports) is None
    return run


@pytest.mark.parametrize("kind", DEFINITIONS)
def test_values_from_before_and_after_an_unchanged_cell_are_saved_together(run, kind):
    definition, value = DEFINITIONS[kind]
    check = f"""
        data = pt.dumps([old, {value}], trust="__main__")
        assert pt.loads(data, trust="__main__") == [{value}, {value}]
    """
    assert run(definition, f"old = {value}", definition, check) is None


@pytest.mark.parametrize("kind", DEFINITIONS)
def test_values_from_before_and_after_a_changed_cell_are_refused_as_redefined(run, kind):
    definition, value = DEFINITIONS[kind]
    changed = definition.replace("auc", "loss")
    save = f"pt.dumps([{value.replace('auc', 'loss')}, old], trust='__main__')"
    error = run(definition, f"old = {value}", changed, save)
    assert error.startswith("UnsupportedTypeError: at [1]")
    assert "redefined" in error


def test_tree_operations_take_the_two_classes_for_one(run):
    definition, value = DEFINITIONS["dataclass"]
    check = f"""
        assert pt.tree_map(lambda a, b: a + b, old, {value}).auc == 1
        assert not pt.tree_diff(old, {value})
    """
    assert run(definition, f"old = {value}", definition, check) is None


def test_a_container_that_is_registered_again_stays_a_container(run):
    check = """
        assert pt.tree_map(lambda x: x * 2, old) == [2, 4]
        assert type(pt.loads(pt.dumps(old))) is Steps
    """
    assert run(STEPS, "old = Steps([1, 2])", STEPS, check) is None


def test_a_container_whose_class_has_changed_is_not_taken_for_a_leaf(run):
    changed = STEPS.replace("pass", "unit = 'm'")
    error = run(STEPS, "old = Steps([1, 2])", changed, "pt.tree_map(lambda x: x * 2, old)")
    assert "redefined" in error

"""The rules of a rollback, as checks that run on every kind of store."""

import pytest

import pytree_plugins as pt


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

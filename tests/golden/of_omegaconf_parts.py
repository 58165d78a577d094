"""Parts of OmegaConf's configs, which are stored with excerpts of their parents."""

from dataclasses import replace

from omegaconf import OmegaConf

from .of_omegaconf import check as check_whole
from .of_omegaconf import experiment


def examples():
    flagged = experiment()
    OmegaConf.set_struct(flagged, True)
    return {"interpolating": flagged.model.layers, "inheriting": flagged.data, "whole": flagged}


def check(loaded, example):
    """Compare a whole config's state; and a part's own state, its flags and what it resolves to."""
    if type(example) is list or example._get_parent() is None:
        return check_whole(loaded, example)
    assert type(loaded) is type(example)
    assert replace(loaded._metadata, key=None) == replace(example._metadata, key=None)
    for resolve in (False, True):
        ours, theirs = (OmegaConf.to_container(c, resolve=resolve) for c in (loaded, example))
        assert ours == theirs
    for flag in (OmegaConf.is_struct, OmegaConf.is_readonly):
        assert flag(loaded) == flag(example)

"""What Python has from 3.15 on."""

import builtins
import dataclasses

from support import assert_same


def examples():
    return {"frozendict": builtins.frozendict(b=[1], a=2), "sentinel": dataclasses.MISSING}


def check(loaded, example):
    assert_same(loaded, example)
    assert type(loaded) is builtins.frozendict or loaded is example

"""pydantic's models and dataclasses."""

import datetime
import functools
from typing import Any, Generic, TypeVar

import pydantic
from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, RootModel

from support import assert_same

T = TypeVar("T")


class Layer(BaseModel):
    model_config = ConfigDict(frozen=True)
    width: int = Field(8, alias="Width")
    name: str = "dense"


class Run(BaseModel):
    model_config = ConfigDict(extra="allow")
    layers: list[Layer]
    started: datetime.datetime | None = None
    other: Any = None
    _step: int = PrivateAttr(0)
    _never_set: int

    @functools.cached_property
    def depth(self):
        return len(self.layers)


class Sizes(RootModel[list[int]]):
    pass


class Tagged(RootModel[dict[str, int]]):
    _tag: str = "a"


class Box(BaseModel, Generic[T]):
    item: T


IntBox = Box[int]


@pydantic.dataclasses.dataclass
class Point:
    x: float
    y: float = Field(default=2.0)


def examples():
    run = Run(layers=[{"Width": 4}, {}], started="2020-01-02T03:04:05-01:30", note=(1, "extra"))
    run._step, run._undeclared = 7, run.depth
    deleted = Run(layers=[])
    del deleted.other, deleted._step
    return {
        "run": run,
        "frozen": {Layer(name="key"): Layer()},
        "roots": [Sizes([1, 2]), Tagged({"a": 1})],
        "generic": [IntBox(item=1), Box(item="a")],
        "unvalidated": Layer.model_construct(name=5),
        "incomplete": [Run.model_construct(), deleted],
        "dataclass": Point("1"),
        "class": Layer,
    }


def check(loaded, example):
    assert type(loaded) is type(example)
    if isinstance(example, BaseModel):
        for name in ("__dict__", "__pydantic_private__", "model_extra", "model_fields_set"):
            check(getattr(loaded, name), getattr(example, name))
    elif type(example) is list:
        for ours, theirs in zip(loaded, example, strict=True):
            check(ours, theirs)
    elif type(example) is dict:
        assert loaded.keys() == example.keys()
        check([loaded[key] for key in example], list(example.values()))
    else:
        assert_same(loaded, example)

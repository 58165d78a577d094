"""OmegaConf's configs. Those that need 2.4 are left out with an earlier release."""

import copy
import enum
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Dict, List, Literal, Optional, Tuple, Union  # noqa: UP035

import omegaconf
from omegaconf import II, MISSING, Container, DictConfig, ListConfig, Node, OmegaConf

from support import assert_same

IS_RECENT = hasattr(omegaconf, "TupleConfig")


class Color(enum.Enum):
    RED = 1
    BLUE = 2


@dataclass(frozen=True)
class Optimizer:
    rate: float = 0.1
    steps: int = II("steps")


@dataclass
class Schema:
    steps: int = 10
    name: str = MISSING
    seed: Optional[int] = None  # noqa: UP045
    fast: bool = True
    salt: bytes = b"\0"
    folder: Path = Path("runs")
    color: Color = Color.RED
    either: Union[int, str] = "a"  # noqa: UP007
    linked: int | float = II("steps")
    anything: Any = 1
    sizes: List[int] = field(default_factory=lambda: [1, 2])  # noqa: UP006
    weights: Dict[Color, list[float]] = field(default_factory=lambda: {Color.BLUE: [0.5]})  # noqa: UP006
    optimizer: Optimizer = field(default_factory=Optimizer)
    absent: Optimizer | None = None
    later: Optimizer = MISSING
    alias: list[int] = "${sizes}"


@dataclass
class Recent:
    mode: Literal["a", 1, Color.RED] = "a"
    pair: Tuple[int, str] = (1, "a")  # noqa: UP006
    many: tuple[float, ...] = (0.5,)
    nothing: None = None
    text: str = "\\???"
    choice: int | list[str] = field(default_factory=lambda: ["${mode}"])


def experiment():
    return OmegaConf.create(
        {
            "width": 64,
            "model": {"size": "${width}", "layers": [{"n": "${...size}"}, "???"]},
            "data": {"folder": "x"},
            "secret": "${no_such_resolver:a}",
        }
    )


def examples():
    flagged, cached = experiment(), OmegaConf.create({"start": "${now:}"})
    OmegaConf.set_struct(flagged, True)
    OmegaConf.set_struct(flagged.model, False)
    OmegaConf.set_readonly(flagged._get_node("width"), True)
    flagged.data._set_flags_root(True)
    OmegaConf.set_cache(cached, {"now": {("%H",): "12"}})
    found = {
        "plain": experiment(),
        "keys": OmegaConf.create({"1": 0, 2: 1, 2.5: None, False: b"a", b"b": 1, Color.RED: -0.0}),
        "list": OmegaConf.create([1, [2.0, {}], "${0}", None]),
        "without content": [DictConfig(None), DictConfig("???"), ListConfig("${a}")],
        "flags": flagged,
        "cache": cached,
        "structured": OmegaConf.structured(Schema),
        "part": experiment().model.layers,
        "copy of a part": copy.deepcopy(experiment().model),
        "objects": OmegaConf.create({"a": range(3), "b": int}, flags={"allow_objects": True}),
    }
    return found | ({"recent": OmegaConf.structured(Recent)} if IS_RECENT else {})


def check(loaded, example):
    """Compare all the state of each node, and of each parent."""
    if type(example) is list:
        pending = list(zip(loaded, example, strict=True))
    else:
        pending = [(loaded, example)]
    partners = {}
    for ours, theirs in pending:
        assert type(ours) is type(theirs)
        if id(theirs) in partners:
            assert partners[id(theirs)] is ours
            continue
        partners[id(theirs)] = ours
        assert vars(ours).keys() == vars(theirs).keys()
        for name, part in vars(theirs).items():
            other = vars(ours)[name]
            if isinstance(part, Node):
                pending.append((other, part))
            elif name == "_content" and isinstance(theirs, Container) and type(part) is dict:
                assert_same(list(other), list(part))
                pending += zip(other.values(), part.values(), strict=True)
            elif name == "_content" and type(part) is list:
                pending += zip(other, part, strict=True)
            elif name in ("_metadata", "ref_type"):
                assert other == part
            elif name != "_flags_cache":
                assert_same(other, part)

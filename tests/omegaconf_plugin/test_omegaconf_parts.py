"""A part of a config is saved with its flags and what it interpolates, and with nothing else."""

import copy
import io
from dataclasses import dataclass, field
from typing import Any

import omegaconf
import pytest
from omegaconf import OmegaConf

import pytree_plugins as pt
from golden.of_omegaconf import IS_RECENT, Recent
from golden.of_omegaconf import check as check_whole
from golden.of_omegaconf_parts import check
from support import rt

register = OmegaConf.register_resolver if IS_RECENT else OmegaConf.register_new_resolver


@pytest.fixture(autouse=True)
def resolvers():
    counter = iter(range(100))
    register("add", lambda a, b: a + b)
    register("size", lambda config: len(config))
    register("next", lambda name: f"{name} {next(counter)}", use_cache=True)
    register("peek", lambda _root_: _root_.width)
    yield
    for name in ("add", "size", "next", "peek"):
        OmegaConf.clear_resolver(name)


def config_with(text):
    return OmegaConf.create(
        {
            "width": 8,
            "twice": "${add:${width},${width}}",
            "kind": "small",
            "sizes": {"small": "${width}", "large": "SECRET"},
            "alias": "${sizes}",
            "steps": ["SECRET", {"n": 3, "token": "SECRET"}, "SECRET"],
            "data": {"folder": "x", "batch": "${..twice}"},
            "db": {"password": "SECRET"},
            "SECRET": 1,
            "unset": "???",
            "code": r"\${width}",
            "net": {"model": {"own": 5, "x": [text]}, "depth": 2, "token": "SECRET"},
        }
    )


@pytest.mark.parametrize(
    "text",
    [
        "plain",
        r"\${db.password}",
        "${width}",
        "${twice} by ${width}",
        "${..own}",
        "${net.model.own}",
        "${...depth}",
        "${....width}",
        "${data}",
        "in ${data}",
        "${steps[1].n}",
        "${sizes.${kind}}",
        "${sizes[${oc.select:nothing,small}]}",
        "${alias.small}",
        "${add:${width},${net.depth}}",
        "${size:${data}}",
        "${oc.select:width}",
        "${oc.select:...depth,0}",
        "${oc.select:'sizes.${kind}'}",
        "${oc.select:db.user,${twice}}",
        "${oc.select:unset,4}",
        "${oc.select:width.deeper,4}",
        "${oc.dict.keys:db}",
        "${oc.dict.values:data}",
        "${oc.decode:${code}}",
        "${oc.create:{a:${width}}}",
        "${oc.env:NO_SUCH_VARIABLE,${kind}}",
        pytest.param("${oc.deprecated:width}", marks=pytest.mark.filterwarnings("ignore:.*deprec")),
    ],
)
@pytest.mark.parametrize("is_struct", [None, True])
def test_a_part_resolves_as_before_and_brings_nothing_else(text, is_struct):
    config = config_with(text)
    OmegaConf.set_struct(config, is_struct)
    before = pt.dumps(config)
    model = config.net.model
    for part in (model, model.x, copy.deepcopy(model), copy.deepcopy(model).x):
        data = pt.dumps(part)
        assert b"SECRET" not in data
        check(pt.loads(data), part)
        check(pt.loads(data, like=part), part)
        assert pt.dumps(pt.loads(data)) == data
    assert pt.dumps(config) == before
    check_whole(pt.loads(before), config)
    check(pt.loads(before, select=("net", "model")), model)


@pytest.mark.parametrize("text", ["${nothing}", "${unset}", "${net}", "${.0}", "${.........a}"])
def test_what_fails_to_resolve_still_fails_and_reaches_nothing(text):
    data = pt.dumps(config_with(text).net.model)
    assert b"SECRET" not in data
    with pytest.raises(omegaconf.errors.InterpolationResolutionError):
        pt.loads(data).x[0]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("${peek:}", "takes _root_"),
        ("${nobody:width}", "no resolver 'nobody'"),
        ("${sizes.${oc.env:NO_SUCH_VARIABLE,small}}", "a key depends"),
        ("${oc.select:sizes.${add:sm,all}}", "a key depends"),
        ("${sizes.${unset}}", "a key depends"),
        ("${${add:a,dd}:1,2}", "name depends"),
        ("${oc.decode:${oc.env:NO_SUCH_VARIABLE,1}}", "oc.decode"),
        ("${oc.create:[${code}]}", "oc.create"),
    ],
)
def test_an_unknown_reach_is_refused_in_a_part_but_not_in_the_whole(text, reason):
    config = config_with(text)
    config.other = {"y": "${net.model.x}"}
    for part in (config.net.model, config.other):
        with pytest.raises(pt.UnsupportedTypeError, match=rf"\['part'\].*{reason}.*whole config"):
            pt.dumps({"part": part})
    data = pt.dumps(config)
    check_whole(pt.loads(data, like=config), config)
    assert pt.tree_diff(pt.loads(data), config) == []


def test_the_cure_works():
    part = config_with("${peek:}").net.model
    assert rt(OmegaConf.create(OmegaConf.to_container(part, resolve=True))).x == [8]


def test_only_the_cached_results_that_it_uses_come_along():
    config = config_with("${next:run}")
    config.db.password = "${next:SECRET}"
    assert (config.db.password, config.net.model.x[0]) == ("SECRET 0", "run 1")
    data = pt.dumps(config.net.model)
    assert b"SECRET" not in data and pt.loads(data).x[0] == "run 1"
    assert config.db.password == "SECRET 0"


def test_a_part_follows_changes_to_itself():
    model = rt(config_with("${net.model.own}").net.model)
    model.own = 6
    assert model.x[0] == 6


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("text", ["plain", "${width}", "${data}"])
def test_a_part_that_is_saved_with_its_whole_belongs_to_that(text, order):
    config = config_with(text)
    OmegaConf.set_struct(config, True)
    values = [config.net.model.x, config.net.model, config.data, config]
    x, model, data, whole = rt(values[::order])[::order]
    assert whole.net.model is model and model.x is x and whole.data is data
    check_whole(whole, config)


def test_the_nearest_flag_counts_and_none_beyond_a_root_of_flags():
    config = config_with("plain")
    OmegaConf.set_struct(config, True)
    OmegaConf.set_readonly(config, True)
    OmegaConf.set_struct(config.net, False)
    check(rt(config.net.model), config.net.model)
    config.net._set_flags_root(True)
    assert OmegaConf.is_readonly(rt(config.net.model)) is None


def test_a_config_that_holds_anothers_part_does_not_take_it_over():
    first = OmegaConf.create({"n": 1, "part": {"x": "${n}"}})
    second = OmegaConf.create({"n": 2, "token": "SECRET"}, flags={"no_deepcopy_set_nodes": True})
    second.part = first.part
    data = pt.dumps(first)
    assert pt.loads(data).part.x == first.part.x == 2 and b"SECRET" not in data


@dataclass
class Everything:
    width: int = 8
    scale: float = "${width}"
    model: dict[str, Any] = field(default_factory=dict)


def test_a_parents_schema_stays_behind_but_its_values_keep_their_types():
    config = OmegaConf.structured(Everything)
    config.model = {"scale": "${scale}"}
    data = pt.dumps(config.model)
    assert b"Everything" not in data and repr(pt.loads(data).scale) == "8.0"
    assert pt.inspect(io.BytesIO(data)).needs_trust == []


@pytest.mark.skipif(not IS_RECENT, reason="a union holds no config before 2.4")
def test_a_part_within_a_union():
    config = OmegaConf.structured(Recent)
    OmegaConf.set_readonly(config._get_node("choice"), True)
    check(rt(config.choice), config.choice)
    part, whole = rt([config.choice, config])
    assert whole.choice is part
    check_whole(whole, config)


def test_what_is_omitted_stays_out_though_a_sibling_interpolates_it():
    config = OmegaConf.create({"db": {"password": "SECRET"}, "app": {"key": "${db.password}"}})
    assert b"SECRET" not in pt.dumps(config, omit=lambda value: value is config.db)

"""OmegaConf's configs come back with all their state, and nothing is resolved on the way."""

import copy
import io

import numpy as np
import omegaconf
import pytest
from omegaconf import DictConfig, OmegaConf

import pytree_plugins as pt
import pytree_plugins_omegaconf
from across_plugins.test_foreign_payloads import CODE
from golden.of_omegaconf import IS_RECENT, Schema, check, examples, experiment
from golden.of_omegaconf_parts import check as check_part
from pytree_plugins.testing import check_plugin
from support import ROOT, rt, run_python

RELEASED = ROOT / "tests/released/omegaconf-1.pytree"
BARE = pt.Registry(discover=False)


@pytest.mark.parametrize("name", examples())
def test_all_state_comes_back(name):
    example = examples()[name]
    data = pt.dumps(example)
    check_part(pt.loads(data), example)
    check(pt.load(RELEASED, select=name), example)
    assert pt.tree_diff(pt.loads(data), examples()[name]) == []
    assert pt.dumps(pt.loads(data)) == data
    assert pt.inspect(io.BytesIO(data)).needs_trust == []
    check_part(pt.loads(data, like=examples()[name]), example)
    if "part" not in name:  # The file has all of a part's parent, which a template does not.
        check(pt.load(RELEASED, select=name, like=examples()[name]), example)


def test_the_kit():
    check_plugin(pytree_plugins_omegaconf.TYPES, examples(), same=check_part)


def test_another_process_gives_the_same_bytes():
    code = "from golden.of_omegaconf import examples; print(pt.dumps(examples()).hex())"
    found = run_python(code, env={"PYTHONHASHSEED": "7"}).stdout
    assert bytes.fromhex(found) == pt.dumps(examples())


def test_a_file_loads_the_plugin(path):
    pt.save(experiment(), path)
    assert run_python("print(pt.load(sys.argv[1]).model.size)", path).stdout == "64\n"


def test_an_unknown_schema_is_named(path):
    pt.save(OmegaConf.structured(Schema), path)
    error = run_python("pt.load(sys.argv[1])", path, check=False).stderr
    assert "UnknownTypeError" in error and "golden.of_omegaconf." in error
    assert run_python("print(pt.load(sys.argv[1], unknown='keep')['steps'])", path).stdout == "10\n"
    assert run_python("print(pt.load(sys.argv[1], select='steps'))", path).stdout == "10\n"


def test_no_resolver_is_called():
    calls = []
    register = OmegaConf.register_resolver if IS_RECENT else OmegaConf.register_new_resolver
    register("counted", lambda: calls.append(1) or 5)
    try:
        config = OmegaConf.create({"a": {"b": ["${counted:}"]}})
        loaded = rt(config)
        assert pt.tree_diff(loaded, config) == calls == []
        assert (loaded.a.b[0], calls) == (5, [1])
    finally:
        OmegaConf.clear_resolver("counted")


def test_types_and_flags_are_enforced_after_a_load():
    config = rt(OmegaConf.structured(Schema))
    config.steps = 20
    assert (config.optimizer.steps, OmegaConf.get_type(config)) == (20, Schema)
    with pytest.raises(omegaconf.ValidationError):
        config.sizes.append("many")
    with pytest.raises(omegaconf.ReadonlyConfigError):
        config.optimizer.rate = 1
    with pytest.raises(AttributeError):
        config.unknown = 1


def test_select_reaches_a_key():
    data = pt.dumps({"config": experiment()})
    assert pt.loads(data, select=("config", "width")) == 64
    assert pt.loads(data, select=("config", "model", "layers", 0, "n")) == "${...size}"
    assert pt.loads(data, select=("config", "model")).layers[0].n == 64
    assert pt.loads(data, select=("config", "data")) == {"folder": "x"}


def test_a_part_has_a_parent_only_if_it_needs_one():
    config = experiment()
    assert rt(config.model).size == 64
    assert pt.dumps(config.data) == pt.dumps(OmegaConf.create({"folder": "x"}))
    OmegaConf.set_struct(config, True)
    assert OmegaConf.is_struct(rt(config.data))


@pytest.mark.parametrize("name", ["model", "data"])
def test_a_part_stays_a_part(name):
    config = experiment()
    part, whole = rt([config[name], config])
    assert whole[name] is part and part._get_parent() is whole and part._key() == name


def test_a_merged_and_edited_config():
    config = OmegaConf.merge(Schema, {"sizes": [3, 4, 5]}, OmegaConf.from_dotlist(["name=a"]))
    config.sizes[0:1] = [6, "${steps}"]
    del config.sizes[-1]
    assert OmegaConf.to_yaml(rt(config)) == OmegaConf.to_yaml(config)
    assert rt(config).alias == [6, 10, 4]


def test_a_difference_is_found_at_its_key():
    other = experiment()
    other.model.layers[1] = 2
    (difference,) = pt.tree_diff(experiment(), other)
    assert pt.keystr(difference.path) == "['model']['layers'][1]"


def test_a_config_is_a_fallback():
    config = experiment()
    assert pt.tree_leaves([config])[0] is config
    data = pt.dumps([config], omit=lambda value: isinstance(value, DictConfig))
    assert pt.loads(data, unknown="keep")[0].kind == "omitted"


def test_what_would_be_lost_is_refused():
    class Custom(omegaconf.AnyNode):
        pass

    config = OmegaConf.create({"a": {"f": lambda: 0}}, flags={"allow_objects": True})
    with pytest.raises(pt.UnsupportedTypeError, match=r"\['a'\]\['f'\]"):
        pt.dumps(config)
    config.a._content["f"] = Custom(1)
    with pytest.raises(pt.UnsupportedTypeError, match=r"\['a'\].*item 'f'.*Custom"):
        pt.dumps(config)
    vars(config)["note"] = 1
    with pytest.raises(pt.UnsupportedTypeError, match=r"'note'.*would be lost"):
        pt.dumps(config)


def stored(config):
    return pt.loads(pt.dumps(config), unknown="keep", registry=BARE)


def test_a_context_of_another_type_is_refused_quickly(path):
    typed = OmegaConf.masked_copy(OmegaConf.structured(Schema), ["steps", "either", "sizes"])
    pt.save([typed, examples()["cache"], examples()["without content"]], path)  # With no cycle.
    assert int(run_python(CODE, "omegaconf", path).stdout) > 100


def test_a_ring_of_parents_is_refused():
    ring = stored(copy.deepcopy(experiment().model))
    ring.children = [*ring.children[:-1], ring]
    with pytest.raises(pt.CorruptFileError, match="own ancestor"):
        rt(ring)


@pytest.mark.parametrize(
    "context",
    [
        range(10**11),
        {"nodes": range(10**11)},
        {"flags": {"struct": np.broadcast_to(1, (10**11,))}},
        {"cache": {"a": range(10**11)}},
        {"content": "???"},
        {"ref_type": "os.system"},
        {"ref_type": ("Union", range(10**11))},
        {"ref_type": ("Tuple", *[("Tuple", *["int"] * 200)] * 200)},
        {"nodes": {"a": {"kind": "InterpolationResult"}}},
        {"nodes": {"a": {"kind": "Float"}}},
        {"nodes": {"a": {"kind": "Union", "inner": {"kind": "Union", "inner": {}}}}},
    ],
)
def test_a_bad_context_is_refused(context):
    config = stored(OmegaConf.create({"a": 1}))
    config.context = context
    with pytest.raises(pt.CorruptFileError):
        rt(config)

"""A tree's indices are checked before native code sees them."""

import numpy as np
import pytest

import forge
import pytree_plugins as pt
from across_plugins.test_foreign_payloads import CODE
from support import ROOT, run_python

pytest.importorskip("sklearn")

from sklearn.metrics import DistanceMetric

from golden.of_sklearn import examples

WITHOUT = pt.Registry(exclude=["sklearn"])


def placeholder(name):
    data = pt.dumps(examples()[name])
    return pt.loads(data, unknown="keep", registry=WITHOUT)


def load(stored):
    return pt.loads(pt.dumps(stored))


# In both trees, 0 splits into 1 and 2, and 2 into 3 and 4.
@pytest.mark.parametrize(
    ("name", "path", "value", "problem"),
    [
        ("tree", ("nodes", "left_child", 0), 5, "outside the tree"),
        ("tree", ("nodes", "left_child", 0), -2, "outside the tree"),
        ("tree", ("nodes", "right_child", 2), -1, "outside the tree"),
        ("tree", ("nodes", "right_child", 2), 0, "after its parent"),
        ("tree", ("nodes", "right_child", 2), 2, "after its parent"),
        ("tree", ("nodes", "right_child", 2), 3, "two parents"),
        ("tree", ("nodes", "feature", 2), 1, "feature"),
        ("tree", ("nodes", "feature", 0), -2, "feature"),
        ("tree", ("nodes", "left_child"), np.zeros(0, np.intp), "no nodes"),
        ("tree", ("nodes", "threshold"), np.zeros(4), r"float64\[5\]"),
        ("tree", ("nodes", "feature"), np.ma.zeros(5, np.intp), "NumPy array"),
        ("tree", ("nodes", "colour"), np.zeros(5), "other fields"),
        ("tree", ("max_depth",), 1, "max_depth"),
        ("tree", ("max_depth",), 2**62, "max_depth"),
        ("tree", ("n_features",), -1, "n_features"),
        ("tree", ("n_classes", 0), 0, "positive"),
        ("tree", ("n_classes", 0), 10**11, "values"),
        ("tree", ("values",), np.zeros((4, 1, 3)), "values"),
        ("tree", ("values",), np.broadcast_to(0.0, (5, 1, 3)), "broadcast"),
        ("predictor", ("nodes", "left", 2), 5, "outside the tree"),
        ("predictor", ("nodes", "is_leaf", 4), 0, "after its parent"),
        ("predictor", ("nodes", "feature_idx", 0), -1, "negative"),
        ("predictor", ("nodes", "bitset_idx", 2), 1, "categories"),
        ("predictor", ("raw_left_cat_bitsets",), np.zeros((1, 1), "u4"), "bitsets"),
        ("kd tree", ("idx_array", 3), 8, "outside its data"),
        ("kd tree", ("node_data", "idx_end", 0), 9, "do not divide"),
        ("kd tree", ("node_data", "idx_start", 2), -1, "do not divide"),
        ("kd tree", ("node_data", "is_leaf", 2), 0, "last level"),
        ("kd tree", ("n_nodes",), 7, "disagree"),
        ("kd tree", ("node_bounds",), np.zeros((1, 3, 2)), "node_bounds"),
        ("kd tree", ("sample_weight",), np.ones(7), "sample_weight"),
        ("kd tree", ("dist_metric",), None, "DistanceMetric64"),
        (
            "ball tree",
            ("dist_metric",),
            DistanceMetric.get_metric("seuclidean", V=[1]),
            "metric does not fit",
        ),
        ("metric", ("mat",), np.ones((2, 1)), "not square"),
    ],
)
def test_a_part_that_does_not_fit(name, path, value, problem):
    stored = placeholder(name)
    load(stored)
    holder = stored.context
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = value
    with pytest.raises(pt.CorruptFileError, match=problem):
        load(stored)


@pytest.mark.parametrize(
    ("key", "value"), [("k", -1), ("k", 10**11), ("c", np.ones((1, 4))), ("t", range(10**11))]
)
def test_a_spline_that_does_not_fit(key, value):
    stored = placeholder("splines")
    stored["bsplines_"][0][key] = value
    with pytest.raises(pt.CorruptFileError):
        load(stored)


@pytest.mark.parametrize("name", ["transform", "__deepcopy__"])
def test_a_declared_estimators_methods_cannot_be_hidden(name):
    stored = placeholder("agglomeration")
    stored.keys += (pt.GetAttrKey(name),)
    stored.children.append(1)
    with pytest.raises(pt.CorruptFileError, match="hides a method"):
        load(stored)


def test_a_deep_tree_is_measured_exactly():
    stored, splits = placeholder("tree"), 100_000
    count = 2 * splits + 1
    nodes = {name: np.zeros(count, part.dtype) for name, part in stored.context["nodes"].items()}
    nodes["left_child"][:] = nodes["right_child"][:] = -1
    nodes["left_child"][:-1:2] = np.arange(1, count, 2)
    nodes["right_child"][:-1:2] = np.arange(2, count, 2)
    stored.context |= {"nodes": nodes, "values": np.zeros((count, 1, 3)), "max_depth": splits}
    assert load(stored).compute_node_depths().max() == splits + 1
    stored.context["max_depth"] -= 1
    with pytest.raises(pt.CorruptFileError, match="max_depth"):
        load(stored)


def damaged(name):
    value = examples()[name]
    if name == "tree":
        value.children_left[0] = 99
    elif name == "predictor":
        value.nodes["left"][0] = 99
    else:
        value.get_arrays()[1][0] = 99
    return value


@pytest.mark.parametrize("name", ["tree", "predictor", "kd tree"])
def test_a_save_makes_the_same_checks(name):
    with pytest.raises(pt.UnsupportedTypeError, match=r"at \['x'\].*lies outside"):
        pt.dumps({"x": damaged(name)}, trust="sklearn")


def test_a_save_does_not_read_past_the_nodes():
    tree = examples()["tree"]
    tree.node_count = 10**9
    with pytest.raises(pt.UnsupportedTypeError, match="node_count"):
        pt.dumps(tree)


# No list has these, so only their exact names put the plugin's refusals to the test.
CHECKED = [
    "sklearn.tree._tree.Tree",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.metrics._dist_metrics.EuclideanDistance64",
]
HELPERS = ["sklearn.neighbors._kd_tree.newObj", "sklearn.metrics._dist_metrics.newObj"]


def as_an_ordinary_object(name, how):
    """Return a file that has a damaged value by the copy protocol, and calls no function."""
    data = pt.dumps(damaged(name), trust=[*CHECKED, *HELPERS], registry=WITHOUT)
    document, segments = forge.split(data)
    for type_ in document["types"]:
        if type_["name"] in ("pytree_plugins.call", "pytree_plugins.new"):
            type_["name"] = f"pytree_plugins.{how}"
            type_.pop("maker", None)
    return forge.join(document, segments, features=forge.marker(data)[2])


@pytest.mark.parametrize(
    ("name", "how"), [("tree", "call"), ("tree", "new"), ("predictor", "new"), ("kd tree", "new")]
)
def test_trust_is_no_way_around_the_checks(name, how):
    data = as_an_ordinary_object(name, how)
    assert type(pt.loads(data, trust=CHECKED, registry=WITHOUT)) is type(examples()[name])
    for trust in (CHECKED, "sklearn"):
        with pytest.raises(pt.PytreeError):
            pt.loads(data, trust=trust)


@pytest.mark.slow
def test_a_payload_of_another_type_is_refused_quickly():
    process = run_python(CODE, "sklearn", ROOT / "tests/released/sklearn-1.pytree", check=False)
    assert process.returncode == 0, process.stderr[-2500:]
    assert int(process.stdout) > 100


@pytest.mark.parametrize("part", ["tree", "neighbours", "metric"])
def test_storing_one_as_a_trusted_object_does_not_skip_the_checks(part):
    from sklearn.metrics import DistanceMetric
    from sklearn.neighbors import KDTree
    from sklearn.tree import DecisionTreeRegressor

    value = {
        "tree": DecisionTreeRegressor().fit([[0], [1]], [0, 1]).tree_,
        "neighbours": KDTree(np.eye(2)),
        "metric": DistanceMetric.get_metric("euclidean"),
    }[part]
    trust = [*CHECKED, *HELPERS]
    data = pt.dumps(value, trust=trust, registry=pt.Registry(exclude=["sklearn"]))
    with pytest.raises(pt.PytreeError, match=r"a plugin refuses it|would set state on"):
        pt.loads(data, trust=trust)

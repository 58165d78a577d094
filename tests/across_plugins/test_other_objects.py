"""Other libraries' objects, by trust."""

import pytest

import pytree_plugins as pt
from ordinary import double


def rt(tree, trust):
    return pt.loads(pt.dumps(tree, trust=trust), trust=trust)


def test_a_cython_class_needs_no_name_for_its_unpickler():
    wrapper = pytest.importorskip("propcache._helpers_c").cached_property(double)
    assert wrapper.__reduce__()[0].__name__.startswith("__pyx_unpickle_")
    for trust in ("propcache", type(wrapper)):
        assert rt(wrapper, [trust, double]).func is double


def test_scipys_ufuncs_splines_and_distributions():
    scipy = pytest.importorskip("scipy")
    spline = scipy.interpolate.CubicSpline([0, 1, 2, 3], [0, 1, 4, 9])
    normal = scipy.stats.norm(1, 2)
    loaded = rt([scipy.special.expit, spline, normal], "scipy")
    assert loaded[0] is scipy.special.expit
    assert (loaded[1](1.5), loaded[2].cdf(0.5)) == (spline(1.5), normal.cdf(0.5))


def test_a_paddle_layer():
    paddle = pytest.importorskip("paddle")
    layer, inputs = (
        paddle.nn.Sequential(paddle.nn.Linear(2, 2), paddle.nn.ReLU()),
        paddle.ones([1, 2]),
    )
    assert rt(layer, "paddle")(inputs).tolist() == layer(inputs).tolist()

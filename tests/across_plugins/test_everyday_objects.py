"""What pickle takes is saved with the trust that the first error names."""

import ast
import collections
import datetime
import inspect
import io
import itertools
import re
import zoneinfo

import joblib
import numpy as np
import pandas as pd
import pytest

import pytree_plugins as pt


class Zone(zoneinfo.ZoneInfo):
    pass


def by_advice(value):
    with pytest.raises(pt.UnsupportedTypeError) as caught:
        pt.dumps(value)
    trust = ast.literal_eval(re.search(r"trust=(\[.*?\])", str(caught.value))[1])
    return pt.loads(pt.dumps(value, trust=trust), trust=trust)


@pytest.mark.parametrize(
    "make",
    [
        lambda: reversed([1, 2, 3]),
        lambda: reversed("abc"),
        lambda: enumerate("abc", 5),
        lambda: zip([1, 2, 3], "abc", strict=True),
        lambda: map(abs, [-1, -2, -3]),
        lambda: filter(None, [1, 0, 2]),
        lambda: itertools.islice(itertools.count(), 4),
    ],
)
def test_an_iterator_goes_on_where_it_was(make):
    next(iterator := make())
    assert list(by_advice(iterator)) == list(make())[1:]


def test_a_sentinel_and_a_signature():
    first, second, signature = by_advice([object()] * 2 + [inspect.signature(by_advice)])
    assert (type(first), first is second, str(signature)) == (object, True, "(value)")


def test_a_subclass_of_a_time_zone():
    loaded = by_advice(moment := datetime.datetime(2020, 6, 1, tzinfo=Zone("Europe/Paris")))
    assert loaded == moment and loaded.tzinfo is moment.tzinfo


def test_a_package_does_not_cover_the_class_methods_that_it_inherits():
    data = pt.dumps(Zone("UTC"), trust=f"{__name__}.Zone._unpickle")
    with pytest.raises(pt.UnknownTypeError, match="_unpickle"):
        pt.loads(data, trust=__name__)


def test_pendulum():
    import pendulum

    moment = pendulum.datetime(2020, 1, 1, tz="Europe/Paris")
    values = [moment, moment - pendulum.datetime(2019, 1, 1), pendulum.duration(months=1)]
    assert repr(by_advice(values)) == repr(values)


def test_a_figure_draws_the_same_picture():
    from matplotlib.figure import Figure

    def picture(figure):
        figure.savefig(file := io.BytesIO(), format="raw")
        return file.getvalue()

    figure = Figure()
    left, right = figure.subplots(1, 2)
    left.plot([1, 2], [3, 4], label="line")
    left.legend()
    figure.colorbar(right.imshow(np.eye(3)))
    expected = picture(figure)
    assert picture(by_advice(figure)) == expected


@pytest.mark.filterwarnings("ignore")
def test_a_fit_of_a_formula():
    import patsy
    import statsmodels.formula.api as smf

    frame = pd.DataFrame({"y": [1.0, 2, 4, 3, 5], "a": [1.0, 2, 3, 5, 7], "c": list("xyxyx")})
    fit = smf.ols("y ~ a + c", frame).fit()
    assert by_advice(fit).predict(frame).equals(fit.predict(frame))
    with pytest.raises(pt.UnsupportedTypeError, match="design_info"):  # Nothing would remake it.
        pt.dumps(patsy.dmatrix("a", frame, return_type="dataframe"), trust="patsy")


def test_a_model_and_a_frame_that_joblib_has_mapped(tmp_path):
    from sklearn.ensemble import RandomForestRegressor
    from sklearn.linear_model import Ridge

    frame = pd.DataFrame({"a": [0.0, 1.0, 2.0]})
    models = [model.fit(frame, [0, 1, 3]) for model in (Ridge(), RandomForestRegressor(2))]
    joblib.dump([frame, *models], tmp_path / "models")
    loaded_frame, *loaded = by_advice(joblib.load(tmp_path / "models", mmap_mode="r"))
    assert loaded_frame.equals(frame)
    assert [m.predict(frame).tolist() for m in loaded] == [
        m.predict(frame).tolist() for m in models
    ]


def test_an_empty_defaultdict_supplies_the_factory():
    counts = collections.defaultdict(lambda: 7, a=1, b=2)
    like = collections.defaultdict(counts.default_factory)
    loaded = pt.loads(pt.dumps(counts, omit=callable), like=like)
    assert (dict(loaded), loaded["new"], like) == ({"a": 1, "b": 2}, 7, {})

"""Put marker callables at every position of real states. None may run unless it is trusted."""

import contextlib
import io
from types import SimpleNamespace

import numpy as np
import pytest

import pytree_plugins as pt
from markers import MARKER_TRUST, MARKERS, RAN

pytestmark = pytest.mark.filterwarnings("ignore")

# The methods that hooks and decoders call on the containers, arrays and strings in their states.
METHODS = """
    setdefault get items keys values pop update copy append extend tolist astype reshape view item
    numpy detach tobytes decode encode split format startswith lower
""".split()  # noqa: SIM905
NO_PLUGINS = pt.Registry(discover=False)


def optimizer():
    torch = pytest.importorskip("torch")
    layer = torch.nn.Linear(2, 1, bias=False)
    layer(torch.ones(2)).backward()
    (adam := torch.optim.Adam(layer.parameters())).step()
    return adam, "torch"


def layer():
    return pytest.importorskip("torch").nn.RNN(1, 1, bias=False), "torch"


def pipeline():
    pytest.importorskip("sklearn")
    from sklearn import pipeline, preprocessing, tree

    steps = preprocessing.SplineTransformer(2, 1), tree.DecisionTreeRegressor()
    return pipeline.make_pipeline(*steps).fit([[0], [1]], [0, 1]), "sklearn"


def distribution():
    return pytest.importorskip("scipy.stats").norm(1, 2), "scipy"


def declared_values():
    """Plugins' decoders are not trusted classes, but they must not call a file's markers either."""
    pandas, sparse = map(pytest.importorskip, ("pandas", "scipy.sparse"))
    frame = pandas.DataFrame({"a": pandas.Categorical(["x"])}, pandas.date_range("2020", periods=1))
    generator = np.random.default_rng(0)
    return [frame, sparse.eye_array(2).tocsr(), generator, np.ma.array([1]), np.dtype("i1,i1")], ()


def positions(root):
    """Yield a function for each place in a tree of placeholders, which puts a value there."""
    pending, seen = [root], set()
    for value in pending:
        if id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, pt.Placeholder) and value.kind in ("node", "leaf"):
            if type(value.context) is tuple:
                pending += value.context
            yield value.context, lambda new, value=value: setattr(value, "context", new)
            pending += [value.context, value.children]
        elif type(value) in (list, dict):
            for key in range(len(value)) if type(value) is list else value:
                yield value[key], lambda new, value=value, key=key: value.__setitem__(key, new)
                pending.append(value[key])
        elif type(value) is tuple:
            pending += value


@pytest.mark.slow
@pytest.mark.parametrize("make", [optimizer, layer, pipeline, distribution, declared_values])
def test_no_marker_runs_unless_it_is_trusted(make):
    state, trust = make()
    # Placeholders can be edited at will, and saving them again forges a file.
    tree = pt.loads(pt.dumps(state, trust=trust), unknown="keep", registry=NO_PLUGINS)
    intruders = [*MARKERS.values()]
    intruders += [SimpleNamespace(**dict.fromkeys(METHODS, marker)) for marker in MARKERS.values()]
    tried = ran_if_trusted = 0
    for old, put in list(positions(tree)):
        for intruder in intruders:
            put(intruder)
            data = pt.dumps(tree, trust=MARKER_TRUST)
            RAN.clear()
            with contextlib.suppress(pt.PytreeError):
                pt.loads(data, trust=trust)
            assert not RAN, pt.inspect(io.BytesIO(data)).render(depth=9)
            with contextlib.suppress(pt.PytreeError):
                pt.loads(data, trust=[trust, *MARKER_TRUST])
            if RAN:
                needs = pt.inspect(io.BytesIO(data)).needs_trust
                assert any(name.startswith("markers.") for name in needs)
            tried, ran_if_trusted = tried + 1, ran_if_trusted + bool(RAN)
        put(old)
    print(f"{make.__name__}: {tried} files; {ran_if_trusted} run a marker that is trusted")
    assert tried > 100
    assert ran_if_trusted or make is not optimizer, "the markers would not have shown a fault"

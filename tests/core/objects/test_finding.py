"""What a save accepts, a load finds: in another process, and after a move or a renaming."""

import operator
import sys
import types

import pytest

import pytree_plugins as pt
from support import run_python

SOURCE = """
class Model:
    def predict(self): ...
def activation(): ...
def rebuild(): return Built()
class Built:
    def __reduce__(self): return rebuild, ()
"""


@pytest.fixture
def module(monkeypatch):
    def make(name, source):
        monkeypatch.setitem(sys.modules, name, made := types.ModuleType(name))
        exec(source, vars(made))
        return made

    return make


def test_what_has_moved_is_found_by_the_object_in_trust(module):
    old = module("before", SOURCE)
    tree = [old.Model(), old.activation, old.Built(), old.Model().predict]
    data = pt.dumps(tree, trust=["before", old.rebuild])
    new = module("after", SOURCE)
    trust = [new.Model, new.activation, new.rebuild, new.Model.predict]
    with pytest.raises(pt.UnknownTypeError):  # The old ones are still there, so they are others.
        pt.loads(data, trust=trust)
    del sys.modules["before"]
    model, activation, built, predict = pt.loads(data, trust=trust)
    assert (type(model), activation, type(built)) == (new.Model, new.activation, new.Built)
    assert predict.__func__ is new.Model.predict
    with pytest.raises(pt.UnknownTypeError, match=r"before\.Model"):
        pt.loads(data, select=0, trust=[new.Model, module("third", SOURCE).Model])


@pytest.mark.parametrize("trust", ["shop", ["shop.Model", "shop.activation"]])
def test_a_trusted_modules_getattr_is_followed(module, trust):
    old = module("shop", SOURCE)
    vars(model := old.Model())["size"] = 3
    data = pt.dumps([model, old.activation], trust="shop")
    shim = "\n__getattr__ = lambda name: {'Model': Net, 'activation': act}.get(name)"
    new = module("shop", SOURCE.replace("Model", "Net").replace("activation", "act") + shim)
    model, activation = pt.loads(data, trust=trust)
    assert (type(model), model.size, activation) == (new.Net, 3, new.act)
    new.__getattr__ = lambda name: print
    with pytest.raises(pt.UnknownTypeError, match=r"builtins\.print"):
        pt.loads(data, select=1, trust=trust)


def test_an_object_from_a_spawned_worker(tmp_path):
    (script := tmp_path / "script.py").write_text("""
import dataclasses, multiprocessing, sys
import pytree_plugins as pt

class Net: ...

@dataclasses.dataclass
class Config: ...

def work(path):
    pt.save([Net(), Config(), work], path, trust="__main__")

if __name__ == "__main__":
    worker = multiprocessing.get_context("spawn").Process(target=work, args=sys.argv[1:])
    worker.start(), worker.join()
    net, config, function = pt.load(sys.argv[1], trust=[Net, work])
    names = pt.inspect(sys.argv[1]).needs_trust
    print(type(net) is Net, config == Config(), function is work, names)
""")
    code = "import subprocess; subprocess.run([sys.executable, *sys.argv[1:]], check=True)"
    printed = run_python(code, script, tmp_path / "net.pytree").stdout
    assert printed == "True True True ['__main__.Net', '__main__.work']\n"


class Real:
    pass


def make_real():
    return Real()


class StandIn:
    def __reduce__(self):
        return make_real, (), {"size": 1}


class SetsAClassesState:
    def __reduce__(self):
        return give_class, (), {"size": 1}


def give_class():
    return Real


def test_the_class_that_a_function_really_makes_needs_the_trust():
    with pytest.raises(pt.UnsupportedTypeError, match=r"trust=\['[\w.]+\.Real'\]"):
        pt.dumps(StandIn(), trust=[StandIn, make_real])
    trust = [Real, make_real]
    assert pt.loads(pt.dumps(StandIn(), trust=trust), trust=trust).size == 1
    with pytest.raises(pt.UnsupportedTypeError, match="may not set the state"):
        pt.dumps(SetsAClassesState(), trust=[__name__, give_class])


def test_iterators_and_method_callers():
    trust = [iter, operator.methodcaller]
    tree = [iter({"a": 1}), operator.methodcaller("split", sep="-")]
    keys, split = pt.loads(pt.dumps(tree, trust=trust), trust=trust)
    assert (list(keys), split("a-b")) == (["a"], ["a", "b"])

"""`expect` and `require_version`."""

import doctest
from types import SimpleNamespace

import pytest

import pytree_plugins as pt


@pytest.mark.parametrize(
    ("shape", "fitting", "unfitting"),
    [
        (int, [1], ["1", None]),
        (None, [None], [0]),
        (int | None, [1, None], [1.0]),
        (list, [[], [None]], [(), range(10**11)]),
        (list[int | str], [[], [1, "a"]], [[None], (1,)]),
        (tuple[int, str], [(1, "a")], [(1,), (1, "a", 2), [1, "a"], ("a", 1)]),
        (tuple[int, ...], [(), (1, 2)], [(1, "a")]),
        (frozenset[int] | set[str], [frozenset({1}), {"a"}], [{1}]),
        (dict[str, list[int]], [{"a": [1]}], [{1: []}, {"a": [""]}]),
        ({"a": int, "b": str | None}, [{"a": 1}, {"a": 1, "c": 0}], [{}, {"a": 1, "b": 2}, []]),
        (True, [0], []),
        (False, [], [0]),
    ],
)
def test_shapes(shape, fitting, unfitting):
    assert all(pt.expect(value, shape, "it") is value for value in fitting)
    for value in unfitting:
        with pytest.raises(pt.CorruptFileError, match=r"^the file is invalid: it"):
            pt.expect(value, shape, "it")


def test_the_default_message():
    with pytest.raises(
        pt.CorruptFileError, match=r"expected {'a': list\[int\]}, and found this range"
    ):
        pt.expect(range(3), {"a": list[int]})


@pytest.mark.parametrize("shape", [1, "int", type[int]])
def test_what_is_no_shape(shape):
    with pytest.raises(TypeError, match="cannot check"):
        pt.expect(1, shape, "it")


def test_the_example():
    (example,) = doctest.DocTestFinder().find(pt.expect)
    assert doctest.DocTestRunner().run(example) == (0, 3)


def test_one_check_guards_both_directions():
    class Odd(int):
        pass

    def checked(number):
        return pt.expect(number, number % 2 == 1, "it is even")

    strict, lax = pt.Registry(), pt.Registry()
    for registry, check in ((strict, checked), (lax, int)):
        encode = lambda odd, check=check: check(int(odd))  # noqa: E731
        registry.register(pt.LeafType(Odd, serialized_type_name="odd", encode=encode, decode=check))
    with pytest.raises(
        pt.UnsupportedTypeError, match=r"^at \[0\].*a load would refuse it: it is even"
    ):
        pt.dumps([Odd(2)], registry=strict)
    with pytest.raises(pt.CorruptFileError, match=r"^at \[0\].*invalid: it is even"):
        pt.loads(pt.dumps([Odd(2)], registry=lax), registry=strict)


def test_require_version():
    def package(version):
        return SimpleNamespace(__name__="geo", __version__=version)

    for version in ("1.26", "1.26.0rc1", "1.100.0+cpu", "2", "0.0.0"):
        pt.require_version(package(version), "1.26.0")
    for version in ("1.9.9", "1", "0.30.1"):
        with pytest.raises(ImportError, match=f"needs geo 1.26 or later, and geo {version} is"):
            pt.require_version(package(version), "1.26")

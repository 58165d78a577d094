"""Match a live state against a loaded tree, for `load_into` and for sharded loads in place."""

from collections.abc import Callable
from functools import partial
from operator import setitem
from typing import Any, NamedTuple

from .._base.array import ArraySpec, describe
from .._base.keys import Key, KeyPath, MappingKey
from .._base.placeholder import Placeholder
from .._base.scalars import SCALARS
from .._base.sharded import ShardedArray
from .._base.text import brief, class_name
from .._base.trampoline import Recursion, run
from .._trees.nodes import Walker, close, keys_of


class Unread:
    """Stands for one of a file's arrays in a tree that was built without them."""

    def __init__(self, stored: Any) -> None:
        self.stored = stored
        self.dtype, self.shape = stored.layout.dtype, stored.layout.shape


class Pair(NamedTuple):
    """An array of the state, and what the checkpoint has in its place: an array too."""

    path: KeyPath
    given: Any
    given_spec: ArraySpec
    stored: Any
    stored_spec: ArraySpec


class Mismatch(NamedTuple):
    """A place where the two sides have different kinds of thing, each in a few words."""

    path: KeyPath
    stored: str
    given: str


class Match:
    """What a load in place would do to a state. Nothing is changed until `apply`.

    Arrays are paired up, dicts are matched key by key, and every other value is replaced.

    Attributes:
        pairs: The arrays, each with `path`, `given`, `given_spec`, `stored` and `stored_spec`. It
            is for the caller to compare the specs, and to fill `given`.
        mismatches: Each with `path`, and `stored` and `given` as texts.
        missing: The paths that only the state has.
        extra: The paths that only the checkpoint has.
        untied: Pairs of paths that are one dict or list in the state, and two in the checkpoint.
        result: The state as it will be. It is another object only if the root had to be rebuilt.
    """

    def __init__(
        self,
        state: Any,
        stored: Any,
        walker: Walker,
        array_spec: Callable[[Any], ArraySpec | None],
    ) -> None:
        self._walker, self._array_spec = walker, array_spec
        self._changes: list[Callable[[], object]] = []
        # By the ids of values, which are kept alive so that their ids stay their own.
        self._verdicts: dict[tuple[int, bool], bool] = {}
        self._results: dict[tuple[int, int], Any] = {}
        self._first_paths: dict[int, KeyPath] = {}
        self._alive: list[Any] = []
        self.pairs: list[Pair] = []
        self.mismatches: list[Mismatch] = []
        self.missing: list[KeyPath] = []
        self.extra: list[KeyPath] = []
        self.untied: list[tuple[KeyPath, KeyPath]] = []
        if _is_open_dict(state) and not isinstance(stored, dict):  # It could not be replaced.
            self.result = self._mismatch(state, stored, ())
        else:
            self.result = run(self._visit(state, stored, ()))

    def apply(self) -> None:
        """Put the checkpoint's values that are not arrays into the state."""
        for change in self._changes:
            change()

    def _spec(self, value: Any) -> ArraySpec | None:
        if isinstance(value, Unread | ShardedArray):
            return ArraySpec(value.shape, value.dtype)
        return self._array_spec(value)

    def _visit(self, given: Any, stored: Any, path: KeyPath) -> Recursion[Any]:
        """Return what belongs at this place of the state after the load."""
        if isinstance(stored, Placeholder) and stored.kind == "omitted":
            return given
        if (given_spec := self._spec(given)) is not None:
            if (stored_spec := self._spec(stored)) is None:
                return self._mismatch(given, stored, path)
            self.pairs.append(Pair(path, given, given_spec, stored, stored_spec))
            return given
        if (both := (id(given), id(stored))) in self._results:
            return self._results[both]
        if _is_open_dict(given) and _is_open_dict(stored):
            self._enter(given, stored, path)
            result = yield self._dict(given, stored, path)
        elif (yield self._needs_state(given)) or (yield self._needs_state(stored)):
            self._enter(given, stored, path)
            result = yield self._container(given, stored, path)
        elif type(given) is type(stored) is list and not path:
            result = given
            self._changes.append(partial(setitem, given, slice(None), stored))
        else:
            return stored
        self._results[both] = result
        return result

    def _enter(self, given: Any, stored: Any, path: KeyPath) -> None:
        self._results[id(given), id(stored)] = given  # For a cycle.
        self._alive += (given, stored)
        if (_is_open_dict(given) or type(given) is list) and given:  # These change in place.
            first = self._first_paths.setdefault(id(given), path)
            if first != path:
                self.untied.append((first, path))

    def _dict(self, given: Any, stored: Any, path: KeyPath) -> Recursion[Any]:
        if hasattr(given, "__dict__"):  # torch's `load_state_dict` reads versions from `_metadata`.
            self._changes.append(partial(vars(given).update, getattr(stored, "__dict__", {})))
        ours: dict[Key, Any] = {MappingKey(key): value for key, value in given.items()}
        theirs: dict[Key, Any] = {MappingKey(key): value for key, value in stored.items()}
        for key, value in (yield self._children(ours, theirs, path)).items():
            self._changes.append(partial(setitem, given, key.key, value))
        return given

    def _container(self, given: Any, stored: Any, path: KeyPath) -> Recursion[Any]:
        mine, other = self._walker.open(given), self._walker.open(stored)
        if mine is None or other is None or type(given) is not type(stored):
            return self._mismatch(given, stored, path)
        (given_node, _), (stored_node, _) = mine, other
        ours, theirs = (dict(zip(keys_of(n), c, strict=True)) for n, c in (mine, other))
        children = yield self._children(ours, theirs, path)
        if type(given) is list:
            self._changes.append(partial(setitem, given, slice(None), list(children.values())))
            return given
        node = stored_node if ours.keys() == theirs.keys() else given_node
        if (yield self._needs_state([node.context, node.attributes], only_code=True)):
            node = given_node
        return close(node, [children[key] for key in keys_of(node)])

    def _children(
        self, given: dict[Key, Any], stored: dict[Key, Any], path: KeyPath
    ) -> Recursion[dict[Key, Any]]:
        self.extra += [(*path, key) for key in stored if key not in given]
        self.missing += [(*path, key) for key in given if key not in stored]
        spelling = {key: key for key in stored}  # Equal keys, such as 1 and 1.0, can differ.
        children = dict(given)
        for key, child in given.items():
            if key in stored:
                children[key] = yield self._visit(child, stored[key], (*path, spelling[key]))
        return children

    def _needs_state(self, value: Any, only_code: bool = False) -> Recursion[bool]:
        """Tell whether a value holds what only the state can supply: an array, or omitted code."""
        if isinstance(value, Placeholder) and value.kind == "omitted":
            return True
        if not only_code and self._spec(value) is not None:
            return True
        if (key := (id(value), only_code)) not in self._verdicts:
            self._verdicts[key] = False
            self._alive.append(value)
            _, children = self._walker.open(value) or (None, ())
            for child in children:
                if (yield self._needs_state(child, only_code)):
                    self._verdicts[key] = True
                    break
        return self._verdicts[key]

    def _mismatch(self, given: Any, stored: Any, path: KeyPath) -> Any:
        self.mismatches.append(Mismatch(path, self._describe(stored), self._describe(given)))
        return given

    def _describe(self, value: Any) -> str:
        if (spec := self._spec(value)) is not None:
            return describe(spec.dtype, spec.shape)
        return brief(value) if type(value) in SCALARS else class_name(type(value))


def _is_open_dict(value: Any) -> bool:
    """Tell whether a value is a dict that takes assignments, unlike the immutable subclasses."""
    return isinstance(value, dict) and type(value).__module__ in ("builtins", "collections")

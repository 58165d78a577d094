"""A test kit for plugin authors."""

import os
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from ._base.errors import PytreeError
from ._base.keys import keystr, where
from ._base.text import brief, listing
from ._load.adapt.template_parts import classes_in
from ._load.api import load, loads
from ._objects.attributes import class_attribute, slots_of, state_of
from ._objects.hooks import has_own_reduce, has_setstate
from ._objects.likeness import has_compiled_state, reduction_of, storage_of
from ._objects.trust import Trust
from ._save.api import dumps
from ._trees.diff import tree_diff
from ._trees.flatten import tree_flatten, tree_leaves
from ._trees.nodes import Walker, keys_of
from ._trees.paths import with_paths
from ._trees.spec import TreeSpec, nodes_of, tree_unflatten
from ._trust.policy import TrustPolicy
from ._types.catalog import Registration
from ._types.declarations import ArrayType, ClassDeclaration, Declaration, Named
from ._types.discovery import ON_DEMAND, validate
from ._types.registry import Registry, broken_plugins_note, catalog_of

__all__ = ["check_plugin"]

_DEFAULT_GETSTATE = vars(object)["__getstate__"]
_BATCH_SIZE = 100  # A save calls batch functions such as `encode_many` only for 64 values or more.
_MOST_VALUES_BATCHED = 8

_FIND_IN_A_NEW_PROCESS = """
import sys
from pytree_plugins._types.registry import DEFAULT_REGISTRY, broken_plugins_note, catalog_of
for name in sys.argv[1:]:
    catalog = catalog_of(DEFAULT_REGISTRY, name)
    is_trusted = name.removesuffix(".") in catalog.trust.names
    if not (is_trusted or catalog.by_name(name)):
        sys.exit(f"{name.removesuffix('.')} is not found{broken_plugins_note(DEFAULT_REGISTRY)}")
"""


def check_plugin(
    plugin: Sequence[Declaration],
    examples: Iterable[Any] | Mapping[str, Any],
    *,
    same: Callable[[Any, Any], object] | None = None,
    released: str | os.PathLike[str] | None = None,
    installed: bool = True,
) -> None:
    """Check a plugin against example values, and raise `AssertionError` at the first fault.

    Each example must flatten to unique keys that are the same every time, have a saveable
    context, give the same bytes every time, and come back exactly, from a file and from
    `tree_unflatten`. Some example must hold a value of each declared type, and a member of each
    family. Batch functions such as `encode_many` are tried on many copies of those values.

    Args:
        plugin: The declarations.
        examples: Values that use them: a list, or a dict that gives each a name.
        same: `(example, copy) -> bool`, or a function that asserts and returns `None`. The
            default compares the instances' attributes, and what Python's copy protocol gives for
            them, so that a field which the plugin forgets is noticed. Replace it if the instances
            hold caches or ids.
        released: A folder of `.pytree` files that earlier releases saved, as with
            `pt.save(examples, "released/1.0.pytree")`. Each must load, and its entries must be
            the same as today's examples of the same names.
        installed: Check that an installed entry point leads to the plugin, and that a new
            process finds each of its type names.
    """
    named = dict(examples) if isinstance(examples, Mapping) else dict(enumerate(examples))
    registry = Registry()
    with _faults("the plugin is invalid"):
        declarations = validate(plugin)
        if installed:
            _check_entry_point(declarations, registry)
        else:
            registry.register(*declarations)
        checker = _Checker(declarations, registry, same)
        if not any(map(checker.is_declared, classes_in(list(named.values()), checker.walker))):
            raise AssertionError("no example holds a type that the plugin declares")
    for name, example in named.items():
        checker.check_example(f"example {name!r}", example)
    checker.check_every_type_has_an_example()
    checker.check_batches()
    if released is not None:
        checker.check_released(Path(released), named if isinstance(examples, Mapping) else {})


@contextmanager
def _faults(what: str) -> Iterator[None]:
    try:
        yield
    except PytreeError as error:
        raise AssertionError(f"{what}: {error}") from error


def _check_entry_point(declarations: Sequence[Declaration], registry: Registry) -> None:
    names = {name: item for item in declarations if isinstance(item, Named) for name in item.names}
    for name, declaration in names.items():
        catalog = catalog_of(registry, name)
        claim = catalog.by_name(name, only_fallback=declaration.fallback)
        if claim is None or claim.declaration is not declaration:
            raise AssertionError(
                f"no installed entry point leads to this plugin's {name!r}; check pyproject.toml "
                f"and install the distribution again{broken_plugins_note(registry)}"
            )
        entries = [p for p in registry.plugins() if declaration in p.declarations]
        if all(p.group == ON_DEMAND and not name.startswith(p.name + ".") for p in entries):
            raise AssertionError(
                f"the on-demand entry {claim.owner.name!r} does not cover the name {name!r}, so "
                "a file could not load the plugin; start the name with the entry's, and a dot"
            )
        if all(p.group == ON_DEMAND and p.name not in sys.modules for p in entries):
            raise AssertionError(
                f"the on-demand entry {claim.owner.name!r} is not an imported package, so a save "
                "would not load the plugin; name the entry after the package of the types"
            )
    trusted = [
        f"{name}." for item in declarations if isinstance(item, Trust) for name in item.names
    ]
    command = [sys.executable, "-P", "-c", _FIND_IN_A_NEW_PROCESS, *names, *trusted]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    if process.returncode:
        raise AssertionError(f"in a new process, {process.stderr.strip()}")


class _Checker:
    def __init__(
        self,
        declarations: Sequence[Declaration],
        registry: Registry,
        same: Callable[[Any, Any], object] | None,
    ) -> None:
        self._declarations, self._registry, self._same = declarations, registry, same
        self.walker = Walker(registry)
        # For each type that the plugin declares, the example values of that type.
        self._values: dict[object, list[Any]] = {}

    def is_declared(self, cls: type) -> bool:
        if any(isinstance(d, ClassDeclaration) and d.cls is cls for d in self._declarations):
            return True
        trust = Trust(d for d in self._declarations if isinstance(d, Trust))
        if TrustPolicy(Registry(discover=False), trust).trusts(cls):
            return True
        claim = self.walker.claim(cls)
        return isinstance(claim, Registration) and claim.family in self._declarations

    def check_example(self, name: str, example: Any) -> None:
        with _faults(f"{name} does not flatten"):
            leaves, spec = tree_flatten(example, registry=self._registry)
            self._check_keys(name, example, spec)
        with _faults(f"{name} does not unflatten"):
            self._compare(f"{name}, unflattened,", example, tree_unflatten(leaves, spec))
        with _faults(f"{name} cannot be saved"), warnings.catch_warnings():
            # Ignore warnings about classes that a load cannot find, since `types=` supplies them
            # below.
            warnings.simplefilter("ignore")
            data = dumps(example, registry=self._registry)
            again = dumps(example, omit=self._note_value, registry=self._registry)
        if data != again:
            raise AssertionError(f"{name} gives different bytes each time that it is saved")
        with _faults(f"{name} cannot be loaded"):
            types = list(classes_in(example, self.walker))
            copy = loads(data, types=types, unknown="keep", registry=self._registry)
            # The copy may differ only because code was omitted, so load again with the example as
            # the template.
            if tree_diff(example, copy, registry=self._registry):
                copy = loads(data, like=example, registry=self._registry)
            self._compare(f"{name}, saved and loaded,", example, copy)

    def _note_value(self, value: Any) -> bool:
        """Record `value` if a plugin handles its class.

        This method is passed as `omit=` so that it sees every value in a save, and it always
        returns false.
        """
        if isinstance(claim := self.walker.claim(type(value)), Registration):
            self._values.setdefault(claim.family or claim.declaration, []).append(value)
        return False

    def check_every_type_has_an_example(self) -> None:
        types = [each for each in self._declarations if isinstance(each, Named)]
        if untested := [each.serialized_type_name for each in types if each not in self._values]:
            raise AssertionError(
                f"no example holds a value of {listing(untested)}. Add examples; or for a type "
                "that cannot be made here, leave its declaration out of this call"
            )

    def check_batches(self) -> None:
        """Test a plugin's batch functions, such as `encode_many`, by round-tripping long lists."""
        for owner in self._declarations:
            values = self._values.get(owner, [])[:_MOST_VALUES_BATCHED]
            batched = [v for v in values if _has_batches(self.walker.declaration(type(v)))]
            for originals in [*([value] for value in batched), batched] if batched else ():
                name = f"a list of many values like {brief(originals[0])}"
                with _faults(f"{name} cannot be saved and loaded"):
                    repeated = list(islice(cycle(originals), _BATCH_SIZE))
                    # Copy each value separately, because a save would store repeats of one object
                    # only once.
                    copies = self._copy(list(map(self._copy, repeated)))
                    self._compare(f"{name}, saved and loaded,", repeated, copies)

    def _copy(self, value: Any) -> Any:
        # Ignore the warning about local classes, because `loads` gets them through `types=`.
        with warnings.catch_warnings(action="ignore"):
            data = dumps(value, registry=self._registry)
        return loads(data, types=list(classes_in(value, self.walker)), registry=self._registry)

    def _check_keys(self, name: str, example: Any, spec: TreeSpec) -> None:
        for path, node in with_paths(nodes_of(spec)):
            if node is not None and len(set(map(str, keys := keys_of(node)))) < len(keys):
                shown = listing([keystr([key]) for key in keys])
                raise AssertionError(
                    f"{name} has keys that are not unique at {where(path)}: {shown}"
                )
        again = tree_flatten(example, registry=self._registry)[1]
        if list(map(keystr, spec.paths())) != list(map(keystr, again.paths())):
            raise AssertionError(f"{name} has keys that change from one flattening to the next")

    def check_released(self, folder: Path, examples: Mapping[Any, Any]) -> None:
        files = sorted(folder.glob("*.pytree"))
        if not files:
            raise AssertionError(f"{folder} holds no .pytree file")
        for file in files:
            with _faults(f"the released file {file.name} no longer loads"):
                stored = load(file, registry=self._registry)
            for name in examples.keys() & stored.keys() if isinstance(stored, dict) else ():
                self._compare(f"example {name!r} of {file.name}", examples[name], stored[name])

    def _compare(self, name: str, example: Any, copy: Any) -> None:
        fault = next(map(str, tree_diff(example, copy, registry=self._registry)), None)
        if fault is None and self._same is None:
            fault = self._state_difference(example, copy)
        elif fault is None and self._same is not None:
            verdict = self._same(example, copy)
            fault = None if verdict is None or verdict else "same= says no"
        if fault is not None:
            raise AssertionError(f"{name} does not come back exactly: {fault}")

    def _state_difference(self, example: Any, copy: Any) -> str | None:
        """Compare a value and its copy attribute by attribute, to find what a plugin forgot."""
        seen: set[tuple[int, int]] = set()
        pending = [("", example, copy)]
        for path, a, b in pending:
            if (id(a), id(b)) in seen or a is b:
                continue
            seen.add((id(a), id(b)))
            ours, theirs = self._parts(a), self._parts(b)
            if type(a) is not type(b) or ours is None or theirs is None:
                if tree_diff(a, b, registry=self._registry):
                    return f"{path or 'it'} was {brief(a)}, and is {brief(b)} (see same=)"
            elif lost := ours.keys() ^ theirs.keys():
                return f"{path}{min(lost)} is in only one of the two (see same=)"
            else:
                pending += [(path + step, ours[step], theirs[step]) for step in ours]
        return None

    def _parts(self, value: Any) -> dict[str, Any] | None:
        cls, opened = type(value), self.walker.open(value)
        parts = dict(zip(map(str, keys_of(opened[0])), opened[1], strict=True)) if opened else {}
        if isinstance(value, type) or not self.is_declared(cls):
            return parts if opened else None
        if not isinstance(self.walker.declaration(cls), ArrayType):
            parts |= _built_in_state(value)
        return parts | {
            f".{name}": attribute
            for name, attribute in state_of(value, slots_of(cls)).items()
            if not isinstance(class_attribute(cls, name), cached_property)
        }


def _has_batches(declaration: object) -> bool:
    hooks = "encode_many", "decode_many", "locate_many", "unstack"
    return any(getattr(declaration, name, None) for name in hooks)


def _built_in_state(value: Any) -> dict[str, Any]:
    """Return what an object holds outside its attributes, such as a list subclass's items."""
    cls: type = type(value)
    state: dict[str, Any] = {}
    containers: list[Any] = [dict, list, tuple, set, frozenset]
    for base in containers:
        if isinstance(value, base):
            state["<items>"] = base(base.items(value) if base is dict else base.__iter__(value))
    if storage_of(cls) or isinstance(value, set | frozenset):
        return state
    has_hooks = has_own_reduce(cls) or class_attribute(cls, "__getstate__") is not _DEFAULT_GETSTATE
    if not (has_hooks or has_compiled_state(cls)) or (reduction := reduction_of(value)) is None:
        return state
    _, arguments, own_state, items, pairs = reduction
    found = [*arguments, own_state if has_setstate(cls) else None, *items, *pairs]
    # Leave out state that compares by identity, which would differ between any two copies.
    return state | {"<contents>": [part for part in found if _is_comparable(part)]}


def _is_comparable(value: Any) -> bool:
    by_identity = vars(object)["__eq__"]
    classes = {type(leaf) for leaf in tree_leaves(value) if leaf is not None}
    return all(class_attribute(cls, "__eq__") is not by_identity for cls in classes)

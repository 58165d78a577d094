"""The stage that brings outdated nodes up to date, for the stages that go by today's keys.

Upgrades work on live values. So each outdated node is built, and then described as a stored tree
again. Its arrays stay where they are, as `LiveArray`s.
"""

from collections.abc import Callable, Iterable
from operator import is_
from typing import Any

from ..._base.array import Array
from ..._base.errors import PytreeError
from ..._base.keys import Key, bare
from ..._base.placeholder import Placeholder, StoredType, stored_type_of
from ..._base.scalars import CORE_TYPES, SCALARS, is_hashable
from ..._base.trampoline import Recursion, run
from ..._document.layouts import ArrayLayout
from ..._document.plain import are_strings
from ..._document.stored import (
    Attributed,
    Given,
    LiveArray,
    Omitted,
    Stored,
    StoredArray,
    StoredClass,
    StoredDict,
    StoredLeaf,
    StoredNode,
    StoredSequence,
)
from ..._document.traversal import paths_to, reachable, with_replacements
from ..._document.wire import KIND_OF_KEY_CLASS
from ..._objects.object_types import is_by_trust
from ..._objects.reduction import reduce
from ..._trees.core_types import claim_of
from ..._trees.nodes import Walker, attributes_of, contents_of, is_ordinary
from ..._types.catalog import Registration
from ..resolve.resolver import Resolver
from ..subtree import Subtree


def upgrade(
    tree: Subtree,
    resolver: Resolver,
    build: Callable[[Subtree], dict[Stored, Any]],
    *,
    whole: bool,
) -> Subtree:
    """Return a tree without outdated nodes. With `whole`, all of its arrays are read at once."""
    parts = reachable([tree.root])
    nodes = [part for part in parts if isinstance(part, StoredNode)]
    outdated_types = set(filter(resolver.is_outdated, {node.type for node in nodes}))
    outdated: list[Stored] = [node for node in nodes if node.type in outdated_types]
    if not outdated:
        return tree
    # Arrays that overlap have to be built together, or they would not overlap afterwards.
    buffers = {part.buffer for part in reachable(outdated) if isinstance(part, StoredArray)}
    outdated += [p for p in parts if isinstance(p, StoredArray) and p.buffer in buffers]
    roots = [tree.root] if whole else outdated
    try:
        built = build(Subtree(together := StoredSequence(tuple, roots), (), tree.may_loop))
    except PytreeError as error:
        if error.path:  # It starts with a position in `roots`.
            root, error.path = roots[bare(error.path[0])], error.path[1:]
            error.at((*tree.path, *paths_to(tree.root, [root])[root]))
        raise
    del built[together]
    objects = {id(v) for s, v in built.items() if isinstance(s, StoredNode) and is_by_trust(s.type)}
    describer = _Describer(resolver.walker.inside, objects)
    described = {id(stored): run(describer.describe(value)) for stored, value in built.items()}
    root = with_replacements(tree.root, described | describer.links)
    return Subtree(root, tree.path, tree.may_loop or bool(describer.links))


class _Describer:
    """Describes live values as a file would, each object once.

    Args:
        walker: Has the registry.
        objects: The ids of the ordinary objects that came from the file, and so are trusted.

    Attributes:
        links: For the id of each stand-in that closes a cycle, the value that it stands for.
    """

    def __init__(self, walker: Walker, objects: set[int]) -> None:
        self._walker, self._objects = walker, objects
        self.links: dict[int, Any] = {}
        self._stand_ins: dict[int, Given] = {}
        self._described: dict[int, tuple[Any, Any]] = {}  # The value keeps its id its own.

    def describe(self, value: Any) -> Recursion[Any]:
        cls = type(value)
        if not is_hashable(cls) or isinstance(value, type):
            return Given(value)
        if cls in SCALARS:
            return value
        if id(value) in self._described:
            known = self._described[id(value)][0]
            return self._stand_ins.setdefault(id(value), Given(value)) if known is ... else known
        self._described[id(value)] = (..., value)
        if cls in CORE_TYPES:
            stored = yield self._core_container(value)
        elif isinstance(value, Placeholder):
            stored = yield self._placeholder(value)
        elif cls is Array:
            stored = _live_array(None, value, value)
        elif id(value) in self._objects and is_ordinary(cls, self._walker):
            stored = yield self._placeholder(reduce(value).stored)
        elif isinstance(claim := claim_of(cls, self._walker), Registration):
            stored = yield self._declared(value, claim)
        else:
            stored = Given(value)
        self._described[id(value)] = (stored, value)
        if id(value) in self._stand_ins:
            self.links[id(self._stand_ins[id(value)])] = stored
        return stored

    def _all(self, values: Iterable[Any]) -> Recursion[list[Any]]:
        described = []
        for value in values:
            described.append((yield self.describe(value)))
        return described

    def _core_container(self, value: Any) -> Recursion[Any]:
        is_dict = type(value) is dict
        items = value.values() if is_dict else value
        children = yield from self._all(items)
        is_plain = type(value) is list or (is_dict and are_strings(value))
        if is_plain and all(map(is_, items, children)):
            return value
        if is_dict:
            return StoredDict((yield from self._all(value)), children)
        return StoredSequence(type(value), children)

    def _node(
        self,
        stored_type: StoredType,
        keys: Iterable[Key],
        children: Iterable[Any],
        *static: Any,
    ) -> Recursion[StoredNode]:
        kinds = "".join(KIND_OF_KEY_CLASS[type(key)] for key in keys)
        return StoredNode(
            stored_type,
            (yield from self._all(map(bare, keys))),
            kinds if len(set(kinds)) > 1 else kinds[:1] or "k",
            (yield from self._all(children)),
            *(yield from self._all(static)),
        )

    def _declared(self, value: Any, claim: Registration) -> Recursion[Any]:
        stored_type = claim.stored_type()
        if (opened := self._walker.open(value)) is not None:
            node, children = opened
            static = node.context, node.attributes
            return (yield self._node(stored_type, node.keys, children, *static))
        contents = contents_of(value, claim.declaration)
        attributes = yield self.describe(attributes_of(claim.declaration, value))
        if contents is value:
            return Given(value)
        if type(contents) is Array and stored_type.framework is not None:
            array = _live_array(stored_type, contents, value)
            return array if attributes is None else Attributed(array, attributes)
        return StoredLeaf(stored_type, (yield self.describe(contents)), attributes)

    def _placeholder(self, value: Placeholder) -> Recursion[Any]:
        stored_type = stored_type_of(value)
        if stored_type is None:
            return Omitted(value.type_name)
        if value.kind == "class":
            return StoredClass(stored_type)
        if value.kind == "array":
            return _live_array(stored_type, value.context, value)
        static = value.context, value.attributes
        if value.kind == "leaf":
            return StoredLeaf(stored_type, *(yield from self._all(static)))
        return (yield self._node(stored_type, value.keys, value.children, *static))


def _live_array(stored_type: StoredType | None, array: Array, value: Any) -> LiveArray:
    layout = ArrayLayout.of(
        stored_type,
        array.dtype,
        array.itemsize,
        array.shape,
        array.strides,
        array.device,
        array.info,
    )
    return LiveArray(layout, array, value)

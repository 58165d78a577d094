"""Turn a tree into a document and segments of array bytes: walk it, check it, and pack it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from .._base.ancestors import OPEN_IDS
from .._base.errors import PytreeError, UnsupportedTypeError
from .._base.keys import Part
from .._base.limits import Limits, limits_or_default
from .._base.uncompiled import warn_if_uncompiled
from .._document import graph, wire
from .._document.document import may_name_an_address
from .._document.entries import Entry, numbers_of
from .._document.graph import Stretch
from .._document.hashing import Hashing
from .._document.labels import paths_to
from .._document.packing import Packer
from .._document.scheduling import schedule
from .._document.table import NO_REF, Table
from .._objects.object_types import TrustRequirement, is_by_trust
from .._objects.reduction import each_hook_once
from .._objects.trust import Trust, Trusted
from .._storage.writer import Segment
from .._trees.nodes import Walker
from .._trees.ordering import Omit
from .._trust import addresses
from .._trust.callables import declared_callables_given_to_code, declared_class, requirement_for
from .._trust.callbacks import called_during_load
from .._types.registry import Registry
from .arrays import place_arrays
from .handlers import Handlers
from .problems import EnoughProblemsError, Problems
from .refusals import called_by_the_load, given_to_code
from .walk import Walk


class Encoded(NamedTuple):
    """An encoded tree: its document, its array segments, the format features used, and warnings."""

    document: bytes
    segments: list[Segment]
    features: list[str]
    warnings: list[str]


def encode(
    tree: Any,
    *,
    metadata: Any = None,
    omit: Omit = None,
    trust: Trusted = (),
    limits: Limits | None = None,
    registry: Registry | None = None,
    every_problem: bool = False,
    will_compress: bool = False,
) -> Encoded | Problems:
    """Encode a tree for saving, or return the reasons why it cannot be saved.

    No array's bytes are read yet.

    With `every_problem`, as for `check`, the walk goes on however many problems it has found.
    """
    if omit is not None and not callable(omit):
        raise TypeError("omit= takes a predicate, such as callable")
    limits = limits_or_default(limits)
    handlers = Handlers(Walker(registry), omit, Trust(trust), limits, every_problem)
    problems, table = handlers.problems, Table()
    try:
        roots = _walk(handlers, table, tree, metadata)
        warn_if_uncompiled(handlers.counter.count())
        everything = graph.stretches(table, bytearray(b"\1") * len(table.runs))
        callables = _check_callables(handlers, table, roots, everything)
        if not problems.errors:
            _check_hashes_and_cycles(handlers, table, roots, everything, limits)
            encoded = _pack(
                handlers, Packer(table, limits, will_compress), roots, callables, limits
            )
            if may_name_an_address(encoded.document):
                _check_addresses(handlers, table, roots, everything)
            return encoded
    except PytreeError as error:
        problems.errors.append(error if error.path is not None else error.at(handlers.walk.path()))
    except EnoughProblemsError:
        pass
    finally:
        handlers.walk.forget()
    problems.advise_trust(handlers.objects.policy)
    return problems


@contextmanager
def walking(walk: Walk) -> Iterator[None]:
    """Set up the context variables that one save needs.

    One tracks the ancestors of the value being saved, and the other caches the results of
    `__reduce__`.
    """
    token = OPEN_IDS.set(walk)
    try:
        with each_hook_once():
            yield
    finally:
        OPEN_IDS.reset(token)


def _walk(handlers: Handlers, table: Table, tree: Any, metadata: Any) -> list[Any]:
    """Flatten the tree and the metadata into `table`, and return the root of each."""
    walk, states = handlers.walk, handlers.objects.states
    with walking(walk):
        walk.in_metadata = True
        of_metadata = walk.add(metadata, [Part("metadata")])
        # The metadata has stored a 0-d array as a number. Clear the memo, so that the tree does not
        # reuse that row.
        if walk.has_inlined:
            states.find_shared(walk)
            walk.clear_memo()
        walk.in_metadata = False
        of_tree = walk.add(tree, [])
    # An object's state is stored as its children. If the tree also holds that state dict itself,
    # the object has to refer to the dict instead, so that a load shares it again.
    states.find_shared(walk)
    walk.groups.move_to(table)
    states.store_whole(walk, table, handlers.counter)
    return [
        scalar if handle == NO_REF else Entry(table, walk.groups.number_of(handle))
        for scalar, handle in (of_tree, of_metadata)
    ]


def _check_callables(
    handlers: Handlers, table: Table, roots: list[Any], everything: list[Stretch]
) -> list[str]:
    """Report functions and classes that a load could call, but that `trust=` does not cover.

    Return the names of the declared callable types that a load will have to trust.
    """
    objects, declarations = handlers.objects, handlers.types.declarations

    def refuse(need: TrustRequirement, error: PytreeError, number: int) -> None:
        handlers.problems.add_untrusted([need], partial(_located, roots, error, number))

    called = called_during_load(roots, declarations.get) if objects.untrusted_callables else {}
    for stored_type, entry in called.items():
        if (need := objects.untrusted_callables.get(stored_type)) is not None:
            refuse(need, called_by_the_load(need, objects.policy), entry.number)
    given = declared_callables_given_to_code(table, everything, declarations)
    for stored_type, numbers in given.items():
        if not objects.policy.allows_callable(stored_type, declarations[stored_type].cls):
            need = requirement_for(stored_type)
            refuse(need, given_to_code(need, objects.policy), numbers[0])
    return sorted({stored_type.label for stored_type in given})


def _check_hashes_and_cycles(
    handlers: Handlers, table: Table, roots: list[Any], everything: list[Stretch], limits: Limits
) -> None:
    """Raise at save time if a load would refuse the tree's dict keys, set items or cycles."""
    hashing, located = Hashing(table, handlers.types.declarations), partial(_located, roots)
    hashing.check(everything, limits, located, [])
    if table.has_links:
        reachable = graph.reachable(table, numbers_of(roots))
        schedule(hashing, numbers_of(roots), reachable, located, is_saving=True)


def _check_addresses(
    handlers: Handlers, table: Table, roots: list[Any], everything: list[Stretch]
) -> None:
    class_of = partial(declared_class, handlers.types.declarations)
    if (number := addresses.entry_with_an_address(table, everything, class_of)) is not None:
        error = UnsupportedTypeError(f"a file may not hold this, as {addresses.PROBLEM}")
        raise _located(roots, error, number)


def _located(roots: list[Any], error: PytreeError, number: int) -> PytreeError:
    for root, start in zip(roots, [(), (Part("metadata"),)], strict=True):
        if (path := paths_to(root, [number]).get(number)) is not None:
            return error.at((*start, *path))
    return error


def _pack(
    handlers: Handlers, packer: Packer, roots: list[Any], callables: list[str], limits: Limits
) -> Encoded:
    fields, placement = place_arrays(packer, handlers.types.declarations, limits)
    document = packer.document(fields | ({"callables": callables} if callables else {}), *roots)
    features = packer.features | ({wire.OBJECTS} if any(map(is_by_trust, packer.types)) else set())
    return Encoded(document, placement.segments(), sorted(features), handlers.types.warnings)

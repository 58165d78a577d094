"""Which ordinary objects and names a save may store, and what it says of the others."""

import inspect
from itertools import chain
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from .._model import hooks, object_types
from .._model.code import is_code
from .._model.declarations import Refusal
from .._model.errors import PytreeError, from_encoder
from .._model.names import Name, has_own_name, is_class
from .._model.object_types import Need, exact_names
from .._model.placeholder import NodePlaceholder, Placeholder, StoredType, stored_type_of
from .._model.reduction import CannotReduceError, Reduction, is_bound, plain_columns, reduce
from .._model.scalars import is_hashable
from .._model.tables import Table
from .._model.text import cause, class_name, what_is
from .._model.trust import Trust
from .._registry.catalog import Claim
from .._registry.registry import catalog_of
from .._trees.nodes import Walker
from .._trust.callbacks import call_need
from .._trust.finder import ClassFinder, Unknown
from .._trust.policy import TrustPolicy
from .._trust.resolving import NamedValue, resolve_trusted
from .refusals import unsupported, untrusted
from .type_table import TypeTable


class _Spread(NamedTuple):
    """A dict of state whose entries were stored as the children of its owner."""

    state: dict[str, Any]
    owner: Any


class Objects:
    """Takes values apart for one walk over a tree.

    Attributes:
        is_lenient: Store what is not trusted too, to find out all that is `lacking`.
        lacking: What was not trusted.
        call_needs: The types of callables that a file may hold, but a load itself may not call.
        shared_states: The dicts of state that an earlier walk has found to be shared, by id.
    """

    def __init__(self, walker: Walker, types: TypeTable, trust: Trust) -> None:
        self._walker, self._types = walker, types
        self.policy = TrustPolicy(walker.registry, trust)
        self.call_needs: dict[StoredType, Need] = {}
        self.is_lenient = False
        self.lacking: set[Need] = set()
        self.shared_states: dict[int, Any] = {}
        self._spread: dict[int, _Spread] = {}  # By the id of each dict of state.
        self._in_columns: set[int] = set()  # The ids of those that were spread over columns.
        self._tables: list[list[Any]] = []  # The objects that those belong to.
        self._spread_twice: set[int] = set()
        self._lacks: dict[StoredType, list[Need]] = {}  # The trust that each type lacks.
        self._classes_made: dict[object, type] = {}  # By a class, and the id of its maker.
        self._checked_calls: set[object] = set()  # Those that fit their signatures.

    def is_trusted(self, cls: type) -> bool:
        """Tell whether a class is trusted, by the caller or by a plugin."""
        return self.policy.trusts(cls)

    def is_left_out_as_code(self, value: Any) -> bool:
        """Stand for `omit=callable`. A method of a trusted object is stored with that object."""
        return is_code(value) and not (is_bound(value) and self.is_trusted(type(value.__self__)))

    def takes_over(self, cls: type) -> bool:
        """Tell whether a class goes by the copy protocol, though something else answers for it."""
        claim = self._walker.claim(cls)
        if isinstance(claim, Refusal):
            return claim.unless_trusted
        is_record = isinstance(claim, Claim) and claim.is_undeclared_record
        return bool(is_record and hooks.written_hooks(cls))

    def describe(self, value: Any, *, in_context: bool) -> tuple[Placeholder, bool]:
        """Return a value as a file holds it, and whether it is trusted. Raise if it cannot be.

        A context that may hold code stores its data whether or not that is trusted.
        """
        registry, cls = self._walker.registry, type(value)
        refusal = is_hashable(cls) and catalog_of(registry).refusal_of(cls, fallback=True)
        if not is_hashable(cls) or (
            refusal and not (refusal.unless_trusted and self.is_trusted(cls))
        ):
            raise unsupported(value, registry)
        try:
            reduction = reduce(value, self.shared_states)
            self._check_callable(reduction)
            reduction = self._with_class_made(reduction)
        except CannotReduceError as error:
            raise unsupported(value, registry, self._advice(cls), str(error)) from error.__cause__
        stored_type = stored_type_of(reduction.stored)
        assert stored_type is not None
        if stored_type not in self._lacks:
            self._lacks[stored_type] = self._resolve(value, reduction, stored_type)
        lacks = self._lacks[stored_type]
        if lacks and not (
            _is_stored_without_trust(value, stored_type) if in_context else self.is_lenient
        ):
            raise untrusted(value, registry, self._advice(cls), lacks, self.policy)
        if reduction.cls is not None and reduction.state is not None:
            try:
                self.policy.check_state(reduction.cls, reduction.state)
            except PytreeError as error:
                raise from_encoder(error, "check", class_name(cls))
        if not in_context:
            self.lacking.update(lacks)
        self._note(value, reduction, stored_type, is_trusted=not lacks)
        return reduction.stored, not lacks

    def _resolve(self, value: Any, reduction: Reduction, stored_type: StoredType) -> list[Need]:
        """Do as a load will for a new type. Return the trust that it lacks."""
        owner = getattr(value, "__self__", None) if is_bound(value) else None
        classes = [reduction.cls] if reduction.cls else []
        classes += () if owner is None else (owner if is_class(owner) else type(owner)).__mro__
        lacks = self.policy.lacks(stored_type)
        policy = self.policy.plus(exact_names(lacks)) if lacks else self.policy
        answer = resolve_trusted(stored_type, policy, ClassFinder([stored_type], classes, (), ()))
        if isinstance(answer, Unknown):
            if not answer.lacks:
                raise unsupported(value, self._walker.registry, None, answer.cure)
            return [*lacks, *answer.lacks]
        if not isinstance(answer, NamedValue):
            self._types.declarations[stored_type] = answer
        if (need := call_need(stored_type, answer)) and not self.policy.allows(need):
            self.call_needs[stored_type] = need
        return lacks

    def _with_class_made(self, reduction: Reduction) -> Reduction:
        """Name the class that a function really makes, since a load will set the state on that.

        A function that is given the object's class is taken to make one. Any other is tried, once.
        """
        stored, cls, maker = reduction[:3]
        stored_type = stored_type_of(stored)
        if maker is None or stored_type is None or stored_type.name != object_types.CALL:
            return reduction
        if (key := (cls, id(maker))) not in self._classes_made:
            arguments, keywords = _arguments_of(stored)
            if any(given is cls for given in (getattr(maker, "__self__", None), *arguments)):
                return reduction
            try:
                made = maker(*arguments, **keywords)
            except Exception as error:
                raise CannotReduceError(
                    f"a load could not make it again ({cause(error)})"
                ) from None
            if isinstance(made, type | ModuleType | FunctionType) or self.policy.forbids(
                type(made)
            ):
                raise CannotReduceError(f"a file may not set the state of {what_is(made)}")
            self._classes_made[key] = type(made)
        cls = self._classes_made[key]
        stored_type = stored_type._replace(**Name.of_class(cls)._asdict())
        parts = stored.context, stored.attributes, stored.keys, stored.children
        return reduction._replace(stored=NodePlaceholder("node", stored_type, *parts), cls=cls)

    def plain_type(self, value: Any) -> StoredType | None:
        """Return the type of an object that is nothing but its attributes, having checked it."""
        # A callable may go by a name, and only `reduce` can tell.
        if not hooks.holds_only_attributes(type(value)) or callable(value):
            return None
        return stored_type_of(self.describe(value, in_context=False)[0])

    def columns(self, values: list[Any]) -> Table | None:
        """Return the attributes of many such objects, if all have the same."""
        states = list(map(vars, values)) if type(values[0]).__dictoffset__ else []
        identities = set(map(id, states))
        are_own = len(identities) == len(states) and self._in_columns.isdisjoint(identities)
        if not (are_own and self.shared_states.keys().isdisjoint(identities)):
            return None
        if table := plain_columns(values):
            self._in_columns |= identities
            self._tables.append(values if states else [])
        return table

    def _advice(self, cls: type) -> str | None:
        claim = self._walker.claim(cls)
        if isinstance(claim, Claim) and claim.is_undeclared_record:
            hook = hooks.written_hooks(cls)[0]
            return f"it has its own {hook}, which a load must run; declare it with pt.record"
        return claim.advice if isinstance(claim, Refusal) else None

    def _note(
        self, value: Any, reduction: Reduction, stored_type: StoredType, *, is_trusted: bool
    ) -> None:
        if reduction.cls is not None and reduction.maker is None and is_trusted:
            self._types.add_found_by_name(stored_type, reduction.cls, is_trusted=True)
        if (state := reduction.spread) is None:
            return
        if self._spread.setdefault(id(state), _Spread(state, value)).owner is not value:
            self._spread_twice.add(id(state))

    def states_shared_with(self, *others: Any) -> dict[int, Any]:
        """Return the dicts that were spread over an object's children, but have other owners.

        Args:
            others: Sets of the ids of the values that were saved.
        """
        shared = self._spread_twice.union(*(ids & self._spread.keys() for ids in others))
        shared.update(*(self._in_columns.intersection(ids) for ids in others))
        if both := self._in_columns.intersection(self._spread):
            # An object may have been looked at both ways, and is then still the only owner.
            owners = {id(self._spread[state].owner) for state in both}
            alone = owners.intersection(map(id, chain.from_iterable(self._tables)))
            shared |= {state for state in both if id(self._spread[state].owner) not in alone}
        return {identity: self._spread.get(identity) for identity in shared}

    def _check_callable(self, reduction: Reduction) -> None:
        """Raise if a load would call something with arguments that it does not take."""
        stored, cls, maker = reduction[:3]
        how = stored_type_of(stored).name  # type: ignore[union-attr]
        if how not in (object_types.NEW, object_types.CALL, object_types.RESULT) or cls is None:
            return
        arguments, keywords = _arguments_of(stored)
        shape = (how, cls, id(maker), len(arguments), *keywords)
        if shape in self._checked_calls:
            return
        function: Any = maker or cls
        if how == object_types.NEW:
            function, arguments = cls.__new__, (cls, *arguments)
        elif maker is None and not hooks.has_python_constructor(cls):
            return  # The signature that it seems to have may be a base's.
        try:
            inspect.signature(function, follow_wrapped=False).bind(*arguments, **keywords)
        except ValueError:  # It is written in C, and has no signature.
            pass
        except TypeError as error:
            hook = "__getnewargs__" if how == object_types.NEW else "__reduce__"
            raise CannotReduceError(
                f"a load could not make it from the arguments of its {hook} ({cause(error)})"
            ) from None
        self._checked_calls.add(shape)


def _arguments_of(node: Placeholder) -> tuple[tuple[Any, ...], dict[str, Any]]:
    named = {getattr(key, "name", None): c for key, c in zip(node.keys, node.children, strict=True)}
    return named.get(object_types.ARGUMENTS, ()), named.get(object_types.KEYWORDS, {})


def _is_stored_without_trust(value: Any, stored_type: StoredType) -> bool:
    """Leave aside code, and sentinels, which only a template can supply as they were."""
    is_node = stored_type.name not in (object_types.NAMED, object_types.METHOD)
    return is_node and not (is_class(value) or has_own_name(value) or type(value) is object)

"""Decide which ordinary objects a save may store, and which trust the others lack."""

import inspect
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

from .._base.errors import PytreeError, from_encoder
from .._base.placeholder import NodePlaceholder, Placeholder, StoredType, stored_type_of
from .._base.scalars import is_hashable
from .._base.text import cause, class_name
from .._objects import hooks, object_types
from .._objects.attributes import class_attribute
from .._objects.names import Name, has_own_name, is_class
from .._objects.object_types import TrustRequirement, exact_names
from .._objects.reduction import CannotReduceError, Reduction, is_bound, reduce
from .._objects.trust import Trust
from .._trees.nodes import Walker
from .._trust.callbacks import call_need
from .._trust.finder import ClassFinder, Unknown
from .._trust.policy import TrustPolicy
from .._trust.resolving import NamedValue, resolve_trusted
from .._types.catalog import Registration
from .._types.declarations import Refusal
from .._types.registry import catalog_of
from .declared import DeclaredTypes
from .refusals import unsupported, untrusted
from .shared_states import SharedStates


class Objects:
    """Takes ordinary objects apart during one save, and checks that a load could rebuild them.

    Attributes:
        untrusted_callables: The types of callables that the file may hold, but that a load may not
            call.
        states: The objects' dicts of state.
    """

    def __init__(self, walker: Walker, types: DeclaredTypes, trust: Trust) -> None:
        self._walker, self._types = walker, types
        self.policy = TrustPolicy(walker.registry, trust)
        self.untrusted_callables: dict[StoredType, TrustRequirement] = {}
        self.states = SharedStates()
        self._lacks: dict[StoredType, list[TrustRequirement]] = {}
        # Caches, for each function that `__reduce__` has named, the class of the objects that it
        # returns.
        self._classes_made: dict[object, type] = {}
        self._refused: dict[type, bool] = {}
        # Caches which sets of constructor arguments have been checked against a signature.
        self._checked_calls: set[object] = set()

    def is_trusted(self, cls: type) -> bool:
        """Tell whether a class is trusted, by the caller or by a plugin."""
        return self.policy.trusts(cls)

    def takes_over(self, cls: type) -> bool:
        """Tell whether instances of `cls` are saved the way pickle would, and so need `trust=`.

        That holds for a class that a plugin refuses unless it is trusted, such as a torch module,
        and for an undeclared dataclass that has its own pickling methods.
        """
        claim = self._walker.claim(cls)
        if isinstance(claim, Refusal):
            return claim.unless_trusted
        is_record = isinstance(claim, Registration) and claim.is_undeclared_record
        return bool(is_record and hooks.written_hooks(cls))

    def describe(
        self, value: Any, in_order: Callable[[list[Any]], list[Any]], *, in_context: bool
    ) -> tuple[Placeholder, list[TrustRequirement]]:
        """Take an object apart with `__reduce__`, and list what must be added to `trust=`.

        It is an error if the object could not be stored with any trust.

        A context that may hold code stores its data whether or not that is trusted. `in_order`
        sorts the items of a set.
        """
        registry, cls = self._walker.registry, type(value)
        if self._is_refused(cls):
            raise unsupported(value, registry)
        try:
            reduction = reduce(value)
            state = id(reduction.spread)
            # Another object has the same state dict, so store the dict as one shared value, and not
            # item by item.
            if self.states.owners.get(state, id(value)) != id(value):
                reduction = reduce(value, {state})
            _sort_items_of_a_set(value, reduction, in_order)
            self._check_callable(reduction)
            reduction = self._with_class_made(reduction)
            self._check_class_gives_itself(value, reduction)
        except CannotReduceError as error:
            raise unsupported(value, registry, self._advice(cls), str(error)) from error.__cause__
        stored_type = stored_type_of(reduction.stored)
        assert stored_type is not None
        owner = getattr(value, "__self__", None) if is_bound(value) else None
        lacks = self._lacks_of(stored_type, reduction.cls, owner)
        if isinstance(lacks, str):
            raise unsupported(value, registry, None, lacks)
        if lacks and in_context and not _is_stored_without_trust(value, stored_type):
            raise self.untrusted(value, lacks)
        if reduction.cls is not None and reduction.state is not None:
            try:
                self.policy.check_state(reduction.cls, reduction.state)
            except PytreeError as error:
                raise from_encoder(error, "check", class_name(cls))
        if reduction.cls is not None and reduction.maker is None and not lacks:
            self._types.add_found_by_name(stored_type, reduction.cls, is_trusted=True)
        if reduction.spread is not None:
            self.states.add(value, reduction.spread, reduction.key_of_whole_state)
        return reduction.stored, lacks

    def untrusted(
        self, value: Any, lacks: list[TrustRequirement], refusal: str | None = None
    ) -> PytreeError:
        """Return the error for an object that needs a class or function added to `trust=`."""
        advice = refusal or self._advice(type(value))
        return untrusted(value, self._walker.registry, advice, lacks, self.policy)

    def plain_type(self, cls: type) -> StoredType | None:
        """Return the `StoredType` for a class whose instances hold only attributes.

        The result is `None` for any other class, and for one that needs further checks, such as a
        callable or untrusted class.
        """
        # Callable objects take the slow path, which checks whether to save them by name.
        is_callable = class_attribute(cls, "__call__") is not None
        if self._is_refused(cls) or is_callable or not hooks.holds_only_attributes(cls):
            return None
        stored_type = object_types.object_type(object_types.NEW, name := Name.of_class(cls))
        if name.is_standard or any(map(hooks.is_built_in, cls.__mro__)) or not self.is_trusted(cls):
            return None
        if self._lacks_of(stored_type, cls, None):
            return None
        self._types.add_found_by_name(stored_type, cls, is_trusted=True)
        return stored_type

    def _is_refused(self, cls: type) -> bool:
        if not is_hashable(cls):
            return True
        if cls not in self._refused:
            refusal = catalog_of(self._walker.registry).refusal_of(cls, fallback=True)
            is_lifted = refusal is None or (refusal.unless_trusted and self.is_trusted(cls))
            self._refused[cls] = not is_lifted
        return self._refused[cls]

    def _lacks_of(
        self, stored_type: StoredType, cls: type | None, owner: Any
    ) -> list[TrustRequirement] | str:
        """Return the classes and functions that must be added to `trust=` to load `stored_type`.

        If no trust would help, the result is instead a string that gives the reason.

        `owner` is the object of a bound method.
        """
        if stored_type in self._lacks:
            return self._lacks[stored_type]
        classes = [cls] if cls else []
        classes += () if owner is None else (owner if is_class(owner) else type(owner)).__mro__
        lacks = self.policy.lacks(stored_type)
        policy = self.policy.plus(exact_names(lacks)) if lacks else self.policy
        answer = resolve_trusted(stored_type, policy, ClassFinder([stored_type], classes, (), ()))
        if isinstance(answer, Unknown):
            if not answer.lacks:
                return answer.advice
            lacks += answer.lacks
        elif not isinstance(answer, NamedValue):
            self._types.declarations[stored_type] = answer
        if (need := call_need(stored_type, answer)) and not self.policy.allows(need):
            self.untrusted_callables[stored_type] = need
        self._lacks[stored_type] = lacks
        return lacks

    def _with_class_made(self, reduction: Reduction) -> Reduction:
        """Find out the class of the object that the `__reduce__` callable will create.

        A load sets the state on whatever the function returns, so that class is the one to trust.

        A function that is given the object's class is taken to make one. Any other is tried, once.
        """
        stored, cls, maker = reduction[:3]
        stored_type = stored_type_of(stored)
        if maker is None or stored_type is None or stored_type.name != object_types.CALL:
            return reduction
        if (key := (cls, id(maker))) not in self._classes_made:
            given = getattr(maker, "__self__", None), *reduction.arguments
            if any(each is cls for each in given):
                return reduction
            made = _class_made(maker, reduction)
            if issubclass(made, type | ModuleType | FunctionType) or self.policy.forbids(made):
                raise CannotReduceError(f"a file may not set the state of a {class_name(made)}")
            self._classes_made[key] = made
        cls = self._classes_made[key]
        stored_type = stored_type._replace(**Name.of_class(cls)._asdict())
        parts = stored.context, stored.attributes, stored.keys, stored.children
        return reduction._replace(stored=NodePlaceholder("node", stored_type, *parts), cls=cls)

    def _check_class_gives_itself(self, value: Any, reduction: Reduction) -> None:
        """Raise if a class's constructor returns an instance of some other, untrusted class.

        `np.dtype` is such a class. A load would then set state on a class that the file does not
        name.
        """
        cls, stored = reduction.cls, stored_type_of(reduction.stored)
        is_called = stored is not None and stored.name == object_types.CALL and not reduction.maker
        if not is_called or cls is None or cls is type(value) or reduction.state is None:
            return
        if (key := (type(value), id(cls))) not in self._classes_made:
            self._classes_made[key] = _class_made(cls, reduction)
        made = self._classes_made[key]
        if made is not cls and (not self.is_trusted(made) or self.policy.forbids(made)):
            raise CannotReduceError(
                f"calling {class_name(cls)} gives a {class_name(made)}, and a file may not set "
                "the state of that"
            )

    def _advice(self, cls: type) -> str | None:
        claim = self._walker.claim(cls)
        if isinstance(claim, Registration) and claim.is_undeclared_record:
            hook = hooks.written_hooks(cls)[0]
            return f"it has its own {hook}, which a load must run; declare it with pt.record"
        return claim.advice if isinstance(claim, Refusal) else None

    def _check_callable(self, reduction: Reduction) -> None:
        """Raise if the constructor that a load would call does not accept the saved arguments."""
        stored, cls, maker = reduction[:3]
        how = stored_type_of(stored).name  # type: ignore[union-attr]
        if how not in (object_types.NEW, object_types.CALL, object_types.RESULT) or cls is None:
            return
        arguments, keywords = reduction.arguments, reduction.keywords
        shape = (how, cls, id(maker), len(arguments), *keywords)
        if shape in self._checked_calls:
            return
        function: Any = maker or cls
        if how == object_types.NEW:
            function, arguments = cls.__new__, (cls, *arguments)
        elif maker is None and not hooks.has_python_constructor(cls):
            # Skip a constructor written in C, because `inspect.signature` may report a base class's
            # signature for it.
            return
        if cls.__module__ == "inspect":
            # Skip `inspect`'s own classes: their defaults are its marker for "no default", so they
            # look required.
            return
        if function is object.__new__:
            return  # Skip `object.__new__`, whose signature accepts anything and is slow to parse.
        try:
            inspect.signature(function, follow_wrapped=False).bind(*arguments, **keywords)
        # The function is written in C and has no signature, so it cannot be checked.
        except ValueError:
            pass
        except TypeError as error:
            hook = "__getnewargs__" if how == object_types.NEW else "__reduce__"
            raise CannotReduceError(
                f"a load could not make it from the arguments of its {hook} ({cause(error)})"
            ) from None
        self._checked_calls.add(shape)


def _sort_items_of_a_set(
    value: Any, reduction: Reduction, in_order: Callable[[list[Any]], list[Any]]
) -> None:
    """Sort the items from a `set` subclass's `__reduce__`, so that the file is reproducible."""
    if isinstance(value, set | frozenset):
        own = list(map(id, value))
        for argument in reduction.arguments:
            if type(argument) is list and list(map(id, argument)) == own:
                argument[:] = in_order(argument)


def _class_made(maker: Any, reduction: Reduction) -> type:
    """Rebuild an object from its `__reduce__` result, and return the new object's class."""
    try:
        return type(maker(*reduction.arguments, **reduction.keywords))
    except Exception as error:
        raise CannotReduceError(f"a load could not make it again ({cause(error)})") from None


def _is_stored_without_trust(value: Any, stored_type: StoredType) -> bool:
    """Tell whether an untrusted object may be saved as part of a JAX node's `aux_data`.

    Functions, classes and sentinels are not stored there, because only a template can supply the
    original object.
    """
    is_node = stored_type.name not in (object_types.NAMED, object_types.METHOD)
    return is_node and not (is_class(value) or has_own_name(value) or type(value) is object)

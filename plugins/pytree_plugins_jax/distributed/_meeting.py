"""Have the processes agree, through the store of JAX's coordination service.

Unlike a collective on the devices, that is safe from a background thread, and has a timeout.
"""

import importlib
from collections.abc import Callable
from itertools import count
from typing import Any

import jax

import pytree_plugins as pt

from .._internals import coordination_client

_NUMBERS = count()
# Only the core's own types are ever sent.
_PLAIN = pt.Registry(discover=False)


class Meeting:
    """One call, as all the processes make it. They must make their meetings in the same order."""

    def __init__(self, timeout: float) -> None:
        self._name, self._rounds = f"pytree_plugins/{next(_NUMBERS)}", count()
        self._timeout = timeout

    def agree(
        self, work: Callable[[], Any], decide: Callable[[list[Any]], Any] = lambda results: None
    ) -> Any:
        """Have each process do its `work`, and the first `decide` on all the results.

        All return the decision, or all raise the error of the first process that failed.
        """
        rank, size = jax.process_index(), jax.process_count()
        if size == 1:
            return decide([work()])
        key = f"{self._name}/{next(self._rounds)}"
        outcome, error = _attempt(work, rank)
        if rank != 0:
            _send(f"{key}/from/{rank}", outcome)
            outcome = self._receive(f"{key}/to/{rank}", 0)
        else:
            outcomes, absence = _attempt(
                lambda: [outcome, *(self._receive(f"{key}/from/{n}", n) for n in range(1, size))], 0
            )
            failures = (
                [outcomes] if absence else [each for each in outcomes["result"] if "error" in each]
            )
            if failures:
                outcome, error = failures[0], absence or error
            else:
                outcome, error = _attempt(
                    lambda: decide([each["result"] for each in outcomes["result"]]), 0
                )
            for other in range(1, size):
                _send(f"{key}/to/{other}", outcome)
        if "error" not in outcome:
            return outcome["result"]
        raise error if error is not None and outcome["process"] == rank else _rebuilt(outcome)

    def _receive(self, key: str, sender: int) -> Any:
        client = coordination_client()
        # The first process may itself be waiting for that long.
        seconds = self._timeout * (2 if sender == 0 else 1)
        try:
            data = client.blocking_key_value_get_bytes(key, int(seconds * 1000))
        except RuntimeError as error:
            raise TimeoutError(
                f"process {sender} did not answer within {seconds:g} s. Every process must make "
                "the same calls in the same order; for a slow store, pass a longer timeout="
            ) from error
        client.key_value_delete(key)
        return pt.loads(data, registry=_PLAIN)


def _send(key: str, outcome: dict[str, Any]) -> None:
    coordination_client().key_value_set_bytes(key, pt.dumps(outcome, registry=_PLAIN))


def _attempt(function: Callable[[], Any], rank: int) -> tuple[dict[str, Any], BaseException | None]:
    """Return how a call ended, as plain data, and its error."""
    try:
        return {"result": function()}, None
    except BaseException as error:  # Even after Ctrl-C, the others must not be left waiting.
        # The class decides what a caller does next, and all must do the same.
        cls = next(c for c in type(error).__mro__ if _is_known_everywhere(c))
        name = (cls.__module__, cls.__name__)
        return {"error": name, "message": str(error) or cls.__name__, "process": rank}, error


def _is_known_everywhere(cls: type) -> bool:
    return cls.__module__.partition(".")[0] in ("builtins", "pytree_plugins")


def _rebuilt(outcome: dict[str, Any]) -> BaseException:
    module, name = outcome["error"]
    cls = getattr(importlib.import_module(module), name)
    message = f"process {outcome['process']} failed: {outcome['message']}"
    is_plain = issubclass(cls, Exception) and not issubclass(cls, UnicodeError | ExceptionGroup)
    error: BaseException = cls(message) if is_plain else RuntimeError(message)
    return error

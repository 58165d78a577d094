"""Collect the values that a save cannot store, so that one error can report them all."""

from collections.abc import Callable, Iterable
from typing import Any

from .._base.errors import LimitError, PytreeError
from .._objects.object_types import TrustRequirement
from .._trust.policy import TrustPolicy
from .refusals import trust_advice

_MOST_LISTED = 20
_MOST_MET = 1000


class EnoughProblemsError(Exception):
    """Ends a walk that has found far more than an error could list."""


class Problems:
    """The errors that a save's walk has found, each with its path.

    The list is cut short unless `every` is true.
    """

    def __init__(self, path: Callable[[], Iterable[Any]], *, every: bool) -> None:
        self._path, self._every = path, every
        self.errors: list[PytreeError] = []
        self._met = 0
        self._lacking: set[TrustRequirement] = set()
        self._first_untrusted: tuple[PytreeError, list[TrustRequirement]] | None = None

    def _has_room(self) -> bool:
        return self._every or len(self.errors) <= _MOST_LISTED

    def add(self, error: PytreeError, *, is_listed: bool = True) -> None:
        """Collect an error to be reported when the save ends.

        A `LimitError`, or having collected enough errors, stops the save at once.
        """
        if isinstance(error, LimitError):
            raise error
        if is_listed and self._has_room():
            self.errors.append(error.at(self._path()))
        self._met += 1
        if self._met > _MOST_MET and not self._every:
            raise EnoughProblemsError

    def add_untrusted(
        self,
        lacks: list[TrustRequirement],
        make_error: Callable[[], PytreeError],
        *,
        is_listed: bool = True,
    ) -> None:
        """Record an object that cannot be saved because `trust=` does not list its class.

        The walk never stops for these, however many there are.
        """
        self._lacking.update(lacks)
        if is_listed and self._has_room():
            self.errors.append(make_error().at(self._path()))
            self._first_untrusted = self._first_untrusted or (self.errors[-1], lacks)

    def advise_trust(self, policy: TrustPolicy) -> None:
        """Make the first `trust=` error list all the names that the user must add to `trust=`."""
        if self._first_untrusted is not None:
            error, own = self._first_untrusted
            advice = trust_advice(own, policy), trust_advice(self._lacking, policy)
            error.args = (error.args[0].replace(*advice),)

    def as_one(self) -> PytreeError:
        """Combine the collected errors into a single exception.

        The result is the first error, with the other errors appended to its message.
        """
        first, *others = self.errors[:_MOST_LISTED]
        lines = [Exception.__str__(first), *(f"Also {error}" for error in others)]
        if len(self.errors) > _MOST_LISTED:
            lines.append("There are more, which pt.check lists")
        if others:
            first.args = ("\n".join(lines),)
        return first

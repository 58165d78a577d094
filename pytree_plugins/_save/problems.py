"""What a walk finds that cannot be saved, collected so that it can be said all at once."""

from collections.abc import Callable

from .._base.errors import LimitError, PytreeError
from .._objects.object_types import TrustRequirement
from .._trust.policy import TrustPolicy
from .refusals import lacks_of, trust_advice
from .trail import Trail

_MOST_LISTED = 20


class EnoughProblemsError(Exception):
    """Ends a walk that has found more than an error could list."""


class Problems(list[PytreeError]):
    """Errors with their paths, in the order of the walk. With `every`, there is no limit."""

    def __init__(self, trail: Trail, *, every: bool) -> None:
        self._trail, self._every = trail, every

    def add(self, error: PytreeError) -> None:
        """Note a problem with the value at hand, or raise if the walk cannot go on."""
        if isinstance(error, LimitError):
            raise error
        self.append(error.at(self._trail.path()))
        if len(self) > _MOST_LISTED and not self._every:
            raise EnoughProblemsError

    def advise_trust(
        self, all_lacking: Callable[[], set[TrustRequirement]], policy: TrustPolicy
    ) -> None:
        """Have the first error that asks for trust ask for all that the tree needs."""
        if (error := next(filter(lacks_of, self), None)) is not None:
            own = lacks_of(error)
            whole = trust_advice({*own, *all_lacking()}, policy)
            error.args = (error.args[0].replace(trust_advice(own, policy), whole),)

    def as_one(self) -> PytreeError:
        """Return the first error, having added the others to its message."""
        first, *others = self[:_MOST_LISTED]
        lines = [Exception.__str__(first), *(f"Also {error}" for error in others)]
        if len(self) > _MOST_LISTED:
            lines.append("There are more, which pt.check lists")
        if others:
            first.args = ("\n".join(lines),)
        return first

"""A run's retention policy, which is stored in its directory so that reopening it keeps it."""

import json
import operator
import re
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from .._base.errors import FormatError
from .._storage.places import NamedPlace

POLICY_NAME = "pytree-run.json"

# scikit-learn's scorers, such as "neg_log_loss", are negated so that the highest is the best.
_LOWER_IS_BETTER = r"(?i)(?!.*(?<![a-z])neg_).*(loss|error|perplexity)"


@dataclass(frozen=True)
class Policy:
    """Which steps are kept, and how. `Checkpoints` documents the first five fields.

    Attributes:
        inherited: The steps that were there before any policy was stored. Any of them may be a
            milestone or the best, so they are kept until someone gives `keep=`.
    """

    keep: int | None = 3
    keep_every: int | None = None
    best: str | None = None
    mode: str | None = None
    incremental: bool = False
    inherited: list[int] = field(default_factory=list)

    def __post_init__(self) -> None:
        for name in ("keep", "keep_every"):
            if (count := getattr(self, name)) is not None:
                object.__setattr__(self, name, operator.index(count))
                if count < 1:
                    raise ValueError(f"{name} must be at least 1, or None, not {count}")
        if not isinstance(self.best, str | None):
            raise TypeError(f"best must be a key of the metadata as a str, not {self.best!r}")
        if not isinstance(self.incremental, bool):
            raise TypeError(f"incremental must be True or False, not {self.incremental!r}")
        if self.mode not in ("min", "max", None):
            raise ValueError(f"mode must be 'min' or 'max', not {self.mode!r}")

    def updated(self, given: dict[str, Any]) -> "Policy":
        """Return the policy with a caller's arguments in place of its own, and a definite mode."""
        policy = replace(self, **given)
        if "keep" in given:
            policy = replace(policy, inherited=[])
        if "mode" not in given and self.best not in (None, policy.best):
            policy = replace(policy, mode=None)  # That mode was for another metric.
        if policy.best is None or policy.mode is not None:
            return policy
        if not implies_min(policy.best):
            raise ValueError(
                f"is the best {policy.best!r} the highest or the lowest? "
                "Pass mode='max' or mode='min'"
            )
        return replace(policy, mode="min")

    def store(self, directory: NamedPlace) -> None:
        """Write the policy into a directory."""
        directory.child(POLICY_NAME).write_bytes(json.dumps(asdict(self)).encode() + b"\n")


def implies_min(key: str) -> bool:
    """Tell whether the name of a metric says that the lowest is the best."""
    return re.match(_LOWER_IS_BETTER, key) is not None


def stored_policy(directory: NamedPlace) -> Policy | None:
    """Return the policy in a directory, if it has one."""
    place = directory.child(POLICY_NAME)
    try:
        return Policy(**json.loads(place.read_bytes()))
    except FileNotFoundError:
        return None
    except (TypeError, ValueError) as error:
        raise FormatError(
            f"{place.name} says which steps to keep, but is damaged or from a later release "
            f"({error}). Delete it, and pass keep=, keep_every=, best= and mode= again"
        ) from None

"""A run's retention policy, which is stored in its directory so that reopening it keeps it."""

import json
import operator
import re
from dataclasses import asdict, dataclass, replace
from typing import Any

from .._base.errors import FormatError
from .._storage.places import NamedPlace

POLICY_NAME = "pytree-run.json"

# scikit-learn's scorers, such as "neg_log_loss", are negated so that the highest is the best.
_LOWER_IS_BETTER = r"(?i)(?!.*(?<![a-z])neg_).*(loss|error|perplexity)"


@dataclass(frozen=True)
class Policy:
    """Which steps are kept, and in which form they are saved. `Checkpoints` has the details."""

    keep: int | None = None
    keep_every: int | None = None
    best: str | None = None
    mode: str | None = None
    keep_best: int = 1
    incremental: bool = False

    def __post_init__(self) -> None:
        for name in ("keep", "keep_every", "keep_best"):
            if (count := getattr(self, name)) is not None:
                object.__setattr__(self, name, operator.index(count))
                if count < 1:
                    raise ValueError(f"{name} must be at least 1, or None, not {count}")
        object.__setattr__(self, "keep_best", self.keep_best or 1)
        if not isinstance(self.best, str | None):
            raise TypeError(f"best must be a key of the metadata as a str, not {self.best!r}")
        if not isinstance(self.incremental, bool):
            raise TypeError(f"incremental must be True or False, not {self.incremental!r}")
        if self.mode not in ("min", "max", None):
            raise ValueError(f"mode must be 'min' or 'max', not {self.mode!r}")

    def updated(self, given: dict[str, Any]) -> "Policy":
        """Return these retention settings, such as `keep`, updated with the user's arguments.

        The default of `mode` is filled in.
        """
        policy = replace(self, **given)
        if given.get("keep_best") and policy.best is None:
            raise ValueError("keep_best= needs best=, the key of the number that ranks the steps")
        if "mode" not in given and self.best not in (None, policy.best):
            # The caller has changed `best=` to another metric, so the old metric's `mode` no longer
            # applies.
            policy = replace(policy, mode=None)
        if policy.best is None or policy.mode is not None:
            return policy
        if not implies_min(policy.best):
            raise ValueError(
                f"is the best {policy.best!r} the highest or the lowest? "
                "Pass mode='max' or mode='min'"
            )
        return replace(policy, mode="min")

    def store(self, directory: NamedPlace) -> None:
        """Write the retention settings, such as `keep`, to `pytree-run.json` in `directory`."""
        directory.child(POLICY_NAME).write_bytes(json.dumps(asdict(self)).encode() + b"\n")


def implies_min(key: str) -> bool:
    """Tell whether a metric's name, such as `val_loss`, implies that lower is better."""
    return re.match(_LOWER_IS_BETTER, key) is not None


def stored_policy(directory: NamedPlace) -> Policy | None:
    """Read the retention settings from `pytree-run.json`, or return `None` if it is missing."""
    place = directory.child(POLICY_NAME)
    try:
        fields = {**json.loads(place.read_bytes())}
        # Release 0.2.0 stored a list `inherited` of older steps, and kept those until someone
        # passed `keep=`. So if that list is not empty, the stored `keep` was only a default, and is
        # dropped.
        if fields.pop("inherited", None):
            fields["keep"] = None
        return Policy(**fields)
    except FileNotFoundError:
        return None
    except (TypeError, ValueError) as error:
        raise FormatError(
            f"{place.name} says which steps to keep, but is damaged or from a later release "
            f"({error}). Delete it, and pass keep=, keep_every=, best= and mode= again"
        ) from None

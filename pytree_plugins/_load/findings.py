"""How a file differs from a template or a state, collected so that it can be said all at once."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from .._model.array import ITEMSIZES, ArraySpec, describe
from .._model.code import describe_omitted, is_other_code
from .._model.errors import StructureError
from .._model.text import listing, printable
from .._model.warn import warn
from .specs import Verdict

_MOST_MISMATCHES_LISTED = 1000
_MOST_PATHS_LISTED = 100


@dataclass
class Findings:
    """Where a file differs from the caller's tree.

    Attributes:
        noun: What that tree is: `"template"` or `"state"`.
        strict: Keys that only one side has are mismatches, and not just worth a warning.
        mismatches: A line for each error.
        missing: The places that only the caller's tree has.
        extra: Those that only the file has.
        skipped: A line for each array that `skip_mismatch=` passed over.
        swapped: A line for each function that stands in for one of another name.
        untied: Pairs of places that are one array or container in the state, and two in the file.
    """

    noun: str
    strict: bool = True
    mismatches: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    extra: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    swapped: list[str] = field(default_factory=list)
    untied: list[str] = field(default_factory=list)

    def differ(self, place: str, found: str, expected: str) -> None:
        """Note that the two sides have different things."""
        self.mismatches.append(f"{place}: the file has {found}, the {self.noun} {expected}")

    def add_array(
        self, verdict: Verdict, place: str, dtype: str, shape: Sequence[int], spec: ArraySpec
    ) -> None:
        """Note an array that is skipped, or that is a mismatch."""
        found, expected = describe(dtype, shape), describe(spec.dtype, spec.shape)
        if verdict is Verdict.SKIP:
            self.skipped.append(f"{place} ({found} against {expected})")
        elif verdict is Verdict.LOSSY:
            is_common = dtype in ITEMSIZES and spec.dtype in ITEMSIZES
            reason = "would lose values" if is_common else "is only for little-endian numbers"
            self.differ(place, found, f"{expected}, and cast= {reason}")
        else:
            self.differ(place, found, expected)

    def compare_code(self, place: str, omitted: str, given: Any) -> None:
        """Note code that is not what was left out."""
        if not (callable(given) and is_other_code(omitted, given)):
            return
        saved, now = printable(omitted), describe_omitted(given)
        if self.strict:
            self.differ(place, f"a place for the {saved}", f"the {now} (strict=False takes it)")
        else:
            self.swapped.append(f"{place} (the {saved} was saved, and is now the {now})")

    def add_missing(self, place: str) -> None:
        """Note a key that the file lacks."""
        if self.strict:
            self.mismatches.append(f"{place} is in the {self.noun}, but not in the file")
        else:
            self.missing.append(place)

    def add_extra(self, place: str) -> None:
        """Note a key that only the file has."""
        if self.strict:
            self.mismatches.append(f"{place} is in the file, but not in the {self.noun}")
        else:
            self.extra.append(place)

    def report(self) -> None:
        """Raise for the mismatches, if there are any; or else warn of the rest."""
        heading = "the file does not match " + ("like=" if self.noun == "template" else "the state")
        if self.mismatches:
            lines = self.mismatches[:_MOST_MISMATCHES_LISTED]
            if len(lines) < len(self.mismatches):
                lines.append(f"and {len(self.mismatches) - len(lines):,} more")
            raise StructureError("\n  ".join([f"{heading}:", *lines]))
        sentences = []
        if self.missing or self.extra:
            sentences.append(f"Missing, so kept from the {self.noun}: {_listed(self.missing)}")
            sentences.append(f"Extra, so dropped: {_listed(self.extra)}")
        if self.skipped:
            skipped = _listed(self.skipped)
            sentences.append(f"Of another shape, so kept from the {self.noun}: {skipped}")
        if self.swapped:
            sentences.append(f"Other code, taken from the {self.noun}: {_listed(self.swapped)}")
        if self.untied:
            untied = _listed(self.untied)
            sentences.append(f"Tied in the state but not in the file, so one is lost: {untied}")
        if sentences:
            warn(". ".join([heading, *sentences]))


def _listed(places: list[str]) -> str:
    return listing(places, _MOST_PATHS_LISTED) or "none"

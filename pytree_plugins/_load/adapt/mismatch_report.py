"""How a file differs from a template or a state, collected so that it can be said all at once."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from ..._base.array import ITEMSIZES, ArraySpec, describe
from ..._base.casts import can_cast
from ..._base.errors import StructureError
from ..._base.keys import KeyPath, where
from ..._base.text import listing, printable
from ..._base.warn import warn
from ..._objects.code import describe_omitted, is_other_code
from .specs import Verdict, accepts

_MOST_MISMATCHES_LISTED = 1000
_MOST_PATHS_LISTED = 100
_KEYS_ADVICE = "strict=False allows missing and extra keys, and rename= moves keys."
_Path = Sequence[Any]


class Mismatch(NamedTuple):
    """A path at which the file and the template differ, with a short description of each side."""

    path: KeyPath
    stored: str
    given: str


@dataclass
class MismatchReport:
    """Where a file differs from the caller's tree.

    Attributes:
        noun: What messages call the caller's tree: `"template"` or `"state"`.
        strict: Keys that only one side has are errors, and not just worth a warning.
        lines: A line of text for each error.
        differences: Those errors in which the two sides have different things.
        missing: The paths that only the caller's tree has, unless strict.
        extra: The paths that only the file has, unless strict.
        skipped: A line for each array that `skip_mismatch=` passed over.
        swapped: A line for each function that stands in for one of another name.
        options: A sentence on each option that would allow some of the errors.
    """

    noun: str
    strict: bool = True
    lines: list[str] = field(default_factory=list)
    differences: list[Mismatch] = field(default_factory=list)
    missing: list[KeyPath] = field(default_factory=list)
    extra: list[KeyPath] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    swapped: list[str] = field(default_factory=list)
    options: set[str] = field(default_factory=set)

    def add_line(self, path: _Path, problem: str) -> None:
        """Record a mismatch at `path`, described by the text `problem`."""
        self.lines.append(f"{where(path)}: {problem}")

    def differ(self, path: _Path, found: str, expected: str) -> None:
        """Record that the file has `found` at `path`, where the caller's tree has `expected`."""
        self.differences.append(Mismatch(tuple(path), found, expected))
        self.add_line(path, f"the file has {found}, the {self.noun} {expected}")

    def add_array(
        self, verdict: Verdict, path: _Path, dtype: str, shape: Sequence[int], spec: ArraySpec
    ) -> None:
        """Report an array whose shape or dtype differs from what the template expects."""
        found, expected = describe(dtype, shape), describe(spec.dtype, spec.shape)
        if verdict is Verdict.SKIP:
            self.skipped.append(f"{where(path)} ({found} against {expected})")
        elif verdict is Verdict.LOSSY:
            is_common = dtype in ITEMSIZES and spec.dtype in ITEMSIZES
            reason = "would lose values" if is_common else "is only for little-endian numbers"
            self.differ(path, found, f"{expected}, and cast= {reason}")
        else:
            self.differ(path, found, expected)
            if not accepts(replace(spec, dtype=None), dtype, shape):
                self.options.add("skip_mismatch=True passes over an array of another shape.")
            elif can_cast(dtype, spec.dtype):
                self.options.add("cast=True converts a dtype.")

    def compare_code(self, path: _Path, omitted: str, given: Any) -> None:
        """Report a mismatch if the function in `like=` is not the one omitted at save time."""
        if not (callable(given) and is_other_code(omitted, given)):
            return
        saved, now = printable(omitted), describe_omitted(given)
        if self.strict:
            self.differ(path, f"a place for the {saved}", f"the {now} (strict=False takes it)")
        else:
            self.swapped.append(f"{where(path)} (the {saved} was saved, and is now the {now})")

    def add_missing(self, path: _Path) -> None:
        """Record a path that the caller's tree has and the file lacks."""
        if self.strict:
            self.lines.append(f"{where(path)} is in the {self.noun}, but not in the file")
            self.options.add(_KEYS_ADVICE)
        else:
            self.missing.append(tuple(path))

    def add_extra(self, path: _Path) -> None:
        """Record a path that the file has and the caller's tree lacks."""
        if self.strict:
            self.lines.append(f"{where(path)} is in the file, but not in the {self.noun}")
            self.options.add(_KEYS_ADVICE)
        else:
            self.extra.append(tuple(path))

    def raise_or_warn(self) -> None:
        """Raise a single error that lists every mismatch between the file and the user's tree.

        If there is no mismatch to raise, warn of whatever was skipped or replaced.
        """
        heading = "the file does not match " + ("like=" if self.noun == "template" else "the state")
        if self.lines:
            lines = self.lines[:_MOST_MISMATCHES_LISTED]
            if len(lines) < len(self.lines):
                lines.append(f"and {len(self.lines) - len(lines):,} more")
            error = StructureError("\n  ".join([f"{heading}:", *lines]))
            if self.options:
                error.add_note(" ".join(sorted(self.options)))
            raise error
        sentences = []
        if self.missing or self.extra:
            missing, extra = (_listed(list(map(where, p))) for p in (self.missing, self.extra))
            sentences.append(f"Missing, so kept from the {self.noun}: {missing}")
            sentences.append(f"Extra, so dropped: {extra}")
        if self.skipped:
            skipped = _listed(self.skipped)
            sentences.append(f"Of another shape, so kept from the {self.noun}: {skipped}")
        if self.swapped:
            sentences.append(f"Other code, taken from the {self.noun}: {_listed(self.swapped)}")
        if sentences:
            warn(". ".join([heading, *sentences]))


def _listed(places: list[str]) -> str:
    return listing(places, _MOST_PATHS_LISTED) or "none"

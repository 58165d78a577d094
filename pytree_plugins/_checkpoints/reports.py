"""Reports: what has been learnt about a step since it was saved.

A report is a small JSON file beside the step, such as `{"numbers": {"loss": 0.1}, "damaged": []}`.
It is never changed: a further report is a further file, whose numbers take precedence. So a
listing of the run shows whether anything has been reported since a process last read the step.
"""

import json
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from .._base.errors import FormatError
from .._base.text import brief
from .._storage.places import NamedPlace
from .listing import REPORT, RunListing, python_number


class Report(NamedTuple):
    """What one report says, or all the reports on a step together.

    Attributes:
        numbers: Metrics. Each counts in place of the same key in the step's metadata.
        damaged: The names of array files of the step in which a later save has found damage.
    """

    numbers: dict[str, float]
    damaged: list[str]


def checked_numbers(numbers: Any) -> dict[str, float]:
    """Validate the dict of metrics that a user gave to `report`, and convert them to floats."""
    if not isinstance(numbers, Mapping) or not all(isinstance(key, str) for key in numbers):
        raise TypeError(f'report takes a dict such as {{"loss": 0.1}}, not {brief(numbers)}')
    return {key: checked_number(value, f"numbers[{key!r}]") for key, value in numbers.items()}


def checked_number(value: Any, name: str) -> float:
    """Validate a metric and return it as a float. `name` is used in the error message."""
    try:
        return float(python_number(value))
    except (TypeError, ValueError, OverflowError):
        raise TypeError(f"{name} must be a number, not {brief(value)}") from None


def read_reports(listing: RunListing, step: int) -> Report:
    """Read the metrics and the names of damaged files that were recorded for a saved step.

    If a metric was reported twice, the later value wins.
    """
    merged = Report({}, [])
    for place in map(listing.run.child, listing.reports.get(step, ())):
        try:
            fields = json.loads(place.read_bytes())
            merged.numbers.update(checked_numbers(fields["numbers"]))
            merged.damaged.extend(map(str, fields["damaged"]))
        except FileNotFoundError:  # Another process has just pruned or replaced the step.
            continue
        except (LookupError, TypeError, ValueError):
            raise FormatError(f"the report {place.name} is damaged; delete it") from None
    return merged


def next_report_name(listing: RunListing, step: int) -> str:
    """Choose the file name under which to store a checkpoint's newly reported metrics.

    The name sorts after those of the step's earlier reports.
    """
    earlier = listing.reports.get(step)
    last = re.fullmatch(REPORT, earlier[-1]) if earlier else None
    return f"report-{step:08d}-{int(last[2]) + 1 if last else 1}-{os.urandom(4).hex()}.json"


def add_report(listing: RunListing, step: int, report: Report, name: str | None = None) -> None:
    """Write a JSON file with new metrics for a step. The directory must already be locked."""
    name = name or next_report_name(listing, step)
    listing.run.child(name).write_bytes(json.dumps(report._asdict()).encode() + b"\n")
    listing.reports[step] = [*listing.reports.get(step, ()), name]


def remove_reports(run: NamedPlace, names: Iterable[str]) -> None:
    """Delete the given JSON files of metrics, oldest first, so a crash leaves the newest."""
    for name in names:
        run.child(name).remove()

"""Read plain data: an entry whose lists and dicts are nested in place, with no references."""

from typing import Any

from librt.vecs import vec
from mypy_extensions import i64

from .columns import is_scalar
from .table import Run, RunBuilder, Shape, no_refs
from .wire import DICT, LIST


def plain_runs(value: Any, first: int) -> tuple[list[Run], dict[int, int]]:
    """Flatten nested lists and dicts into table rows, with one row for each container.

    The rows are returned in groups, with children before their parents.

    The second result maps the `id` of each list and dict to its number in the table.

    The runs are to get the numbers from `first` on.
    """
    levels: list[list[Any]] = [[value]]
    while levels[-1]:
        levels.append(_inner(levels[-1]))
    runs: list[Run] = []
    numbers: dict[int, int] = {}
    for level in levels[::-1]:
        lists = RunBuilder(Shape(LIST))
        dicts = RunBuilder(Shape(DICT, None, "k", None, True))
        for container in sorted(level, key=lambda each: type(each) is dict):
            is_dict = type(container) is dict
            cells = [*container, *container.values()] if is_dict else container.copy()
            refs = vec[i64]()
            for index, cell in enumerate(cells):
                if not is_scalar(cell):
                    refs = refs if len(refs) else no_refs(len(cells))
                    cells[index], refs[index] = None, numbers[id(cell)]
            (dicts if is_dict else lists).add_row(cells, refs)
            numbers[id(container)] = first + len(numbers)
        runs += [run.finish() for run in (lists, dicts) if run.count]
    return runs, numbers


def check_plain(value: Any) -> None:
    """Raise unless a list or a dict holds nothing but scalars, lists and dicts."""
    level: list[Any] = [value]
    while level:
        level = _inner(level)


def _inner(containers: list[Any]) -> list[Any]:
    """Return the lists and dicts that lie directly inside the given containers."""
    found: list[Any] = []
    for container in containers:
        if type(container) is not dict and type(container) is not list:
            raise ValueError("plain data holds something else")
        items: Any = container.values() if type(container) is dict else container
        found.extend([item for item in items if not is_scalar(item)])
    return found

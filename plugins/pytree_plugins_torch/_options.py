"""One set of options for code that both saves and loads on a trainer's behalf."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import pytree_plugins as pt

from ._map_location import MapLocation, mapping


class Options:
    """Options of `save` and of `load`, each of which goes to the calls that take it."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        # An iterator of names would be used up by the first call.
        options = {**options, "trust": pt.Trust(options.get("trust"))}
        self.saving, self.loading = _taken_by(pt.save, options), _taken_by(pt.load, options)
        if unknown := sorted(options.keys() - self.saving.keys() - self.loading.keys()):
            raise TypeError(f"{unknown} are not options of save or load")

    def load(self, source: Any, map_location: MapLocation, **changes: Any) -> Any:
        """Load a file. A `map_location` takes the place of `device=`."""
        options = self.loading | changes
        if map_location is not None:
            options.pop("device", None)
        with mapping(map_location):
            return pt.load(source, **options)


def _taken_by(function: Callable[..., Any], options: Mapping[str, Any]) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters.values()
    names = {p.name for p in parameters if p.kind is p.KEYWORD_ONLY}
    return {name: value for name, value in options.items() if name in names}

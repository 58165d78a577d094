"""What `trust="scipy"` covers: special functions, splines and distributions.

This module has an entry point of its own, which is loaded as soon as any of SciPy is imported or
named. So it imports none of SciPy's subpackages until a file needs one.
"""

from functools import lru_cache
from typing import Any

import pytree_plugins as pt

from . import _private
from ._reviewed import NAMES


@lru_cache(maxsize=256)
def _parser_source(is_discrete: bool, shapes: str | None) -> str | None:
    """Return the source that SciPy writes for these shape parameters; `None` if it refuses them."""
    from scipy.stats import rv_continuous, rv_discrete

    try:
        distribution = (rv_discrete if is_discrete else rv_continuous)(shapes=shapes)
    except (SyntaxError, TypeError):  # The constructor accepts only identifiers.
        return None
    return str(vars(distribution)[_private.PARSER_SOURCE])


def _check_state(cls: type, state: Any) -> None:
    """Refuse a distribution unless the source that its `__setstate__` would `exec` is SciPy's."""
    if not cls.__module__.startswith("scipy.stats."):
        return
    from scipy.stats import rv_continuous, rv_discrete

    if issubclass(cls, rv_continuous.__base__):
        problem = "a distribution's state holds source code that SciPy did not write"
        # A subclass of dict or of str could show this check one text, and `exec` another.
        pt.expect(state, type(state) is dict, problem)
        shapes, source = state.get("shapes"), state.get(_private.PARSER_SOURCE)
        pt.expect(state, type(source) is str and (shapes is None or type(shapes) is str), problem)
        pt.expect(state, source == _parser_source(issubclass(cls, rv_discrete), shapes), problem)


ALLOWLIST = pt.Allowlist("scipy", names=NAMES.split(), check_state=_check_state)

TYPES: list[pt.Declaration] = [ALLOWLIST]

"""The attributes that users set on pandas' values: each is kept, or else refused."""

from collections.abc import Callable
from typing import Any

import pandas as pd

import pytree_plugins as pt

from ._internals import is_own_state, is_reserved


def _set_by_user(value: Any) -> dict[str, Any]:
    state = getattr(value, "__dict__", {})
    return {name: item for name, item in state.items() if not is_own_state(value, name, item)}


def _package_of(value: Any) -> str:
    return str(type(value).__module__).partition(".")[0]


def attributes_of(owner: Any) -> dict[str, Any]:
    """Return a user's attributes of a frame or a series."""
    attributes = _set_by_user(owner)
    if _package_of(attributes.get("design_info")) == "patsy" and any(
        _package_of(holder) == "statsmodels" for holder in pt.ancestors()
    ):
        # patsy refuses to be stored, so statsmodels makes a model's design again from its formula.
        del attributes["design_info"]
    for name in attributes:
        if is_reserved(owner, name):
            raise pt.UnsupportedTypeError(
                f"its attribute {name!r} has one of pandas' own names; "
                "give it another, or move it to .attrs"
            )
    return attributes


def set_attributes(owner: Any, attributes: dict[str, Any]) -> None:
    """Give a frame or a series the attributes that a file has for it."""
    fits = not any(is_reserved(owner, name) for name in attributes)
    vars(owner).update(pt.expect(attributes, fits, "an attribute has one of pandas' own names"))


def refuse_attributes(value: Any, remade: Callable[[], Any]) -> None:
    """Raise if any other value has an attribute that it would lack once it is made again."""
    if names := [name for name in _set_by_user(value) if not hasattr(type(value), name)]:
        own = vars(remade())
        for name in (name for name in names if name not in own):
            raise pt.UnsupportedTypeError(
                f"the attribute {name!r} of a {type(value).__name__} would be lost; "
                "delete it, or save it beside the value"
            )


def view_of(value: Any) -> Any:
    """Return another index or array with the same data. Raise if that loses an attribute."""
    view = value.view() if isinstance(value, pd.Index) else value[:]
    refuse_attributes(value, lambda: view)
    return view

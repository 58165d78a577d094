"""What all of this plugin's declarations have in common."""

from collections.abc import Callable
from typing import Any

import pandas as pd

import pytree_plugins as pt

from ._attributes import refuse_attributes, view_of


def leaf(cls: type, encode: Callable[[Any], Any], decode: Callable[[Any], Any]) -> pt.LeafType:
    """Declare a class as a fallback, by its own name."""
    name = f"pandas.{cls.__name__}"

    def encode_exactly(value: Any) -> Any:
        payload = encode(value)
        if isinstance(value, pd.Index | pd.api.extensions.ExtensionArray):
            view_of(value)
        else:
            refuse_attributes(value, lambda: decode(payload))
        return payload

    def decode_exactly(payload: Any) -> Any:
        value = decode(payload)  # The constructors of pandas choose a class by what they are given.
        return pt.expect(value, type(value) is cls, f"a {name} holds the data of another class")

    return pt.LeafType(
        cls, serialized_type_name=name, encode=encode_exactly, decode=decode_exactly, fallback=True
    )


def refusal(cls: type, advice: str) -> pt.Refusal:
    """Give advice for the subclasses that nobody has declared or trusted."""
    return pt.Refusal(cls, advice=advice, fallback=True, unless_trusted=True)

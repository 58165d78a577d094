"""Bounds on what a file may ask of its reader."""

from dataclasses import dataclass

from .errors import LimitError


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What `load` accepts, and therefore what `save` agrees to write.

    Attributes:
        max_depth: Levels of nested tuples in what may be hashed: keys, the items of sets, contexts
            and leaves' payloads. Other values may be nested to any depth.
        max_nodes: Values in the tree, where a shared one counts once. The same limit bounds how
            many values a load may hash, and how many it may hand to plugins as contexts and
            payloads.
        max_document_bytes: The size of everything but the arrays' bytes.
        max_expansion_bytes: How far copies of overlapping or broadcast arrays may exceed the bytes
            stored, when they are loaded into a framework that has no views; and how far compressed
            bytes may expand, beyond twice their size.
    """

    max_depth: int = 1000
    max_nodes: int = 250_000_000
    max_document_bytes: int = 3 << 30
    max_expansion_bytes: int = 16 << 30

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if type(value) is not int or value < 0:
                raise ValueError(f"{name} must be an integer of at least 0, not {value!r}")


DEFAULT_LIMITS = Limits()


def limits_or_default(limits: Limits | None) -> Limits:
    """Check the type of a user's `limits=` argument, and return the defaults for `None`."""
    if not isinstance(limits, Limits | None):
        raise TypeError(f"limits= takes a pt.Limits(...), not a {type(limits).__name__}")
    return limits or DEFAULT_LIMITS


def past_limit(limits: Limits, name: str, what: str) -> LimitError:
    """Return the error for going past the limit called `name`."""
    return LimitError(
        f"{what}, past the limit {name}={getattr(limits, name):,}; if that is expected, "
        f"pass limits=pt.Limits({name}=...) to both the save and the load"
    )

"""Random generators, with the seed sequences that `spawn` draws on."""

from functools import partial
from typing import Any

import numpy as np

import pytree_plugins as pt

_MOST_POOL_WORDS = 1024  # Mixing a pool takes quadratic time.
_BIT_GENERATORS = [
    getattr(np.random, n) for n in ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
]


def _checked_seeds(state: dict[str, Any]) -> dict[str, Any]:
    if state["pool_size"] > _MOST_POOL_WORDS:
        raise pt.LimitError(f"a stored SeedSequence has a pool of at most {_MOST_POOL_WORDS} words")
    return state


def _plain_state(state: Any) -> Any:
    """Replace arrays by lists, so that `arrays=` and metadata need not care about them."""
    if isinstance(state, dict):
        return {key: _plain_state(value) for key, value in state.items()}
    return state.tolist() if isinstance(state, np.ndarray) else state


def _check_positions(state: dict[str, Any]) -> None:
    # NumPy indexes its C buffers with these unchecked.
    if not (0 <= state["state"].get("pos", 0) <= 624 and 0 <= state.get("buffer_pos", 0) <= 4):
        raise pt.CorruptFileError("the file is invalid: a generator's position is out of range")


def _decode_bits(cls: Any, payload: tuple[Any, Any]) -> Any:
    state, seeds = payload
    _check_positions(state)
    bits = cls(seeds if isinstance(seeds, np.random.SeedSequence) else 0)
    bits.state = state
    if seeds is None:  # Seeded the legacy way; pickling's protocol alone can say so.
        bits.__setstate__((state, None))
    return bits


def _decode_legacy(payload: tuple[Any, Any, Any]) -> np.random.RandomState:
    bits, has_gauss, gauss = payload
    state = _checked_bits(bits).state
    generator = np.random.RandomState(bits)
    generator.set_state({**state, "has_gauss": has_gauss, "gauss": gauss})
    return generator


def _encode_legacy(generator: Any) -> tuple[Any, Any, Any]:
    state = generator.get_state(legacy=False)
    return generator._bit_generator, state["has_gauss"], state["gauss"]


def _checked_bits(bits: Any) -> Any:
    if not isinstance(bits, np.random.BitGenerator):
        raise pt.CorruptFileError("the file is invalid: a generator has no bit generator")
    return bits


TYPES: list[pt.Declaration] = [
    pt.LeafType(
        np.random.SeedSequence,
        serialized_type_name="numpy.random.SeedSequence",
        encode=lambda seeds: _checked_seeds(seeds.state),
        decode=lambda state: np.random.SeedSequence(**_checked_seeds(state)),
    ),
    *(
        pt.LeafType(
            cls,
            serialized_type_name=f"numpy.random.{cls.__name__}",
            encode=lambda bits: (_plain_state(bits.state), bits.seed_seq),
            decode=partial(_decode_bits, cls),
        )
        for cls in _BIT_GENERATORS
    ),
    pt.LeafType(
        np.random.Generator,
        serialized_type_name="numpy.random.Generator",
        encode=lambda generator: generator.bit_generator,
        decode=lambda bits: np.random.Generator(_checked_bits(bits)),
    ),
    pt.LeafType(
        np.random.RandomState,
        serialized_type_name="numpy.random.RandomState",
        encode=_encode_legacy,
        decode=_decode_legacy,
    ),
]

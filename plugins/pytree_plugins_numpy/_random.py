"""Random generators, with the seed sequences that `spawn` draws on."""

from functools import partial
from typing import Any

import numpy as np

import pytree_plugins as pt

_MOST_POOL_WORDS = 1024  # Mixing a pool takes quadratic time.
_MOST_ENTROPY_BITS = 1 << 18  # So does splitting an integer into words.
_SEEDS = {"pool_size": int | np.integer, "n_children_spawned": int | np.integer}
_NUMBERS: Any = int | list[int]
_STATE = dict[str, str | _NUMBERS | dict[str, _NUMBERS]]
_BIT_GENERATORS = [
    getattr(np.random, n) for n in ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
]


def _checked_seeds(state: dict[str, Any]) -> dict[str, Any]:
    pt.expect(state, _SEEDS)
    if _bits_in([state.get("entropy"), state.get("spawn_key")]) > _MOST_ENTROPY_BITS:
        raise pt.LimitError(f"a stored SeedSequence has at most {_MOST_ENTROPY_BITS:,} bits")
    if state["pool_size"] > _MOST_POOL_WORDS:
        raise pt.LimitError(f"a stored SeedSequence has a pool of at most {_MOST_POOL_WORDS} words")
    return state


def _bits_in(entropy: list[Any]) -> int:
    """Return about how many bits NumPy would make of some entropy, without making them."""
    bits = 0
    for part in entropy:
        if isinstance(part, int):
            bits += max(part.bit_length(), 32)
        elif isinstance(part, str):
            bits += 4 * len(part)
        elif isinstance(part, list | tuple | range | np.ndarray):
            count = part.size if isinstance(part, np.ndarray) else len(part[:_MOST_ENTROPY_BITS])
            if bits + 32 * count > _MOST_ENTROPY_BITS:
                return bits + 32 * count
            entropy.extend(part.flat if isinstance(part, np.ndarray) else part)
        else:
            pt.expect(part, np.integer | None)
            bits += 32
    return bits


def _plain_state(state: Any) -> Any:
    """Replace arrays by lists, so that `arrays=` and metadata need not care about them."""
    if isinstance(state, dict):
        return {key: _plain_state(value) for key, value in state.items()}
    return state.tolist() if isinstance(state, np.ndarray) else state


def _checked_state(state: Any) -> Any:
    pt.expect(pt.expect(state, _STATE), {"state": dict})
    # NumPy indexes its C buffers with these unchecked.
    fits = state["state"].get("pos", 0) in range(625) and state.get("buffer_pos", 0) in range(5)
    return pt.expect(state, fits, "a generator's position is out of range")


def _decode_bits(cls: Any, payload: tuple[Any, Any]) -> Any:
    state, seeds = pt.expect(payload, tuple[object, object])
    _checked_state(state)
    if seeds is None and cls is np.random.MT19937:  # Seeded the legacy way, so it has no sequence.
        bits = _bits_of(np.random.RandomState(0))
    else:
        bits = cls(seeds if isinstance(seeds, np.random.SeedSequence) else 0)
    bits.state = state
    if seeds is None and bits.seed_seq is not None:  # Pickling's protocol alone can say so.
        bits.__setstate__((state, None))
    return bits


def _bits_of(generator: Any) -> Any:
    return generator._bit_generator


def _decode_legacy(payload: tuple[Any, Any, Any]) -> np.random.RandomState:
    whole = tuple[np.random.BitGenerator, int, float]
    bits, has_gauss, gauss = pt.expect(payload, whole)
    state = bits.state
    generator = np.random.RandomState(bits)
    generator.set_state({**state, "has_gauss": has_gauss, "gauss": gauss})
    return generator


def _encode_legacy(generator: Any) -> tuple[Any, Any, Any]:
    state = generator.get_state(legacy=False)
    return _bits_of(generator), state["has_gauss"], state["gauss"]


def _decode_generator(bits: Any) -> np.random.Generator:
    return np.random.Generator(pt.expect(bits, np.random.BitGenerator))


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
            encode=lambda bits: (_checked_state(_plain_state(bits.state)), bits.seed_seq),
            decode=partial(_decode_bits, cls),
        )
        for cls in _BIT_GENERATORS
    ),
    pt.LeafType(
        np.random.Generator,
        serialized_type_name="numpy.random.Generator",
        encode=lambda generator: generator.bit_generator,
        decode=_decode_generator,
    ),
    pt.LeafType(
        np.random.RandomState,
        serialized_type_name="numpy.random.RandomState",
        encode=_encode_legacy,
        decode=_decode_legacy,
    ),
]

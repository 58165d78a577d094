"""Which changes of dtype `cast=True` allows."""

from .array import ITEMSIZES

# A float holds every integer whose magnitude takes no more than this many bits.
_EXACT_BITS = {"bfloat16": 8, "float16": 11, "float32": 24, "float64": 53}
_PART_OF_COMPLEX = {"complex32": "float16", "complex64": "float32", "complex128": "float64"}


def can_cast(source: str, target: str) -> bool:
    """Tell whether `cast=True` may convert the dtype `source` into the dtype `target`.

    Float to float and complex to complex are allowed even if they round. Any other cast must be
    lossless.
    """
    if source not in ITEMSIZES or target not in ITEMSIZES:
        return False
    if _is_float(source) and _is_float(target):
        return True
    if target in _PART_OF_COMPLEX:
        return source in _PART_OF_COMPLEX or _is_lossless(source, _PART_OF_COMPLEX[target])
    return _is_lossless(source, target)


def _is_float(dtype: str) -> bool:
    return "float" in dtype


def _is_lossless(source: str, target: str) -> bool:
    if source in _PART_OF_COMPLEX or target == "bool":
        return False
    if _is_float(source):  # bfloat16 and float16 each have values that the other lacks.
        is_wider = target in ("float32", "float64") and ITEMSIZES[source] < ITEMSIZES[target]
        return source == target or is_wider
    if _is_float(target):
        return _magnitude_bits(source) <= _EXACT_BITS.get(target, 0)
    loses_sign = source.startswith("int") and target.startswith("uint")
    return not loses_sign and _magnitude_bits(source) <= _magnitude_bits(target)


def _magnitude_bits(integer: str) -> int:
    return 1 if integer == "bool" else 8 * ITEMSIZES[integer] - integer.startswith("int")

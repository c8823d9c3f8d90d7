"""What a vector may be. The models, the worker and the clients all check one here, so it needs no numpy."""

import math
import struct
from typing import Any

from streamclf.common.limits import MAX_DIMENSIONS, MAX_MAGNITUDE
from streamclf.errors import InputError


def checked_vector(vector: Any, dimensions: int = 0) -> list[float]:
    """The values of a list, a tuple, an array or little-endian float32 bytes. `dimensions` 0 allows any length."""
    if isinstance(vector, bytes):
        _check_length(len(vector) / 4)
        vector = struct.unpack(f"<{len(vector) // 4}f", vector)
    values = vector.tolist() if hasattr(vector, "tolist") else vector
    if not isinstance(values, list | tuple | range):
        raise InputError(f"A vector is a flat list of numbers, not a {type(vector).__name__}.", "bad_vector")
    _check_length(len(values))
    try:
        total = math.fsum(values)  # A NaN can hide from min and max, but not from a sum.
    except TypeError:
        raise InputError("A vector is a flat list of numbers.", "bad_vector") from None
    except (OverflowError, ValueError):
        total = math.nan
    if math.isnan(total) or float(max(values)) > MAX_MAGNITUDE or float(min(values)) < -MAX_MAGNITUDE:
        raise InputError(f"A vector's values must be finite and within ±{MAX_MAGNITUDE:g}.", "bad_vector")
    if dimensions and len(values) != dimensions:
        raise InputError(f"A vector has {len(values)} dimensions, but this model's have {dimensions}.", "bad_vector")
    return values if isinstance(values, list) else list(values)


def _check_length(length: float) -> None:
    if length % 1 or not 0 < length <= MAX_DIMENSIONS:
        raise InputError(f"The vector has {length:g} values. It needs 1 to {MAX_DIMENSIONS:,}.", "bad_vector")

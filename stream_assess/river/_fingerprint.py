"""A short digest of a sample's features, the same in every process."""

import array
import datetime as dt
import fractions
import functools
import hashlib
import math
import numbers
import pickle
import sys
from collections.abc import Mapping
from typing import Any

# Of a double, the byte with its sign and most of its exponent, and the values of that byte which
# rule out -0.0, NaN and numbers so large that a double may have rounded them.
_TOP_BYTES = slice(7 if sys.byteorder == "little" else 0, None, 8)
_ORDINARY = bytes([*range(0x43), *range(0x81, 0xC3)])


def fingerprint(x: Any, *, exact: bool = True) -> bytes:
    """Equal for equal features, whatever their order and whichever types hold their numbers.

    States of formats 1 to 3 hold digests that are not `exact`, where numbers were rounded to
    doubles, and zeros and times went by how they were written.
    """
    if type(x) is not dict:
        if not isinstance(x, Mapping):  # text pipelines take bare text
            return _digest(repr(_canonical(x, exact)).encode())
        x = dict(x)
    names, prefix = _layout(tuple(x), exact)
    values = [x[name] for name in names]
    try:
        doubles = array.array("d", values)
        packed = doubles.tobytes()
        if not exact or (
            not packed[_TOP_BYTES].translate(None, _ORDINARY) and doubles.tolist() == values
        ):
            return _digest(prefix + packed)
    except (TypeError, ValueError, OverflowError):
        pass
    values = [_canonical(value, exact) for value in values]
    if exact and all(type(value) is float for value in values):
        return _digest(prefix + array.array("d", values).tobytes())
    return _digest(prefix + repr(values).encode())


@functools.lru_cache(maxsize=16)
def _layout(names: tuple[Any, ...], exact: bool) -> tuple[list[Any], bytes]:
    written = {name: repr(_canonical(name, exact)) for name in names}
    return sorted(names, key=written.__getitem__), _digest(repr(sorted(written.values())).encode())


def _canonical(value: Any, exact: bool) -> Any:
    if type(value) is str:
        return value
    if type(value) is float and not math.isnan(value):
        return value + 0.0 if exact else value  # which makes -0.0 into 0.0
    if type(value) is int and abs(value) <= 2**53:
        return float(value)
    if isinstance(value, Mapping):
        return fingerprint(value, exact=exact)
    if hasattr(value, "tolist"):  # numpy's repr leaves out the middle of a long array
        value = value.tolist()
    if exact and isinstance(value, numbers.Number):
        return _number(value)
    if exact and isinstance(value, dt.datetime):
        return _instant(value)
    if exact and isinstance(value, str):
        return "".join(value)  # a plain str, also from an enum
    if isinstance(value, numbers.Integral) and abs(int(value)) <= 2**53:
        return float(value)
    if isinstance(value, list | tuple):
        return [_canonical(item, exact) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(repr(_canonical(item, exact)) for item in value)
    if repr(value) == object.__repr__(value):  # a mere address
        try:
            return pickle.dumps(value)
        except Exception:  # the other features must tell such samples apart
            return type(value).__name__
    return value


def _number(value: Any) -> Any:
    """A float if one equals it, and else a fraction. All NaNs are one."""
    if value != value:
        return math.nan
    if value.imag:
        return complex(value) + 0j
    if (abs(value) <= sys.float_info.max and float(value.real) == value) or abs(value) == math.inf:
        return float(value.real) + 0.0
    return fractions.Fraction(*value.as_integer_ratio())


def _instant(time: dt.datetime) -> dict[str, str]:
    """The same in any zone, and for pandas' times as for Python's."""
    return {"time": (time.astimezone(dt.UTC) if time.tzinfo else time).isoformat()}


def _digest(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=16).digest()

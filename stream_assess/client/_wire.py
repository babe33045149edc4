"""Users' values as plain JSON. They are copies, since the caller may reuse a buffer."""

import datetime as dt
import decimal
import enum
import json
import numbers
import uuid
from typing import Any

_ATOMS = frozenset({float, int, str, bool, type(None)})


def plain(value: Any, owner: str) -> Any:
    if type(value) in _ATOMS:
        return value
    if type(value).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return None
    if isinstance(value, enum.Enum):
        return plain(value.value, owner)
    if isinstance(value, dt.date):
        return value.isoformat()
    if isinstance(value, str | uuid.UUID) or type(value).__name__ == "datetime64":
        return str(value)
    # A Series of one is a batch of one. Its index would be taken for a class.
    if hasattr(value, "items") and getattr(value, "shape", None) != (1,):
        return {str(plain(key, owner)): plain(item, owner) for key, item in value.items()}
    if hasattr(value, "tolist") and type(listed := value.tolist()) is not type(value):
        return plain(listed, owner)
    if isinstance(value, list | tuple):
        return [plain(item, owner) for item in value]
    if isinstance(value, numbers.Real | decimal.Decimal):
        return float(value)
    raise TypeError(f"{owner} must be made of numbers or text, not {value!r:.60}")


def plain_by_model(values: Any, owner: str) -> dict[str, Any]:
    if type(values) is dict:
        for name, value in values.items():
            if type(value) is not float or type(name) is not str:
                break
        else:
            return values.copy()
    elif not hasattr(values, "items"):
        raise TypeError(
            f"{owner} must be a mapping such as {{'a': 0.2}}, since workers share no order of "
            f"models, not {values!r:.60}"
        )
    return {str(plain(name, owner)): unwrapped(plain(item, owner)) for name, item in values.items()}


def unwrapped(value: Any) -> Any:
    """A batch of one, as scikit-learn predicts it, stands for its sample."""
    return unwrapped(value[0]) if type(value) is list and len(value) == 1 else value


def plain_id(sample_id: Any) -> Any:
    found = plain(sample_id, "an id")
    return json.dumps(found) if type(found) is list else found

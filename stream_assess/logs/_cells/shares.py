"""Cells that hold a list or a mapping, as JSON, Python or numpy prints one."""

import ast
import json
import re
from collections.abc import Mapping
from typing import Any

from ..._scoring.losses import are_probabilities, named_loss

_NEARLY_ALL = 0.99  # as rounded probabilities add up to
_NUMPY_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)|np\.(True|False)_")
_SPACES_BETWEEN_NUMBERS = re.compile(r"(?<=[\d.])\s+(?=[\d.])")
_ROUNDED = 0.001  # by which the probabilities of two classes may miss 1


def unpacked(text: str) -> Any:
    """A cell's probabilities, as a mapping or a list; the one item of a list; or else the text.

    >>> [unpacked(text) for text in ("{True: 0.2}", "[[0.25 0.75]]", '["cat"]', "[]", "[draft]")]
    [{True: 0.2}, [0.25, 0.75], 'cat', None, '[draft]']
    """
    value = _literal(text.strip()) if text.lstrip().startswith(("[", "{")) else text
    while isinstance(value, list) and len(value) == 1:
        value = value[0]
    if not isinstance(value, list | dict):
        return value if isinstance(value, str | int | float | None) else text
    given = list(value.values()) if isinstance(value, dict) else value
    try:
        shares = [float(share or 0) for share in given]
    except (TypeError, ValueError, OverflowError):
        return text
    # A struct has a null for each class that a row leaves out. Any other null is a gap.
    if not shares or (None in given and sum(shares) < _NEARLY_ALL):
        return None
    return dict(zip(value, shares, strict=True)) if isinstance(value, dict) else shares


def _literal(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        python = _NUMPY_SCALAR.sub(r"\1\2", text)
    try:
        return ast.literal_eval(
            python if text[0] == "{" else _SPACES_BETWEEN_NUMBERS.sub(",", python)
        )
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return text


def probability_of_one(shares: Mapping[Any, float], label: float) -> float:
    """From the probabilities of two classes. Unless the label is 0, it stands for 1."""
    if not are_probabilities(shares):  # then it is missing or has failed, as its loss would be
        return float(named_loss("log")(shares, label))
    if (classes := len({*shares, label})) > 2:
        raise ValueError(f"--blend takes the probabilities of two classes, and here are {classes}")
    if abs((total := sum(shares.values())) - 1) > _ROUNDED:
        raise ValueError(f"--blend takes two probabilities that add up to 1, not to {total:g}")
    share = min(shares.get(label, 0.0), 1.0)
    return share if label else 1 - share

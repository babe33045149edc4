"""Cells that hold a list or a mapping, as JSON, Python or numpy prints one."""

import ast
import json
import re
from typing import Any

_NEARLY_ALL = 0.99  # as rounded probabilities add up to
_NUMPY_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)|np\.(True|False)_")
_SPACES_BETWEEN_NUMBERS = re.compile(r"(?<=[\d.])\s+(?=[\d.])")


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

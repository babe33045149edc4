"""Cells that hold a list or a mapping, as JSON, Python or numpy prints one."""

import ast
import json
import re
from typing import Any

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
    if isinstance(value, dict):  # a struct has a null for each class that this row leaves out
        value = {name: share for name, share in value.items() if share is not None}
    shares = value.values() if isinstance(value, dict) else value
    return (value or None) if all(isinstance(share, int | float) for share in shares) else text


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

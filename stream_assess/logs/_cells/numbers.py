"""Numbers, and lists or mappings of them, however they are spelled."""

import ast
import contextlib
import json
import math
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ..._kernels.layout import Floats, Integers
from ..._scoring.encoder import TRUTHS
from ..._scoring.predictions import from_records

_MISSING = frozenset(
    {"", "-", "--", "–", "—", ".", "?", "na", "n/a", "n.a.", "<na>", "nan", "nat", "nil", "none"}
    | {"null", "(null)", "\\n", "missing", "undefined", "#n/a", "#na", "#n/a n/a", "#nv"}
    | {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_PLAIN_SIGNS = _FULL_WIDTH | str.maketrans("−–’\u00a0\u202f\u2009", "--'   ")
_CURRENCY = re.compile(r"^([-+]?)[$€£¥₹] ?| ?[$€£¥₹]$")
_NOT_FINITE = re.compile(r"[-+]?(inf|infinity|nan)")
# What is left of predicting a batch of one: [2.0], tensor([[2.]]) or np.float64(2.0).
_WRAPPED = re.compile(r"(?:(?:np\.\w+|array|tensor)\(|\[)[\[ ]*([-+.\w]*)[\] ]*(?:, \w+=.*)?[\])]")
_SAMPLE = 200  # cells that are enough to judge a column by

_NEARLY_ALL = 0.99  # as rounded probabilities add up to
_NUMPY_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)|np\.(True|False)_")
_SPACES_BETWEEN_NUMBERS = re.compile(r"(?<=[\d.])\s+(?=[\d.])|(?<=')\s+(?=')")


def _grammar(mark: str, other: str) -> str:
    """Digits in groups of three, or in India's twos and a three, then a fraction and exponent."""
    grouped = rf"[1-9]\d{{0,2}}(?:(?:[{other} ']\d{{3}})+|(?:[{other}]\d\d)+[{other}]\d{{3}})"
    return rf"[-+]?(?:(?:\d+|{grouped})(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[-+]?\d+)?"


_GRAMMARS = {".": re.compile(_grammar(".", ",")), ",": re.compile(_grammar(",", "."))}


class Parsed(NamedTuple):
    values: Floats  # NaN where missing or bad
    bad: NDArray[np.bool_]


def means_missing(text: str) -> bool:
    return text.strip().lower() in _MISSING


def is_truth(text: str) -> bool:
    return text.strip().lower() in TRUTHS


def is_text(cells: pa.Array) -> bool:
    return bool(pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type))


def parse_number(text: str, decimal: str) -> float | None:
    """One cell's number: NaN if it is missing, and None if it is something else."""
    text = text.translate(_PLAIN_SIGNS).strip().lower()
    if text in _MISSING:
        return math.nan
    if text in TRUTHS:
        return float(TRUTHS[text])
    if wrapped := _WRAPPED.fullmatch(text):
        return parse_number(wrapped[1], ".")
    if _NOT_FINITE.fullmatch(text := text.replace("∞", "inf")):
        return float(text)
    if text.startswith("(") and text.endswith(")"):  # as accountants write a negative
        text = "-" + text[1:-1]
    percent = text.endswith("%")
    text = _CURRENCY.sub(r"\1", text.removesuffix("%").rstrip())
    if not _GRAMMARS[decimal].fullmatch(text):
        return None
    for separator in ("," if decimal == "." else ".", " ", "'"):
        text = text.replace(separator, "")
    return float(text.replace(",", ".")) / (100 if percent else 1)


def floats_of(cells: pa.Array) -> Floats:
    if pa.types.is_decimal(cells.type):  # Arrow's own cast can miss the nearest float
        cells = cells.cast(pa.string())
    return np.asarray(cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def as_mask(truths: pa.Array) -> NDArray[np.bool_]:
    return np.asarray(truths.fill_null(False).to_numpy(zero_copy_only=False))


def factorised(cells: pa.Array) -> tuple[list[str], Integers]:
    """A column's different texts, and which of them each row has."""
    coded = cells.cast(pa.string()).fill_null("").dictionary_encode()
    return coded.dictionary.to_pylist(), coded.indices.to_numpy()


def parse_numbers(cells: pa.Array, decimal: str, *, or_point: bool = False) -> Parsed:
    """A column's numbers. `or_point` admits real numbers among text with decimal commas."""
    bad = np.zeros(len(cells), bool)
    if decimal == "." or not is_text(cells):
        with contextlib.suppress(pa.ArrowInvalid):
            return Parsed(floats_of(cells), bad)

    def parse(text: str) -> float | None:
        number = parse_number(text, decimal)
        return parse_number(text, ".") if number is None and or_point else number

    cells = pc.ascii_trim_whitespace(cells)
    plain = pc.match_substring_regex(cells, rf"^-?\d+([{decimal}]\d+)?([eE][-+]?\d+)?$")
    values = floats_of(pc.replace_substring(pc.if_else(plain, cells, None), decimal, ".")).copy()
    rest = ~as_mask(plain)
    texts, codes = factorised(cells.filter(rest))
    found = [parse(text) for text in texts]  # each different text once
    values[rest] = np.array(found, float)[codes]
    bad[rest] = np.array([number is None for number in found], bool)[codes]
    return Parsed(values, bad)


def unmistakable(numbers: pa.Array) -> pa.Array:
    """Real numbers as text, with 1.234 as 1.2340 so that it is never read as thousands."""
    return pc.replace_substring_regex(numbers.cast(pa.string()), r"\.\d{3}$", r"\00")


def without_missing(cells: pa.Array, spellings: Sequence[str]) -> pa.Array:
    """A column with nulls for the user's spellings of a missing value, such as n.d. or -999."""
    texts = pc.utf8_lower(pc.utf8_trim_whitespace(cells.cast(pa.string())))
    gaps = as_mask(pc.is_in(texts, pa.array(["", *(each.strip().lower() for each in spellings)])))
    codes = [parse_number(each, ".") for each in spellings if not is_truth(each)]
    if codes := [code for code in codes if code is not None and not math.isnan(code)]:
        gaps |= np.isin(parse_numbers(cells, ",", or_point=True).values, np.array(codes))
    return pc.if_else(gaps, None, cells)


def sample_of(cells: pa.Array, is_gap: Callable[[str], bool] = means_missing) -> list[str]:
    """Some of the cells that are not missing, from all along the column."""
    present = cells.drop_null().cast(pa.string())
    different = present.unique()[:_SAMPLE].to_pylist()
    if gaps := [text for text in different if is_gap(text)]:
        present = present.filter(pc.invert(pc.is_in(present, pa.array(gaps))))
    spread = present[:: len(present) // _SAMPLE + 1]
    return [text for text in spread.to_pylist() if not is_gap(text)]


def is_number(text: str) -> bool:
    plain = text.isascii() and text.removeprefix("-").replace(".", "", 1).isdecimal()
    return plain or any(parse_number(text, decimal) is not None for decimal in ".,")


def _marked(columns: Sequence[pa.Array]) -> list[pa.Array]:
    """The cells that may be numbers, and have a point or a comma."""
    texts = (column for column in columns if is_text(column))
    pattern = r"^[^\pL\d.,]*[\d\pZ'’]*[.,][^:/]*$"
    return [text.filter(pc.match_substring_regex(text, pattern)) for text in texts]


def decimal_evidence(columns: Sequence[pa.Array]) -> str | None:
    """The decimal mark that most cells need, if any cell can be read with only one."""
    for cells in ([column[:_SAMPLE] for column in columns], columns):
        lead = sum(
            (parse_number(text, ".") is not None) - (parse_number(text, ",") is not None)
            for marked in _marked(cells)
            for text in marked.unique().to_pylist()
        )
        if lead:
            return "." if lead > 0 else ","
    return None


def doubtful_number(columns: Sequence[pa.Array], marks: str) -> str | None:
    """A cell such as 1,234, in which one of `marks` may or may not be the decimal mark."""
    for marked in _marked(columns):
        for text in marked.filter(pc.match_substring_regex(marked, f"[{marks}]")).to_pylist():
            readings = parse_number(text, "."), parse_number(text, ",")
            if None not in readings and readings[0] != readings[1] and not means_missing(text):
                return str(text)
    return None


def unpacked(text: str) -> Any:
    """A cell's mapping of probabilities, or its list; the one item of a list; or else the text.

    >>> [unpacked(text) for text in ("{True: 0.2}", "[[0.25 0.75]]", '["cat"]', "[]", "[draft]")]
    [{True: 0.2}, [0.25, 0.75], 'cat', None, '[draft]']
    """
    value = _literal(text.strip()) if text.lstrip().startswith(("[", "{")) else text
    while isinstance(value, list) and len(value) == 1:
        value = value[0]
    value = list(value) if isinstance(value, set) else from_records(value)
    if not isinstance(value, list | dict):
        return value if isinstance(value, str | int | float | None) else text
    given = list(value.values()) if isinstance(value, dict) else value
    try:
        shares = [float(share or 0) for share in given]
    except (TypeError, ValueError, OverflowError):
        return value if isinstance(value, list) else text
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

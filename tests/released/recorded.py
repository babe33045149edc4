"""Comparing what is said now with what a release recorded."""

import re
from pathlib import Path

import pytest

DATA = Path(__file__).parents[1] / "data"


def flat(fields, path=""):
    if not isinstance(fields, dict | list):
        return {path: fields}
    items = fields.items() if isinstance(fields, dict) else enumerate(fields)
    return {k: v for key, item in items for k, v in flat(item, f"{path}/{key}").items()}


# The promotion test and the intervals are today's in every state, and so is what rests on them.
_BY_TEST = re.compile(r"/(events|champion|exceeding)\b")
_BY_INTERVALS = re.compile(r"/(verdict|low|high|tied)\b|_(low|high|tied)/")
_BY_RULE = re.compile(r"/(models|gaps|matches|best|best_since|also|history|interval)\b")
_BY_BORROWING = re.compile(r"/segments/.*/(models|gaps|matches|best|best_since|history)\b")


def assert_says(said, recorded, *, gone_on=False, revalued=False):
    """What a later release corrects is left out, but values must still lie near the old ones."""
    found, expected = flat(said), flat(recorded)
    corrected = [_BY_INTERVALS, *[_BY_TEST, _BY_BORROWING] * gone_on, *[_BY_RULE] * revalued]
    same = {k: v for k, v in expected.items() if not any(each.search(k) for each in corrected)}
    assert {key: found[key] for key in same} == pytest.approx(same)
    for key in (k for k in expected if re.search("/models/[^/]+/value", k) and expected[k]):
        low, high = (expected[key.replace("value", end)] for end in ("low", "high"))
        assert low - (high - low) <= found[key] <= high + (high - low)

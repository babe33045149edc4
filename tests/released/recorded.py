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


# Format 3 came with a new detector, and with pooled values under the default rule.
_BY_DETECTOR = re.compile(r"/(events|champion|exceeding)\b")
_BY_RULE = re.compile(r"/(models|gaps|matches|best|best_since)\b")


def assert_says(said, recorded, *, redetected=False, revalued=False):
    """What a later release corrects is left out, but values must still lie near the old ones."""
    found, expected = flat(said), flat(recorded)
    worded = [key for key in expected if not key.endswith("/verdict")]
    kept = [key for key in worded if not (redetected and _BY_DETECTOR.search(key))]
    same = {key: expected[key] for key in kept if not (revalued and _BY_RULE.search(key))}
    assert {key: found[key] for key in same} == pytest.approx(same)
    for key in (key for key in kept if re.search("/models/[^/]+/value", key) and expected[key]):
        low, high = (expected[key.replace("value", end)] for end in ("low", "high"))
        assert low - (high - low) <= found[key] <= high + (high - low)

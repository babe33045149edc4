import datetime as dt
import enum
import itertools
import math
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

from stream_assess.river import TournamentRegressor, _matcher
from stream_assess.river._fingerprint import fingerprint

from .test_tournament import Constant

NOON = dt.datetime(2020, 1, 1, 12, tzinfo=dt.UTC)
Colour = enum.StrEnum("Colour", ["red"])

# The members of each row are equal, and differ from those of every other row.
ALIKE = [
    [0, 0.0, -0.0, False, np.float32(-0.0), Decimal("-0"), 0j],
    [1, 1.0, True, np.True_, np.int8(1), Decimal("1.00"), Fraction(1)],
    [0.1],
    [Decimal("0.1"), Fraction(1, 10)],
    [2**53, float(2**53), np.int64(2**53)],
    [2**53 + 1, np.int64(2**53 + 1), np.uint64(2**53 + 1), Decimal(2**53 + 1)],
    [-(2**53) - 1],
    [-(2**53)],
    [2**70, float(2**70)],
    [10**400, Decimal("1e400")],
    [math.inf, Decimal("inf")],
    [math.nan, -math.nan, np.float32("nan")],  # or a sample with a gap could never match
    [1j],
    ["1"],
    ["red", np.str_("red"), Colour.red],
    [None],
    [NOON, NOON.astimezone(dt.timezone(dt.timedelta(hours=9))), pd.Timestamp(NOON)],
    [NOON.replace(tzinfo=None), pd.Timestamp("2020-01-01 12:00")],
    [pd.Timestamp(NOON) + pd.Timedelta(1)],
    [NOON.isoformat()],
]


@pytest.mark.parametrize(
    "features",
    [
        lambda value: {"v": value, "n": 2},
        lambda value: {"v": value, "text": "a"},
        lambda value: {"v": [value, {"inner": value}]},
    ],
)
def test_features_match_if_and_only_if_they_are_equal(features):
    digests = [{fingerprint(features(value)) for value in row} for row in ALIKE]
    assert [row for row, found in zip(ALIKE, digests, strict=True) if len(found) > 1] == []
    assert len({*itertools.chain(*digests)}) == len(ALIKE)


def test_labels_out_of_order_find_large_ids():
    candidate = Constant()
    model = TournamentRegressor([candidate])
    for i in range(4):
        candidate.value = float(i)
        model.predict_one({"id": 2**60 + i, "z": 0.0})
    for i in (2, 0, 3, 1):
        model.learn_one({"id": 2**60 + i, "z": -0.0}, i)
    assert (model.monitor.estimate(0).value, model.pending, model.repredicted) == (0, 0, 0)


def test_predictions_saved_with_rounded_features_still_find_their_labels(monkeypatch):
    model = TournamentRegressor([Constant()])
    samples = [{"id": 2**60 + 1}, {"z": -0.0}, {"at": NOON}, {"n": 1}]
    with monkeypatch.context() as patch:
        patch.setattr(_matcher, "fingerprint", lambda x: fingerprint(x, exact=False))
        for x in samples:
            model.predict_one(x)
    _, fields, arrays = model._ledger.__getstate__()
    del fields["rounded_calls"], fields["by_index"]
    model._ledger.__setstate__((3, fields, arrays))
    for x in samples:
        model.learn_one(x, 1)
    assert (model.pending, model.repredicted) == (0, 0)

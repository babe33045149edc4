"""Periods are taken from oldest to newest, whatever their labels look like as text."""

import datetime as dt
import enum
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import GridSearchCV

from stream_assess.sklearn import RetrainingSelector

MONTHS = ["Jan", "Feb", "Mar", "Apr", "May"]
PERIOD = np.random.default_rng(0).permutation(np.repeat([0, 1, 3, 4], [8, 12, 16, 20]))
X, Y = np.zeros((len(PERIOD), 1)), PERIOD.astype(float)


def by_row(labels):
    return [labels[period] for period in PERIOD]


ORDERED = pd.Categorical(by_row(MONTHS), MONTHS, ordered=True)
ARROW = pa.array(ORDERED)
KINDS = {
    "categorical": ORDERED,
    "series": pd.Series(ORDERED, index=range(100, 100 + len(Y))),
    "index": pd.CategoricalIndex(ORDERED),
    "falling numbers": pd.Categorical(9 - PERIOD, range(9, 0, -1), ordered=True),
    "cut": pd.cut(PERIOD, range(-1, 5), labels=MONTHS),
    "polars": pl.Series(by_row(MONTHS), dtype=pl.Enum(MONTHS)),
    "arrow": ARROW,
    "chunks": pa.chunked_array([ARROW[:9], ARROW[9:]]),
    "arrow in pandas": pd.Series(pd.arrays.ArrowExtensionArray(ARROW)),
    "enum": by_row(list(enum.Enum("Month", MONTHS))),
    "text enum": by_row(list(enum.StrEnum("Month", MONTHS))),
    "intervals": pd.interval_range(8, 13)[PERIOD],
    "dates": by_row([dt.date(2024, month, 1) for month in range(8, 13)]),
    "year and week": pd.MultiIndex.from_arrays([[2024] * len(Y), PERIOD + 8]),
    "counts as text": by_row(["8", "9", "10", "11", "100"]),
    "weeks": pl.Series(by_row([f"week {week}" for week in range(8, 13)]), dtype=pl.Categorical),
    "unpadded months": by_row(["2023-9", "2023-10", "2023-11", "2024-1", "2024-2"]),
    "seconds": by_row([f"2024-01-01 00:00:00.{part}" for part in (125, 25, 3, 5, 75)]),
}


def selector():
    return RetrainingSelector(DummyRegressor(), windows=[1], random_state=0)


def assert_in_order(fitted):
    assert fitted.validation_sizes_.tolist() == [2, 3, 4, 5]
    assert fitted.predict(X[:1]).tolist() == [4]


@pytest.mark.parametrize("kind", KINDS)
def test_periods_keep_their_own_order(kind):
    with warnings.catch_warnings(action="error"):
        assert_in_order(selector().fit(X, Y, periods=KINDS[kind]))


@pytest.mark.parametrize("kind", ["categorical", "series", "polars"])
def test_the_order_survives_a_search(kind):
    rows = np.arange(len(Y))
    search = GridSearchCV(
        selector(), {}, cv=[(rows[1:], rows)], scoring=lambda fitted, *_: fitted.predict(X[:1])[0]
    )
    assert search.fit(X, Y, periods=KINDS[kind]).best_score_ == 4


@pytest.mark.parametrize(
    "labels",
    [
        MONTHS,
        ["30/01/2024", "31/01/2024", "01/02/2024", "02/02/2024", "03/02/2024"],
        ["Q3 2023", "Q4 2023", "Q1 2024", "Q2 2024", "Q3 2024"],
        ["2024-Jan", "2024-Feb", "2024-Mar", "2024-Apr", "2024-May"],
        ["-5", "-4", "-3", "-2", "-1"],
    ],
)
def test_text_in_a_doubtful_order_is_warned_of(labels):
    with pytest.warns(UserWarning, match="taken in the order .* ordered categorical") as caught:
        selector().fit(X, Y, periods=by_row(labels))
    assert caught[0].filename == __file__
    assert_in_order(selector().fit(X, Y, periods=pd.Categorical(by_row(labels), labels, True)))


def test_text_in_the_order_of_the_rows_is_not_doubted():
    with warnings.catch_warnings(action="error"):
        assert_in_order(
            selector().fit(X, np.sort(Y), periods=sorted(by_row(["a", "b", "c", "d", "e"])))
        )


def test_a_missing_category_is_refused():
    labels = ORDERED.remove_categories("Feb")
    arrow = pa.array(labels)
    for kind in labels, arrow, pa.chunked_array([arrow]), pl.Series(arrow).cast(pl.Enum(MONTHS)):
        with pytest.raises(ValueError, match="no missing values"):
            selector().fit(X, Y, periods=kind)

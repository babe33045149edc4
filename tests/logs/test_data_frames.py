"""Frames read as the same rows in a file do."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from stream_assess import logs
from stream_assess.logs._cells import names
from stream_assess.logs._formats import columnar
from tests.logs.support import (
    LONG_NAMES,
    NAMES,
    ROWS,
    as_long,
    assert_reads_as_rows,
    seconds,
    whole,
)

FRAME = pd.DataFrame(ROWS, columns=NAMES)
TABLE = pa.table(FRAME)


def cast(**kinds):
    return TABLE.cast(pa.schema(f.with_type(kinds.get(f.name, f.type)) for f in TABLE.schema))


SHAPES = {
    "pandas": lambda: FRAME,
    "shuffled": lambda: FRAME.sample(frac=1, random_state=0),
    "objects": lambda: FRAME.astype(object),
    "text": lambda: FRAME.astype(str),
    "nullable": lambda: FRAME.convert_dtypes(),
    "nullable objects": lambda: FRAME.convert_dtypes().astype(object),
    "backed by Arrow": lambda: FRAME.convert_dtypes(dtype_backend="pyarrow"),
    "categories": lambda: FRAME.astype("category"),
    "sparse": lambda: FRAME.astype({"b": "Sparse[float]"}),
    "numbers among text": lambda: FRAME.assign(b=[b or "n/a" for *_, b in ROWS]),
    "NA among text": lambda: FRAME.assign(b=[pd.NA if r[4] is None else str(r[4]) for r in ROWS]),
    "decimals": lambda: FRAME.assign(a=[Decimal(str(a)) for a in FRAME.a]),
    "zoned": lambda: FRAME.assign(when=FRAME.when.dt.tz_localize("UTC").dt.tz_convert("Japan")),
    "periods": lambda: FRAME.assign(when=FRAME.when.dt.to_period("min")),
    "odd columns": lambda: FRAME.assign(x=object(), y=pd.Timedelta(1), z=None),
    "an index": lambda: FRAME.set_index(["region", "when"]),
    "an index kept as a column": lambda: FRAME.set_index("when", drop=False),
    "an index of numbers": lambda: FRAME.set_index(pd.Index(np.arange(40) / 3, name="c")),
    "polars": lambda: pl.from_arrow(TABLE),
    "lazy": lambda: pl.from_arrow(TABLE).lazy(),
    "polars' categories": lambda: pl.from_arrow(TABLE).cast({"region": pl.Categorical}),
    "polars' objects": lambda: pl.from_arrow(TABLE).with_columns(x=pl.Series([object()] * 40)),
    "Arrow": lambda: TABLE,
    "a batch": lambda: TABLE.to_batches()[0],
    "chunks": lambda: pa.concat_tables([TABLE[:5], TABLE[5:5], TABLE[5:]]),
    "views": lambda: cast(region=pa.string_view()),
    "lists": lambda: TABLE.to_pydict(),
    "arrays": lambda: {name: FRAME[name].to_numpy() for name in NAMES},
}


@pytest.mark.parametrize("shape", SHAPES)
def test_shapes(shape, monkeypatch):
    monkeypatch.setattr(columnar, "BLOCK_ROWS", 16)
    assert_reads_as_rows(SHAPES[shape]())


def test_a_long_frame():
    assert_reads_as_rows(pd.DataFrame(as_long(), columns=LONG_NAMES), model_column="model")


@pytest.mark.parametrize(
    "frame",
    [
        FRAME.set_index("when"),
        FRAME.set_index("when").rename_axis(None),
        FRAME.set_index("when").to_period("min"),
        FRAME.set_index(["region", "when"]),
        FRAME.set_index("when", drop=False),
    ],
)
def test_an_index_of_times_is_the_time(frame):
    before = frame.copy()
    assert "for the time" in assert_reads_as_rows(frame, time=None).notes[0]
    pd.testing.assert_frame_equal(frame, before)


def test_dates_among_times_keep_their_hours_and_zones():
    times = [dt.date(2024, 1, 5), ROWS[0][0], dt.datetime(2024, 1, 6, tzinfo=dt.UTC)]
    log = logs.read(pd.DataFrame({"t": times, "a": 1.0}), time="t", timezone="Etc/GMT-2")
    assert ((whole(log, "time") - seconds(ROWS)[0]) / 3600).tolist() == [-11.5, -2, 14.5]


def test_names_that_are_not_text_and_nested_values():
    assert logs.read(pd.DataFrame(np.eye(3)), target=0).models == ("1", "2")
    levels = pd.DataFrame({("y", ""): [1], ("p", "a"): [3], ("p", "b"): [0]})
    for frame in (levels, pl.DataFrame({"y": [1], "p": [{"a": 3, "b": 0}]})):
        log = logs.read(frame, target="y")
        assert (log.models, whole(log).tolist()) == (("p.a", "p.b"), [[4, 1]])


def test_probabilities_of_classes():
    columns = {"y": [0, 2], "m": [np.array([0.5, 0.5, 0]), np.array([0.5, 0.25, 0.25])]}
    for frame in (pd.DataFrame(columns), pl.DataFrame(columns)):
        np.testing.assert_allclose(
            whole(logs.read(frame, target="y", loss="log")).T, np.log([[2, 4]])
        )


def test_segments_of_several_columns_up_to_the_limit(monkeypatch):
    monkeypatch.setattr(names, "MOST_SEGMENTS", 3)
    frame = pl.DataFrame({"r": ["x", "y", None, "x", "y"], "n": [1, 1, 2, 1, 2], "a": 1.0})
    log = logs.read(frame, by=["r", "n"])
    named = [("x", "1"), ("y", "1"), ("(none)", "2")]
    assert whole(log, "segment").tolist() == [*named, named[0], None]
    assert "count only overall" in log.notes[0]


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        (FRAME[:0], logs.LogError, "no rows of data in the frame"),
        (pd.DataFrame(), logs.LogError, "has no columns"),
        (FRAME.set_axis([*NAMES[:4], "a"], axis=1), logs.LogError, "2 columns are named 'a'"),
        (FRAME.set_index(["when", FRAME.when.rename("t")]), logs.LogError, "name one with time="),
        (pd.DataFrame({"a": [1, 2, "x"]}), logs.LogError, "row 2, .* skip_bad_rows=True"),
        ({"a": [1], "b": [1, 2]}, logs.LogError, "differ in length"),
        ({"a": 1}, TypeError, "'a' is not a column"),
        (FRAME.a, TypeError, "not this Series"),
        (np.eye(2), TypeError, "not this ndarray"),
        ([FRAME, FRAME], TypeError, "one pandas, polars or Arrow frame"),
        (None, TypeError, "not this NoneType"),
    ],
)
def test_mistakes(given, error, message):
    with pytest.raises(error, match=message):
        logs.read(given)

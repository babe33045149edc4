"""Losses, filters, long logs, and the messages for what cannot be read."""

import datetime as dt
import gzip
import math
import random
import subprocess
import sys

import numpy as np
import pytest

from stream_assess import logs
from tests.logs.support import (
    LONG_NAMES,
    ROWS,
    as_csv,
    as_json_lines,
    as_long,
    assert_reads_as_rows,
    whole,
    write,
)

LONG = {"model_column": "model", "id_columns": "region"}


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("a,b\n-2,3\n", {}, [[-2, 3]]),
        ("a,b\n-2,3\n", {"loss": "squared"}, [[4, 9]]),
        ("a,b\n-2,3\n", {"loss": "pinball:0.75"}, [[1.5, 0.75]]),
        ("y,a,b\n1,-1,4\n", {"target": "y"}, [[4, 9]]),
        ("y,a,b\n1,-1,4\n", {"target": "y", "loss": "absolute"}, [[2, 3]]),
        ("y,a\nyes,0.25\n", {"target": "y", "loss": "log"}, [[math.log(4)]]),
        ("y,a,b\n1,1.0,0\n", {"target": "y", "loss": "zero-one"}, [[0, 1]]),
        (
            "n,y,a,b,note\n1,cat,Cat,dog,x\n2,dog,cat,,y\n",
            {"target": "y", "loss": "zero-one"},
            [[0, 1], [1, math.nan]],
        ),
        ('{"y": true, "a": true, "b": false}\n', {"target": "y", "loss": "zero-one"}, [[0, 1]]),
    ],
)
def test_losses(tmp_path, text, options, expected):
    np.testing.assert_allclose(whole(logs.read(write(tmp_path, text), **options)), expected)


def test_weights_and_filters(tmp_path):
    text = "h,kind,w,a\n1,x,2,10\n1.0,Y,3,20\n2,x,4,oops\n1,z,5,40\n1,x,,50\n"
    log = logs.read(write(tmp_path, text), weight="w", where={"h": 1, "kind": ["x", "y"]})
    assert (whole(log).ravel().tolist(), whole(log, "weight").tolist()) == ([10, 20], [2, 3])
    assert dict(log.skipped) == {"left out by --where": 2, "no weight": 1}


@pytest.mark.parametrize("form", [as_csv, as_json_lines])
@pytest.mark.parametrize("order", ["by sample", "by model", "shuffled"])
def test_a_long_log_equals_the_wide_one(tmp_path, form, order):
    rows = as_long()
    if order != "by sample":
        rows = sorted(rows, key=lambda row: row[2])
    if order == "shuffled":
        rows[1:] = random.Random(0).sample(rows[1:], len(rows) - 1)
    assert_reads_as_rows(write(tmp_path, form(rows, names=LONG_NAMES)), **LONG)


def test_samples_of_one_time_are_told_apart_by_their_ids(tmp_path):
    text = "t,i,j,model,v\n1,x,yz,a,1\n1,xy,z,b,4\n1,xy,z,a,3\n1, x,yz,b,2\n2,x,yz,b,5\n"
    options = {"time": "t", "model_column": "model"}
    log = logs.read(write(tmp_path, text), id_columns=["i", "j"], **options)
    np.testing.assert_array_equal(whole(log), [[1, 2], [3, 4], [np.nan, 5]])
    with pytest.raises(logs.LogError, match=r"row 4: the model 'a' .*row 2\..*id_columns="):
        logs.read(write(tmp_path, text), **options)


def test_unique_ids_join_rows_that_differ_in_time(tmp_path):
    rows = [[*row, str(row[0])[::-1] + "x"] for row in as_long()]
    for row in rows:
        row[0] += dt.timedelta(seconds=row[2] == "b")
    path = write(tmp_path, as_csv(rows, names=[*LONG_NAMES, "id"]))
    options = {"model_column": "model", "id_columns": "id"}
    assert_reads_as_rows(path, unique_ids=True, **options)
    assert "unique_ids=" in logs.read(path, time="when", target="actual", **options).notes[-1]


def test_models_pick_and_order_the_rows_of_a_long_log(tmp_path):
    path = write(tmp_path, "t,m,v\n1,a,1\n1,b,2\n1,C,3\n")
    log = logs.read(path, time="t", model_column="m", models=["c", "a"])
    assert (log.models, whole(log).tolist()) == (("c", "a"), [[3, 1]])
    assert dict(log.skipped) == {"left out by --models": 1}


def test_labels_that_look_alike_are_noted(tmp_path):
    log = logs.read(
        write(tmp_path, "s,a\nNorth,1\n North ,1\nnorth,1\nSu\u0308d,1\nSüd,1\n,1\n"), by="s"
    )
    assert log.segments == ("North", "north", "Süd", "(none)")
    assert "'North', 'north' look alike" in log.notes[0]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (as_csv(), {"target": "actuals"}, "no column 'actuals'; did you mean 'actual'"),
        (as_json_lines(), {"target": "actuals"}, "no column 'actuals'; did you mean 'actual'"),
        (as_csv(), {"models": ["a", "zzz"]}, "no column 'zzz'; there are 'when', 'region'"),
        (as_csv(), {"models": ["a", "a"]}, "'a' twice"),
        (as_csv(), {"models": "region"}, "row 2, column 'region': 'North' is not a number"),
        (as_csv(), {"where": {"region": "West"}}, r"every row .* left out by --where \(40\)"),
        (as_csv(), {"loss": "log"}, "needs target="),
        (as_csv(), {"loss": "log", "target": "actual"}, "row 2, .*labels between 0 and 1"),
        (as_csv(), {"id_columns": "region"}, "go with model_column="),
        (as_csv(), {"time": "when", "model_column": "region"}, "value_column= .*'actual', 'a'"),
        (as_csv(), {"encoding": "rot13"}, "unknown encoding"),
        (
            as_csv(as_long(), names=LONG_NAMES),
            {**LONG, "models": "aa", "target": "actual"},
            "'aa'; did you mean 'a'",
        ),
        ("a,w\n1,-1\n", {"weight": "w"}, "row 2, column 'w'"),
        ("t,a\n13/01/2024,1\n01/16/2024,1\n", {"time": "t"}, "row 3.*'01/16/2024' is not a date"),
        (
            "t,a\n2024-01-01 10:00 EST,1\n2024-07-01 10:00 EDT,1\n",
            {"time": "t"},
            "EST' is not a date or time; name the zone that uses 'EST'",
        ),
        ("a,a\n1,2\n", {}, "2 columns are named 'a'"),
        ("x,y\nu,v\n", {}, "no column of numbers"),
        ("a,b\n1,2,3\n4,5,6\n", {}, "the header has 2 columns, but most rows do not"),
        ('Title\n\na,b,c\n1,2,"x\ny"\n\n3,oops,z\n4,5,z\n', {}, "row 7, column 'b': 'oops'"),
        ('a,b\n1,2\n3,"4\n5,6\n', {}, "row 3: a quote that is never closed"),
        ('{"a": 1}\n\n{"a": \n{"a": 2}\n', {}, "row 3: not a JSON object"),
        ("a\n1\n2\n\x1b[2J\n", {}, r"'\\x1b\[2J' is not a number"),
        ("", {}, "no rows of data"),
        ("a,b\n", {}, "no rows of data"),
        (bytes(range(256)) * 4, {}, "is not CSV, JSON Lines, Parquet or Excel"),
        (b"PAR1 and no more", {}, "cannot read .* as Parquet"),
        (b"PK\x03\x04 and no more", {}, "cannot read"),
        (b"\xd0\xcf\x11\xe0 and no more", {}, "cannot read .* as a workbook"),
        ('[{"a": 1}, {"a":', {}, "cannot read .* as JSON"),
        (gzip.compress(as_csv().encode(), mtime=0)[:-20], {}, "cannot read .*ended before"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_messages_name_the_cause(tmp_path, content, options, message):
    with pytest.raises(logs.LogError, match=message):
        logs.read(write(tmp_path, content), **options)


def test_a_missing_file(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"no file matches .*\*\.csv"):
        logs.read(tmp_path / "*.csv")


def test_limits(tmp_path):
    many = "t,name,a\n" + "".join(f"1,n{number},1\n" for number in range(10_001))
    log = logs.read(write(tmp_path, many), time="t", by="name")
    assert (len(log), len(log.segments)) == (10_001, 10_000)
    assert "more than 10,000 segments" in log.notes[0]
    with pytest.raises(logs.LogError, match="more than 5000 models"):
        logs.read(write(tmp_path, many), time="t", model_column="name")
    with pytest.raises(logs.LogError, match="row 3: the row is longer than 16 MiB"):
        logs.read(write(tmp_path, f"a,b\n1,x\n2,{'x' * 2**25}\n"))
    assert len(logs.read(write(tmp_path, f"a,b\n1,x\n2,{'x' * 2**23}\n3,y\n"), models="a")) == 3


def test_a_row_over_the_limit_after_a_return_that_ends_a_block(tmp_path):
    text = b"t,a,b,n\r" + b"1,1,2,x\r" * (2**19 - 1) + b"2,1,2," + b"y" * 2**25 + b"\r3,1,2,x\r"
    with pytest.raises(logs.LogError, match="row 524289: the row is longer than 16 MiB"):
        logs.read(write(tmp_path, text))


_OUTLIVING_THREAD = """
import sys, threading
from stream_assess import logs

def work():
    threading.main_thread().join()
    joined = logs.read(sys.argv[1], target="y", labels={"id": [1, 2], "y": [0, 5]}, on="id")
    for log in (early, early, logs.read(sys.argv[1]), joined):
        print([loss for batch in log for loss in batch.losses.ravel().tolist()])

early = logs.read(sys.argv[1], time="id")
threading.Thread(target=work).start()
"""


def test_a_thread_can_read_logs_after_the_main_one_has_ended(tmp_path):
    command = [sys.executable, "-c", _OUTLIVING_THREAD, write(tmp_path, "id,a\n1,1\n2,2\n")]
    lines = subprocess.check_output(command, text=True).splitlines()
    assert lines == ["[1.0, 2.0]"] * 3 + ["[1.0, 9.0]"]


def test_a_log_can_be_gone_through_twice(tmp_path):
    log = logs.read(write(tmp_path, as_csv()), models="a")
    assert whole(log).ravel().tolist() == whole(log).ravel().tolist() == [row[3] for row in ROWS]
    assert next(iter(log)).time is None

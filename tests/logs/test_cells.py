"""Numbers and times, and what happens when they could be read in two ways."""

import datetime as dt
import math
import re

import numpy as np
import pytest

from stream_assess import logs
from tests.logs.support import ROWS, as_csv, assert_reads_as_rows, whole, write

UTC = dt.UTC


def column(tmp_path, cells, *, delimiter=",", name="log.csv"):
    rows = [[cell, "1"] for cell in cells]
    return write(tmp_path, as_csv(rows, names=["x", "y"], delimiter=delimiter), name)


def times(paths, **options):
    found = whole(logs.read(paths, time="x", **options), "time")
    return [dt.datetime.fromtimestamp(time, UTC).replace(tzinfo=None) for time in found]


@pytest.mark.parametrize(
    ("cells", "delimiter", "expected"),
    [
        (["1.234", "2"], ",", [1.234, 2]),
        (["1.234", "2"], "\t", [1.234, 2]),
        (["1,234", "950"], ",", [1234, 950]),
        (["1,234", "0,125"], ",", [1.234, 0.125]),
        (["1.234", "2,5"], ";", [1234, 2.5]),
        (["1.234", "2.5"], ";", [1.234, 2.5]),
        (["1,234", "1,234,567"], ";", [1234, 1234567]),
        (["12,34,567.5", "1'234.5", "1 234"], ",", [1234567.5, 1234.5, 1234]),
        (
            ["12.5%", "$1,200.50", "-€3", "(4.5)", "−2", "１２"],
            ",",
            [0.125, 1200.5, -3, -4.5, -2, 12],
        ),
        (["+.5", "5.", "1e-3", "TRUE", "no"], ",", [0.5, 5, 0.001, 1, 0]),
        (["inf", "-Infinity", "#DIV/0!", "None"], ",", [math.inf, -math.inf, math.nan, math.nan]),
    ],
)
def test_numbers(tmp_path, cells, delimiter, expected):
    log = logs.read(column(tmp_path, cells, delimiter=delimiter), models="x")
    np.testing.assert_array_equal(whole(log)[:, 0], expected)


@pytest.mark.parametrize(
    "cell", ["1,5", "1.2.3", "12,34", "0x10", "3 kg", "1e", "2024-01-05", "2²"]
)
def test_what_is_no_number_is_named(tmp_path, cell):
    path = column(tmp_path, ["0.5", "1.5", cell, "2.5"])
    with pytest.raises(logs.LogError, match=re.escape(f"row 4, column 'x': '{cell}' is not a")):
        logs.read(path)
    log = logs.read(path, skip_bad_rows=True)
    assert (whole(log)[:, 0].tolist(), sum(log.skipped.values())) == ([0.5, 1.5, 2.5], 1)


@pytest.mark.parametrize("cell", ["1.234", "1,234"])
def test_an_ambiguous_number_asks(tmp_path, cell):
    path = column(tmp_path, [cell], delimiter=";")
    with pytest.raises(logs.LogError, match=f"'{cell}'.*decimal="):
        logs.read(path)
    readings = {whole(logs.read(path, decimal=mark))[0, 0] for mark in ".,"}
    assert readings == {1.234, 1234}


def test_assumed_thousands_are_noted(tmp_path):
    assert "decimal=" in logs.read(column(tmp_path, ["1,234"])).notes[0]


def epoch(time):
    return int(time.replace(tzinfo=UTC).timestamp())


SPELLINGS = [
    *("%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M:%S.%f123", "%Y-%m-%d %H:%M:%S,%f", "%Y/%m/%d %H:%M"),
    *("%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M:%S %p", "%d.%m.%y, %H:%M", "%m-%d-%y %H:%M UTC"),
    *("%d %b %Y %H:%M", "%B %d, %Y at %I:%M%p", "%d-%b-%y %H:%M", "%a %b %d %H:%M:%S %Y"),
    *("%a, %d %b %Y %H:%M:%S GMT", "%d/%b/%Y:%H:%M:%S +0000", "%Y%m%dT%H%M%S", "%Y%m%d%H%M%S"),
    "%Y%m%d%H%M",
    lambda time: time.replace(tzinfo=UTC).astimezone(dt.timezone(dt.timedelta(hours=time.day % 9))),
    lambda time: f"{time - dt.timedelta(hours=5.5):%d/%m/%Y %H:%M} -05:30",
    lambda time: time.isoformat() + "Z" * (time.day % 2),
    lambda time: epoch(time) if time.day % 2 else time,
    epoch,
    lambda time: f"{epoch(time)}.0",
    lambda time: f"{epoch(time):,}",
    lambda time: epoch(time) * 1000,
    lambda time: epoch(time) * 10**6,
    lambda time: epoch(time) * 10**9,
]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_times(tmp_path, spelling):
    spell = spelling if callable(spelling) else lambda time: time.strftime(spelling)
    assert_reads_as_rows(write(tmp_path, as_csv(time=spell)))


@pytest.mark.parametrize(
    ("cell", "options", "expected"),
    [
        ("2024-03", {}, "2024-03-01"),
        ("Sept 2024", {}, "2024-09-01"),
        ("2024Q3", {}, "2024-07-01"),
        ("2024-W02", {}, "2024-01-08"),
        ("March 3rd, 2024", {}, "2024-03-03"),
        ("20240105", {}, "2024-01-05"),
        ("05/05/2024", {}, "2024-05-05"),
        ("31/12/99", {}, "1999-12-31"),
        ("2024-01-05 12:15 am", {}, "2024-01-05 00:15"),
        ("2024-07-05 12:00", {"timezone": "Europe/Paris"}, "2024-07-05 10:00"),
        ("2024-07-05 12:00Z", {"timezone": "Europe/Paris"}, "2024-07-05 12:00"),
        ("2024-10-27 02:30 CET", {"timezone": "Europe/Paris"}, "2024-10-27 01:30"),
        ("2024-10-27 02:30 CEST", {"timezone": "Europe/Paris"}, "2024-10-27 00:30"),
        ("45296.5", {"time_format": "excel", "timezone": "+01:00"}, "2024-01-05 11:00"),
        ("90", {"time_format": "s"}, "1970-01-01 00:01:30"),
        ("202403", {"time_format": "%Y%m"}, "2024-03-01"),
        ("01/02/03", {"date_order": "dmy"}, "2003-02-01"),
        ("01/02/03", {"date_order": "mdy"}, "2003-01-02"),
        ("01/02/03", {"date_order": "ymd"}, "2001-02-03"),
    ],
)
def test_single_times(tmp_path, cell, options, expected):
    assert times(column(tmp_path, [cell]), **options) == [dt.datetime.fromisoformat(expected)]


@pytest.mark.parametrize(
    "cell",
    ["2024-02-30", "soon", "7", "10:30", "2024-01-05 25:00", "2024-01-05 10:00 CST", "1/13/2024"],
)
def test_what_is_no_time_is_named(tmp_path, cell):
    path = column(tmp_path, ["25/01/2024", "26/01/2024", cell])
    with pytest.raises(logs.LogError, match=f"row 4, column 'x': '{cell}' is not a date"):
        logs.read(path, time="x")


@pytest.mark.parametrize("cells", [["01/02/2024", "03/02/2024"], ["24/01/05", "24/01/06"]])
def test_ambiguous_dates_ask(tmp_path, cells):
    with pytest.raises(logs.LogError, match=f"'{cells[0]}' is ambiguous.*date_order="):
        logs.read(column(tmp_path, cells), time="x")


def test_other_files_settle_a_date_unless_they_disagree(tmp_path):
    cells = ["01/02/2024", "01/20/2024", "20/01/2024"]
    doubtful, american, british = (column(tmp_path, [c], name=f"{i}") for i, c in enumerate(cells))
    assert times([doubtful, american]) == [dt.datetime(2024, 1, 2), dt.datetime(2024, 1, 20)]
    assert times([american, british]) == [dt.datetime(2024, 1, 20)] * 2
    for paths in ([doubtful, american, british], [american, british, doubtful]):
        with pytest.raises(logs.LogError, match="date_order="):
            logs.read(paths, time="x")


def test_small_numbers_are_steps_in_numeric_order(tmp_path):
    log = logs.read(write(tmp_path, "t,a\n10,3\n9,2\n-1.5,1\n"), time="t")
    assert whole(log, "time").tolist() == [-1.5, 9, 10]
    assert whole(log).ravel().tolist() == [1, 2, 3]


def test_a_long_gap_in_the_past_is_no_leap(tmp_path):
    rows = [[dt.datetime(1980, 1, 1), *ROWS[0][1:]], *ROWS]
    assert_reads_as_rows(write(tmp_path, as_csv(rows)), rows)

"""Following a file, one step at a time. Real signals and kills are in tests/cli/test_watch.py."""

import datetime as dt
import gzip
import os
import shutil

import numpy as np
import pytest

import stream_assess as sa
from stream_assess import logs
from stream_assess._values.config import MonitorConfig
from stream_assess.logs._follow.watcher import Watcher
from stream_assess.logs._monitoring import Assessment
from stream_assess.logs._request import Request
from tests.logs.support import (
    LONG_NAMES,
    NAMES,
    ROWS,
    as_csv,
    as_json_lines,
    as_long,
    seconds,
    squared_errors,
    write,
)


class Session:
    """Watches log.csv. If it `restarts`, it is saved and made anew around every change."""

    def __init__(self, folder, restarts=False, period="2d", **options):
        self.log, self.state, self.restarts = folder / "log.csv", folder / "state", restarts
        self.request = Request(**{"time": "when", "target": "actual", "by": ("region",), **options})
        self.config = MonitorConfig(period=period, rule=sa.DefaultRule())
        self.log.touch()
        self.watcher = None

    def append(self, content, path=None):
        with (path or self.log).open("ab") as file:
            file.write(content.encode() if isinstance(content, str) else content)

    def start(self):
        self.watcher = Watcher(
            self.log, self.request, Assessment(self.config, self.request), self.state
        )

    def catch_up(self):
        for age, path in enumerate(sorted(self.log.parent.glob("log.csv.*"))):
            os.utime(path, (1e9 - age, 1e9 - age))  # long since written to
        if self.restarts or self.watcher is None:
            self.start()
        while self.watcher.step():
            pass
        if self.restarts:
            self.watcher.save()
            self.watcher.stop()

    def conclude(self):
        self.catch_up()
        self.watcher.stop()
        self.watcher.conclude()
        return self.watcher.assessment

    def assert_counted_once(self, rows=ROWS):
        overall = self.conclude().overall
        expected = sa.Monitor(["a", "b"], period="2d", incumbent=False)
        regions = [row[1] for row in rows]
        expected.update_many(squared_errors(rows), t=seconds(rows), segment=regions)
        expected.close_period()
        assert overall.snapshot() == expected.snapshot()
        for name, segment in overall.segments.items():
            assert segment.snapshot() == expected.segments[name].snapshot()
        assert len(overall.segments) == 3


@pytest.fixture(params=[False, True], ids=["running", "restarted"])
def restarts(request):
    return request.param


@pytest.fixture
def session(tmp_path, restarts):
    return Session(tmp_path, restarts)


@pytest.mark.parametrize("piece", [7, 10**6])
def test_a_writer_that_restarts_with_its_columns_in_another_order(session, piece):
    content = as_csv(ROWS[:3]) + as_csv([row[::-1] for row in ROWS[3:6]], names=NAMES[::-1])
    for start in range(0, len(content), piece):
        session.append(content[start : start + piece])
        session.catch_up()
    session.assert_counted_once(ROWS[:6])


def test_regions_that_append_their_day_in_turn_give_what_a_report_gives(tmp_path, restarts):
    """`a` is better only in the first."""
    session, rng, warned = Session(tmp_path, restarts, period="1h"), np.random.default_rng(0), []
    session.append("when,region,actual,a,b\n")
    for region, spreads in {"north": (1, 2), "south": (2, 1), "east": (2, 1)}.items():
        for half in np.split(1.7e9 // 86400 * 86400 + 60 * np.arange(1440), 2):
            for time, (a, b) in zip(half, rng.normal(0, spreads, (720, 2)), strict=True):
                session.append(f"{dt.datetime.fromtimestamp(time, dt.UTC)},{region},0,{a},{b}\n")
            session.catch_up()
            warned.append(list(session.watcher.assessment.overall.snapshot().warnings))
    assert warned == [[], [], ["late"], [], ["late"], []]
    assert session.watcher.assessment.overall.snapshot().samples == 3 * 23 * 60
    found = session.conclude().overall.snapshot()
    options = {"time": "when", "target": "actual", "by": "region", "period": "1h"}
    expected = sa.report(session.log, **options).snapshot
    assert (found.best, found.champion, found.samples) == ("b", expected.champion, expected.samples)
    for model, estimate in expected.models.items():
        assert found.models[model].value == pytest.approx(estimate.value, rel=0.02)


QUOTED = as_csv(
    [[*row, 'two\r\n"lines"'] for row in ROWS], names=[*NAMES, "c"], lineterminator="\r\n"
)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (("Title\n\n" + as_csv()).encode(), {}),
        (QUOTED.encode("utf-16"), {}),
        (as_json_lines().encode(), {}),
        (as_csv(as_long(), names=LONG_NAMES).encode(), {"model_column": "model"}),
        (
            as_json_lines(as_long(), names=LONG_NAMES).encode(),
            {
                "model_column": "model",
                "id_columns": ("when",),
                "unique_ids": True,
                "models": ("a", "b"),
            },
        ),
    ],
    ids=["CSV", "UTF-16", "JSON Lines", "long", "long with ids"],
)
def test_lines_written_in_pieces(tmp_path, restarts, content, options):
    session = Session(tmp_path, restarts, **options)
    cuts = np.sort([1, 3, 7, 20, 41, *np.random.default_rng(0).integers(len(content), size=14)])
    for piece in np.split(np.frombuffer(content, np.uint8), cuts):
        session.append(piece.tobytes())
        session.catch_up()
    session.assert_counted_once()


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_late(session, encoding):
    for rows, names in ((ROWS[:1], NAMES), (ROWS[1:2], None), (ROWS[2:], None)):
        session.append(as_csv(rows, names=names).encode(encoding))
        session.catch_up()
    session.assert_counted_once()


def test_a_half_written_number_waits(tmp_path):
    session = Session(tmp_path, period=1, time=None, target=None, by=())
    session.config = MonitorConfig(period=1, rule=sa.FixedWindow(9))
    session.append("a\n1\n0.")
    session.catch_up()
    assert session.watcher.assessment.overall.snapshot().samples == 1
    session.append("5\n")
    assert session.conclude().overall.estimate("a").value == 0.75


def test_renamed_with_rows_unread_and_a_new_order_of_columns(session):
    session.append(as_csv(ROWS[:10]))
    session.catch_up()
    session.append(as_csv(ROWS[10:15], names=None))
    old = session.log.rename(session.log.with_name("log.csv.1"))
    session.catch_up()
    session.log.touch()
    session.catch_up()
    session.append(as_csv(ROWS[15:20], names=None).rstrip(), old)  # the writer has not yet moved on
    session.append(as_csv([row[::-1] for row in ROWS[20:]], names=NAMES[::-1]))
    session.assert_counted_once()


def test_rotated_several_times_unseen(session):
    session.append(as_csv(ROWS[:5]))
    session.catch_up()
    session.append(as_csv(ROWS[5:10], names=None))
    session.log.rename(session.log.with_name("log.csv.3"))
    for name, rows in [(".4", ROWS[:9]), (".2", ROWS[10:20]), (".1", ROWS[20:30]), ("", ROWS[30:])]:
        write(session.log.parent, as_csv(rows), f"log.csv{name}")
    session.assert_counted_once()


@pytest.mark.parametrize("names", [NAMES, None], ids=["header", "no header"])
def test_copied_and_truncated_with_rows_unread(session, names):
    session.append(as_csv(ROWS[:10]))
    session.catch_up()
    session.append(as_csv(ROWS[10:15], names=None))
    shutil.copy(session.log, session.log.with_name("log.csv.1"))
    session.log.write_text(as_csv(ROWS[15:], names=names), encoding="utf-8")  # longer than before
    session.assert_counted_once()


@pytest.mark.parametrize("hole", [0, 5000])
def test_truncated(session, hole):
    session.append(as_csv(ROWS[:30]) + "2024-03-01 00:00:00,No")
    session.catch_up()
    session.log.write_bytes(bytes(hole) + as_csv(ROWS[30:], names=None).encode())
    session.catch_up()
    assert "was truncated or replaced" in session.watcher.tally.notes[0]
    session.assert_counted_once()


def test_replaced_by_a_longer_copy(session):
    session.append(as_csv(ROWS[:10]))
    os.utime(session.log, (1e9, 1e9))
    session.catch_up()
    write(session.log.parent, as_csv(), "draft").replace(session.log)
    session.assert_counted_once()


@pytest.mark.parametrize("by_rename", [False, True])
@pytest.mark.parametrize("spell", [as_csv, as_json_lines])
@pytest.mark.parametrize("dropped", [0, 7])
def test_rewritten_with_another_column(tmp_path, restarts, spell, by_rename, dropped):
    session = Session(tmp_path, restarts, models=("a", "b"))
    session.append(spell(ROWS[:20]))
    os.utime(session.log, (1e9, 1e9))
    session.catch_up()
    content = spell([[0.5, *row] for row in ROWS[dropped:]], names=["rate", *NAMES])
    write(tmp_path, content, "draft" if by_rename else "log.csv").replace(session.log)
    session.catch_up()
    [note] = session.watcher.tally.notes
    assert f"its first {20 - dropped} rows had been read" in note
    session.assert_counted_once()


@pytest.mark.parametrize(
    ("name", "remark"),
    [("log_2.csv", "may be a rotated file or another log"), ("log.csv.1.br", "cannot be opened")],
)
def test_a_file_that_is_not_read_is_named(session, name, remark):
    session.catch_up()
    write(session.log.parent, as_csv(ROWS[:9]), name)
    session.append(as_csv(ROWS[9:]))
    session.catch_up()
    assert f"{name} {remark}" in session.watcher.tally.notes[0]
    session.assert_counted_once(ROWS[9:])


def test_one_time_far_ahead_splits_no_later_sample(tmp_path, restarts):
    options = {"target": None, "by": (), "model_column": "model", "models": ("a", "b")}
    session = Session(tmp_path, restarts, period=1, **options)
    session.append("when,model,loss\n2024-01-01,a,1\n2024-01-01,b,1\n2025-01-01,a,1\n")
    for day in range(2, 9):
        for model in "ab":
            session.append(f"2024-01-0{day},{model},1\n")
            session.catch_up()
    assert session.conclude().overall.snapshot().samples == 9
    assert not session.watcher.tally.odd


def test_a_new_file_with_the_same_rows_is_new(tmp_path, restarts):
    session = Session(tmp_path, restarts, period=1, time=None, target=None, by=())
    session.append("a\n1\n1\n")
    session.catch_up()
    session.log.rename(tmp_path / "log.csv.1")
    session.append("a\n1\n1\n1\n")
    assert session.conclude().overall.snapshot().samples == 5


def test_bad_rows_are_counted_and_passed(session):
    session.append(as_csv(ROWS[:10]) + "9999-01-01,North,1,2,3\n2024-01-09,North,1,oops,3\n")
    session.catch_up()
    session.append('2024-01-09,"North,1,2,3\n' + as_csv(ROWS[10:], names=None))
    session.assert_counted_once()
    tally = session.watcher.tally
    assert sorted(tally.skipped.values()) == [1, 1, 1]
    assert tally.examples["a quote that is never closed"].endswith("row 14")


def test_models_join(tmp_path, restarts):
    session = Session(tmp_path, restarts, period=1, time=None, target=None, by=("s",))
    session.append('{"s": "x", "a": 3}\n')
    session.catch_up()
    session.append('{"s": "x", "a": 3, "b": 1}\n')
    whole = session.conclude().overall
    assert {part.estimate("b").value for part in (whole, *whole.segments.values())} == {1}


def test_the_order_of_dates_is_remembered(session):
    def spelled(rows, **options):
        return as_csv(rows, time=lambda time: f"{time:%m/%d/%Y %H:%M}", **options)

    later = [[row[0] + dt.timedelta(27), *row[1:]] for row in ROWS[:9]]  # February 1st to 5th
    session.append(spelled(ROWS))
    session.catch_up()
    session.log.write_text(spelled(later), encoding="utf-8")
    session.assert_counted_once(ROWS + later)


def test_the_state_is_also_a_monitor(tmp_path):
    session = Session(tmp_path, restarts=True)
    session.append(as_csv())
    session.catch_up()
    assert (
        sa.Monitor.load(session.state).snapshot() == session.watcher.assessment.overall.snapshot()
    )


def test_a_state_that_does_not_fit_is_refused_and_kept(tmp_path):
    session = Session(tmp_path, restarts=True)
    session.append(as_csv())
    session.catch_up()
    saved = session.state.read_bytes()
    with pytest.raises(ValueError, match="another --loss, --period"):
        Session(tmp_path, period="1d", loss="absolute").start()
    assert session.state.read_bytes() == saved
    session.state.write_bytes(saved[:-100])
    with pytest.raises(ValueError, match="damaged"):
        session.start()
    sa.Monitor(["a"]).save(session.state, overwrite=True)
    with pytest.raises(ValueError, match="not saved by watch"):
        session.start()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress(b"a\n1\n", mtime=0), "cannot be followed"),
        ('[{"a": 1}]\n', "cannot be followed"),
        ('{"run": {"rows": [\n {"a": 1},\n {"a": 2}]}}\n', "cannot be followed"),
        ('{"run": {"rows": [\n {"a": 1},\n {"a": 2},\n', "cannot be followed"),
        (as_csv().replace("actual", "actuals"), "did you mean 'actuals'"),
        (as_json_lines().replace("actual", "actuals"), "did you mean 'actuals'"),
    ],
    ids=["gzip", "array", "document", "unfinished", "CSV", "JSON Lines"],
)
def test_what_cannot_be_followed(tmp_path, content, message):
    session = Session(tmp_path)
    session.append(content)
    with pytest.raises(logs.LogError, match=message):
        session.catch_up()
    session.watcher.stop()


def test_the_name_of_the_file_is_a_column(tmp_path):
    session = Session(tmp_path, by=("filename",))
    session.append(as_csv())
    assert list(session.conclude().overall.segments) == ["log"]


def test_a_state_keeps_its_spellings_of_missing(tmp_path):
    session = Session(tmp_path, restarts=True, missing=("NA", "-999"))
    session.append(as_csv())
    session.catch_up()
    Session(tmp_path, restarts=True, missing=("-999", "na")).catch_up()
    with pytest.raises(ValueError, match="another --missing;"):
        Session(tmp_path).start()


def test_a_state_without_models_says_that_it_is_no_monitor_yet(tmp_path):
    session = Session(tmp_path, restarts=True)
    session.catch_up()
    with pytest.raises(ValueError, match="before finding any model"):
        sa.Monitor.load(session.state)


def rotate_twice_unwatched(folder, pattern):
    session = Session(folder, restarts=True)
    for number in (1, 2, 3):
        session.append(as_csv(ROWS[number - 1 : number]))
        if number == 1:
            session.catch_up()
        if number < 3:
            os.utime(session.log, (1e9 + number, 1e9 + number))
            session.log.rename(folder / pattern.format(number))
    session.start()
    while session.watcher.step():
        pass
    session.watcher.stop()
    session.watcher.conclude()
    return session.watcher


@pytest.mark.parametrize("pattern", ["log.csv.{}.bak", "2024010{}-log.csv", "log ({}).csv"])
def test_a_file_rotated_under_an_unknown_scheme_is_not_skipped_in_silence(tmp_path, pattern):
    notes = rotate_twice_unwatched(tmp_path, pattern).tally.notes
    doubted = [note.partition(" may be")[0] for note in notes if "was not read" in note]
    assert doubted == [pattern.format(2)]


def test_a_rotated_files_time_may_have_an_offset(tmp_path):
    watcher = rotate_twice_unwatched(tmp_path, "log.csv.2024-01-0{}T1000+0100")
    assert watcher.assessment.overall.snapshot().samples == 3

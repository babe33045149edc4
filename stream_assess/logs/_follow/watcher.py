"""Following a growing log, and saving how far it got together with what it learnt."""

import collections
import dataclasses
import functools
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..._kernels.layout import NO_TIME
from ..._monitors.monitor import core_of, monitor_around
from ..._monitors.saving import storage
from ..._monitors.saving.cores import capture, restore
from ..._monitors.saving.migrations import Contents, StateFileError, migrated
from ..._values.clock import as_clock
from ..._values.times import zone_name
from ..._values.words import printable
from .._assessment import Assessment, LogMonitor, Settings
from .._blocks import Cells, Choose, Source
from .._cells.labels import listing, matches
from .._formats.delimited import LONGEST_LINE
from .._formats.encoding import detect_encoding, whole_lines
from .._formats.json_lines import is_json_document
from .._formats.paths import STANDARD_INPUT, with_path_columns
from .._formats.sources import is_plain_text
from .._formats.text_files import (
    BLOCK_BYTES,
    Dialect,
    describe_encoding,
    describe_header,
    find_dialect,
    moved_down,
    parse_block,
    read_text,
    refuse_long_line,
)
from .._request import Request
from .._samples import gathering
from .._samples.sifting import Sifter
from .._tally import ROW_BITS, LogError, Tally
from .feeds import ByteFeed, FileFeed, PipeFeed, Position
from .waiting import Waiting

_FORMAT = 1  # of the "watch" field, which with its arrays rides along in a monitor's state file
_DECISIVE = ("time", "target", "models", "weight", "by", "where", "model_column", "value_column")
_TALLIED = ("skipped", "odd", "examples")


def _decisive_options(request: Request, settings: Settings) -> dict[str, str]:
    """The options that cannot change without changing what the saved sums mean."""
    options = {name: getattr(request, name) for name in (*_DECISIVE, "id_columns", "unique_ids")}
    options |= {
        name: getattr(settings, name) for name in ("higher_is_better", "margin", "tolerance")
    }
    options["where"] = sorted((name, sorted(values)) for name, values in request.where.items())
    options["loss"], options["timezone"] = request.loss_name, zone_name(settings.zone)
    options["period"] = as_clock(settings.period, settings.zone).period
    options["rule"] = type(settings.rule).__name__, getattr(settings.rule, "k", None)
    return {name: repr(value) for name, value in options.items()}


class Watcher:
    """Feeds an assessment from a growing log; `path` None means standard input.

    The position in the log and the monitors go into one file in one step. Whenever the process
    dies, the rows before that position are in the monitors and the rows after it are not.
    """

    def __init__(
        self, path: Path | None, request: Request, assessment: Assessment, state: Path | None
    ) -> None:
        self._request = request = dataclasses.replace(request, skip_bad_rows=True)
        self._name = STANDARD_INPUT if path is None else str(path)
        self._path, self._state, self.assessment = path, state, assessment
        self.tally = Tally([self._name], lenient=True)
        self._sifter = Sifter(request, [Source(self._name, self._look_ahead)], self.tally)
        self._waiting = Waiting(request, self._sifter.models, self.tally)
        self._dialect: Dialect | None = None
        self._row = self._files = 0  # rows read in this file, and files read before it
        self._newest = NO_TIME
        self._stuck_on = b""
        self._whole = True  # whether the monitors and the position agree
        self.ended = False
        self.bookmarks: dict[str, Any] = {}  # the owner's, saved with the rest
        resumed = state is not None and state.exists() and state.stat().st_size > 0
        position = self._load(state) if state and resumed else Position()
        self._feed = self._open(position, resumed=resumed)
        self._feed_files = 0
        self._keep_up_with_feed()
        if request.models and not resumed:
            assessment.prepare(request.models, ())

    def _open(self, position: Position, *, resumed: bool) -> ByteFeed:
        path = self._path
        if path is None or (path.exists() and not path.is_file() and not path.is_dir()):
            self._row, self._files = 0, self._files + 1
            return PipeFeed(
                functools.partial(os.open, path, os.O_RDONLY) if path else sys.stdin.fileno
            )
        # After a rotation, the file may be yet to come.
        if path.is_dir() or not (path.exists() or resumed):
            raise FileNotFoundError(f"there is no file {printable(self._name)}")
        return FileFeed(path, position, self.tally.note)

    def _look_ahead(self, choose: Choose) -> Iterator[Cells]:
        """What has been written so far, for settling an ambiguous date or number."""
        if self._path and self._path.is_file():
            with self._path.open("rb") as file:
                yield from read_text(file, self._name, self._request, choose, lambda note: None)

    def step(self) -> bool:
        """Take in a block of whatever has arrived. Returns whether anything had."""
        for size in (BLOCK_BYTES, LONGEST_LINE + 1):
            raw, last = self._feed.peek(size)
            self._keep_up_with_feed()
            if (last or raw != self._stuck_on) and raw and self._take(raw, last=last):
                self._stuck_on = b""
                return True
            if last:
                self.ended = not self._feed.next_file()
                self._keep_up_with_feed()
                return not self.ended
            if len(raw) < size:
                break
        refuse_long_line(len(raw), self._name, self._row + 1)
        self._stuck_on = raw
        return False

    def _keep_up_with_feed(self) -> None:
        """Number rows from the top again if the feed has begun another file."""
        if self._feed.files != self._feed_files:
            self._feed_files, self._stuck_on = self._feed.files, b""
            self._row, self._files = 0, self._files + 1

    def _take(self, raw: bytes, *, last: bool) -> bool:
        first = self._row == 0
        if first and raw.startswith(bytes(4)):  # the hole that a writer leaves after a truncation
            self._feed.consume(raw[: len(raw) - len(raw.lstrip(b"\0"))])
            return True
        if first and (not is_plain_text(raw) or is_json_document(raw)):
            raise LogError(
                f"{printable(self._name)} cannot be followed, since it is not plain CSV or JSON "
                "Lines; `stream-assess report` reads it"
            )
        dialect = None if first else self._dialect
        encoding = dialect.encoding if dialect else detect_encoding(raw, self._request.encoding)
        raw = raw if last else raw[: whole_lines(raw, encoding)]
        if not raw or not (dialect := dialect or self._dialect_of(raw, last=last)):
            return False
        block = parse_block(
            raw, dialect, self._request, self._sifter.chooser(0), first=first, final=last
        )
        if block.size == 0 and block.dialect is dialect:
            return False
        rows = self._scored(moved_down(block.cells, self._row))
        if block.guessed_encoding:
            self.tally.note(describe_encoding(self._name))
        if len(rows):
            self._assess(rows)
        self._feed.consume(raw[: block.size])
        self._dialect, self._row, self._whole = block.dialect, self._row + block.lines, True
        return True

    def _dialect_of(self, raw: bytes, *, last: bool) -> Dialect | None:
        """A new file's dialect, once there is enough of it to tell."""
        found = find_dialect(raw, self._name, self._request)
        if found is None:
            return None
        dialect, header = found
        if header is None:
            return dialect
        named = header.hits > 0 if self._request.header_names else header.row > 0
        if self._dialect and not named:  # the writer went on without repeating its header
            return self._dialect._replace(header_row=0)
        if not last and header.rows_below < (1 if header.row else 2):  # perhaps only a title
            return None
        if remark := describe_header(self._name, header):
            self.tally.note(remark)
        return dialect

    def _scored(self, cells: Cells) -> pa.RecordBatch:
        request, sifter = self._request, self._sifter
        cells = with_path_columns(cells, self._name, request)
        rows = sifter.score(cells, 0)
        self._whole = False  # the tally has counted rows that the position has not passed
        if len(cells.rows) and self._dialect is None:
            sifter.columns.check_seen(request.roles)
            absent = [name for name in request.value_columns if not matches(name, cells.names)]
            if absent:
                self.tally.note(f"the first rows have no {listing(absent)}")
        if len(rows) and not sifter.columns.values:
            sifter.columns.check_values()
        places = gathering.column(rows, "place") + (self._files << ROW_BITS)
        return rows.set_column(0, "place", pa.array(places))

    def _assess(self, rows: pa.RecordBatch) -> None:
        if not self._request.long:
            self._feed_monitors(gathering.as_samples(rows))
            return
        size = gathering.rows_at_a_time(len(self._sifter.models.labels))
        for start in range(0, len(rows), size):
            started = bool(self.assessment.monitors)
            silent = len(self.assessment.overall.snapshot().silent) if started else 0
            self._feed_monitors(self._waiting.add(rows[start : start + size], silent=silent))

    def _feed_monitors(self, samples: gathering.Samples | None) -> None:
        stepped = self._sifter.times.stepped
        if samples and not stepped:
            samples = gathering.without_leaps(samples, self._newest, self.tally)
            self._newest = int(samples.micros.max(initial=self._newest))
        if samples and len(samples.micros):
            self.assessment.prepare(self._sifter.models.labels, self._sifter.segments.labels)
            self.assessment.feed(samples, stepped=stepped)

    def stop(self) -> None:
        """Read no further. What a pipe has already given up cannot be read again, so take it in."""
        self._feed.close()
        while isinstance(self._feed, PipeFeed) and not self.ended and self.step():
            pass

    def conclude(self) -> None:
        """Count the samples still waiting and close the open periods. Nothing is saved after."""
        self._whole = False
        self._feed_monitors(self._waiting.release())
        self.assessment.close()

    def save(self) -> None:
        if self._state and self._whole and self.assessment.monitors:
            storage.write(self._state, "monitor", self._contents, overwrite=False)

    def _contents(self) -> Contents:
        fields, arrays, _ = capture(core_of(self.assessment.overall))
        segments = []
        for index, monitor in enumerate(self.assessment.segments.values()):
            contents = capture(core_of(monitor))
            segments.append(contents.fields)
            arrays |= {f"segment{index}.{name}": array for name, array in contents.arrays.items()}
        waiting = self._waiting.rows
        fields["watch"] = {
            "format": _FORMAT,
            "options": _decisive_options(self._request, self.assessment.settings),
            "position": self._feed.position if isinstance(self._feed, FileFeed) else Position(),
            "row": self._row if isinstance(self._feed, FileFeed) else 0,
            "files": self._files,
            "layout": self._dialect,
            "newest": [self._newest, self._waiting.newest],
            "learnt": self._sifter.learnt(),
            "tally": {name: getattr(self.tally, name) for name in _TALLIED},
            "segments": segments,
            "closes": [monitor.closes for monitor in self.assessment.monitors.values()],
            "waiting_keys": waiting["key"].to_pylist() if waiting else [],
            "waiting_columns": waiting.schema.names if waiting else [],
            "bookmarks": self.bookmarks,
        }
        for name in fields["watch"]["waiting_columns"]:
            if name != "key":
                arrays[f"waiting.{name}"] = gathering.column(waiting, name)
        return Contents(fields, arrays)

    def _load(self, state: Path) -> Position:
        budget = self.assessment.settings.memory_budget
        with storage.opened(state, "monitor", 2 * budget) as whole:
            self._refuse_mismatch(whole.fields.get("watch"))
            fields, arrays, _ = migrated("watch", whole)
            saved, version = (
                fields["watch"],
                whole.version,
            )  # its cores migrate as they are restored
            self._sifter.recall(saved["learnt"])
            for name in _TALLIED:
                setattr(self.tally, name, saved["tally"][name])
            names = [None, *self._sifter.segments.labels]
            owned: dict[str, dict[str, Any]] = collections.defaultdict(dict)
            for key, array in arrays.items():
                owner, _, name = key.rpartition(".")
                owned[owner][name] = array
            for index, own in enumerate([fields, *saved["segments"]]):
                contents = Contents(own, owned[f"segment{index - 1}" if index else ""], version)
                monitor = monitor_around(restore(contents, budget), LogMonitor)
                monitor.closes = int(saved["closes"][index])
                self.assessment.adopt(names[index], monitor)
            if columns := saved["waiting_columns"]:
                keys = pa.array(saved["waiting_keys"], pa.string())
                rows = {n: keys if n == "key" else arrays[f"waiting.{n}"] for n in columns}
                self._waiting.rows = pa.record_batch(rows)
            self._row, self._files = int(saved["row"]), int(saved["files"])
            self._newest, self._waiting.newest = map(int, saved["newest"])
            self._dialect = saved["layout"] and Dialect(*saved["layout"])
            self.bookmarks = dict(saved["bookmarks"])
            return Position(*saved["position"])

    def _refuse_mismatch(self, saved: Any) -> None:
        if saved is None:
            raise StateFileError("it was not saved by watch, so it has no place in a log")
        if saved["format"] > _FORMAT:
            raise StateFileError("it is from a newer release of stream-assess")
        options = _decisive_options(self._request, self.assessment.settings)
        if changed := [name for name, value in options.items() if saved["options"][name] != value]:
            flags = ", ".join(f"--{name.replace('_', '-')}" for name in changed)
            raise StateFileError(
                f"it was saved with another {flags}; give the same options, or another --state"
            )

"""Following a growing log: from its bytes to its monitors, a block at a time."""

import dataclasses
import functools
import io
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import pyarrow as pa

from ..._values.names import counted, printable
from .._blocks import Cells, Choose, Source, as_samples, column, rows_at_a_time, without_leaps
from .._cells.names import listing, matches
from .._formats.delimited import LONGEST_LINE
from .._formats.json_lines import is_json_document
from .._formats.paths import STANDARD_INPUT, with_path_columns
from .._formats.sheets import note_header
from .._formats.sources import is_plain_text
from .._formats.text_files import (
    BLOCK_BYTES,
    Dialect,
    find_dialect,
    find_encoding,
    moved_down,
    note_encoding,
    parse_block,
    read_text,
    refuse_long_line,
    whole_lines,
)
from .._long_rows import PendingSamples
from .._monitoring import Assessment, TraceWriter
from .._request import Request
from .._row_scorer import RowScorer
from .._tally import ROW_BITS, LogError, Tally
from .._units import UnitFinder, unit_note
from .checkpoints import Checkpoint
from .feeds import FileFeed, PipeFeed, Place, digest_before
from .rotations import Seen, find_overlap, without_first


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
        self._path, self.assessment = path, assessment
        self.tally = Tally([self._name], lenient=True)
        self._row_scorer = RowScorer(request, [Source(self._name, self._look_ahead)], self.tally)
        self._waiting = PendingSamples(request, self._row_scorer.models, self.tally)
        self._checkpoint = state and Checkpoint(
            state, request, assessment, self._row_scorer, self.tally, self._waiting
        )
        saved = self._checkpoint.load() if self._checkpoint else None
        self._finder = UnitFinder(request)
        if request.unit is None and (unit := self._row_scorer.columns.unit):
            self.tally.note(unit_note(unit))
        self._place = saved or Place()
        self.bookmarks = self._place.bookmarks  # the owner's, saved with the rest
        self._stuck_on: tuple[int, bytes] | None = None  # a file, and bytes that held no whole row
        self._awaits_rewrite = False
        self._whole = True  # whether the monitors and the position agree
        self.ended = False
        if request.models and not assessment.started:
            assessment.prepare(request.models)
        self._name_champion()
        # Last, so that no error here leaves the log open.
        self._feed = self._open(resumed=saved is not None)
        self._beginning = self._feed.trail

    def _name_champion(self) -> None:
        """A restart deploys a champion that is newly named. The same name undoes no promotion."""
        named, before = self.assessment.config.champion, self.bookmarks.get("champion")
        if named is not None and self.assessment.started:
            monitor = self.assessment.overall
            unchanged = monitor.snapshot().incumbent and before in (None, named)
            if not unchanged and (champion := self.assessment.champion_among(monitor.models)):
                monitor.deploy(champion)
        self.bookmarks["champion"] = "" if named is None else named

    def _open(self, *, resumed: bool) -> FileFeed | PipeFeed:
        path, place = self._path, self._place
        if path is None or (path.exists() and not path.is_file() and not path.is_dir()):
            place.row, place.files, place.repeats, place.ending = 0, place.files + 1, 0, None
            return PipeFeed(
                functools.partial(os.open, path, os.O_RDONLY) if path else sys.stdin.fileno
            )
        # After a rotation, the file may be yet to come.
        if path.is_dir() or not (path.exists() or resumed):
            raise FileNotFoundError(f"there is no file {printable(self._name)}")
        if place.trail.position.offset == 0:  # as after a pipe
            place.row = 0
        return FileFeed(path, place, self.tally.note)

    def _look_ahead(self, choose: Choose) -> Iterator[Cells]:
        """What has been written so far, for settling an ambiguous date or number."""
        if self._path and self._path.is_file():
            with self._path.open("rb") as file:
                yield from read_text(file, self._name, self._request, choose)

    def step(self) -> bool:
        """Take in a block of whatever has arrived. Returns whether anything had."""
        for size in (BLOCK_BYTES, LONGEST_LINE + 1):
            raw, last = self._feed.peek(size)
            start = self._feed.position.offset
            is_new = last or (self._place.files, raw) != self._stuck_on
            taken = bool(raw) and is_new and self._take(raw, last=last)
            if last and (not taken or self._feed.position.offset == start + len(raw)):
                self.ended = not self._feed.next_file()
                return taken or not self.ended
            if taken:
                self._stuck_on = None
                return True
            if len(raw) < size or self._awaits_rewrite:
                break
        if not self._awaits_rewrite:
            refuse_long_line(len(raw), self._name, self._place.row + 1)
        self._stuck_on = (self._place.files, raw) if len(raw) < size else None
        self._feed.rest()
        return False

    def _pass_rewritten_rows(self, dialect: Dialect, *, last: bool) -> bool:
        """Find how much of a new file was read before. Returns whether it can be told yet."""
        place, feed = self._place, self._feed
        if place.ending is None or isinstance(feed, PipeFeed):
            return True
        blocks = functools.partial(
            read_text, feed.rewound(), self._name, self._request, dialect=dialect, growing=not last
        )
        overlap = find_overlap(place.seen, blocks, rotated=place.ending == "rotated", final=last)
        name = printable(self._name)
        self._awaits_rewrite = overlap is None
        if overlap is None:
            self.tally.note(f"{name} is being rewritten; waiting for the rows that it had")
            return False
        if overlap.rows:
            changed = "" if overlap.exact else ", though some have changed"
            self.tally.note(
                f"{name} was rewritten; its first {counted(overlap.rows, 'row')} "
                f"had been read and did not count again{changed}"
            )
        else:
            self._note_loss()
        place.seen = place.seen._replace(rows=overlap.rows) if overlap.rows else Seen()
        place.repeats, place.ending = overlap.rows, None
        return True

    def _note_loss(self) -> None:
        if self._place.ending == "lost":
            self.tally.note(
                f"{printable(self._name)} was truncated or replaced, and is read from its "
                "start; any rows of the old one that had not been read are lost"
            )

    def _take(self, raw: bytes, *, last: bool) -> bool:
        place = self._place
        first, self._awaits_rewrite = place.row == 0, False
        if first and raw.startswith(bytes(4)):  # the hole that a writer leaves after a truncation
            self._feed.consume(raw[: len(raw) - len(raw.lstrip(b"\0"))])
            return True
        if first and (not is_plain_text(raw) or is_json_document(raw)):
            raise LogError(
                f"{printable(self._name)} cannot be followed, since it is not plain CSV or JSON "
                "Lines; `stream-assess report` reads it"
            )
        dialect = None if first else place.dialect
        encoding = dialect.encoding if dialect else find_encoding(raw, self._request.encoding)
        raw = raw if last else raw[: whole_lines(raw, encoding)]
        if not raw or not (dialect := dialect or self._dialect_of(raw, last=last)):
            return False
        if not self._pass_rewritten_rows(dialect, last=last):
            return False
        parse = functools.partial(parse_block, raw, dialect, self._request, first=first, final=last)
        if self._request.unit is None and not (
            self._row_scorer.columns.unit or self._finder.hopeless
        ):
            self._seek_unit(without_first(parse(self._finder.choose).cells, place.repeats))
        block = parse(self._row_scorer.chooser(0))
        if block.size == 0 and block.dialect is dialect:
            return False
        repeats = min(place.repeats, len(block.cells.rows))
        cells = without_first(block.cells, repeats)
        rows = self._scored(moved_down(cells, place.row))
        note_encoding(self._name, block, self._request, self.tally.note)
        if len(rows):
            self._assess(rows)
        self._feed.consume(raw[: block.size])
        place.dialect, place.row = block.dialect, place.row + block.lines
        place.seen, place.repeats = place.seen.extended(cells), place.repeats - repeats
        self._whole = True
        return True

    def _seek_unit(self, cells: Cells) -> None:
        """It counts from the block in which it shows."""
        row_scorer = self._row_scorer
        self._finder.see(row_scorer.wanted(with_path_columns(cells, self._name, self._request), 0))
        if unit := next((n for n in self._finder.units if n not in row_scorer.columns.values), ""):
            row_scorer.columns.unit = unit
            self.tally.note(unit_note(unit))

    def _dialect_of(self, raw: bytes, *, last: bool) -> Dialect | None:
        """A new file's dialect, once there is enough of it to tell."""
        found = find_dialect(raw, self._name, self._request)
        if found is None:
            return None
        dialect, header = found
        if header is None:
            return dialect
        named = header.hits > 0 if self._request.header_names else header.row > 0
        if self._place.dialect and not named:  # the writer went on without repeating its header
            return self._place.dialect._replace(header_row=0)
        if not last and header.rows_below < (1 if header.row else 2):  # perhaps only a title
            return None
        note_header(self._name, header, self.tally.note)
        return dialect

    def _scored(self, cells: Cells) -> pa.RecordBatch:
        request, row_scorer = self._request, self._row_scorer
        cells = with_path_columns(cells, self._name, request)
        rows = row_scorer.score(cells, 0)
        self._whole = False  # the tally has counted rows that the position has not passed
        row_scorer.predictions.review()
        if len(cells.rows) and self._place.dialect is None:
            row_scorer.columns.check_seen(request.roles)
            absent = [name for name in request.value_columns if not matches(name, cells.names)]
            if absent:
                self.tally.note(f"the first rows have no {listing(absent)}")
        if len(rows) and not row_scorer.columns.values:
            row_scorer.columns.check_values()
        places = column(rows, "place") + (self._place.files << ROW_BITS)
        return rows.set_column(0, "place", pa.array(places))

    def _assess(self, rows: pa.RecordBatch) -> None:
        if not self._request.long:
            self._feed_monitors(rows)
            return
        size = rows_at_a_time(len(self._row_scorer.models))
        for start in range(0, len(rows), size):
            started = self.assessment.started
            silent = len(self.assessment.overall.snapshot().silent) if started else 0
            self._feed_monitors(self._waiting.add(rows[start : start + size], silent=silent))

    def _feed_monitors(self, rows: pa.RecordBatch | None) -> None:
        if not rows:
            return
        samples, stepped = as_samples(rows), self._row_scorer.times.stepped
        if not stepped:
            samples = without_leaps(samples, self._place.newest, self.tally)
            self._place.newest = int(samples.micros.max(initial=self._place.newest))
        if len(samples.micros):
            self.assessment.prepare(list(self._row_scorer.models))
            self.assessment.feed(samples, self._row_scorer.segments.labels, stepped=stepped)

    def close(self) -> None:
        """Let go of the log."""
        self._feed.close()

    def stop(self) -> None:
        """Read no further. What a pipe has already given up cannot be read again, so take it in."""
        self.close()
        while isinstance(self._feed, PipeFeed) and not self.ended and self.step():
            pass

    def conclude(self) -> None:
        """Count the samples still waiting and close the open periods. Nothing is saved after."""
        self._whole = False
        self._note_loss()
        self._feed_monitors(self._waiting.release())
        self.assessment.close()

    def save(self) -> None:
        if not (self._checkpoint and self._whole):
            return
        place = dataclasses.replace(self._place, trail=self._feed.trail)
        if not self.assessment.started:  # another start, with better options, reads it all again
            place.trail = self._beginning
        self._checkpoint.save(place)


class GrowingTrace:
    """Each closed period is in the file, or in the state, or will close again after a restart.

    The file is opened for each addition, so it can be renamed or emptied at any time.
    """

    def __init__(self, path: Path, watcher: Watcher, *, by: Sequence[str]) -> None:
        self._path, self._watcher = path, watcher
        self._unwritten = io.BytesIO()  # a header and rows, or nothing
        self._unwritten.write(watcher.bookmarks.get("unwritten", "").encode())
        self.recorder = TraceWriter(self._unwritten, parquet=False, by=by)
        name, size, *digest = watcher.bookmarks.get("trace", (None, 0))
        with path.open("a+b") as file:
            end = file.seek(0, os.SEEK_END)
            # Earlier states know their trace only by its name.
            same = digest == [digest_before(file, size)] if digest else name == path.name
            # Periods written after the last save will be closed, and written, again.
            self._end_at(file, min(size, end) if same or not size else end)

    def _end_at(self, file: IO[bytes], size: int) -> None:
        file.truncate(size)
        self._watcher.bookmarks["trace"] = self._path.name, size, digest_before(file, size)

    def save(self) -> None:
        """Add to the file and save the state. What the file has no room for goes in the state."""
        self.recorder.flush()
        try:
            self._add()
        finally:
            self._save_state()

    def _save_state(self) -> None:
        self._watcher.bookmarks["unwritten"] = self._unwritten.getvalue().decode()
        self._watcher.save()

    def _add(self) -> None:
        if not (text := self._unwritten.getvalue()):
            return
        with self._path.open("a+b", buffering=0) as file:
            _, size, digest = self._watcher.bookmarks["trace"]
            if digest_before(file, size) != digest:  # renamed or emptied; a restart must know
                self._end_at(file, size := file.seek(0, os.SEEK_END))
                self._save_state()
            rest = memoryview(text.partition(b"\n")[2] if size else text)
            end = size + len(rest)
            try:
                while rest:
                    rest = rest[file.write(rest) :]
                os.fsync(file.fileno())
            except OSError as error:
                self._end_at(file, size)
                raise OSError(
                    f"cannot add to {printable(str(self._path))}: {error.strerror}"
                ) from error
            self._watcher.bookmarks["trace"] = self._path.name, end, digest_before(file, end)
        self._unwritten.seek(0)
        self._unwritten.truncate()

    def close(self) -> None:
        """Add the periods that were closed for the last answer. A restart takes them out again."""
        self.recorder.flush()
        self._add()

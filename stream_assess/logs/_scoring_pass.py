"""The pass through a finished log that checks, scores and sorts its rows."""

import functools
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple, TypeAlias

import pyarrow as pa

from .._kernels.layout import NO_TIME
from .._values.times import latest_believable
from ._blocks import Source
from ._cells.labels import Label
from ._database import Spool
from ._formats.data_frames import Frame
from ._formats.paths import describe_merge, several_files
from ._formats.sources import open_sources
from ._join import request_for_labels, with_labels
from ._request import Request
from ._samples.long_rows import ScatteredError, sorted_by_sample, whole_samples
from ._samples.scored import Samples, as_samples, column, in_order, without_leaps
from ._samples.sifting import Sifter
from ._tally import LogError, Tally

Progress: TypeAlias = Callable[[str, float], None]  # a stage, and the share of it that is done
Logs: TypeAlias = Sequence[Path] | Frame


class _Timeline:
    """Wide rows that are put by, and come back as samples by time, and then by place."""

    def __init__(self, batches: Iterable[pa.RecordBatch], *, by_place: bool) -> None:
        """`by_place` says that rows of one time come in the order of their places."""
        self._spool, self._sorted, self.newest = Spool(), by_place, NO_TIME
        for rows in filter(len, batches):
            times = column(rows, "time")
            self._sorted = self._sorted and times[0] >= self.newest and in_order(times)
            self.newest = int(times.max(initial=self.newest))
            self._spool.add(rows)
        self.rows = self._spool.rows

    def __iter__(self) -> Iterator[Samples]:
        batches = self._spool if self._sorted else self._spool.sorted_by(["time", "place"])
        return map(as_samples, batches)


class ScoredLog(NamedTuple):
    """All that reading a log found out. `Log` shows users part of it."""

    models: tuple[str, ...]
    segments: tuple[Label, ...]
    stepped: bool
    tally: Tally
    spool: _Timeline
    length: int

    def samples(self) -> Iterator[Samples]:
        left = self.length
        for samples in self.spool:
            if left > 0:
                yield samples.take(slice(left))
            left -= len(samples.micros)


def _sources_of(logs: Logs, request: Request, scratch: str, tally: Tally) -> list[Source]:
    if not isinstance(logs, Frame):
        return open_sources(logs, request, Path(scratch), tally.note)
    tally.asides += filter(None, [logs.remark])
    return [logs.source(request)]


def read_scored(
    logs: Logs,
    request: Request,
    progress: Progress = lambda stage, share: None,
    labels: Logs | None = None,
) -> ScoredLog:
    tally = Tally([], lenient=request.skip_bad_rows)
    with tempfile.TemporaryDirectory(prefix="stream-assess-") as scratch, ExitStack() as stack:
        sources = _sources_of(logs, request, scratch, tally)
        tally.sources = [source.name for source in sources]
        if labels is not None:
            theirs = _sources_of(labels, request_for_labels(request), scratch, tally)
            sources = stack.enter_context(with_labels(sources, theirs, request, tally))
        try:
            sifter, spool = _spooled(sources, request, tally, progress, request.samples_share_time)
        except ScatteredError:  # which most such logs show within their first rows
            tally.forget_rows()
            sifter, spool = _spooled(sources, request, tally, progress, False)
    length = spool.rows
    if spool.newest > latest_believable(NO_TIME) and not sifter.times.stepped:
        length = _count_believable(spool, tally)
    if length == 0:
        reasons = ", ".join(f"{reason} ({count:,})" for reason, count in tally.skipped.items())
        raise LogError(f"every row of the log was skipped: {reasons}")
    names = sifter.models.labels, sifter.segments.labels
    return ScoredLog(*names, sifter.times.stepped, tally, spool, length)


def _spooled(
    sources: Sequence[Source], request: Request, tally: Tally, progress: Progress, by_time: bool
) -> tuple[Sifter, _Timeline]:
    sifter, scattered = Sifter(request, sources, tally), request.long and not by_time
    rows = _scored(sources, request, sifter, tally, progress)
    if scattered:
        rows = sorted_by_sample(rows, request, functools.partial(progress, "Matching samples"))
    if request.long:
        rows = whole_samples(rows, request, sifter.models, tally, by_time=by_time)
    return sifter, _Timeline(rows, by_place=not scattered)


def _scored(
    sources: Sequence[Source], request: Request, sifter: Sifter, tally: Tally, progress: Progress
) -> Iterator[pa.RecordBatch]:
    empty = []
    spans: dict[str, tuple[int, int]] = {}
    for index, source in enumerate(sources):
        found = 0
        for cells in source.read(sifter.chooser(index)):
            yield (rows := sifter.score(cells, index))
            if len(sources) > 1 and len(times := column(rows, "time")):
                ends = (int(times.min()), int(times.max()), *spans.get(source.name, ()))
                spans[source.name] = min(ends), max(ends)
            found += len(cells.rows)
            progress("Reading", (index + cells.progress) / len(sources))
        if not found:
            empty.append(source.name)
    if len(empty) == len(sources):
        raise LogError(f"there are no rows of data in {several_files(empty)}")
    if empty:
        tally.note(f"there are no rows of data in {several_files(empty)}")
    sifter.finish()
    if merge := describe_merge(spans, sifter.models.labels, request):
        tally.note(merge)


def _count_believable(batches: Iterable[Samples], tally: Tally) -> int:
    """In order of time, the samples that leap ahead are the last ones."""
    count, newest = 0, NO_TIME
    for samples in batches:
        times = without_leaps(samples, newest, tally).micros
        count, newest = count + len(times), int(times.max(initial=newest))
    return count

"""`read`, and the pass through a finished log that checks, scores and sorts its rows."""

import collections
import dataclasses
import datetime as dt
import os
import tempfile
import types
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._kernels.layout import NO_TIME
from .._scoring.losses import LossFunction
from .._values.names import counted
from .._values.times import Clock, as_zone, latest_believable
from ._blocks import Progress, Samples, Source, as_samples, column, in_order, without_leaps
from ._cells.names import Label
from ._cells.quantiles import QuantileLoss
from ._cells.times import as_numbers
from ._database import Spool
from ._formats.columnar import Frame, as_frame
from ._formats.paths import describe_merge, expand, several_files
from ._formats.sources import Logs, open_sources
from ._join import merged_by_id, request_for_labels, with_labels
from ._long_rows import ScatteredError, sorted_by_sample, whole_samples
from ._request import DATES, Request, as_request
from ._row_scorer import RowScorer
from ._scales import with_scales
from ._tally import LogError, Tally, log_error
from ._units import SPLIT, UnitFinder, unit_note


class ScoredLog:
    """Reads a whole log, and keeps its scored rows on disk. `Log` shows users part of it."""

    spool: Spool
    _newest: int

    def __init__(
        self,
        logs: Logs,
        request: Request,
        labels: Logs | None,
        progress: Progress = lambda stage, share: None,
        history: Logs | None = None,
    ) -> None:
        request = dataclasses.replace(request, finished=True)
        self._request, self._progress = request, progress
        self.tally = tally = Tally([], lenient=request.skip_bad_rows)
        with tempfile.TemporaryDirectory(prefix="stream-assess-") as scratch, ExitStack() as stack:
            sources = open_sources(logs, request, Path(scratch), tally.note)
            tally.sources = [source.name for source in sources]
            if labels is not None:
                theirs = open_sources(
                    labels, request_for_labels(request), Path(scratch), tally.note
                )
                sources = stack.enter_context(with_labels(sources, theirs, request, tally))
            notes, row_scorer = len(tally.asides), self._read(sources)
            if request.unit is None and (unit := self._find_unit(sources, row_scorer)):
                self._request = dataclasses.replace(request, unit=unit)
                tally.rewind(notes)
                row_scorer = self._read(sources)
                tally.note(unit_note(unit))
        self.models, self.segments = tuple(row_scorer.models), row_scorer.segments.labels
        self.stepped, self.dated = row_scorer.times.stepped, bool(row_scorer.dated)
        self.quantiles: QuantileLoss | None = None
        if request.scores_quantiles and self.spool.rows:
            self.quantiles = QuantileLoss(self.models, request.models, tally.note)
            self.models = self.quantiles.models
        if request.scaled and self.spool.rows:
            past = None if history is None else self._history(history, row_scorer.series).spool
            self.spool, self._sorted = with_scales(self.spool, past, request.season, tally), True
        self.length = self.spool.rows
        self._order: list[int] | None = None  # of the models
        self._sort_key = ["time", "place"]
        if self._newest > latest_believable(NO_TIME) and not self.stepped:
            self._leave_out_leaps()
        if self.length == 0:
            reasons = ", ".join(f"{reason} ({count:,})" for reason, count in tally.skipped.items())
            raise LogError(f"every row of the log was skipped: {reasons}")

    def samples(self) -> Iterator[Samples]:
        """By time, and then by place."""
        for rows in self.spool if self._sorted else self.spool.sorted_by(self._sort_key):
            if (believed := column(rows, "time") <= self._newest).any():
                samples = as_samples(rows if believed.all() else rows.filter(believed))
                samples = self.quantiles.scored(samples) if self.quantiles else samples
                yield samples.of_models(self._order) if self._order else samples

    def sort_models(self) -> None:
        """By name, so that not even a tie depends on the order of the log."""
        self._order = sorted(range(len(self.models)), key=self.models.__getitem__)
        self.models = tuple(sorted(self.models))

    def shuffle(self) -> None:
        """Put the samples in a random order that depends only on what they hold."""
        content = [
            f"loss{model}" for model in self._order or () if f"loss{model}" in self.spool.names
        ]
        content += [name for name in ("label", "weight", "unit") if name in self.spool.names]
        if self.segments:  # whose numbers go by first appearance
            ranks = {name: rank for rank, name in enumerate(sorted(self.segments))}
            content.append(f"{[ranks[name] for name in self.segments]}[greatest(segment + 1, 0)]")
        same = f"hash({', '.join(content)})"
        self._sort_key = [f"hash({same}, row_number() OVER (PARTITION BY {same}))"]
        self._sorted = False

    def _find_unit(self, sources: Sequence[Source], row_scorer: RowScorer) -> str | None:
        """It takes a pass through every column, so only if the samples look like split traffic."""
        scored = sum(np.count_nonzero(~np.isnan(as_samples(rows).losses)) for rows in self.spool)
        models, finder = len(row_scorer.models), UnitFinder(self._request)
        most = SPLIT if self._request.long else models - 2 + SPLIT  # the unit may be among them
        if models < 2 or scored > most * self.spool.rows:
            return None
        for index, source in enumerate(sources):
            for cells in source.read(finder.choose):
                finder.see(row_scorer.wanted(cells, index))
                if finder.hopeless:
                    return None
        return next(iter(finder.units), None)

    def _history(self, logs: Logs, series: tuple[str, ...] | None) -> "ScoredLog":
        """Read as a log whose one model is the target."""
        own, time = self._request, DATES[1] if self.dated else self._request.time
        request = dataclasses.replace(
            request_for_labels(own),
            time=time,
            time_format=own.time_format,
            series=series,
            target=None,
            on=(),
        )
        history = ScoredLog(logs, request, None)
        if history.stepped != self.stepped:
            raise log_error("of the log and its {history=}, one has dates and the other steps")
        for note in history.tally.notes:
            self.tally.note("in the history, {}", note)
        for reason, count in history.tally.skipped.items():
            self.tally.note(f"skipped {counted(count, 'row')} of the history ({reason})")
        return history

    def period_sizes(self, clock: Clock, most: int) -> list[int]:
        """The samples in each period that has any. Counting stops once there are so many."""
        sizes = collections.Counter[int]()
        for rows in self.spool:
            keys, counts = np.unique(clock.keys(column(rows, "time")), return_counts=True)
            sizes.update(dict(zip(keys[:most].tolist(), counts[:most].tolist(), strict=True)))
            if len(sizes) >= most:
                break
        return list(sizes.values())

    def _read(self, sources: Sequence[Source]) -> RowScorer:
        """One pass does for most logs. It takes another to act on what only the whole can show."""
        request, tally = self._request, self.tally
        notes, by_time = len(tally.asides), request.samples_share_time
        implied: dict[str, Any] = {}
        while True:
            tally.rewind(notes)
            row_scorer = RowScorer(request, sources, tally, **implied)
            rows = merged_by_id(self._scored(sources, row_scorer), tally)
            if scattered := request.long and not by_time:
                rows = sorted_by_sample(rows, request, self._progress)
            if request.long:
                rows = whole_samples(rows, request, row_scorer.models, tally, by_time=by_time)
            self.spool, self._newest, self._sorted = Spool(), NO_TIME, not scattered
            try:
                for batch in filter(len, rows):
                    times = column(batch, "time")
                    self._sorted &= times[0] >= self._newest and in_order(times)
                    self._newest = int(times.max(initial=self._newest))
                    self.spool.add(batch)
            except ScatteredError:  # which most such logs show within their first rows
                by_time = False
                continue
            scorer = row_scorer.predictions.scorer
            if scorer and not implied and (implied := scorer.implied()):  # as that 0 stands for -1
                continue
            row_scorer.predictions.review()
            return row_scorer

    def _scored(self, sources: Sequence[Source], row_scorer: RowScorer) -> Iterator[pa.RecordBatch]:
        empty = []
        spans: dict[str, tuple[int, int]] = {}
        for index, source in enumerate(sources):
            found = 0
            for cells in source.read(row_scorer.chooser(index)):
                yield (rows := row_scorer.score(cells, index))
                if len(times := column(rows, "time")):
                    ends = (int(times.min()), int(times.max()), *spans.get(source.name, ()))
                    spans[source.name] = min(ends), max(ends)
                found += len(cells.rows)
                self._progress("Reading", (index + cells.progress) / len(sources))
            if not found:
                empty.append(source.name)
        if len(empty) == len(sources):
            raise LogError(f"there are no rows of data in {several_files(empty)}")
        if empty:
            self.tally.note(f"there are no rows of data in {several_files(empty)}")
        row_scorer.finish()
        if merge := describe_merge(spans, tuple(row_scorer.models), self._request):
            self.tally.note(merge)

    def _leave_out_leaps(self) -> None:
        self.length, newest = 0, NO_TIME
        for samples in self.samples():
            times = without_leaps(samples, newest, self.tally).micros
            self.length, newest = self.length + len(times), int(times.max(initial=newest))
        self._newest = newest


@dataclasses.dataclass(frozen=True, eq=False)
class Batch:
    """Some consecutive samples of a log, as `Monitor.update_many` takes them.

    Attributes:
        losses: Samples by models. NaN means unscored.
        time: Seconds since 1970, or the steps' own numbers; None without a time column.
        weight: None without a weight column.
        segment: Each sample's segment, as text, or a tuple of texts if `by` names several
            columns; None without `by`.
    """

    losses: NDArray[np.float64]
    time: NDArray[np.float64] | None
    weight: NDArray[np.float64] | None
    segment: NDArray[np.object_] | None


class Log:
    """A log that `read` has checked, scored and sorted. Iterating gives batches, oldest first.

    Its length is its number of samples. A large one waits in a temporary file, not in memory.

    Attributes:
        models: The names of the batches' columns.
        segments: The values of the `by` column.
        skipped: How many rows were left out, by reason.
        notes: Whatever else a reader of the results should know, as sentences.
    """

    def __init__(self, scored: ScoredLog) -> None:
        self.models: tuple[str, ...] = scored.models
        self.segments: tuple[Label, ...] = scored.segments
        self.skipped: Mapping[str, int] = types.MappingProxyType(scored.tally.skipped)
        self.notes: tuple[str, ...] = tuple(map(str, scored.tally.notes))
        self._scored = scored

    def __len__(self) -> int:
        return self._scored.length

    def __iter__(self) -> Iterator[Batch]:
        segments = np.fromiter([*self.segments, None], object)  # -1 is past the limit
        for losses, micros, weights, codes, *_ in self._scored.samples():
            time = None if micros[0] == NO_TIME else as_numbers(micros)
            yield Batch(losses, time, weights, None if codes is None else segments[codes])

    def __repr__(self) -> str:
        return f"<Log of {counted(len(self), 'sample')} for {counted(len(self.models), 'model')}>"


def read(
    logs: Any,
    *,
    time: str | None = None,
    target: str | None = None,
    models: str | Iterable[str] = (),
    loss: str | LossFunction | None = None,
    classes: Sequence[object] | None = None,
    weight: str | None = None,
    by: str | Iterable[str] | None = None,
    where: Mapping[str, object] | None = None,
    model_column: str | None = None,
    value_column: str | None = None,
    quantile_column: str | None = None,
    id_columns: str | Iterable[str] = (),
    unique_ids: bool = False,
    labels: Any = None,
    on: str | Iterable[str] | Mapping[str, str] = (),
    label_time: str | None = None,
    timezone: str | dt.tzinfo = "UTC",
    time_format: str | None = None,
    date_order: str | None = None,
    decimal: str | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    missing: str | float | Iterable[str | float] | None = None,
    skip_bad_rows: bool = False,
) -> Log:
    """Read prediction logs as `stream-assess report` does; its options are these keywords.

    `logs` are files, folders or globs, or one pandas, polars or Arrow frame, and so are `labels`.
    `where` maps a column to a value, or to a list of them. What cannot be read raises `LogError`,
    which names the cause.

    >>> import pathlib, tempfile
    >>> import stream_assess as sa
    >>> from stream_assess import logs
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "log.csv")
    ...     _ = path.write_text("day;actual;old;new\\n2024-01-02;3;1;2,5\\n2024-01-01;1;2;1\\n")
    ...     log = logs.read(path, time="day", target="actual")
    >>> monitor = sa.Monitor(log.models, period="1w")
    >>> for batch in log:
    ...     monitor.update_many(batch.losses, t=batch.time, w=batch.weight)
    >>> monitor.close_period()
    >>> monitor.best, monitor.estimate("new").value
    ('new', 0.125)
    """
    options = dict(locals())  # a request has a field for each keyword
    found = find_logs(options.pop("logs"), options)
    request = as_request(options | {"unit": ""}, as_zone(timezone))
    return Log(ScoredLog(found, request, find_labels(labels)))


def find_logs(given: Any, options: dict[str, Any]) -> Logs:
    """The files or the frame that a caller means. A frame may fill in some of the `options`."""
    paths = [given] if isinstance(given, str | os.PathLike) else given
    if frame := as_frame(paths, options):
        options |= frame.implied
        return frame
    if isinstance(paths, Iterable) and not hasattr(paths, "ndim"):
        paths = list(paths)
    if not isinstance(paths, Iterable) or not all(isinstance(p, str | os.PathLike) for p in paths):
        raise TypeError(
            "expected a path, several paths, or one pandas, polars or Arrow frame, "
            f"not this {type(given).__name__}"
        )
    return expand([os.fspath(path) for path in paths])


def find_labels(given: Any, name: str = "the frame of labels") -> Logs | None:
    if given is None:
        return None
    found = find_logs(given, {"time": "", "target": ""})  # they imply no option
    return found._replace(name=name) if isinstance(found, Frame) else found

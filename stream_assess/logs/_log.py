"""`read`, and the log that it returns."""

import datetime as dt
import os
import types
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._kernels.layout import NO_TIME
from .._values.names import counted
from .._values.times import as_zone
from ._cells.labels import Label
from ._cells.moments import as_numbers
from ._formats.data_frames import Frame, as_frame
from ._formats.paths import expand
from ._keywords import in_keywords, naming_keywords
from ._request import as_request
from ._scoring_pass import Logs, ScoredLog, read_scored


@dataclass(frozen=True, eq=False)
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
        self.notes: tuple[str, ...] = tuple(map(in_keywords, scored.tally.notes))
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
    loss: str | None = None,
    weight: str | None = None,
    by: str | Iterable[str] | None = None,
    where: Mapping[str, object] | None = None,
    model_column: str | None = None,
    value_column: str | None = None,
    id_columns: str | Iterable[str] = (),
    unique_ids: bool = False,
    labels: Any = None,
    on: str | Iterable[str] = (),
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
    with naming_keywords():
        found = find_logs(options.pop("logs"), options)
        request = as_request(options, as_zone(timezone))
        return Log(read_scored(found, request, labels=find_labels(labels)))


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


def find_labels(given: Any) -> Logs | None:
    if given is None:
        return None
    found = find_logs(given, {"time": "", "target": ""})  # they imply no option
    return found._replace(name="the frame of labels") if isinstance(found, Frame) else found

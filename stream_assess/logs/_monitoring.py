"""The monitor of a log, and the file that records its closes."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from .._engine.cautions import Caution
from .._engine.core import Core
from .._engine.engine import Rows
from .._engine.extras import with_extras
from .._kernels.layout import NO_TIME
from .._monitors.base import BaseMonitor, core_of, monitor_around, new_core
from .._monitors.metric_monitor import MetricMonitor
from .._monitors.monitor import Monitor
from .._values.config import MonitorConfig
from .._values.inputs import as_weights, constant
from .._values.trace import Trace, long_columns
from ._blocks import Samples
from ._cells.columns import is_score
from ._cells.names import Label, matches, suggestions
from ._request import Request
from ._tally import LogError, quoted

# Is passed a segment's name (None for the whole log) and some periods.
SegmentRecorder: TypeAlias = Callable[[Label | None, Trace], None]

SUFFIXES = (".csv", ".parquet")
_ROW_GROUP = 2**17


def as_rows(core: Core, samples: Samples, *, stepped: bool) -> Rows:
    """Times are taken as the reader has checked them. Steps are no times."""
    table, count = samples.losses, len(samples.micros)
    if samples.labels is not None:
        table = np.column_stack([table, samples.labels])
    times = constant(NO_TIME, count) if stepped else samples.micros
    return Rows(
        table, as_weights(samples.weights, count), core.periodizer.keys(samples.micros), times
    )


class Assessment:
    """Keeps a monitor in step with a log's models, and feeds it the log's samples."""

    overall: BaseMonitor  # once it has started

    def __init__(
        self, config: MonitorConfig, request: Request, *, brief: bool = False, overlap: int = 0
    ) -> None:
        """`brief` says that no recorder reads the estimates. `overlap` is as for `new_core`."""
        self.config, self._brief, self.started = config, brief, False
        self._scorer = request.metric_scorer  # names the metrics; samples come coded already
        self._request, self._overlap = request, overlap
        self.recorders: list[SegmentRecorder] = []

    def adopt(self, core: Core) -> None:
        core.fix_horizon(self.config.horizon)
        core.record(self._record, brief=self._brief)
        self.overall = monitor_around(core, MetricMonitor if self._scorer else Monitor)
        self.started = True
        core.doubts = self._doubts(core)

    def _doubts(self, core: Core) -> list[Caution]:
        request = self._request
        if self.config.higher_is_better or request.loss_name or request.metric:
            return []
        names = request.value_columns if request.long else core.engine.names
        if not (scores := [name for name in names if is_score(str(name))]):
            return []
        said = f"{quoted(scores[0])} is named like a score, but lower was taken to be better"
        return [Caution("direction", f"{said}; if higher is, set higher_is_better.")]

    def _record(self, segment: Any, trace: Trace) -> None:
        for recorder in self.recorders:
            recorder(segment, trace)

    def prepare(self, models: Sequence[str]) -> None:
        """Take on whichever of these models are new."""
        if not self.started:
            self.adopt(self._new_core(models))
        for model in models[len(self.overall.models) :]:
            self.overall.add(model)

    def champion_among(self, models: Sequence[Any]) -> str | None:
        if (champion := self.config.champion) is None:
            return None
        if not (found := matches(str(champion), models)):
            advice = suggestions(str(champion), models)
            raise LogError(f"the champion {quoted(champion)} is not among the models; {advice}")
        return str(models[found[0]])

    def _new_core(self, models: Sequence[str]) -> Core:
        config = dataclasses.replace(self.config, champion=self.champion_among(models))
        if self._scorer:
            self._scorer.check_models(models)
        return new_core(models, config, self._scorer, self._overlap)

    def feed(self, samples: Samples, segments: Sequence[Label], *, stepped: bool) -> None:
        core = core_of(self.overall)
        parts = None if samples.segments is None else (segments, samples.segments)
        rows, given = as_rows(core, samples, stepped=stepped), samples.measures
        if samples.units is not None or given is not None:
            tables = () if given is None else given.transpose(2, 0, 1)
            measures = dict(zip(self._request.measures, tables, strict=True))
            table = with_extras(core.engine, rows.losses, samples.units, measures)
            rows = rows._replace(losses=table)
        core.transact(core.add_rows, rows, parts)

    def close(self) -> None:
        if self.started:
            self.overall.close_period()


def spreadsheet_safe(text: str) -> str:
    """Text that no spreadsheet takes for a formula."""
    risky = text.lstrip().startswith(tuple("=+-@＝＋－＠")) or text.startswith(("\t", "\r"))
    return f"'{text}" if risky else text


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() == ".parquet"


class TraceWriter:
    """Writes a row for each period and model. CSV goes on after whatever the file holds."""

    def __init__(self, file: IO[bytes], *, parquet: bool, by: Sequence[str]) -> None:
        self._file, self._parquet = file, parquet
        self._by = ["segment"] if len(by) == 1 else [f"segment_{column}" for column in by]
        self._writer: Any = None
        self._waiting: list[pa.Table] = []
        self._rows = 0

    def __call__(self, segment: Label | None, trace: Trace) -> None:
        safe = str if self._parquet else spreadsheet_safe
        models = tuple(safe(str(model)) for model in trace.models)
        columns = long_columns(dataclasses.replace(trace, models=models))
        table = pa.table(
            {name: pa.array(cells, from_pandas=True) for name, cells in columns.items()}
        )
        if "time" in columns:
            table = table.set_column(1, "time", table["time"].cast(pa.timestamp("us", "UTC")))
        parts = segment if isinstance(segment, tuple) else [segment] * len(self._by)
        for at, (column, part) in enumerate(zip(self._by, parts, strict=True)):
            name = pa.scalar(part and safe(part), pa.string())
            table = table.add_column(at, column, pa.repeat(name, len(table)))
        self._waiting.append(table)
        self._rows += len(table)
        if self._rows >= _ROW_GROUP or len(self._waiting) >= 1000:
            self.flush()

    def flush(self) -> None:
        if not self._waiting:
            return
        table = pa.concat_tables(self._waiting)
        self._waiting, self._rows = [], 0
        if self._parquet:
            self._writer = self._writer or pyarrow.parquet.ParquetWriter(self._file, table.schema)
            self._writer.write_table(table)
        else:
            options = pyarrow.csv.WriteOptions(include_header=self._file.tell() == 0)
            pyarrow.csv.write_csv(table, self._file, options)
            self._file.flush()

    def close(self) -> None:
        self.flush()
        if self._writer:
            self._writer.close()

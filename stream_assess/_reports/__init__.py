"""`report`: the answer from a log. DuckDB and Arrow are imported only when it is called."""

import datetime as dt
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._values.config import DEFAULT_BUDGET
from .._values.rules import Rule
from .._values.times import Period

if TYPE_CHECKING:
    from .answers import Report


def report(
    logs: Any,
    *,
    time: str | None = None,
    target: str | None = None,
    models: str | Iterable[str] = (),
    loss: str | Callable[[Any, Any], float] | None = None,
    metric: str | Iterable[str] = (),
    threshold: float | Mapping[str, float] | None = None,
    positive: object = None,
    classes: Sequence[object] | None = None,
    season: int | None = None,
    history: Any = None,
    period: Period = None,
    by: str | Iterable[str] | None = None,
    where: Mapping[str, object] | None = None,
    weight: str | None = None,
    unit: str | None = None,
    model_column: str | None = None,
    value_column: str | None = None,
    quantile_column: str | None = None,
    id_columns: str | Iterable[str] = (),
    unique_ids: bool = False,
    labels: Any = None,
    on: str | Iterable[str] | Mapping[str, str] = (),
    label_time: str | None = None,
    rule: Rule | str | None = None,
    timezone: str | dt.tzinfo = "UTC",
    higher_is_better: bool = False,
    champion: str | None = None,
    margin: float = 0.0,
    tolerance: float | None = None,
    limits: Mapping[str, float] | None = None,
    horizon: int | None = None,
    blend: bool = False,
    trace: str | os.PathLike[str] | None = None,
    date_order: str | None = None,
    time_format: str | None = None,
    decimal: str | None = None,
    missing: str | float | Iterable[str | float] | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    skip_bad_rows: bool = False,
    memory_budget: int = DEFAULT_BUDGET,
) -> "Report":
    """Say which model is best now, by how much, and since when, as `stream-assess report` does.

    `logs` is a pandas, polars or Arrow frame, or files, folders or globs, and so are `labels` and
    `history`. The keywords are the command's flags, but lists stand for names between commas,
    `where` maps a column to a value or a list of them, `loss` may be a function of one true number
    and one prediction, and `memory_budget` is in bytes. `time` defaults to pandas' index of times,
    and a cross-validation frame from statsforecast or its kin needs no keywords.

    The result has `snapshot`, `trace`, `events`, `segments`, `skipped`, `notes`, `to_frame()`,
    `to_dict()` and `to_html(path)`, and shows itself in a notebook.

    >>> import pyarrow as pa
    >>> import stream_assess as sa
    >>> day = {"region": ["eu", "us"], "actual": [3, 1], "old": [0, 1], "new": [3, 2]}
    >>> frame = pa.table({name: 30 * cells for name, cells in day.items()})
    >>> report = sa.report(frame, target="actual", by="region", period=2)
    >>> report.snapshot.best, report.segments["us"].snapshot.best
    ('new', 'old')
    """
    options = dict(locals())
    from ..logs._log import find_labels, find_logs
    from .answers import Report
    from .finished import assessed
    from .plans import check_destinations, planned

    found = find_logs(options.pop("logs"), options)
    request, config = planned(options)
    theirs, past = find_labels(labels), find_labels(history, "the history")
    files = [file for side in (found, theirs, past) if isinstance(side, list) for file in side]
    trace_file = None if trace is None else Path(trace).expanduser()
    check_destinations([trace_file], files)
    return Report(assessed(found, request, config, trace_file, theirs, past), files)

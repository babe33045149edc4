"""From a Spark DataFrame to summaries on the driver."""

import datetime as dt
import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from .._kernels.comparisons import series_pairs
from .._kernels.layout import STATS
from .._monitors.summary import Summary
from .._values.inputs import as_weights
from .._values.names import Name, as_names
from .._values.times import Clock, Period, as_clock, as_datetime
from ._sql import Columns, aggregate, renamed, with_periods

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def summarize(
    frame: "DataFrame",
    models: Iterable[Name],
    *,
    time: str | None = None,
    period: Period = None,
    timezone: str | dt.tzinfo = "UTC",
    weight: str | None = None,
    by: str | None = None,
) -> Any:
    """Reduce a DataFrame of losses to a list with a `Summary` of each period, oldest first.

    A monitor with the same `period` and `timezone` then says what it would have said of the rows
    in time order, up to rounding.

    >>> import stream_assess as sa
    >>> from stream_assess.spark import summarize
    >>> def best_model(log):
    ...     monitor = sa.Monitor(["a", "b"], period="1d")
    ...     for summary in summarize(log, monitor.models, time="when", period="1d"):
    ...         monitor.update_summary(summary)
    ...     monitor.close_period()
    ...     return monitor.best

    Args:
        frame: A row for each sample, in any order.
        models: The columns of losses. Null and NaN mean unscored.
        time: A column of timestamps, dates, ISO 8601 text or seconds since 1970. Without it, all
            rows are one period.
        period: A duration such as "1h" or "1mo". Without it, each distinct time is a period.
        timezone: The zone of calendar periods, and of times that have none.
        weight: A column of weights.
        by: A column of segments. The result is then a dict from each segment to its summaries.
    """
    names, clock = as_names(models), as_clock(period, timezone)
    refuse_counted(clock)
    if clock.timed and time is None:
        raise ValueError(f"periods of {clock.period} need times; name their column with time=")
    columns = Columns([str(name) for name in names], time, weight, by)
    segments = summaries_by_segment(frame, names, columns, clock)
    return segments if by is not None else next(iter(segments.values()), [])


def refuse_counted(clock: Clock) -> None:
    if clock.count:
        raise ValueError(
            f"a cluster's rows have no order to count periods of {clock.count} in; "
            "use a duration such as period='1h', or period=None"
        )


def summaries_by_segment(
    frame: "DataFrame",
    names: tuple[Name, ...],
    columns: Columns,
    clock: Clock,
    *,
    one_period: bool = False,
) -> dict[Any, list[Summary]]:
    rows = with_periods(renamed(frame, columns), clock)
    if one_period:
        rows = rows.withColumn("key", rows["key"].isNull())
    table = aggregate(rows, len(names), weighted=columns.weight is not None).toArrow()
    if table["time"].null_count:
        examples = rows.where("time IS NULL").selectExpr("string(stamp)").head(1)
        raise ValueError(
            f"the column {columns.time!r} has times that are missing, out of range or not in ISO "
            f"8601 form, such as {examples[0][0]!r}; numbers are read as seconds since 1970"
        )
    try:
        for extreme in ("lightest", "heaviest"):
            as_weights(table[extreme].to_numpy(), len(table))
    except ValueError as error:
        raise ValueError(f"in the column {columns.weight!r}, {error}") from None

    table = table.sort_by("time")
    segments: dict[Any, list[Summary]] = {}
    for segment, samples, time, *series in zip(
        *(table[name].to_pylist() for name in ("segment", "samples", "time")),
        *_unpacked(table["series"].combine_chunks().flatten(), len(names)),
        strict=True,
    ):
        newest = None if columns.time is None else as_datetime(time, clock.zone)
        label = segment if segment == segment else math.nan  # a dict finds NaN only by identity
        segments.setdefault(label, []).append(Summary(names, samples, newest, *series))
    return segments


def _unpacked(series: Any, models: int) -> tuple[Any, Any, Any]:
    """For each period: the stats by series, and the unscored and the failed by model."""
    earlier, later = series_pairs(models)
    stats = np.zeros(len(series), STATS)
    for name in STATS.names or ():
        stats[name] = series.field(name).to_numpy()
    unscored, failed = (
        series.field(name).to_numpy().reshape(-1, len(later))[:, earlier == later]
        for name in ("unscored", "failed")
    )
    return stats.reshape(-1, len(later)), unscored, failed

"""Each sample's scale: the error of the seasonal naive forecast over its series' own past."""

import numpy as np
import pyarrow as pa

from .._engine.cautions import Caution
from .._values.checks import Message, flagged
from ._blocks import BLOCK_ROWS, column
from ._database import Spool, spilling_database
from ._tally import Remark, Tally, log_error, quoted

_OF_HISTORY = "SELECT series, time AS due, if(isfinite(loss0), loss0, NULL) AS y FROM history"
_OF_LOG = "SELECT series, {due} AS due, label AS y FROM log"
# Windows may leave out dates. A cutoff with no label marks such a gap, if the dates around it are
# about two steps apart or more; otherwise it merely falls between two dates, as in mid-week.
_CUTOFFS = " UNION ALL SELECT series, made, NULL FROM log"
_ONLY_GAPS = """
    CREATE OR REPLACE TABLE past AS
    WITH dates AS (FROM log SELECT DISTINCT series, made, due), steps AS (
        SELECT *, due - lag(due) OVER (PARTITION BY series, made ORDER BY due) AS step FROM dates
    )
    FROM past WINDOW around AS (PARTITION BY series ORDER BY due)
    QUALIFY y IS NOT NULL OR lead(due) OVER around - lag(due) OVER around
        > 1.8 * (SELECT coalesce(min(step), min(due - made)) FROM steps)
"""
_PAST = """
    CREATE TABLE past AS
    SELECT series, due, min(y) AS y, min(y) < max(y) AS differs FROM ({labels}) GROUP BY ALL
"""
_SCALED = """
    WITH steps AS (
        SELECT series, due, if(
            {whole} OR count(y) OVER (dates ROWS {season} PRECEDING) > {season},
            y - lag(y, {season}) OVER dates,
            NULL
        ) AS step
        FROM past WINDOW dates AS (PARTITION BY series ORDER BY due)
    ), scales AS (
        SELECT series, due AS known, avg(abs(step)) OVER dates AS mase,
            sqrt(avg(step * step) OVER dates) AS rmsse
        FROM steps WINDOW dates AS (PARTITION BY series ORDER BY due)
    )
    SELECT log.*, mase, rmsse
    FROM log ASOF LEFT JOIN scales ON log.series = scales.series AND {made} >= known
    ORDER BY time, place
"""
_DIFFERS = "SELECT series FROM past WHERE differs ORDER BY series LIMIT 1"


def with_scales(log: Spool, history: Spool | None, season: int, tally: Tally) -> Spool:
    """The rows that have a scale, in order. Only labels up to a row's cutoff go into its scale."""
    dated = "made" in log.names
    made, due = ("log.made", "due") if dated else ("log.time - 1", "time")
    labels = _OF_HISTORY if history else _OF_LOG.format(due=due) + _CUTOFFS * dated
    with spilling_database(8 * len(log.names)) as database:
        log.copy_to(database, "log")
        if history:
            history.copy_to(database, "history")
        database.execute(_PAST.format(labels=labels))
        if dated and not history:
            database.execute(_ONLY_GAPS)
        for (series,) in database.sql(_DIFFERS).fetchall():
            raise log_error(
                "the {} has two labels for one date of {}, so its scale is unknown. Series are "
                "told apart by a column 'unique_id', or else by {by=} and {id_columns=}",
                "history" if history else "log",
                f"the series {_named(series)}" if series else "its only series",
            )
        query = _SCALED.format(season=season, made=made, whole=history is not None)
        return _usable(database.sql(query).to_arrow_reader(BLOCK_ROWS), bool(history), tally)


def _named(series: str) -> str:
    return quoted(series.replace("\0", ", "))


def _usable(batches: pa.RecordBatchReader, has_history: bool, tally: Tally) -> Spool:
    """A sample without a scale is left out for every model, and the answer says so."""
    short = Message("too few earlier labels for a scale (pass {history=}, or a shorter {season=})")
    unknown = "too little of its series in the history" if has_history else flagged(short)
    spool, scaled, lacking = Spool(), set[str](), dict[str, None]()
    for rows in batches:
        scales, series, places = (column(rows, name) for name in ("mase", "series", "place"))
        for reason, left in {unknown: np.isnan(scales), "a scale of 0": scales == 0}.items():
            if left.any():
                tally.add(Remark("skipped", reason, int(left.sum()), places[left][0]))
        lacking |= dict.fromkeys(series[~(scales > 0)])
        scaled.update(series[scales > 0])
        spool.add(rows.filter(scales > 0).drop_columns("series"))
    if lost := [series for series in lacking if series not in scaled]:
        said = f"The answer leaves out {len(lost):,} of {len(lost) + len(scaled):,} series, such as"
        said += f" {_named(lost[0])}, whose past is too short or never changes."
        tally.doubts.append(Caution("unscaled", said, of_segments=False))
    if not has_history:
        early = "scales come from the log's earlier labels, of which its first rows have few; "
        tally.note(Message(early + "pass the training data as {history=}"))
    return spool

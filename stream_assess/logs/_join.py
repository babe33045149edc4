"""Labels from a second log, matched to the predictions by id.

Both logs' ids go to DuckDB, which finds the label for each place in the log. The log is then read
as any other, with those labels as one more column.
"""

import contextlib
import functools
import re
from collections.abc import Iterable, Iterator, Sequence

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._engine.cautions import Caution
from .._kernels.layout import NO_TIME
from .._monitors.pace import negligible
from .._values.checks import Message
from .._values.names import counted
from ._blocks import Cells, Choose, Source, column
from ._cells.columns import ColumnRoles, RowMask
from ._cells.conventions import DATE_ORDER, DECIMAL, Convention
from ._cells.names import SampleKeys, as_id, distinct, matches
from ._cells.numbers import as_mask, parse_numbers, unmistakable
from ._cells.times import TimeReader
from ._database import Spool, spilling_database
from ._request import DATES, Request
from ._tally import ROW_BITS, LogError, Remark, Tally, log_error, quoted

_ISO_DATE = r"^\s*\d{4}-\d\d-\d\d([T ]\d\d:|\s*$)"
_RENAMED = Message(" (for a key that is A in the log and B in the labels, pass {on=:A=B})")
_UNLABELLED = {"no id": "no_id", "no label for its id": "no_label"}
_REPEATED = "a repeated id (a column in --on or --by would tell them apart)"

# A label is kept as a number where it is one, since the two logs may spell numbers apart. Rows of
# the log that share an id are one sample if they are also of one part; a null part stands alone.
_TABLES = """
    CREATE TABLE labels (key UHUGEINT, place BIGINT, time BIGINT, number DOUBLE, word VARCHAR);
    CREATE TABLE log (key UHUGEINT, place BIGINT, part VARCHAR)
"""
_DIGESTED = "* REPLACE (md5_number(key) AS key)"  # which is smaller than most ids, and quicker
_JOIN = """
    CREATE TABLE repeated_labels AS
    SELECT place, first(place) OVER (PARTITION BY key ORDER BY time DESC, place DESC) AS newest
    FROM labels WHERE key IN (SELECT key FROM labels GROUP BY key HAVING count(*) > 1)
    QUALIFY place != newest;

    CREATE VIEW newest_labels AS FROM labels ANTI JOIN repeated_labels USING (place);

    CREATE TABLE repeated_rows AS
    SELECT key, part, min(place) AS first
    FROM log WHERE part IS NOT NULL GROUP BY key, part HAVING count(*) > 1;

    CREATE TABLE joined AS
    SELECT log.place, newest_labels.place AS label, number, word, log.key IS NULL AS no_id,
        coalesce(first, log.place) AS sample, newest_labels.place IS NULL AS no_label
    FROM log LEFT JOIN repeated_rows USING (key, part) LEFT JOIN newest_labels USING (key)
    ORDER BY log.place
"""
_BETWEEN = "FROM joined WHERE place BETWEEN ? AND ?"
_UNMATCHED = "matched no prediction"
# For each kind of label that was not used: how many there are, and the place of the first.
_UNUSED = f"""
    SELECT '{_UNMATCHED}' AS kind, count(*), min(place)
    FROM newest_labels ANTI JOIN joined ON newest_labels.place = joined.label
    GROUP BY kind
    UNION ALL
    SELECT
        CASE WHEN (old.number, old.word) IS NOT DISTINCT FROM (new.number, new.word)
            THEN 'repeated an id and its value'
            ELSE 'gave way to a newer one with another value'
        END AS kind,
        count(*), min(old.place)
    FROM repeated_labels JOIN labels old USING (place) JOIN labels new ON new.place = newest
    GROUP BY kind
    ORDER BY kind
"""
_COUNTS = "SELECT count(*), count(*) FILTER (no_label) FROM joined WHERE sample = place"


def request_for_labels(request: Request) -> Request:
    """Of the log's options, those that can hold for a file that is of another kind."""
    shared = ("zone", "decimal", "encoding", "sheet", "missing", "date_order", "skip_bad_rows")
    given = {name: getattr(request, name) for name in shared}
    *on, target = request.label_columns or [str(request.target)]
    given |= {"target": target, "on": tuple(on)} if on else {}  # a history has no target
    return Request(**given, time=request.label_time, unit="", models=(target,))


@contextlib.contextmanager
def with_labels(
    sources: Sequence[Source], theirs: Sequence[Source], request: Request, tally: Tally
) -> Iterator[list[Source]]:
    """The same sources, with the target among their columns."""
    keys, their_tally = SampleKeys(tally), Tally([each.name for each in theirs], tally.lenient)
    log = _Side(sources, request, tally, keys)
    labels = _Side(theirs, request_for_labels(request), their_tally, keys)
    with spilling_database() as database:
        database.execute(_TABLES)
        for rows in labels.labels(classes=request.takes != "numbers"):
            database.from_arrow(rows).project(_DIGESTED).insert_into("labels")
        for rows in log.predictions():
            database.from_arrow(rows).project(_DIGESTED).insert_into("log")
        database.execute(_JOIN)
        if log.example and not database.sql("FROM joined WHERE NOT no_label LIMIT 1").fetchall():
            raise log_error(
                "no id of the log, such as {}, is among those of the labels, such as {}; "
                "check {on=}",
                log.example,
                labels.example,
            )
        tally.asides += their_tally.notes
        [(samples, unlabelled)] = database.sql(_COUNTS).fetchall()
        for kind, count, first in database.sql(_UNUSED).fetchall():
            said = f"{counted(count, 'label')} {kind}"
            tally.note(f"{said}; the first is {their_tally.where(first)}")
            # Spare labels alone may be of other days. Beside unlabelled rows, they may be lost.
            if kind == _UNMATCHED and min(count, unlabelled) > negligible(samples):
                both = f"{said}, and {counted(unlabelled, 'prediction')} no label"
                tally.doubts.append(Caution("unmatched", f"{both}; check their ids."))
        for reason, count in their_tally.skipped.items():
            skipped = f"skipped {counted(count, 'row')} of the labels ({reason})"
            tally.note(f"{skipped}; the first is {their_tally.examples[reason]}")
        merges = bool(database.sql("FROM repeated_rows WHERE key IS NOT NULL LIMIT 1").fetchall())
        read = functools.partial(_read_with_labels, database, str(request.target), merges)
        yield [s._replace(read=functools.partial(read, s, i)) for i, s in enumerate(sources)]


class _Side:
    """One of the two logs, as rows of its table in DuckDB."""

    def __init__(
        self, sources: Sequence[Source], request: Request, tally: Tally, keys: SampleKeys
    ) -> None:
        self._sources, self._request, self._tally, self._keys = sources, request, tally, keys
        self._columns = ColumnRoles(request, tally)
        self.example: str | None = None  # an id, for messages

    def predictions(self) -> Iterator[pa.Table]:
        on, parting = self._request.on, [*self._request.by, *self._request.where]
        times = [self._request.time] if self._request.time else []
        choose = functools.partial(self._choose, [*on, *parting, *times])
        for mask, key in self._blocks(on, choose):
            if matches(target := str(self._request.target), mask.cells.names):
                said = "the labels' {} hides the log's own; if that is a prediction, name it with "
                option = "{value_column=}" if self._request.long else "{models=}"
                self._tally.note(said + option, quoted(target))
            # The label of a date serves every forecast of it, whenever that was made.
            dated = any(name == DATES[1] or _are_dates(as_id(mask.column(name))) for name in on)
            parts = (as_id(mask.column(name)) for name in [*parting, *times * dated])
            part = pc.binary_join_element_wise(pa.repeat("", len(key)), *parts, "\0")
            if self._request.long:  # which has its own way with rows that come twice
                part = pa.nulls(len(key), pa.string())
            key = pc.if_else(mask.kept, key, None)
            yield pa.table({"key": key, "place": mask.places, "part": part})

    def labels(self, *, classes: bool) -> Iterator[pa.Table]:
        target, found = str(self._request.target), False
        needed, columns, time = [*self._request.on, target], self._columns, self._request.time
        needed += [time] if time else []

        def spelled(cells: Cells) -> list[pa.Array]:
            return [] if cells.style == "typed" else [columns.values_in(target, cells)]

        as_text = functools.partial(self._choose, needed)
        log = self._tally, self._sources, as_text
        mark = Convention(DECIMAL, self._request.decimal, *log, spelled)
        order = Convention(
            DATE_ORDER, self._request.date_order, *log, lambda c: [columns.get(time, c)]
        )
        reader = TimeReader(self._request.zone, None, needs_dates=False, name=time or "")
        for mask, key in self._blocks(needed, as_text):
            values = columns.values_in(target, mask.cells)
            mask.decimal = mark.answer(mask.source, mask.cells)
            numbers, is_word = mask.parsed(values, classes=classes)
            if not classes:
                mask.reject(is_word, target, "a number")
            texts, codes = distinct(pc.if_else(is_word, values, None))
            words = pa.array([text or None for text in texts], pa.string()).take(codes)
            mask.skip(np.isnan(numbers) & as_mask(words.is_null()), "no target")
            times = mask.times(time, reader, order)
            if time and len(undated := mask.places[mask.kept & (times == NO_TIME)]):
                reason = f"no {quoted(time)}, whose labels count as the oldest"
                self._tally.add(Remark("odd", reason, len(undated), undated[0]))
            mask.report()
            found |= bool(mask.kept.any())
            numbers = pa.array(numbers, mask=is_word)
            rows = {"key": key, "place": mask.places, "time": times, "number": numbers}
            yield pa.table(rows | {"word": words}).filter(mask.kept)
        if not found:
            raise LogError(f"no row of the labels has both an id and {quoted(target)}")

    def _choose(self, wanted: Sequence[str], names: Sequence[str]) -> dict[int, bool]:
        return {position: False for name in wanted for position in matches(name, names)}

    def _blocks(self, needed: Sequence[str], choose: Choose) -> Iterator[tuple[RowMask, pa.Array]]:
        for index, source in enumerate(self._sources):
            for cells in source.read(choose):
                if cells.whole_header:
                    self._columns.demand(self._request.on, cells.names, source.name, _RENAMED)
                    self._columns.demand(needed, cells.names, source.name)
                if len(cells.rows):
                    mask = RowMask(cells, index, self._columns, self._tally)
                    yield mask, self._key(mask)

    def _key(self, mask: RowMask) -> pa.Array:
        ids = [as_id(mask.column(name)) for name in self._request.on]
        mask.skip(np.any([as_mask(pc.equal(part, "")) for part in ids], axis=0), "no id")
        if self.example is None and mask.kept.any():
            self.example = ", ".join(quoted(part[mask.kept.argmax()]) for part in ids)
        nothing = pa.nulls(len(mask.kept), pa.int8())
        return self._keys.of(list(map(self._with_times_alike, ids)), nothing, nothing, id(self))

    def _with_times_alike(self, ids: pa.Array) -> pa.Array:
        """2025-03-01, 2025-03-01T00:00Z and Parquet's own timestamp are one id."""
        if not _are_dates(ids):
            return ids
        dates = pc.if_else(pc.match_substring_regex(ids, _ISO_DATE), ids, None)
        reader = TimeReader(self._request.zone, None, needs_dates=False)
        micros, _, _ = reader.read(dates, lambda cells: parse_numbers(cells, "."), lambda: "ymd")
        return pc.if_else(micros == NO_TIME, ids, pa.array(micros).cast(pa.string()))


def _are_dates(ids: pa.Array) -> bool:
    return any(re.match(_ISO_DATE, text) for text in ids[:100].to_pylist())


def _read_with_labels(
    database: duckdb.DuckDBPyConnection,
    target: str,
    merges: bool,
    source: Source,
    index: int,
    choose: Choose,
) -> Iterator[Cells]:
    for cells in source.read(choose):
        places = cells.rows + (index << ROW_BITS)
        ends = places[[0, -1]].tolist() if len(places) else [0, -1]
        found = database.sql(_BETWEEN, params=ends).to_arrow_table()
        if len(found) != len(places):  # rows that were written since the ids were read
            found = found.take(pc.index_in(places, found["place"].combine_chunks()))
        labels, words = found["number"].combine_chunks(), found["word"].combine_chunks()
        if words.null_count < len(words):
            labels = pc.coalesce(words, unmistakable(labels))
        [at, *_] = *matches(target, cells.names), len(cells.names)  # it hides any of the log's own
        yield cells._replace(
            names=[*cells.names, target][: max(at + 1, len(cells.names))],
            columns={**cells.columns, at: labels},
            unlabelled={reason: as_mask(found[name]) for reason, name in _UNLABELLED.items()},
            samples=found["sample"].fill_null(-1).to_numpy() if merges else None,
        )


def merged_by_id(batches: Iterable[pa.RecordBatch], tally: Tally) -> Iterator[pa.RecordBatch]:
    """One row for each `sample`, if the rows have that column. Others pass as they are."""
    spool, rest = Spool(), None
    for rows in batches:
        if "sample" in rows.schema.names:
            spool.add(rows)
        else:
            yield rows
    for rows in spool.sorted_by(["sample", "place"]):
        rows = pa.concat_batches([*([rest] if rest else []), rows])
        samples = column(rows, "sample")
        cut = samples.searchsorted(samples[-1])  # the last sample may have more rows to come
        if cut:
            yield _merged(rows[:cut], tally).drop_columns("sample")
        rest = _merged(rows[cut:], tally)
    if rest:
        yield rest.drop_columns("sample")


def _merged(rows: pa.RecordBatch, tally: Tally) -> pa.RecordBatch:
    """Each sample's first row, with each model's first value. Rows that add none are repeats."""
    starts = np.flatnonzero(np.diff(column(rows, "sample"), prepend=-1))
    merged, used = rows.take(starts), np.zeros(len(rows) + 1, bool)
    used[starts] = used[-1] = True  # past the last row is where a model with no value finds NaN
    for index, name in enumerate(rows.schema.names):
        if name.startswith("loss"):
            values = column(rows, name)
            places = np.where(np.isnan(values), len(rows), np.arange(len(rows)))
            used[firsts := np.minimum.reduceat(places, starts)] = True
            merged = merged.set_column(index, name, pa.array(np.append(values, np.nan)[firsts]))
    if len(repeats := column(rows, "place")[~used[:-1]]):
        tally.add(Remark("skipped", _REPEATED, len(repeats), repeats.min()))
    return merged

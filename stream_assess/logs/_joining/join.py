"""The join itself. DuckDB matches the keys, on disk, and the log is then read with its labels."""

import concurrent.futures
import contextlib
import functools
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from ..._values.words import counted, folded
from .. import _database
from .._blocks import Cells, Choose, Source
from .._cells.labels import matches
from .._cells.numbers import as_mask, unmistakable
from .._request import Request
from .._samples.ids import SampleKeys
from .._tally import ROW_BITS, LogError, Tally, as_log_error, quoted
from .keyed import Side, request_for_labels

_TABLES = """
CREATE TABLE predictions (place BIGINT, key UHUGEINT, shape UINTEGER, part VARCHAR);
CREATE TABLE labels (place BIGINT, key UHUGEINT, number DOUBLE, text VARCHAR);
"""
_JOIN = """
CREATE TABLE joined AS
SELECT p.place, p.key IS NULL AS nameless, l.place AS label, number, text
FROM predictions p FULL JOIN labels l ON p.key = l.key ORDER BY p.place
"""
_REPEATED = "a repeated id (a column in --on or --by would tell them apart)"


@contextlib.contextmanager
def with_labels(
    sources: Sequence[Source], labels: Sequence[Source], request: Request, tally: Tally, spill: str
) -> Iterator[list[Source]]:
    """The same sources, with the target among their columns."""
    keys, theirs = SampleKeys(tally), Tally([each.name for each in labels], tally.lenient)
    label_side = Side(labels, request_for_labels(request), theirs, keys)
    log_side = Side(sources, request, tally, keys)
    with (
        as_log_error(f"cannot match labels in {tempfile.gettempdir()}", duckdb.Error),
        _database.connect(threads=_database.THREADS, spill_to=spill) as database,
    ):
        database.execute(_TABLES)
        if not _fill(database, "labels", label_side.labels(of_classes=request.takes != "numbers")):
            raise LogError(f"no row of the labels has both an id and {quoted(request.target)}")
        predictions = _fill(database, "predictions", log_side.predictions())
        _keep_first_labels(database, theirs)
        # A long log has a row for each model, and its own way with rows that come twice.
        if not request.long and _find_repeats(database, "predictions", "key, shape, part"):
            database.execute("DELETE FROM predictions WHERE place IN (SELECT place FROM repeats)")
        database.execute(_JOIN)
        if not _one(database, "SELECT count(place + label) FROM joined")[0] and predictions:
            raise LogError(
                f"no id of the log, such as {log_side.example or 'an empty one'}, is among those "
                f"of the labels, such as {label_side.example}; check --on"
            )
        _note_unused(database, theirs, tally)
        read = functools.partial(_read_with_labels, database, request)
        yield [s._replace(read=functools.partial(read, s, i)) for i, s in enumerate(sources)]


def _one(database: duckdb.DuckDBPyConnection, query: str) -> Any:
    return database.sql(query).fetchall()[0]


def _fill(
    database: duckdb.DuckDBPyConnection, table: str, batches: Iterable[pa.RecordBatch]
) -> int:
    """A digest stands for each key, as it joins twice as fast. The next block is read meanwhile."""

    def insert(batch: pa.RecordBatch) -> None:
        database.from_arrow(batch).project("* REPLACE (md5_number(key) AS key)").insert_into(table)

    rows, earlier = 0, None
    with concurrent.futures.ThreadPoolExecutor(1) as worker:
        for batch in batches:
            if earlier:
                earlier.result()
            rows, earlier = rows + len(batch), worker.submit(insert, batch)
        if earlier:
            earlier.result()
    return rows


def _find_repeats(database: duckdb.DuckDBPyConnection, table: str, identity: str) -> bool:
    """Put each row but the first of its kind in the table `repeats`, with that first's place."""
    twice = f"SELECT key FROM {table} WHERE key NOT NULL GROUP BY key HAVING count(*) > 1"
    database.execute(
        f"""CREATE OR REPLACE TABLE repeats AS
        SELECT *, min(place) OVER (PARTITION BY {identity}) AS first FROM {table}
        WHERE key IN ({twice}) QUALIFY place > first"""
    )
    return bool(_one(database, "SELECT count(*) FROM repeats")[0])


def _keep_first_labels(database: duckdb.DuckDBPyConnection, tally: Tally) -> None:
    if not _find_repeats(database, "labels", "key"):
        return
    rows, first, others, first_other = _one(
        database,
        """SELECT count(*), min(place), count_if(differs), min(place) FILTER (differs) FROM (
            SELECT r.place, (r.number, r.text) IS DISTINCT FROM (l.number, l.text) AS differs
            FROM repeats r JOIN labels l ON r.first = l.place
        )""",
    )
    note = f"{counted(rows, 'label')} repeated an id, whose first label stands"
    if others:
        note += f"; {others:,} had another value, the first at {tally.where(first_other)}"
    tally.note(note if others else f"{note}; the first repeat is {tally.where(first)}")
    database.execute("DELETE FROM labels WHERE place IN (SELECT place FROM repeats)")


def _note_unused(database: duckdb.DuckDBPyConnection, theirs: Tally, tally: Tally) -> None:
    rows, first = _one(database, "SELECT count(*), min(label) FROM joined WHERE place IS NULL")
    if rows:
        theirs.note(
            f"{counted(rows, 'label')} matched no prediction; the first is {theirs.where(first)}"
        )
    for reason, count in theirs.skipped.items():
        example = theirs.examples[reason]
        theirs.note(f"skipped {counted(count, 'row')} of the labels ({reason}); first {example}")
    tally.asides += theirs.notes


def _read_with_labels(
    database: duckdb.DuckDBPyConnection,
    request: Request,
    source: Source,
    index: int,
    choose: Choose,
) -> Iterator[Cells]:
    target = str(request.target)
    spare = [
        name for name in request.on if list(map(folded, request.roles)).count(folded(name)) < 2
    ]

    def without_ids(names: Sequence[str]) -> dict[int, bool]:
        read_already = {at for name in spare for at in matches(name, names)}
        return {at: plain for at, plain in choose(names).items() if at not in read_already}

    for cells in source.read(without_ids):
        places = cells.rows + (index << ROW_BITS)
        span = f"BETWEEN {places.min(initial=2**62)} AND {places.max(initial=0)}"
        found = database.sql(f"FROM joined WHERE place {span}").to_arrow_table()
        order = pc.index_in(places, found["place"])
        place, nameless, label, labels, text = (
            c.combine_chunks().take(order) for c in found.columns
        )
        if text.null_count < len(text):
            labels = pc.coalesce(text, unmistakable(labels))
        [at, *_] = *matches(target, cells.names), len(cells.names)  # it hides any of the log's own
        yield cells._replace(
            names=[*cells.names, target][: max(at + 1, len(cells.names))],
            columns={**cells.columns, at: labels},
            unlabelled={
                _REPEATED: as_mask(place.is_null()),
                "no id": as_mask(nameless),
                "no label for its id": as_mask(label.is_null()),
            },
        )

"""Finding the column by which a log's traffic was split, such as its users."""

import collections
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._engine.extras import NO_UNIT, bucket_of
from .._kernels.layout import Floats
from .._values.checks import Message
from .._values.names import folded
from ._cells.columns import PEOPLE, ColumnRoles, RowMask, bookkeeping, words_of
from ._cells.names import as_id, unpadded
from ._cells.numbers import factorised, means_missing, parse_numbers, sample_of
from ._cells.times import is_time
from ._request import Request
from ._tally import Tally, quoted

SPLIT = 1.2  # the most models that the mean sample of split traffic has
_FOLLOWED = 10_000  # values of each column
_MANY = 10  # repeated values for each model
_STRAYS = 0.1  # values that may meet several models, as a share of those that would by chance
_REPEATS = 0.1  # the least share of rows that repeat a value; fewer are retries
_ENOUGH = 200  # rows or values, to give up on
_LONGEST = 100  # characters
_OF_REQUESTS = re.compile(r"\b(req|request|trace|span|event)(id)?\b")
_NUMBERED_TIME = re.compile(r"1\d{9}(\d{3})*|20\d\d[01]\d[0-3]\d(\d\d)*|\d\d?(:\d\d)+")


def unit_buckets(column: pa.Array) -> Floats:
    texts, codes = factorised(unpadded(as_id(column)))
    return np.array([NO_UNIT if means_missing(t) else bucket_of(t) for t in texts], float)[codes]


def _may_be_unit(name: str, texts: list[str]) -> bool:
    """Whether these look like ids, and not like measurements, times or prose."""
    numbers, others = parse_numbers(pa.array(texts, pa.string()), ",", or_point=True)
    measured = (np.nan_to_num(numbers) % 1).any() and not others.any()
    if measured or _OF_REQUESTS.search(words_of(name)) or any(len(t) > _LONGEST for t in texts):
        return False
    if kind := bookkeeping(name, np.array([2.0**20]), [name], predictions=False):  # by name alone
        return kind == "an id"
    return 2 * sum(bool(_NUMBERED_TIME.fullmatch(t) or is_time(t)) for t in texts) <= len(texts)


def _followed(before: pa.Table | None, ids: pa.Array, arms: np.ndarray) -> pa.Table:
    """For a column's first values, the rows that each has had with each model."""
    new = pa.table({"id": ids, "arm": arms, "rows": np.ones(len(ids))}).filter(pc.field("id") != "")
    table = pa.concat_tables([before, new]) if before else new
    table = table.filter(pc.is_in(table["id"], table["id"].unique()[:_FOLLOWED]))
    sums = table.group_by(["id", "arm"], use_threads=False).aggregate([("rows", "sum")])
    return sums.rename_columns(table.column_names)


def _stays(visits: pa.Table, shares: Floats) -> bool | None:
    """Whether many repeated values each keep to one model. None while it cannot be told."""
    by_id = visits.group_by("id").aggregate([("rows", "sum"), ("arm", "count")])
    rows, strays = by_id["rows_sum"].to_numpy(), (by_id["arm_count"].to_numpy() > 1).sum()
    repeated = rows[rows > 1]
    by_chance = len(repeated) - sum((share**repeated).sum() for share in shares)
    if strays > _STRAYS * by_chance:
        return False if strays >= _ENOUGH else None
    many = len(repeated) >= _MANY * len(shares) and by_chance >= _MANY
    return True if many and (repeated - 1).sum() >= _REPEATS * rows.sum() else None


class UnitFinder:
    """Is shown a log block by block, with the columns that it chooses."""

    def __init__(self, request: Request) -> None:
        self._request, self.hopeless = request, request.scores_quantiles
        self._columns = ColumnRoles(request, Tally([""], lenient=True))
        self._visits: dict[str, pa.Table] = {}
        self._served, self._samples = collections.Counter[int](), 0  # values by model; samples
        self._arms: dict[str, int] = {}
        fair = {*map(folded, (*request.by, *request.id_columns, *request.on))}
        self._excluded = {"", *request.header_names - fair}
        self.units: list[str] = []  # so far, the likeliest first

    def choose(self, names: Sequence[str]) -> dict[int, bool]:
        others = {at: False for at, name in enumerate(names) if folded(name) not in self._excluded}
        return others | self._columns.choose(names, plain_numbers=False)

    def see(self, mask: RowMask) -> None:
        cells, ids = mask.cells, {}
        self._columns.inspect(cells._replace(whole_header=False), 0)  # the scorer checks that
        for at, column in cells.columns.items():
            name, texts = cells.names[at], sample_of(column)
            # A wide log's ids may pass for a model, but they are many, and leave no holes.
            like_ids = not self._request.long and len(set(texts)) > _MANY
            if cells.names.count(name) > 1 or not _may_be_unit(name, texts):
                self._excluded.add(folded(name))
            elif folded(name) not in self._excluded and (
                name not in self._columns.values
                or (like_ids and self._filled(name, mask).mean() > 1 - _STRAYS)
            ):
                ids[name] = as_id(column)
        rows, arms = self._served_in(mask, [n for n in self._columns.values if n not in ids])
        self._served.update(arms.tolist())
        self.hopeless = self._served.total() > max(_ENOUGH, SPLIT * self._samples)
        for name in () if self.hopeless else ids:
            self._visits[name] = _followed(self._visits.get(name), ids[name].take(rows), arms)
        shares = np.array(list(self._served.values())) / (self._served.total() or 1)
        stay = {name: _stays(visits, shares) for name, visits in self._visits.items()}
        self._excluded |= {folded(name) for name in stay if stay[name] is False}
        self.units = [name for name in stay if stay[name] and not self.hopeless]
        # One that is named for people, and then the coarsest: users, not sessions.
        self.units.sort(key=lambda n: (not re.search(PEOPLE, words_of(n)), len(self._visits[n]), n))

    def _filled(self, name: str, mask: RowMask) -> np.ndarray:
        numbers, others = mask.parsed(self._columns.values_in(name, mask.cells))
        return np.asarray(others | ~np.isnan(numbers))

    def _served_in(self, mask: RowMask, names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """The row of each value, and the number of its model."""
        request, rows = self._request, np.flatnonzero(mask.kept)
        if request.long:
            names, codes = factorised(as_id(mask.column(request.model_column)).take(rows))
            time = request.time if request.samples_share_time else None
            parts = (as_id(mask.column(name)) for name in (time, *request.by, *request.id_columns))
            self._samples += len(pc.binary_join_element_wise(*parts, "\0").take(rows).unique())
        else:
            self._samples += len(rows)
            filled = [self._filled(name, mask) & mask.kept for name in names]
            codes, rows = np.atleast_2d(filled).nonzero()
        numbers = [self._arms.setdefault(name, len(self._arms)) for name in names]
        return rows, np.array(numbers, int)[codes]


def unit_note(name: str) -> str:
    return Message(
        "took {} for the unit, since its values repeat and each stays with one model, so the "
        "samples of one do not count as independent; pass another {unit=}, or {unit=:none}",
        quoted(name),
    )

"""Finding the column by which a log's traffic was split, such as its users."""

import collections
import re
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._engine.extras import NO_UNIT, bucket_of
from .._kernels.layout import Floats
from .._values.checks import Message
from .._values.names import folded
from ._cells.columns import PEOPLE, ColumnRoles, RowMask, bookkeeping, words_of
from ._cells.names import as_id, unpadded
from ._cells.numbers import as_mask, factorised, means_missing, parse_numbers, sample_of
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
_TIME = re.compile(
    r"\b\d\d?:\d\d\b|^\d{1,4}([-/. ])(\d\d?|[^\W\d]{3,9})\1\d{1,4}(T|$)|^\w+ \d\d?, \d{4}"
    r"|^1\d{9}(\d{3})*$|^20\d\d[01]\d[0-3]\d(\d\d)*$"
)


def unit_buckets(column: pa.Array) -> Floats:
    texts, codes = factorised(unpadded(as_id(column)))
    return np.array([NO_UNIT if means_missing(t) else bucket_of(t) for t in texts], float)[codes]


def _may_be_unit(name: str, texts: list[str]) -> bool:
    """Whether these look like ids, and not like measurements, times or prose."""
    numbers, others = parse_numbers(pa.array(texts, pa.string()), ",", or_point=True)
    numbers, words = numbers[np.isfinite(numbers)], words_of(name)
    if (numbers % 1).any() and not others.any():
        return False
    if _OF_REQUESTS.search(words) or max(map(len, texts), default=0) > _LONGEST:
        return False
    if kind := bookkeeping(name, np.zeros(1), [name], predictions=False):
        return kind == "an id"
    return 2 * sum(bool(_TIME.search(text)) for text in texts) <= len(texts)


class _Visits:
    """How often each of a column's first values has come, and with which models."""

    def __init__(self) -> None:
        self.values = pa.array([], pa.string())
        self._rows, self._last = np.zeros((2, _FOLLOWED), np.int64)
        self._first = np.full(_FOLLOWED, 2**31)

    def add(self, ids: pa.Array, first: np.ndarray, last: np.ndarray) -> None:
        self.values = pa.concat_arrays([self.values, ids.drop_null()]).unique()[:_FOLLOWED]
        found = pc.index_in(ids, self.values)
        at, known = found.drop_null().to_numpy(), as_mask(found.is_valid())
        np.add.at(self._rows, at, 1)
        np.minimum.at(self._first, at, first[known])
        np.maximum.at(self._last, at, last[known])

    def stay(self, shares: Floats) -> bool | None:
        """Whether many repeated values each keep to one model. None while it cannot be told."""
        repeated = self._rows[self._rows > 1]
        by_chance = len(repeated) - sum((share**repeated).sum() for share in shares)
        strays = np.count_nonzero(self._first < self._last)
        if strays > _STRAYS * by_chance:
            return False if strays >= _ENOUGH else None
        many = len(repeated) >= _MANY * len(shares) and by_chance >= _MANY
        return True if many and (repeated - 1).sum() >= _REPEATS * self._rows.sum() else None


class UnitFinder:
    """Is shown a log block by block, with the columns that it chooses."""

    def __init__(self, request: Request) -> None:
        self._request, self.hopeless = request, request.scores_quantiles
        self._columns = ColumnRoles(request, Tally([""], lenient=True))
        self._visits = collections.defaultdict[str, _Visits](_Visits)
        self._arms: dict[str, int] = {}
        self._served = collections.Counter[int]()  # rows, by arm
        self._samples = self._values = 0
        fair = {*map(folded, (*request.by, *request.id_columns, *request.on))}
        self._excluded = set(request.header_names - fair)

    def choose(self, names: Sequence[str]) -> dict[int, bool]:
        others = {at: False for at, name in enumerate(names) if self._is_open(name, names)}
        return others | self._columns.choose(names, plain_numbers=False)

    def _is_open(self, name: str, names: Sequence[str]) -> bool:
        return bool(name) and names.count(name) == 1 and folded(name) not in self._excluded

    def see(self, mask: RowMask) -> None:
        request, cells, ids = self._request, mask.cells, {}
        self._columns.inspect(cells._replace(whole_header=False), 0)  # the scorer checks that
        for at, column in cells.columns.items():
            if self._is_open(name := cells.names[at], cells.names):
                texts, is_value = sample_of(column), name in self._columns.values
                # A wide log's ids may pass for a model, but they are many, and leave no holes.
                like_ids = not request.long and len(set(texts)) > _MANY
                if not _may_be_unit(name, texts):
                    self._excluded.add(folded(name))
                elif not is_value or (like_ids and self._filled(name, mask).mean() > 1 - _STRAYS):
                    ids[name] = as_id(column)
        first, last = self._models_of(mask, [n for n in self._columns.values if n not in ids])
        kept = mask.kept & (last >= 0)
        self._served.update(first[kept].tolist())
        for name, column in ids.items():
            column = pc.if_else(pc.equal(column, ""), None, column).filter(kept)
            self._visits[name].add(column, first[kept], last[kept])
        self.hopeless = self._values > max(_ENOUGH, SPLIT * self._samples)
        self._excluded |= {folded(name) for name, stay in self._verdicts().items() if stay is False}

    def _filled(self, name: str, mask: RowMask) -> np.ndarray:
        numbers, others = mask.parsed(self._columns.values_in(name, mask.cells))
        return np.asarray(others | ~np.isnan(numbers))

    def _models_of(self, mask: RowMask, values: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and highest number of each row's models; -1 is the highest of none."""
        request, arms = self._request, self._arms
        if request.long:
            texts, codes = factorised(as_id(mask.column(request.model_column)))
            own = np.array([arms.setdefault(text, len(arms)) for text in texts], int)[codes]
            time = request.time if request.samples_share_time else None
            parts = (as_id(mask.column(name)) for name in (time, *request.by, *request.id_columns))
            self._samples += len(pc.binary_join_element_wise(*parts, "\0").unique())
            self._values += len(own)
            return own, own
        first, last = np.full((2, len(mask.kept)), [[2**31], [-1]])
        for name in values:
            filled, arm = self._filled(name, mask), arms.setdefault(name, len(arms))
            first[filled], last[filled] = first[filled].clip(max=arm), last[filled].clip(min=arm)
            self._values += int(filled.sum())
        self._samples += len(last)
        return first, last

    def _verdicts(self) -> dict[str, bool | None]:
        shares = np.array(list(self._served.values())) / (self._served.total() or 1)
        return {name: visits.stay(shares) for name, visits in self._visits.items()}

    def found(self, models: Collection[str] = ()) -> str | None:
        """Of several, one that is named for people, and then the coarsest: users, not sessions."""
        stay = [n for n, stays in self._verdicts().items() if stays and n not in models]
        stay.sort(
            key=lambda n: (not re.search(PEOPLE, words_of(n)), len(self._visits[n].values), n)
        )
        return stay[0] if stay and not self.hopeless else None


def unit_note(name: str) -> str:
    return Message(
        "took {} for the unit, since its values repeat and each stays with one model, so the "
        "samples of one do not count as independent; pass another {unit=}, or {unit=:none}",
        quoted(name),
    )

"""Each side of a join, as rows of whole numbers."""

import re
import zlib
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ..._kernels.layout import NO_TIME, Floats, Integers
from ..._scoring.scorer import Takes
from .._blocks import Choose, Source
from .._cells.labels import Codebook, distinct
from .._cells.moments import TimeReader
from .._cells.numbers import as_mask, parse_numbers, unmistakable
from .._cells.roles import ColumnRoles
from .._cells.spelling import DECIMAL, Convention
from .._request import Request
from .._samples.digests import digests
from .._samples.ids import SampleKeys, as_id
from .._samples.sieve import Sieve
from .._tally import LogError, Tally, quoted

# A row's columns: two digests of its id, where it is, and a label's bits or a prediction's part.
KEY, CHECK, PLACE, VALUE = range(4)
_CLASS_STEP = 2.0**60  # a class that is no number is kept as a multiple of this
_MOST_CLASSES = 100_000
_ISO_DATE = r"^\s*\d{4}-\d\d-\d\d([T ]\d\d:|\s*$)"


def request_for_labels(request: Request) -> Request:
    """Of the log's options, those that can hold for a file that is of another kind."""
    shared = ("target", "on", "zone", "decimal", "encoding", "sheet", "missing", "skip_bad_rows")
    given = {name: getattr(request, name) for name in shared}
    return Request(**given, models=(str(request.target),))


class _Side:
    """Reads some columns of some sources, and gives each row its key."""

    def __init__(
        self, sources: Sequence[Source], request: Request, tally: Tally, keys: SampleKeys
    ) -> None:
        self._sources, self._request, self._tally, self._keys = sources, request, tally, keys
        self._columns = ColumnRoles(request, tally)
        self.example: str | None = None  # an id, for messages

    def _choosing(self, wanted: Sequence[str]) -> Choose:
        def choose(names: Sequence[str]) -> dict[int, bool]:
            found = (self._columns.position(name, names) for name in wanted)
            return {position: False for position in found if position is not None}

        return choose

    def _blocks(self, needed: Sequence[str], choose: Choose) -> Iterator[tuple[Sieve, pa.Array]]:
        seen: dict[str, None] = {}
        for index, source in enumerate(self._sources):
            for cells in source.read(choose):
                seen |= dict.fromkeys(cells.names)
                if cells.whole_header:
                    self._columns.demand(needed, cells.names, source.name)
                if len(cells.rows):
                    sieve = Sieve(cells, index, self._columns, self._tally)
                    yield sieve, self._key(sieve)
        if seen:
            self._columns.demand(needed, list(seen), self._sources[0].name)

    def _key(self, sieve: Sieve) -> pa.Array:
        ids = [as_id(sieve.column(name)) for name in self._request.on]
        sieve.skip(np.any([as_mask(pc.equal(part, "")) for part in ids], axis=0), "no id")
        if self.example is None and sieve.kept.any():
            self.example = ", ".join(quoted(part[sieve.kept.argmax()]) for part in ids)
        nothing = pa.nulls(len(sieve.kept), pa.int8())
        return self._keys.of(list(map(self._with_times_alike, ids)), nothing, nothing, id(self))

    def _with_times_alike(self, ids: pa.Array) -> pa.Array:
        """2025-03-01, 2025-03-01T00:00Z and Parquet's own timestamp are one id."""
        if not any(re.match(_ISO_DATE, text) for text in ids[:100].to_pylist()):
            return ids
        dates = pc.if_else(pc.match_substring_regex(ids, _ISO_DATE), ids, None)
        reader = TimeReader(self._request.zone, None, needs_dates=False)
        micros, _, _ = reader.read(dates, lambda cells: parse_numbers(cells, "."), lambda: "ymd")
        return pc.if_else(micros == NO_TIME, ids, pa.array(micros).cast(pa.string()))


def _table(key: pa.Array, sieve: Sieve, values: Integers) -> Integers:
    rows = np.column_stack([*digests(key), sieve.places, values])
    return rows if sieve.kept.all() else rows[sieve.kept]


class LogSide(_Side):
    def rows(self) -> Iterator[tuple[Integers, Integers, Integers]]:
        """For each block: all places, those without an id, and the rows of the others.

        Rows with one id are repeats only if they are also of one part of the log.
        """
        on, parting = self._request.on, [*self._request.by, *self._request.where]
        for sieve, key in self._blocks(on, self._choosing([*on, *parting])):
            cells = sieve.cells
            header = str(sorted(cells.names)) if cells.whole_header else ""  # other models' files
            part = np.full(len(key), zlib.crc32(header.encode()))
            for name in parting:
                part = part * 31 + digests(as_id(sieve.column(name)))[0]
            yield sieve.places, sieve.places[~sieve.kept], _table(key, sieve, part)


class LabelSide(_Side):
    """A label is kept as a number where it is one, since the two logs may spell numbers apart."""

    def __init__(
        self,
        sources: Sequence[Source],
        request: Request,
        tally: Tally,
        keys: SampleKeys,
        takes: Takes,
    ) -> None:
        super().__init__(sources, request, tally, keys)
        self._classes = None if takes == "numbers" else Codebook("classes", _MOST_CLASSES)

    def rows(self) -> Iterator[Integers]:
        target, found = str(self._request.target), False
        as_text = self._choosing(needed := [*self._request.on, target])

        def ahead(source: int) -> Iterator[list[pa.Array]]:
            return ([self._columns.get(target, c)] for c in self._sources[source].read(as_text))

        mark = Convention(DECIMAL, self._request.decimal, self._tally, ahead)
        for sieve, key in self._blocks(needed, as_text):
            cells = sieve.cells
            column, typed = self._columns.values_in(target, cells), cells.style == "typed"
            sieve.decimal = mark.answer(sieve.source, cells, [] if typed else [column])
            numbers, words = sieve.parsed(column, classes=self._classes is not None)
            if self._classes:
                numbers = _with_classes(numbers, words, column, self._classes)
            else:
                sieve.reject(words, target, "a number")
            sieve.skip(np.isnan(numbers), "no target")
            sieve.report()
            found |= bool(sieve.kept.any())
            yield _table(key, sieve, numbers.view(np.int64))
        if not found:
            raise LogError(f"no row of the labels has both an id and {quoted(target)}")

    def as_cells(self, bits: Integers, missing: NDArray[np.bool_]) -> pa.Array:
        numbers = np.ascontiguousarray(bits).view(np.float64)
        cells = pa.array(numbers, mask=missing)
        if not (self._classes and (words := np.isfinite(numbers) & (numbers >= _CLASS_STEP)).any()):
            return cells
        codes = np.where(words, numbers / _CLASS_STEP - 1, 0).astype(np.int64)
        texts = pa.array(self._classes.labels).take(pa.array(codes, mask=missing | ~words))
        return pc.coalesce(texts, unmistakable(cells))


def _with_classes(
    numbers: Floats, words: NDArray[np.bool_], column: pa.Array, classes: Codebook
) -> Floats:
    """With the codes of its classes where a column has `words`."""
    texts, codes = distinct(column.filter(words))
    coded = np.where(list(map(bool, texts)), (classes.encode(texts) + 1) * _CLASS_STEP, np.nan)
    numbers = numbers.copy()
    numbers[words] = coded[codes]
    return numbers

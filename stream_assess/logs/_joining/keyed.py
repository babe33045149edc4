"""Each side of a join, as rows of a place and a key."""

import re
import zlib
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._kernels.layout import NO_TIME
from ..._values.words import printable
from .._blocks import Cells, Choose, Source
from .._cells.labels import distinct, suggestions
from .._cells.moments import TimeReader
from .._cells.numbers import as_mask, is_text, parse_numbers
from .._cells.roles import ColumnRoles
from .._cells.spelling import DECIMAL, Convention
from .._request import Request
from .._samples.ids import SampleKeys, as_id
from .._samples.sieve import Sieve
from .._tally import LogError, Tally, quoted

_ISO_DATE = r"^\s*\d{4}-\d\d-\d\d([T ]\d\d:|\s*$)"


def request_for_labels(request: Request) -> Request:
    """Of the log's options, those that can hold for a file that is of another kind."""
    shared = ("target", "on", "zone", "decimal", "encoding", "sheet", "missing", "skip_bad_rows")
    given = {name: getattr(request, name) for name in shared}
    return Request(**given, models=(str(request.target),))


class Side:
    """Reads some columns of some sources, and gives each row its key."""

    def __init__(
        self, sources: Sequence[Source], request: Request, tally: Tally, keys: SampleKeys
    ) -> None:
        self._sources, self._request, self.tally, self._keys = sources, request, tally, keys
        self._columns = ColumnRoles(request, tally)
        self.example: str | None = None  # an id, for messages

    def _choosing(self, wanted: Sequence[str], numbers: str | None = None) -> Choose:
        def choose(names: Sequence[str]) -> dict[int, bool]:
            found = {self._columns.position(name, names): name == numbers for name in wanted}
            return {position: plain for position, plain in found.items() if position is not None}

        return choose

    def _blocks(
        self, needed: Sequence[str], choose: Choose
    ) -> Iterator[tuple[int, Cells, Sieve, pa.Array]]:
        seen: dict[str, None] = {}
        for index, source in enumerate(self._sources):
            for cells in source.read(choose):
                seen |= dict.fromkeys(cells.names)
                if cells.whole_header:
                    self._demand(needed, cells.names, source.name)
                if len(cells.rows):
                    yield index, cells, (sieve := Sieve(cells, index)), self._key(cells, sieve)
        if seen:
            self._demand(needed, list(seen), self._sources[0].name)

    def _demand(self, needed: Sequence[str], names: Sequence[str], file: str) -> None:
        for name in needed:
            if self._columns.position(name, names) is None:
                raise LogError(
                    f"{printable(file)} has no column {quoted(name)}; {suggestions(name, names)}"
                )

    def _key(self, cells: Cells, sieve: Sieve) -> pa.Array:
        columns = [self._columns.get(name, cells) for name in self._request.on]
        ids = [as_id(column) for column in columns]
        sieve.skip(np.any([as_mask(pc.equal(part, "")) for part in ids], axis=0), "no id")
        if self.example is None and sieve.kept.any():
            self.example = ", ".join(quoted(part[sieve.kept.argmax()]) for part in ids)
        nothing = pa.nulls(len(cells.rows), pa.int8())
        return self._keys.of(list(map(self._with_times_alike, ids)), nothing, nothing, id(self))

    def _with_times_alike(self, ids: pa.Array) -> pa.Array:
        """2025-03-01, 2025-03-01T00:00Z and Parquet's own timestamp are one id."""
        if not any(re.match(_ISO_DATE, text) for text in ids[:100].to_pylist()):
            return ids
        dates = pc.if_else(pc.match_substring_regex(ids, _ISO_DATE), ids, None)
        reader = TimeReader(self._request.zone, None, False, "")
        micros, _, _ = reader.read(dates, lambda cells: parse_numbers(cells, "."), lambda: "ymd")
        return pc.if_else(micros == NO_TIME, ids, pa.array(micros).cast(pa.string()))

    def predictions(self) -> Iterator[pa.RecordBatch]:
        """Rows with one key are repeats if they also have one `part`."""
        request = self._request
        parting = [*request.by, *request.where]
        for _, cells, sieve, key in self._blocks(
            request.on, self._choosing([*request.on, *parting])
        ):
            rows = {"place": sieve.places, "key": pc.if_else(sieve.kept, key, None)}
            texts = [as_id(self._columns.get(name, cells)) for name in parting]
            # Files with other columns are of other models.
            header = str(sorted(cells.names)) if cells.whole_header else ""
            rows["shape"] = np.full(len(key), zlib.crc32(header.encode()), np.uint32)
            rows["part"] = pc.binary_join_element_wise(pa.repeat("", len(key)), *texts, "\0")
            yield pa.record_batch(rows)

    def labels(self, *, of_classes: bool) -> Iterator[pa.RecordBatch]:
        """A label is a `number` where it can be, since the two logs may spell numbers apart."""
        target = str(self._request.target)
        needed = [*self._request.on, target]
        as_text = self._choosing(needed)

        def ahead(source: int) -> Iterator[list[pa.Array]]:
            return ([self._columns.get(target, c)] for c in self._sources[source].read(as_text))

        mark = Convention(DECIMAL, self._request.decimal, self.tally, ahead)
        for source, cells, sieve, key in self._blocks(needed, as_text):
            column = self._columns.values_in(target, cells)
            decimal = mark.answer(source, cells, [column] * (cells.style != "typed"))
            numbers, others = parse_numbers(column, decimal, or_point=cells.style == "typed")
            texts = pa.nulls(len(key), pa.string())
            if of_classes:  # a float would merge long ids, and a class may be called None
                others |= np.isfinite(numbers) & (np.abs(numbers) >= 2**53)
                others |= np.isnan(numbers) & is_text(column)
                if others.any():
                    spelt, codes = distinct(column)
                    others &= np.array(list(map(bool, spelt)))[codes]
                    texts = pa.array(spelt, pa.string()).take(pa.array(codes, mask=~others))
            else:
                sieve.reject(others, target, column, "a number")
            sieve.skip(np.isnan(numbers) & ~others, "no target")
            for remark in sorted(sieve.remarks, key=lambda remark: remark.first):
                self.tally.add(remark)
            rows = {"place": sieve.places, "key": key, "number": numbers, "text": texts}
            yield pa.record_batch(rows).filter(sieve.kept)

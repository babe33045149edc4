"""Reading a block's columns, leaving rows out, and keeping the reasons."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..._kernels.layout import Floats, Integers
from ..._values.names import printable
from .._blocks import Cells
from .._cells.numbers import Parsed, as_mask, is_text, parse_numbers
from .._cells.roles import ColumnRoles
from .._tally import ROW_BITS, LogError, Remark, Tally, quoted


class Sieve:
    """A block of one source's rows. Those that are taken out of it each have one reason."""

    def __init__(self, cells: Cells, source: int, columns: ColumnRoles, tally: Tally) -> None:
        self.cells, self.source, self._columns, self._tally = cells, source, columns, tally
        self.decimal = "."  # the source's mark, to be set before numbers are read
        start = source << ROW_BITS
        self.places = cells.rows + start
        self.kept = np.ones(len(cells.rows), bool)
        self._remarks = [remark._replace(first=remark.first + start) for remark in cells.remarks]

    def column(self, name: str | None) -> pa.Array:
        return self._columns.get(name, self.cells)

    def parsed(self, column: pa.Array, *, classes: bool = False) -> Parsed:
        """A column's numbers, and which of its cells hold something else."""
        numbers, others = parse_numbers(column, self.decimal, or_point=self.cells.style == "typed")
        if classes:  # a float would merge long ids, and a class may be called None
            others |= np.isfinite(numbers) & (np.abs(numbers) >= 2**53)
            others |= np.isnan(numbers) & as_mask(column.is_valid()) & is_text(column)
        return Parsed(numbers, others)

    def numbers(self, name: str) -> Floats:
        """Of a column that may hold nothing else."""
        numbers, others = self.parsed(self._columns.values_in(name, self.cells))
        self.reject(others, name, "a number")
        return numbers

    def skip(self, rows: NDArray[np.bool_], reason: str) -> None:
        if len(found := self._take(rows)):
            self._remarks.append(Remark("skipped", reason, len(found), self.places[found[0]]))

    def reject(self, rows: NDArray[np.bool_], name: str, expected: str, hint: str = "") -> None:
        if len(found := self._take(rows)):
            cell = quoted(self.column(name)[found[0] : found[0] + 1].cast(pa.string())[0])
            detail = f", column {quoted(name)}: {cell} is not {expected}{hint}"
            reason = f"{quoted(name)} is not {expected}"
            self._remarks.append(Remark("bad", reason, len(found), self.places[found[0]], detail))

    def refuse(self, rows: NDArray[np.bool_], name: str, why: str) -> None:
        """Likewise, for cells that a metric cannot take."""
        if len(found := self._take(rows)):
            reason = f"{quoted(name)} does not fit --metric"
            detail = f", column {quoted(name)}: {printable(why)}"
            self._remarks.append(Remark("bad", reason, len(found), self.places[found[0]], detail))

    def _take(self, rows: NDArray[np.bool_]) -> Integers:
        found = np.flatnonzero(rows & self.kept)
        self.kept[found] = False
        return found

    def error(self, row: int | np.integer, name: str, why: object) -> LogError:
        """About a cell that stops the reading, even if bad rows are skipped."""
        return LogError(f"{self._tally.where(self.places[row])}, column {quoted(name)}: {why}")

    def report(self) -> None:
        """Tell the tally in the order of the rows, so that an error is about the first bad one."""
        for remark in sorted(self._remarks, key=lambda remark: remark.first):
            self._tally.add(remark)

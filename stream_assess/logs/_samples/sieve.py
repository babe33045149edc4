"""Leaving rows out, and keeping the reasons."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..._kernels.layout import Integers
from ..._values.words import printable
from .._blocks import Cells
from .._tally import ROW_BITS, Remark, quoted


class Sieve:
    """Takes rows out of a block, each for one reason."""

    def __init__(self, cells: Cells, source: int) -> None:
        start = source << ROW_BITS
        self.places = cells.rows + start
        self.kept = np.ones(len(cells.rows), bool)
        self.remarks = [remark._replace(first=remark.first + start) for remark in cells.remarks]

    def skip(self, rows: NDArray[np.bool_], reason: str) -> None:
        if len(found := self._take(rows)):
            self.remarks.append(Remark("skipped", reason, len(found), self.places[found[0]]))

    def reject(
        self, rows: NDArray[np.bool_], name: str, column: pa.Array, expected: str, hint: str = ""
    ) -> None:
        if len(found := self._take(rows)):
            cell = quoted(column[found[0] : found[0] + 1].cast(pa.string())[0])
            detail = f", column {quoted(name)}: {cell} is not {expected}{hint}"
            reason = f"{quoted(name)} is not {expected}"
            self.remarks.append(Remark("bad", reason, len(found), self.places[found[0]], detail))

    def refuse(self, rows: NDArray[np.bool_], name: str, why: str) -> None:
        """Likewise, for cells that a metric cannot take."""
        if len(found := self._take(rows)):
            reason = f"{quoted(name)} does not fit --metric"
            detail = f", column {quoted(name)}: {printable(why)}"
            self.remarks.append(Remark("bad", reason, len(found), self.places[found[0]], detail))

    def _take(self, rows: NDArray[np.bool_]) -> Integers:
        found = np.flatnonzero(rows & self.kept)
        self.kept[found] = False
        return found

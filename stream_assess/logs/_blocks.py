"""What every format is parsed into: a stretch of rows, as columns of cells."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._kernels.layout import Integers
from ._tally import Remark

BLOCK_ROWS = 2**16

# From a table's column names, the positions to read, and whether each holds plain numbers.
Choose: TypeAlias = Callable[[Sequence[str]], Mapping[int, bool]]
# What separates the cells, which hints at the decimal mark; "typed" formats have real numbers.
Separation: TypeAlias = Literal["commas", "semicolons", "other", "typed"]


class Cells(NamedTuple):
    names: Sequence[str]
    columns: Mapping[int, pa.Array]  # the chosen ones, by position
    rows: Integers  # as an editor or a spreadsheet numbers them
    style: Separation
    remarks: Sequence[Remark] = ()
    progress: float = 1.0  # the share of the source read so far
    whole_header: bool = True  # in JSON, or under another header, other rows may have more names
    only_if_named: tuple[str, ...] = ()  # columns that are never models by default
    unlabelled: Mapping[str, NDArray[np.bool_]] = {}  # rows that a join gave no label, by reason


class Source(NamedTuple):
    name: str
    read: Callable[[Choose], Iterator[Cells]]  # from the start, as often as needed

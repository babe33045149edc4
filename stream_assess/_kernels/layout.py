"""What all kernels share: the types of arrays, limits, and the summary of some samples."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]
Records: TypeAlias = NDArray[Any]
Record: TypeAlias = Any

NO_TIME = -(2**63)  # numpy's NaT
UNLIMITED = 2**62
LARGEST_LOSS = 1e100  # weighted sums of squares of anything larger could overflow
SMALLEST_WEIGHT, LARGEST_WEIGHT = 1e-100, 1e50
# Differences below this share of the noise are rounding. Calling them ties keeps windows and `best`
# from depending on the order in which sums were taken.
ROUNDING = 1e-12
STAGE_ROWS = 256
HANDFUL = 30  # samples, which are too few to judge by


def record_of(**fields: Any) -> np.dtype[Any]:
    return np.dtype(list(fields.items()))


STATS = record_of(
    count="f8", weight="f8", weight_squares="f8", mean="f8", squares="f8", low="f8", high="f8"
)


def blank_records(length: int, record: np.dtype[Any]) -> Records:
    """As `np.zeros`, which is several times slower for records of many fields."""
    return np.ndarray(length, record, bytearray(length * record.itemsize))

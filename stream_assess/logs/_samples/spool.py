"""Samples put by until the log has been read, and then handed back in order."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._kernels.layout import NO_TIME
from .scored import Samples
from .sorting import Sorter


class Spool:
    """Samples that tie in the field that they are sorted `by` keep their order."""

    def __init__(self, by: str = "micros") -> None:
        self._sorter, self._by = Sorter(), by
        self._types: dict[str, np.dtype[Any]] = {}  # of the fields that hold one number
        self.rows, self.newest = 0, NO_TIME

    def add(self, samples: Samples) -> None:
        fields = {self._by: None} | samples._asdict()
        columns = {name: each for name, each in fields.items() if each is not None}
        losses = columns.pop("losses")  # last, since models may yet join
        self._types = {name: column.dtype for name, column in columns.items()}
        self._sorter.add(*columns.values(), losses)
        self.rows, self.newest = self._sorter.rows, int(samples.micros.max(initial=self.newest))

    def samples(self, models: int) -> Iterator[Samples]:
        """Batches with a column for each of `models`, some of which earlier rows may lack."""
        for table in self._sorter.tables(len(self._types) + models):
            fields: dict[str, Any] = dict.fromkeys(Samples._fields)
            for (name, kind), column in zip(self._types.items(), table.T, strict=False):
                fields[name] = column.view(kind).copy()
            fields["losses"] = table[:, len(self._types) :].view(np.float64)
            yield Samples(**fields)

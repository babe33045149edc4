"""What the user has said about a log."""

import codecs
import datetime as dt
from collections.abc import Mapping
from dataclasses import dataclass, field

from .._scoring.scorer import Scorer, Takes
from ._cells.labels import folded
from ._cells.moments import UNITS
from ._tally import LogError, quoted

DATE_ORDERS = ("dmy", "mdy", "ymd")
DECIMAL_MARKS = (".", ",")


@dataclass(frozen=True, kw_only=True)
class Request:
    """The options of `read`, checked against each other."""

    time: str | None = None
    target: str | None = None
    models: tuple[str, ...] = ()
    loss: str | None = None
    weight: str | None = None
    by: str | None = None
    where: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    model_column: str | None = None
    value_column: str | None = None
    id_columns: tuple[str, ...] = ()
    unique_ids: bool = False
    zone: dt.tzinfo = dt.UTC
    time_format: str | None = None
    date_order: str | None = None
    decimal: str | None = None
    delimiter: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    missing: tuple[str, ...] | None = None  # None for the usual spellings
    skip_bad_rows: bool = False
    needs_dates: bool = False  # because periods are durations

    def __post_init__(self) -> None:
        self._check_spellings()
        self._check_roles()
        if self.loss is not None:
            Scorer(self.loss)
        if self.scorer and self.scorer.of_probabilities and self.target is None:
            raise LogError(f"--loss {self.loss_name} needs --target")

    def _check_spellings(self) -> None:
        if self.date_order not in (None, *DATE_ORDERS):
            raise LogError(f"--date-order must be dmy, mdy or ymd, not {quoted(self.date_order)}")
        if self.decimal not in (None, *DECIMAL_MARKS):
            raise LogError(f"--decimal must be '.' or ',', not {quoted(self.decimal)}")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise LogError(f"--delimiter must be one character, not {quoted(self.delimiter)}")
        if self.time_format and self.time_format not in UNITS and "%" not in self.time_format:
            raise LogError(
                f"--time-format must be one of {', '.join(UNITS)}, or a pattern such as "
                f"%Y%m%d, not {quoted(self.time_format)}"
            )
        if self.time_format == "step" and self.needs_dates:
            raise LogError("steps have no duration; give --period as a number of rows, or omit it")
        try:
            "".encode(codecs.lookup(self.encoding or "utf-8").name)
        except LookupError:
            raise LogError(f"unknown encoding {quoted(self.encoding)}") from None

    def _check_roles(self) -> None:
        if self.needs_dates and self.time is None:
            raise LogError("a duration as the period needs --time")
        if len(set(self.models)) < len(self.models):
            twice = max(self.models, key=self.models.count)
            raise LogError(f"--models names {quoted(twice)} twice")
        if not self.long and (self.value_column or self.id_columns):
            raise LogError("--value-column and --id-columns go with --model-column")
        if self.unique_ids and not self.id_columns:
            raise LogError("--unique-ids goes with --id-columns")
        if self.long and self.time is None and not self.id_columns:
            raise LogError("--model-column needs --time or --id-columns, to tell samples apart")

    @property
    def long(self) -> bool:
        return self.model_column is not None

    @property
    def loss_name(self) -> str | None:
        default = None if self.target is None else "squared"
        return self.loss.strip().lower() if self.loss else default

    @property
    def scorer(self) -> Scorer | None:
        return Scorer(self.loss_name) if self.loss_name else None

    @property
    def takes(self) -> Takes:
        """What the columns of values hold."""
        scorer = self.scorer if self.target is not None else None
        return (scorer and scorer.takes) or "numbers"

    @property
    def roles(self) -> list[str]:
        """The columns that say something about a sample, and are not models."""
        single = self.time, self.target, self.weight, self.by, self.model_column
        return [name for name in (*single, *self.id_columns, *self.where) if name is not None]

    @property
    def role_names(self) -> frozenset[str]:
        return frozenset(map(folded, self.roles))

    @property
    def value_columns(self) -> tuple[str, ...]:
        """The columns of predictions or losses, where the user has named them."""
        if self.long:
            return () if self.value_column is None else (self.value_column,)
        return self.models

    @property
    def header_names(self) -> frozenset[str]:
        """Names by which a header row can be recognised."""
        return self.role_names.union(map(folded, self.value_columns))

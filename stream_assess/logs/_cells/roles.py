"""Which of a table's columns play which part."""

import collections
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ..._scoring.classes import class_key
from ..._values.names import folded, printable
from .._blocks import Cells
from .._request import Request
from .._tally import LogError, Tally, quoted
from .bookkeeping import BACKTEST_COLUMNS, BACKTEST_ROLES, CLOCK, bookkeeping
from .labels import listing, matches, suggestions
from .numbers import (
    is_number,
    is_text,
    is_truth,
    parse_number,
    parse_numbers,
    sample_of,
    without_missing,
)
from .shares import unpacked

MOST_MODELS = 500


class ColumnRoles:
    """Finds columns by name. Unless the user named them, values are in the other columns of
    numbers or classes that are not bookkeeping.

    A column that is empty so far stays a candidate, since a model may join late.
    """

    def __init__(self, request: Request, tally: Tally) -> None:
        self._request, self._tally = request, tally
        self.values: tuple[str, ...] = request.value_columns
        self.not_values: frozenset[str] = frozenset()
        self._seen: dict[str, None] = {}
        self._left_out: dict[str, str] = {}  # and why
        self._option = "--value-column" if request.long else "--models"

    def position(self, name: str, names: Sequence[str]) -> int | None:
        found = matches(name, names)
        # With columns "a" and "A" both in use, neither stands in for the other.
        found = [p for p in found if names[p] == name or names[p] not in self.values]
        if len(found) > 1:
            raise LogError(f"{len(found)} columns are named {quoted(name)}; rename all but one")
        return found[0] if found else None

    def get(self, name: str | None, cells: Cells) -> pa.Array:
        """A column's cells; where there is no such column, empty ones."""
        position = None if name is None else self.position(name, cells.names)
        return cells.columns.get(position, pa.nulls(len(cells.rows), pa.string()))  # type: ignore[arg-type]

    def values_in(self, name: str, cells: Cells) -> pa.Array:
        """A column of labels, predictions or weights, without what the user calls missing."""
        column, missing = self.get(name, cells), self._request.missing
        column = column.cast(pa.string()) if pa.types.is_temporal(column.type) else column
        return column if missing is None else without_missing(column, missing)

    def _sample(self, column: pa.Array) -> list[str]:
        missing = self._request.missing
        if missing is None:
            return sample_of(column)
        column = without_missing(column, missing)
        if self._request.takes == "numbers" or not is_text(column):
            return sample_of(column)
        return sample_of(column, lambda text: False)

    def choose(self, names: Sequence[str], *, plain_numbers: bool) -> dict[int, bool]:
        request = self._request
        plain = {"numbers": (*self.values, request.target), "probabilities": self.values}
        numeric = plain.get(request.takes, ())
        labels = [name for name in request.roles if name not in (request.target, request.weight)]
        chosen = dict.fromkeys(self._candidates(names), False)
        for name in (*self.values, *request.roles, *labels):
            if (position := self.position(name, names)) is not None:
                is_numeric = name in (*numeric, request.weight) and name not in labels
                chosen[position] = plain_numbers and is_numeric
        return chosen

    def _candidates(self, names: Sequence[str]) -> list[int]:
        request = self._request
        if request.value_columns or (request.long and self.values):
            return []
        taken = {self.position(name, names) for name in (*request.roles, *self.values)}
        return [
            position
            for position, name in enumerate(names)
            # An unnamed column is a data frame's index.
            if name and not name.startswith(("Unnamed: ", "__index_level_"))
            if position not in taken and name not in self.not_values
        ]

    def inspect(self, cells: Cells, source: int) -> None:
        """Check that the columns asked for are there, and find any new ones that hold values."""
        self._seen |= dict.fromkeys(cells.names)
        self.not_values |= set(cells.only_if_named)
        if cells.whole_header:
            self._check_header(cells.names, source)
        objections, models = {}, list(self.values)
        for position in self._candidates(cells.names):
            name = cells.names[position]
            if texts := self._sample(cells.columns[position]):
                objections[name] = self._objection(name, texts, cells)
                may_be_class = "." in name and self._request.takes != "numbers"
                if objections[name] is None and not may_be_class:
                    models.append(name)
            if len(models) > MOST_MODELS:  # at once, since judging thousands of columns is slow
                raise LogError(
                    f"there are more than {MOST_MODELS} models, which is the limit: "
                    f"{listing(models[:3])}, ... Choose among them with {self._option}"
                )
        self._take(objections, cells)

    def _take(self, objections: dict[str, str | None], cells: Cells) -> None:
        """Keep the new columns to which there is no objection, and say what was chosen."""
        request = self._request
        found = [name for name, why in objections.items() if why is None]
        if not objections:
            return
        if cells.whole_header and not (found or self.values):  # then timings are what is compared
            found = [name for name, why in objections.items() if why == CLOCK]
        # The keys of a model's probabilities are classes, though each is also a column.
        objects = [name for name in (*self.values, *found) if _holds_others(name, cells)]
        found = [name for name in found if not _is_inside(name, objects)]
        if request.long and len(found) > 1:
            raise LogError(f"say with --value-column which of {listing(found)} holds the values")
        self.values = tuple(dict.fromkeys([*self.values, *found]))
        self.not_values |= objections.keys() - set(found)
        reasons = {
            name: why
            for name, why in objections.items()
            if why and name not in found and not _is_inside(name, objects)
        }
        self._left_out |= reasons
        if self.values and (reasons or found):
            tell = self._tally.note if self._left_out else self._tally.plain_choices.append
            tell(
                f"took {listing(self.values)} for the {'values' if request.long else 'models'}"
                f"{self._explanation()}. To choose otherwise, pass {self._option}"
            )

    def _explanation(self) -> str:
        kinds = collections.defaultdict(list)
        for name, why in self._left_out.items():
            kinds[why].append(name)
        parts = [f"{listing(names)} ({why})" for why, names in kinds.items()]
        return f"; left out {', '.join(parts)}" if parts else ""

    def _objection(self, name: str, texts: list[str], cells: Cells) -> str | None:
        """Why a column is not a model, or None if it is. A mere holder of others gets no words."""
        request = self._request
        words = [text for text in texts if not is_number(text) or is_truth(text)]
        if len(words) <= len(texts) / 2:
            numbers = parse_numbers(pa.array(texts), ".").values
            numbers = numbers[np.isfinite(numbers)]
            predictions = request.target is not None
            if kind := bookkeeping(name, numbers, self._seen, predictions=predictions):
                return kind
        values = [unpacked(text) for text in texts]
        holds_others = bool(words) and _holds_others(name, cells)
        if request.takes != "numbers":
            targets = self._sample(self.get(request.target, cells))
            classes = {_rough_key(unpacked(text)) for text in targets}
            if 2 * sum(self._is_of(classes, value) for value in values) >= len(values):
                return None
            numbers_fit = request.takes_scores or all(isinstance(c, int | float) for c in classes)
            if request.takes == "classes" and not numbers_fit:
                return "" if holds_others else "none of the target's classes"
        if len(words) <= len(texts) / 2:
            return None
        if holds_others:
            return ""
        if pa.types.is_temporal(cells.columns[cells.names.index(name)].type):
            return "times"
        return "text" if len(words) == len(texts) else f"mostly text, such as {quoted(words[0])}"

    def _is_of(self, classes: set[Hashable], value: Any) -> bool:
        """Whether a cell predicts one of these classes, or gives their probabilities."""
        if isinstance(value, list):
            return True
        if classes and classes <= {-1, 0, 1}:
            classes = {-1, 0, 1}
        if isinstance(value, dict):
            return not classes.isdisjoint(map(class_key, value))
        return self._request.takes == "classes" and _rough_key(value) in classes

    def _check_header(self, names: Sequence[str], source: int) -> None:
        request, files = self._request, self._tally.sources
        absent = [name for name in request.value_columns if self.position(name, names) is None]
        # Among several files, some may come from before a model joined or after it left.
        excused = len(files) > 1 and len(absent) < len(request.value_columns)
        self.demand([*request.roles, *(() if excused else absent)], names, files[source])
        if absent:
            self._tally.note(f"some files have no column {listing(absent)}; it is unscored there")

    def demand(self, needed: Sequence[str], names: Sequence[str], file: str) -> None:
        for name in needed:
            if self.position(name, names) is None:
                advice = suggestions(name, names)
                raise LogError(f"{printable(file)} has no column {quoted(name)}; {advice}")

    def check_seen(self, names: Sequence[str]) -> None:
        """Refuse names that no row so far has had."""
        seen = set(map(folded, self._seen))
        for name in names:
            if folded(name) not in seen:
                advice = suggestions(name, self._seen)
                raise LogError(f"the log has no column {quoted(name)}; {advice}")

    def check_values(self) -> None:
        """Refuse a finished log without values, and name the columns that stayed empty."""
        empty = [list(self._seen)[position] for position in self._candidates(list(self._seen))]
        if not self.values:
            raise LogError(
                f"no column of numbers is left among {listing(self._seen)}"
                f"{self._explanation()}; name one with {self._option}"
            )
        if empty:
            self._tally.note(f"left out for having no values: {listing(empty)}")
        roles = {"time": self._request.time, "target": self._request.target}
        if self._seen.keys() >= BACKTEST_COLUMNS and roles != BACKTEST_ROLES:
            self._tally.plain_choices.append(
                "this looks like a cross-validation, for which --time cutoff and --target y suit "
                "best; by 'ds', the newest periods hold only the longest forecasts"
            )


def _is_inside(name: str, objects: Iterable[str]) -> bool:
    return any(name.startswith(f"{outer}.") for outer in objects)


def _holds_others(name: str, cells: Cells) -> bool:
    """Whether this is an object whose keys are columns too, and not just a similar name."""
    prefix = f"{name}."
    if not any(other.startswith(prefix) for other in cells.names):
        return False
    column = cells.columns.get(cells.names.index(name), pa.nulls(0))
    return any(text.startswith("{") for text in sample_of(column))


def _rough_key(value: Any) -> Hashable:
    number = parse_number(value, "," if "," in value else ".") if isinstance(value, str) else None
    return class_key(str(value) if number is None else number)

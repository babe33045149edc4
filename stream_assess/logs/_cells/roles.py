"""Which of a table's columns play which part."""

from collections.abc import Sequence

import pyarrow as pa

from ..._values.words import printable
from .._blocks import Cells
from .._request import Request
from .._tally import LogError, Tally, quoted
from .labels import class_number, folded, listing, matches, suggestions
from .numbers import is_number, is_truth, sample_of


class ColumnRoles:
    """Finds columns by name. Unless the user named them, values are the other numeric columns.

    A column that is empty so far stays a candidate, since a model may join late.
    """

    def __init__(self, request: Request, tally: Tally) -> None:
        self._request, self._tally = request, tally
        self.values: tuple[str, ...] = request.value_columns
        self.not_values: frozenset[str] = frozenset()
        self._seen: dict[str, None] = {}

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

    def choose(self, names: Sequence[str], *, plain_numbers: bool) -> dict[int, bool]:
        request = self._request
        numeric = (*self.values, request.target) if request.loss_name != "zero-one" else ()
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
        found = []
        for position in self._candidates(cells.names):
            name = cells.names[position]
            if texts := sample_of(cells.columns[position]):
                if self._holds_values(name, texts, cells):
                    found.append(name)
                else:
                    self.not_values |= {name}
        if self._request.long and len(found) > 1:
            raise LogError(f"say with --value-column which of {listing(found)} holds the values")
        self.values = tuple(dict.fromkeys([*self.values, *found]))

    def _holds_values(self, name: str, texts: list[str], cells: Cells) -> bool:
        if self._request.loss_name == "zero-one" and self._request.target is not None:
            targets = sample_of(self.get(self._request.target, cells))
            classes = {class_number(text, ".") for text in targets}
            alike = sum(class_number(text, ".") in classes for text in texts)
            if 2 * alike >= len(texts) or all(map(is_truth, [*targets, *texts])):
                return True
            if not all(map(is_number, targets)):
                return False
        words = [text for text in texts if not is_number(text) or is_truth(text)]
        if len(texts) / 2 < len(words) < len(texts):
            self._tally.note(
                f"the column {quoted(name)} is not taken for a model, since most of it is text "
                f"such as {quoted(words[0])}"
            )
        return len(words) <= len(texts) / 2

    def _check_header(self, names: Sequence[str], source: int) -> None:
        request, file = self._request, printable(self._tally.sources[source])
        absent = [name for name in request.value_columns if self.position(name, names) is None]
        # Among several files, some may come from before a model joined or after it left.
        excused = len(self._tally.sources) > 1 and len(absent) < len(request.value_columns)
        for name in (*request.roles, *(() if excused else absent)):
            if self.position(name, names) is None:
                raise LogError(f"{file} has no column {quoted(name)}; {suggestions(name, names)}")
        if absent:
            self._tally.note(f"some files have no column {listing(absent)}; it is unscored there")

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
            option = "--value-column" if self._request.long else "--models"
            raise LogError(
                f"no column of numbers is left among {listing(self._seen)}; name one with {option}"
            )
        if empty:
            self._tally.note(f"left out for having no values: {listing(empty)}")

"""Settling what a cell alone cannot: the decimal mark, and the order of day and month."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import pyarrow as pa

from ..._values.checks import Message
from ..._values.names import printable
from .._blocks import Cells, Choose, Separation, Source
from .._tally import LogError, Tally, quoted
from .numbers import decimal_evidence, doubtful_number
from .times import doubtful_date, order_evidence

Arrays: TypeAlias = Sequence[pa.Array]


class Question(NamedTuple):
    evidence: Callable[[Arrays], str | None]
    doubt: Callable[[Arrays, Separation], str | None]  # a cell whose reading depends on the answer
    default: str  # while nothing depends on it
    problem: str


DECIMAL = Question(
    decimal_evidence,
    # A lone point is a decimal point, except where semicolons suggest a European spreadsheet.
    lambda columns, style: doubtful_number(columns, ".," if style == "semicolons" else ","),
    ".",
    Message(
        "could have a decimal mark or a thousands separator, and no other number settles it; "
        "pass {decimal=:.} or {decimal=:,}"
    ),
)
DATE_ORDER = Question(
    order_evidence,
    lambda columns, _: doubtful_date(columns),
    "dmy",
    Message(
        "is ambiguous: it could be day-first or month-first, and no other date settles it; "
        "pass {date_order=} dmy, mdy or ymd"
    ),
)


class Convention:
    """Each source's answer to a question: the user's, its own cells', or the other sources'.

    `columns` picks those in question from a block that was read `as_text`.
    """

    def __init__(
        self,
        question: Question,
        given: str | None,
        tally: Tally,
        sources: Sequence[Source],
        as_text: Choose,
        columns: Callable[[Cells], Arrays],
    ) -> None:
        self._question, self._given, self._tally = question, given, tally
        self._sources, self._as_text, self._columns = sources, as_text, columns
        self.answers: dict[int, str] = {}
        self._searched: set[int] = set()
        self._borrowed: str | None = None  # the problem, should the sources turn out to disagree

    def settled(self, source: int) -> str | None:
        return self._given or self.answers.get(source)

    def answer(self, source: int, cells: Cells) -> str:
        if known := self.settled(source):
            return known
        found = self._question.evidence(columns := self._columns(cells))
        if not found and (doubt := self._question.doubt(columns, cells.style)):
            found = self._search(source) or self._fall_back(source, cells.style, doubt)
        if not found and self._question is DECIMAL and cells.style == "commas" and len(cells.rows):
            found = "."  # a decimal comma would have had to be quoted, and was not
        if found:
            self.answers[source] = found
            if self._borrowed and len(set(self.answers.values())) > 1:
                raise LogError(self._borrowed)
        return found or self._question.default

    def _search(self, source: int) -> str | None:
        if source not in self._searched:
            self._searched.add(source)
            for cells in self._sources[source].read(self._as_text):
                if found := self._question.evidence(self._columns(cells)):
                    self.answers[source] = found
                    break
        return self.answers.get(source)

    def _fall_back(self, source: int, style: Separation, doubt: str) -> str:
        name = printable(self._tally.sources[source])
        if self._question is DECIMAL and style == "commas":
            self._tally.note(
                "commas in numbers such as {} in {} were read as thousands separators; "
                "pass {decimal=:,} if they are decimal marks",
                quoted(doubt),
                name,
            )
            return "."
        problem = Message("{}: {} {}", name, quoted(doubt), self._question.problem)
        others = map(self._search, range(len(self._tally.sources)))
        found = next(iter(self.answers.values()), None) or next(filter(None, others), None)
        if found is None:
            raise LogError(problem)
        self._borrowed = self._borrowed or problem
        return found

"""What went wrong in a log, or was left out of it, and where; and the wording of messages."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from .._engine.cautions import Caution
from .._values.checks import Message, flagged
from .._values.names import counted, printable

ROW_BITS = 40  # a place is a source's number, then a row in this many bits
_LONGEST_QUOTE = 60


class LogError(ValueError):
    """A log that cannot be read as asked. The message names the cause."""


def log_error(template: str, *values: object) -> LogError:
    """With a `Message`, which names options as keywords in Python and as flags in a command."""
    return LogError(Message(template, *values))


@contextlib.contextmanager
def as_log_error(problem: str, *errors: type[Exception]) -> Iterator[None]:
    """Reword a library's errors, whose lines after the first are about its own insides."""
    try:
        yield
    except (FileNotFoundError, PermissionError):  # which say enough
        raise
    except errors as error:
        cause = str(error).partition("\n")[0]
        raise LogError(printable(f"{problem}: {cause}")) from error


class Remark(NamedTuple):
    """Rows that are "skipped" as a matter of course, are "bad", or are "odd" but were read."""

    kind: Literal["skipped", "bad", "odd"]
    reason: str
    rows: int
    first: int  # a place
    detail: str = ""  # about the first
    strays: bool = True  # whether bad ones are so few and so haphazard that to skip them is fair


def quoted(cell: object) -> str:
    """Users' text, fit for a message."""
    text = str(cell)
    return f"'{printable(text[:_LONGEST_QUOTE])}{'...' if len(text) > _LONGEST_QUOTE else ''}'"


@dataclass
class Tally:
    """Counts by reason, each with its first example. Bad rows raise unless it is `lenient`."""

    sources: list[str]
    lenient: bool
    skipped: dict[str, int] = field(default_factory=dict)
    odd: dict[str, int] = field(default_factory=dict)
    examples: dict[str, str] = field(default_factory=dict)
    asides: list[str] = field(default_factory=list)
    plain_choices: list[str] = field(default_factory=list)  # which only the commands tell of
    doubts: list[Caution] = field(default_factory=list)  # which belong in the answer

    def where(self, place: int) -> str:
        source, row = divmod(int(place), 1 << ROW_BITS)
        # A followed file counts as a new source each time it is rotated, but keeps its name.
        return f"{printable(self.sources[min(source, len(self.sources) - 1)])}, row {row}"

    def add(self, remark: Remark) -> None:
        where = self.where(remark.first)
        if remark.kind == "bad" and not self.lenient:
            advice = ". Pass {skip_bad_rows=:True} to go on without such rows" * remark.strays
            raise log_error("{}{}" + advice, where, remark.detail or f": {remark.reason}")
        counts = self.odd if remark.kind == "odd" else self.skipped
        counts[remark.reason] = counts.get(remark.reason, 0) + remark.rows
        self.examples.setdefault(remark.reason, where + flagged(remark.detail))

    def rewind(self, notes: int) -> None:
        """Forget all but the first notes, before the log is read again."""
        del self.asides[notes:]
        for counts in (self.skipped, self.odd, self.examples, self.plain_choices):
            counts.clear()

    def note(self, text: str, *values: object) -> None:
        """With `values`, the text is a `Message`'s template."""
        text = Message(text, *values) if values else text
        if text not in self.asides:
            self.asides.append(text)

    @property
    def notes(self) -> list[str]:
        return self.asides + [
            f"{counted(rows, 'row')} with {reason}; the first is {self.examples[reason]}"
            for reason, rows in self.odd.items()
        ]

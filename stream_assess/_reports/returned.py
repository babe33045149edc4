"""What `report` returns."""

import functools
import importlib.util
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .._monitors.readable import Readable
from .._values.names import expected
from .._values.results import ByModel, Event, Snapshot, Trace, views
from .._views.accounts import own_events
from .._views.pages.markup import joined, tag
from .._views.pages.shell import framed
from ..logs._keywords import in_keywords
from . import answers
from .plans import check_destinations


class Standing:
    """How the models stand at the end of a log, or of one segment's rows."""

    def __init__(self, monitor: Readable) -> None:
        self._monitor = monitor

    @functools.cached_property
    def snapshot(self) -> Snapshot:
        return self._monitor.snapshot()

    @functools.cached_property
    def trace(self) -> Trace:
        """The history, which in a long log is coarser with age."""
        return self._monitor.history()

    @property
    def events(self) -> tuple[Event, ...]:
        return own_events(self._monitor)

    def __repr__(self) -> str:
        return repr(self.snapshot)

    def _repr_html_(self) -> str | None:
        return str(views().as_html(self.snapshot))


class _Segments(ByModel[Standing]):
    """Names are text, as in a file, but a column's own numbers find them too."""

    def __getitem__(self, name: Any) -> Standing:
        texts: Any = tuple(map(_as_text, name)) if isinstance(name, tuple) else _as_text(name)
        if texts not in self._items:
            advice = expected(texts, self) if self else "pass by= to have segments"
            raise KeyError(f"no segment is named {name!r}; {advice}")
        return self._items[texts]

    def __repr__(self) -> str:
        return f"<segments {list(self)}>"


def _as_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


class Report(Standing):
    """The answer from a log. It prints as the command does, and in a notebook shows its page.

    Attributes:
        snapshot, trace, events: Of the whole log.
        segments: By name, each one's `snapshot`, `trace` and `events`.
        skipped: How many rows were left out, by reason.
        notes: Whatever else a reader of the results should know, as sentences.
    """

    def __init__(self, findings: answers.Findings, logs: list[Path]) -> None:
        super().__init__(findings.monitor)
        self._findings, self._logs = findings, logs
        self.segments: Mapping[Any, Standing] = _Segments(
            (name, Standing(segment)) for name, segment in findings.segments
        )
        self.skipped: Mapping[str, int] = ByModel(findings.tally.skipped)
        self.notes = tuple(map(in_keywords, findings.notes))

    def __reduce__(self) -> tuple[Any, ...]:
        return Report, (self._findings, self._logs)  # a segment pickles only with its monitor

    def to_dict(self) -> dict[str, Any]:
        """What `stream-assess report --json` prints."""
        return answers.as_fields(self._findings)

    def to_html(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained page. It needs the `dashboard` extra."""
        check_destinations([path := Path(path).expanduser()], self._logs)
        answers.write_page(path, self._findings)

    def __repr__(self) -> str:
        notes = "".join(f"\nNote: {note}" for note in self.notes)
        return answers.as_report(self._findings) + (notes and f"\n{notes}")

    def _repr_html_(self) -> str | None:
        if not importlib.util.find_spec("plotly"):
            return None  # the notebook then shows the text
        notes = (tag("p.tex2jax_ignore.mathjax_ignore", f"Note: {note}") for note in self.notes)
        return framed(answers.as_page(self._findings)) + joined(notes)

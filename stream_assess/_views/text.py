"""Snapshots as tables, for terminals and notebooks."""

import math
import unicodedata
from collections.abc import Iterator, Sequence

from .._values.names import Name, counted, number, printable
from .._values.results import Estimate, Event, Snapshot, quantity_of, undefined_in
from .pages.markup import Html, tag


def interval(estimate: Estimate) -> str:
    return f"{number(estimate.low)} to {number(estimate.high)}" if estimate.samples else ""


def caption(snapshot: Snapshot) -> str:
    counts = f"{counted(snapshot.periods, 'period')}, {counted(snapshot.samples, 'sample')}"
    until = f", up to {snapshot.last_time.isoformat(' ', 'seconds')}" if snapshot.last_time else ""
    misdated = f"; {snapshot.misdated:,} set aside as dated far ahead" if snapshot.misdated else ""
    return counts + until + misdated


def partial_coverage(snapshot: Snapshot) -> dict[Name, str]:
    """Every model's coverage, unless all have scored all recent samples."""
    shares = {name: f"{share:.0%}" for name, share in snapshot.coverage.items()}
    return shares if set(shares.values()) - {"100%"} else {}


def ranked(snapshot: Snapshot) -> list[Name]:
    """The best model, then the others by their gap to it; silent and unscored ones last."""
    sign = -1 if snapshot.higher_is_better else 1

    def rank(name: Name) -> tuple[bool, bool, float]:
        gap = snapshot.gaps[name].value
        return (
            name != snapshot.best,
            name in snapshot.silent,
            math.inf if gap != gap else sign * gap,
        )

    return sorted(snapshot.models, key=rank)


def statuses(snapshot: Snapshot, name: Name) -> list[str]:
    holders = {
        "best": [snapshot.best] if snapshot.best not in undefined_in(snapshot) else (),
        "champion": [snapshot.champion],
        "tied": snapshot.tied if snapshot.models[name].samples else (),
        "silent": snapshot.silent,
        "undefined": undefined_in(snapshot),
        "beyond tolerance": snapshot.exceeding,
    }
    return [status for status, models in holders.items() if name in models]


def table(snapshot: Snapshot) -> list[list[str]]:
    """A heading, then a row for each model. The first and last columns are text."""
    coverage = partial_coverage(snapshot)
    heading = ["model", quantity_of(snapshot), "95% interval", "window", "gap to best", "unscored"]
    heading += ["coverage"] if coverage else []
    rows = [[*heading, *map(printable, snapshot.also), "status"]]
    for name in ranked(snapshot):
        estimate = snapshot.models[name]
        failed = [f"{snapshot.failed[name]:,} failed"] if snapshot.failed[name] else []
        rows.append(
            [
                printable(name),
                number(estimate.value),
                interval(estimate) or "-",
                f"{estimate.window:,}",
                number(snapshot.gaps[name].value, signed=True),
                f"{snapshot.unscored[name]:,}",
                *([coverage[name]] if coverage else []),
                *(number(also[name].value) for also in snapshot.also.values()),
                ", ".join(statuses(snapshot, name) + failed),
            ]
        )
    return rows


def footnotes(snapshot: Snapshot) -> list[str]:
    """Why some metrics have no value."""
    notes = []
    for metric, reasons in snapshot.undefined.items():
        everyone = len(reasons) == len(snapshot.models) > 1
        models = "every model" if everyone else ", ".join(map(printable, reasons))
        notes.append(
            f"{printable(metric)} is undefined for {models}: {next(iter(reasons.values()))}."
        )
    return notes


def event_sentence(event: Event) -> str:
    model, previous = printable(event.model), printable(str(event.previous))
    return {
        "promotion": f"{model} replaced {previous}, better by {number(abs(event.estimate.value))}",
        "replacement": f"{model} replaced {previous}, which had gone silent",
        "exceeded": f"{model} went beyond the tolerance, at {number(event.estimate.value)}",
        "recovered": f"{model} came back within the tolerance, at {number(event.estimate.value)}",
    }[event.kind]


def _width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(c) in "WF" for c in text)
    return len(text) + wide - sum(unicodedata.category(c) in ("Mn", "Me", "Cf") for c in text)


def aligned(rows: Sequence[Sequence[str]], sides: str) -> Iterator[str]:
    """A line for each row. `sides` has a "<" or a ">" for each column."""
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        gaps = (" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True))
        cells = zip(row, gaps, sides, strict=True)
        yield "  ".join(c + gap if side == "<" else gap + c for c, gap, side in cells).rstrip()


def table_lines(snapshot: Snapshot) -> list[str]:
    rows = table(snapshot)
    lines = aligned(rows, f"<{'>' * (len(rows[0]) - 2)}<")
    return [caption(snapshot), *lines, *footnotes(snapshot)]


def as_text(snapshot: Snapshot) -> str:
    return "\n".join([snapshot.verdict, "", *table_lines(snapshot)]).lstrip("\n")


def as_html(snapshot: Snapshot) -> str:
    def row(cells: list[str], kind: str) -> Html:
        sides = zip(cells, ["left", *["right"] * (len(cells) - 2), "left"], strict=True)
        return tag("tr", *(tag(kind, cell, style=f"text-align:{side}") for cell, side in sides))

    heading, *rows = table(snapshot)
    head, body = tag("thead", row(heading, "th")), tag("tbody", *(row(r, "td") for r in rows))
    # The classes keep MathJax from reading dollar signs in names as formulas.
    titles = tag("caption", tag("p", snapshot.verdict), caption(snapshot), style="caption-side:top")
    foot = footnote_rows(snapshot, len(heading))
    return tag("table.tex2jax_ignore.mathjax_ignore", titles, head, body, foot)


def footnote_rows(snapshot: Snapshot, columns: int) -> Html:
    cells = [tag("td", n, colspan=columns, style="text-align:left") for n in footnotes(snapshot)]
    return tag("tfoot", *(tag("tr", cell) for cell in cells)) if cells else Html()

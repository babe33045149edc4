"""The join itself. Both sides are dealt into buckets by key, and matched a bucket at a time."""

import contextlib
import functools
import tempfile
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from ..._kernels.layout import Integers
from ..._values.words import counted, folded
from .._blocks import Cells, Choose, Source
from .._cells.labels import matches
from .._request import Request
from .._samples.ids import SampleKeys
from .._tally import ROW_BITS, LogError, Tally
from .._threads import prefetched
from .buckets import Buckets
from .keyed import CHECK, KEY, PLACE, VALUE, LabelSide, LogSide, request_for_labels

_BUCKETS = 256
_PAGE_BITS = 17  # a page of outcomes is for this many bits' worth of a source's rows
_NO_LABEL, _NO_ID, _REPEAT, _LABELLED = range(4)
_REASONS = {
    _NO_ID: "no id",
    _REPEAT: "a repeated id (a column in --on or --by would tell them apart)",
    _NO_LABEL: "no label for its id",
}


class _Outcomes:
    """What the join found for each row of the log, in pages that follow the log's order."""

    def __init__(self, buckets: Buckets) -> None:
        self._buckets, self._pages = buckets, np.zeros(0, np.int64)
        self._page = functools.lru_cache(2)(self._read)

    def expect(self, places: Integers) -> None:
        """Call it for all rows, in order, before any but these are added."""
        ends = places[[0, -1]] >> _PAGE_BITS
        self._pages = np.union1d(self._pages, np.arange(ends[0], ends[1] + 1))

    def add(self, places: Integers, outcomes: Integers | int, labels: Integers | int = 0) -> None:
        rows = np.column_stack(np.broadcast_arrays(places, outcomes, labels))
        self._buckets.add(self._pages.searchsorted(places >> _PAGE_BITS), rows)

    def _read(self, page: int) -> Integers:
        rows = self._buckets.read(int(self._pages.searchsorted(page)))
        found = np.zeros((1 << _PAGE_BITS, 2), np.int64)
        found[rows[:, 0] - (page << _PAGE_BITS)] = rows[:, 1:]
        return found

    def of(self, places: Integers) -> Integers:
        """A row of outcomes, and one of labels."""
        parts = [np.zeros((0, 2), np.int64)]
        for some in np.split(places, np.flatnonzero(np.diff(places >> _PAGE_BITS)) + 1):
            for page in (some[:1] >> _PAGE_BITS).tolist():
                parts.append(self._page(page).take(some - (page << _PAGE_BITS), axis=0))
        return np.concatenate(parts).T


@contextlib.contextmanager
def with_labels(
    sources: Sequence[Source], theirs: Sequence[Source], request: Request, tally: Tally
) -> Iterator[list[Source]]:
    """The same sources, with the target among their columns."""
    keys, their_tally = SampleKeys(tally), Tally([each.name for each in theirs], tally.lenient)
    log = LogSide(sources, request, tally, keys)
    labels = LabelSide(theirs, request_for_labels(request), their_tally, keys, request.takes)
    with tempfile.TemporaryFile() as file, tempfile.TemporaryFile() as kept:
        label_rows, log_rows = Buckets(file, 4), Buckets(file, 4)
        outcomes = _Outcomes(Buckets(kept, 3))
        for rows in prefetched(labels.rows()):
            label_rows.add(rows[:, CHECK] % _BUCKETS, rows)
        for places, nameless, rows in prefetched(log.rows()):
            outcomes.expect(places)
            outcomes.add(nameless, _NO_ID)
            log_rows.add(rows[:, CHECK] % _BUCKETS, rows)
        findings = _Findings()
        pairs = ((log_rows.read(n), label_rows.read(n)) for n in range(_BUCKETS))
        # A long log has a row for each model, and its own way with rows that come twice.
        matched = (_matched(*pair, findings, once=not request.long) for pair in pairs)
        for found in prefetched(matched):
            outcomes.add(*found)
        if log.example and not findings.matches:
            raise LogError(
                f"no id of the log, such as {log.example}, is among those of the labels, such as "
                f"{labels.example}; check --on"
            )
        tally.asides += findings.notes(their_tally)
        file.close()
        read = functools.partial(_read_with_labels, request, outcomes, labels)
        yield [s._replace(read=functools.partial(read, s, i)) for i, s in enumerate(sources)]


class _Findings:
    """How many labels were of each kind, and the place of the first."""

    def __init__(self) -> None:
        self.matches, self._found = 0, dict[str, tuple[int, int]]()

    def add(self, kind: str, places: Integers) -> None:
        if len(places):
            count, first = self._found.get(kind, (0, places[0]))
            self._found[kind] = count + len(places), min(first, places.min())

    def notes(self, tally: Tally) -> list[str]:
        notes = [
            f"{counted(count, 'label')} {kind}; the first is {tally.where(first)}"
            for kind, (count, first) in sorted(self._found.items())
        ]
        for reason, count in tally.skipped.items():
            skipped = f"skipped {counted(count, 'row')} of the labels ({reason})"
            notes.append(f"{skipped}; the first is {tally.examples[reason]}")
        return [*tally.notes, *notes]


def _matched(
    log: Integers, labels: Integers, findings: _Findings, *, once: bool
) -> tuple[Integers, Integers, Integers]:
    """The places of one bucket's rows of the log, their outcomes, and their labels."""
    log, repeats = _in_order(log, [KEY, CHECK, VALUE])
    labels, again = _in_order(labels, [KEY, CHECK])
    firsts = labels[~again] if again.any() else labels
    differs = labels[:, VALUE] != firsts[np.cumsum(~again) - 1, VALUE]
    findings.add("repeated an id and its value", labels[again & ~differs, PLACE])
    findings.add("repeated an id with another value, and the first stands", labels[differs, PLACE])

    at = np.ascontiguousarray(firsts[:, KEY]).searchsorted(log[:, KEY])
    found = np.vstack([firsts, np.zeros(4, np.int64)]).take(at, axis=0)
    hits = (found[:, KEY] == log[:, KEY]) & (found[:, CHECK] == log[:, CHECK])
    unused = np.ones(len(firsts), bool)
    unused[at[hits]] = False
    findings.add("matched no prediction", firsts[unused, PLACE])
    findings.matches += int(hits.sum())
    outcomes = np.where(repeats & once, _REPEAT, np.where(hits, _LABELLED, _NO_LABEL))
    return log[:, PLACE], outcomes, found[:, VALUE]


def _in_order(rows: Integers, identity: list[int]) -> tuple[Integers, NDArray[np.bool_]]:
    """Sorted by key, and whether each repeats one of an earlier place."""
    rows, repeats = rows.take(rows[:, KEY].argsort(), axis=0), np.zeros(len(rows), bool)
    if len(tied := np.flatnonzero(rows[1:, KEY] == rows[:-1, KEY])):
        tied = np.union1d(tied, tied + 1)
        some = rows[tied] = rows[tied][np.lexsort(rows[tied].T[[PLACE, *identity[::-1]]])]
        repeats[tied[1:]] = (some[1:, identity] == some[:-1, identity]).all(axis=1)
    return rows, repeats


def _read_with_labels(
    request: Request,
    outcomes: _Outcomes,
    labels: LabelSide,
    source: Source,
    index: int,
    choose: Choose,
) -> Iterator[Cells]:
    target, roles = str(request.target), list(map(folded, request.roles))
    only_ids = [name for name in request.on if roles.count(folded(name)) == 1]

    def without_ids(names: Sequence[str]) -> dict[int, bool]:
        spare = {at for name in only_ids for at in matches(name, names)}
        return {at: plain for at, plain in choose(names).items() if at not in spare}

    for cells in source.read(without_ids):
        found, values = outcomes.of(cells.rows + (index << ROW_BITS))
        [at, *_] = *matches(target, cells.names), len(cells.names)  # it hides any of the log's own
        yield cells._replace(
            names=[*cells.names, target][: max(at + 1, len(cells.names))],
            columns={**cells.columns, at: labels.as_cells(values, found != _LABELLED)},
            unlabelled={reason: found == outcome for outcome, reason in _REASONS.items()},
        )

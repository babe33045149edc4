"""From cells to rows of losses.

Rows travel as Arrow batches. Each has a `place` and a `time`, and may have a `weight` and a
`segment`. A wide log's rows then have `loss0`, `loss1`, ... for the models known so far; a long
log's have a `model`, the `key` of their sample and one `loss`. For a metric or a blend, rows also
have a `label`, and predictions stand where losses would. Forecasts may have the times at which they
were `made` and are `due`, and the key of their `series`. Further measures travel as the losses do,
as `measure0_` and so on. Last comes the bucket of a row's `unit`, if the log has one.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._kernels.layout import LARGEST_WEIGHT, NO_TIME, Floats, Integers
from .._values.names import folded
from ._blocks import Cells, Choose, Source
from ._cells.columns import ColumnRoles, RowMask
from ._cells.conventions import DATE_ORDER, DECIMAL, Convention
from ._cells.names import (
    MOST_MODELS,
    SampleKeys,
    SegmentCodebook,
    as_id,
    distinct,
    encode_models,
    listing,
    lookalikes,
    matches,
    suggestions,
)
from ._cells.numbers import as_mask, is_text, parse_number
from ._cells.quantiles import DIGITS, quantile_of
from ._cells.times import TimeReader
from ._predictions import PredictionReader
from ._request import DATES, SERIES, Request
from ._tally import LogError, Tally, quoted
from ._units import unit_buckets

_MOST_MET = 10_000  # names of models kept for suggestions
_MOST_QUANTILES = 5000  # of all models together


class RowScorer:
    """Scores a log block by block, and learns its models, segments and spelling on the way."""

    def __init__(
        self, request: Request, sources: Sequence[Source], tally: Tally, **implied: Any
    ) -> None:
        self._request, self._tally = request, tally
        self.columns = ColumnRoles(request, tally)
        self.predictions = PredictionReader(request, self.columns, tally, implied)
        self._sample_keys = SampleKeys(tally)
        self.models: dict[str, int] = {}  # numbered in the order that they first appear
        self._most = _MOST_QUANTILES if request.scores_quantiles else MOST_MODELS
        encode_models(() if request.scores_quantiles else request.models, self.models)
        self.dated: bool | None = None  # whether rows have DATES; the first rows settle it
        self.series = request.series
        self.segments = SegmentCodebook(tally)
        self.times = TimeReader(
            request.zone, request.time_format, request.needs_dates, request.time or "", tally.note
        )
        self._models_met: dict[str, None] = {}
        log = tally, sources, functools.partial(self.columns.choose, plain_numbers=False)
        self._decimal = Convention(DECIMAL, request.decimal, *log, self._number_columns)
        self._date_order = Convention(DATE_ORDER, request.date_order, *log, self._time_columns)

    def chooser(self, source: int) -> Choose:
        return lambda names: self.columns.choose(
            names, plain_numbers=self._decimal.settled(source) == "."
        )

    def _time_columns(self, cells: Cells) -> list[pa.Array]:
        names = DATES if self.dated else [self._request.time]
        return [self.columns.get(name, cells) for name in names]

    def _number_columns(self, cells: Cells) -> list[pa.Array]:
        request = self._request
        names = (*self.columns.values, request.target, request.weight, request.quantile_column)
        columns = [self.columns.get(name, cells) for name in (*names, *request.measures)]
        if cells.style == "typed":  # where real numbers say nothing about those kept as text
            columns = [column for column in columns if is_text(column)]
            columns = [c.filter(pc.match_substring(c, ",")) for c in columns]
        return columns

    def score(self, cells: Cells, source: int) -> pa.RecordBatch:
        request = self._request
        self.columns.inspect(cells, source)
        for name in () if request.long else self.columns.values[len(self.models) :]:
            model, level = quantile_of(name)
            is_model = level and level == request.pinball_level and model not in self.models
            encode_models([model if is_model else name], self.models, self._most)
        if self.dated is None and len(cells.rows):
            found = {name for name in request.forecast_columns if matches(name, cells.names)}
            self.dated = found.issuperset(DATES)
            if request.scaled:
                ids = [name for name in request.id_columns if folded(name) not in DATES]
                self.series = (SERIES,) if SERIES in found else (*request.by, *ids)
        mask = self.wanted(cells, source, self._decimal.answer(source, cells))

        rows: dict[str, Any] = {"place": mask.places, "time": self._times(mask)}
        if self.dated:
            rows["made"], rows["due"] = (self._dates(name, mask) for name in DATES)
        if self.series is not None:
            ids = [as_id(mask.column(name)) for name in self.series]
            ids = ids or [pa.repeat("", len(mask.kept))]
            rows["series"] = pc.binary_join_element_wise(*ids, "\0")
        if cells.samples is not None:
            rows["sample"] = cells.samples
        if request.weight is not None:
            rows["weight"] = _weights(request.weight, mask)
        labels, losses = self.predictions.read(mask)
        if request.keeps_predictions:
            rows["label"] = labels
        elif request.long and request.target:
            rows["truth"] = labels  # only to check that a sample's rows agree on it
        if request.long:
            rows["key"] = self._keys(rows["time"], mask)
            rows["model"] = self._model_codes(mask)
            rows["loss"] = losses[0] if losses else np.full(len(cells.rows), np.nan)
            rows |= {f"measure{at}_": mask.numbers(n) for at, n in enumerate(request.measures)}
        else:
            rows |= {f"loss{model}": column for model, column in enumerate(losses)}
        if request.by:
            rows["segment"] = self.segments.encode(list(map(mask.column, request.by)), mask.kept)
        if self.columns.unit:
            rows["unit"] = unit_buckets(mask.column(self.columns.unit))
        mask.report()
        batch = pa.record_batch(rows)
        return batch if mask.kept.all() else batch.filter(mask.kept)

    def wanted(self, cells: Cells, source: int, decimal: str = ".") -> RowMask:
        """The rows that no option leaves out. No cell of another row counts as bad."""
        request, mask = self._request, RowMask(cells, source, self.columns, self._tally)
        mask.decimal = decimal
        for name, wanted in request.where.items():
            texts, codes = distinct(mask.column(name))
            fits = [any(_same(text, value, mask.decimal) for value in wanted) for text in texts]
            mask.skip(~np.array(fits, bool)[codes], "left out by --where")
        if request.long and request.models:
            texts, codes = distinct(mask.column(request.model_column))
            self._models_met |= dict.fromkeys(texts[: _MOST_MET - len(self._models_met)])
            others = [bool(text) and not matches(text, request.models) for text in texts]
            mask.skip(np.array(others, bool)[codes], "left out by --models")
        for reason, unlabelled in mask.cells.unlabelled.items():
            mask.skip(unlabelled, reason)
        return mask

    def _times(self, mask: RowMask) -> Integers:
        micros = mask.times(self._request.time, self.times, self._date_order)
        if self._request.time is not None:
            mask.skip(micros == NO_TIME, "no time")
        return micros

    def _dates(self, name: str, mask: RowMask) -> Integers:
        """The horizon can do without those that cannot be read, but a scale cannot."""
        if not self._request.scaled:
            mask = RowMask(mask.cells, mask.source, self.columns, self._tally)  # never reported
        micros = mask.times(name, self.times, self._date_order)
        mask.skip(micros == NO_TIME, f"no {quoted(name)}")
        return micros

    def _keys(self, times: Integers, mask: RowMask) -> pa.Array:
        request = self._request
        ids = [as_id(mask.column(name)) for name in request.id_columns]
        if not ids:
            return pa.repeat("", len(times))
        if request.unique_ids or request.time is None:
            mask.skip(np.all([as_mask(pc.equal(part, "")) for part in ids], axis=0), "no id")
        moments = pa.array(np.zeros_like(times) if request.unique_ids else times)
        return self._sample_keys.of(ids, mask.column(request.model_column), moments, mask.source)

    def _model_codes(self, mask: RowMask) -> Integers:
        """Only the rows that are kept make new models."""
        texts, codes = distinct(mask.column(self._request.model_column))
        mask.skip(np.array([not text for text in texts], bool)[codes], "no model")
        if named := self._request.models:
            texts = [named[(matches(text, named) or [0])[0]] for text in texts]
        if name := self._request.quantile_column:  # each is then a column, named as in a wide log
            levels = mask.numbers(name).round(DIGITS)
            mask.skip(np.isnan(levels), "no quantile")
            mask.reject((levels <= 0) | (levels >= 1), name, "a level between 0 and 1")
            levels, which = np.unique(levels, return_inverse=True)
            pairs, codes = np.unique(codes * len(levels) + which, return_inverse=True)
            met = zip(*divmod(pairs, len(levels)), strict=True)
            texts = [f"{texts[model]}_ql{levels[level]:.{DIGITS}f}" for model, level in met]
        used = pc.unique(pa.array(codes[mask.kept])).to_numpy()  # in order of appearance
        numbers = np.zeros(len(texts), np.int64)
        numbers[used] = encode_models((texts[code] for code in used), self.models, self._most)
        return numbers.take(codes)

    def finish(self) -> None:
        """Check what only the whole log can show."""
        request = self._request
        self.columns.check_seen([*request.roles, *request.value_columns])
        self.columns.check_values()
        met = list(self._models_met)
        for name in request.models if request.long else ():
            if not matches(name, met):
                raise LogError(f"no row is of the model {quoted(name)}; {suggestions(name, met)}")
        for group in (*lookalikes(self.models), *self.segments.lookalikes()):
            self._tally.note(f"{listing(group)} look alike, but were kept apart")

    def learnt(self) -> dict[str, Any]:
        """What the reader of one source needs to go on in another process, as JSON."""
        return {
            "values": self.columns.values,
            "not_values": sorted(self.columns.not_values),
            "by_class": self.columns.by_class,
            "unit": self.columns.unit,
            "scorer": self.predictions.scorer and self.predictions.scorer.findings(),
            "exact_ids": self._sample_keys.exact,
            "models": list(self.models),
            "segments": self.segments.labels,
            "numbering": self.times.numbering,
            "has_dates": self.times.has_dates,
            "decimal": self._decimal.answers.get(0),
            "date_order": self._date_order.answers.get(0),
        }

    def recall(self, learnt: dict[str, Any]) -> None:
        self.columns.values = tuple(learnt["values"])
        self.columns.not_values = frozenset(learnt["not_values"])
        self.columns.unit, self.columns.by_class = learnt.get("unit"), learnt.get("by_class", {})
        if self.predictions.scorer:
            self.predictions.scorer.recall(learnt["scorer"])
        self._sample_keys.exact = learnt["exact_ids"]
        encode_models(learnt["models"], self.models)
        self.segments.recall(learnt["segments"])
        self.times.numbering, self.times.has_dates = learnt["numbering"], learnt["has_dates"]
        for convention, key in ((self._decimal, "decimal"), (self._date_order, "date_order")):
            convention.answers = {0: learnt[key]} if learnt[key] else {}


def _same(cell: str, wanted: str, decimal: str) -> bool:
    """Numbers may differ by rounding, as 0.35 and 0.35000000000000003 do."""
    number, found = parse_number(wanted, "."), parse_number(cell, decimal)
    if number is None or found is None or not abs(number) < 2**53:
        return folded(cell) == folded(wanted)
    return cell == wanted or abs(found - number) <= 1e-7 * min(abs(number), 1)


def _weights(name: str, mask: RowMask) -> Floats:
    weights = mask.numbers(name)
    mask.reject((weights < 0) | (weights > LARGEST_WEIGHT), name, "a weight of 0 or more")
    mask.skip(np.isnan(weights), "no weight")
    return weights

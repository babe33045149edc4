"""Which of a table's columns play which part, and reading them from a block of rows."""

import collections
import functools
import re
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..._kernels.layout import NO_TIME, Floats, Integers
from ..._scoring.encoder import TRUTH, class_key
from ..._scoring.predictions import record_keys
from ..._values.checks import Message
from ..._values.names import printable
from .._blocks import Cells
from .._request import DATES, SERIES, Request
from .._tally import ROW_BITS, LogError, Remark, Tally, log_error, quoted
from .conventions import Convention
from .names import listing, matches, suggestions
from .numbers import (
    Parsed,
    as_mask,
    is_number,
    is_text,
    is_truth,
    parse_number,
    parse_numbers,
    sample_of,
    unpacked,
    without_missing,
)
from .quantiles import BOUND, forecast_objection, quantile_of
from .shares import as_mappings, class_columns
from .times import TimeReader

CLOCK = "a clock"
# A data frame's index, and the columns by which a Delta table tracks its rows.
_HIDDEN = ("Unnamed: ", "__index_level_", "_row-id-col-", "_row-commit-version-col-")
# Each cutoff has the same mix of lead times, whereas the newest `ds` has only the longest.
BACKTEST_COLUMNS = frozenset({SERIES, *DATES, "y"})
BACKTEST_ROLES = {"time": "cutoff", "target": "y"}
# Patterns are of a name's words, in lower case with single spaces. This one admits words before.
_ENDING = r"(.* )?"
_MEASURE = re.compile(
    r"\b(loss|err|error|acc|accuracy|r?ms(l?e)|mae|s?mape|auc|f1|score|nll|ppl|perplexity|reward"
    r"|pred|prediction|proba?|forecast|yhat|model)\b"
)
_SCORE = re.compile(
    r"\b(acc|accuracy|(roc|pr)?auc|auroc|f1|r2|precision|recall|reward|ndcg|bleu)\b"
)
_LOSS = re.compile(r"\b(loss|err|error|r?ms(l?e)|mae|s?mape|nll|neg|minus|regret)\b")
_ANY_NUMBERS = {
    BOUND: (
        rf"{_ENDING}(lower|upper|lwr|upr|lo|hi|lcl|ucl)( (bound|limit|ci|pi))?( ?\d+)*",
        r"(lower|upper) (bound|limit|ci|pi) .*|.*\b(ci|pi|conf) ?\d* (low|high|min|max)",
        r".+ (ql|quantile) ?\d+( \d+)?|.+ q ?(\d\d+|0 \d+)|.+ (std|stderr)",
        r"yhat\d+ \d+ \d+|(mean|obs) se|se fit|standard error|confidence level",
    ),
    CLOCK: (
        rf"{_ENDING}(time|timestamp|runtime|walltime|elapsed|duration|latency)( (n|m|u)?s)?",
        rf"{_ENDING}(date|datetime|ms|secs?|seconds)|ts|.+ at|elapsed .+",
        r"cutoff|ds|year|quarter|month|week|weekday|day|hour|minute|day of \w+",
    ),
    "a rate": (rf"{_ENDING}(learning ?rate|throughput|fps|per (s|sec|second))", r"mfu|(it|tok) s"),
    "a setting or statistic of training": (
        rf"{_ENDING}(grad(ient)? norm|momentum|weight decay|loss scale|flops|total flos)",
        r"(sample )?weight|(system|gpu|cpu) (mem|memory|util|usage).*|((max|peak) )?mem(ory)?",
    ),
}
PEOPLE = r"\b(user|customer|visitor|account|member|patient|device|session)(id)?\b|\buid\b"
_WHOLE_NUMBERS = {
    "an id": (rf"{_ENDING}(id|idx|index|seed|version)|row( num(ber)?)?|run|trial|rank|pid",),
    "a fold": (rf"{_ENDING}(k?fold|split|repeat)",),
}
# These are also the ends of names such as train_loss_epoch and pred_lr, which are models.
_COUNTER = re.compile(
    rf"{_ENDING}((time)?steps?|it|iters?|iterations?|batch(es)?|rounds?|episodes?|updates?|tokens"
    r"|samples|examples|count|seen|size|horizon)( total)?|(n|num) .+|[nih]|lead"
)
_TIME_MODEL = re.compile(r"time (mixer|xer|gpt|gen|llm|mo ?e|grad|series|net|bridge|kan)")
_EPOCH = re.compile(rf"{_ENDING}epochs?")
_LEARNING_RATE = re.compile(rf"{_ENDING}lr( (pg ?\d|group ?\d|adam\w*|sgd|rmsprop).*)?")
_PERCENTILE = re.compile(r"(|.+[-_ .])([pq])(0?[15]|10|20|25|75|80|90|95|99)", re.IGNORECASE)
_END_OF_RANGE = re.compile(r"(.+)[-_ .](low|high|min|max)", re.IGNORECASE)
_LARGEST_RATE, _TOP_GRADE = 0.1, 10
_STRAYS = 0.1  # the share of bad rows beyond which to skip them would bias the answer
_EPOCH_SECONDS = 1e9  # in 2001
_FEWEST_ROWS, _OFF_SCALE = 30, 4.0  # to tell a feature from a model by; and times the target's
_FOLLOWING, _RANKING = 0.5, 0.1  # correlations with the target, of a prediction and of a score


class ColumnRoles:
    """Finds columns by name. Unless the user named them, values are in the other columns of
    numbers or classes that are not bookkeeping.

    A column that is empty so far stays a candidate, since a model may join late.
    """

    def __init__(self, request: Request, tally: Tally) -> None:
        self._request, self._tally = request, tally
        self.values: tuple[str, ...] = request.value_columns
        self.not_values: frozenset[str] = frozenset()
        self.by_class: dict[str, dict[str, str]] = {}  # values that have a column for each class
        self.unit = request.unit or None  # a growing log may show it later
        self._seen: dict[str, None] = {}
        self._left_out: dict[str, str] = {}  # and why
        self._option = Message("{value_column=}") if request.long else Message("{models=}")

    def position(self, name: str, names: Sequence[str]) -> int | None:
        found = matches(name, names)
        # With columns "a" and "A" both in use, neither stands in for the other.
        found = [p for p in found if names[p] == name or names[p] not in self.values]
        if len(found) > 1:
            raise LogError(f"{len(found)} columns are named {quoted(name)}; rename all but one")
        return found[0] if found else None

    def get(self, name: str | None, cells: Cells) -> pa.Array:
        """A column's cells; where there is no such column, empty ones."""
        if name in self.by_class:
            return as_mappings({c: self.get(n, cells) for c, n in self.by_class[name].items()})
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
        amounts = request.weight, *request.measures
        labels = [name for name in request.roles if name not in (request.target, *amounts)]
        labels += [self.unit] if self.unit else []
        labels += [name for group in self.by_class.values() for name in group.values()]
        chosen = dict.fromkeys([*self._candidates(names), *self._parts(names)], False)
        for name in (*request.forecast_columns, *self.values, *request.roles, *labels):
            if (position := self.position(name, names)) is not None:
                is_numeric = name in (*numeric, *amounts) and name not in labels
                chosen[position] = plain_numbers and is_numeric
        return chosen

    def _parts(self, names: Sequence[str]) -> list[int]:
        """The columns that may make up a named one that is not there."""
        named = () if self._request.takes == "numbers" else self._request.value_columns
        absent = tuple(n for n in named if n not in self.by_class and not matches(n, names))
        return [at for at, name in enumerate(names) if name.startswith(absent)]

    def _grouped(self, cells: Cells) -> dict[str, str | None]:
        """Find values that have a column for each class. Those columns are then no models."""
        named, found = self._request.value_columns, dict[str, str | None]()
        free = self._parts(cells.names) or self._candidates(cells.names)
        columns = {cells.names[at]: cells.columns[at] for at in free}
        for names, group in class_columns(columns, self._classes(cells) if free else ()):
            names = [n for n in names if n not in cells.names and (n in named or not named)]
            if names and not any(
                _holds_others(n.rpartition(".")[0], cells) for n in group.values()
            ):
                self.by_class[names[0]] = group
                found |= {names[0]: None} | dict.fromkeys(group.values(), "")
        return {} if named else found

    def _classes(self, cells: Cells) -> set[Hashable]:
        targets = self._sample(self.get(self._request.target, cells))
        return set(map(_rough_key, self._request.classes or map(unpacked, targets)))

    def _candidates(self, names: Sequence[str]) -> list[int]:
        request = self._request
        if request.value_columns or (request.long and self.values):
            return []
        taken = {self.position(name, names) for name in (*request.roles, *self.values)}
        return [
            position
            for position, name in enumerate(names)
            if name and not name.startswith(_HIDDEN)
            if position not in taken and name not in self.not_values and name != self.unit
            if not _is_inside(request.target or "", [name])
        ]

    def inspect(self, cells: Cells, source: int) -> None:
        """Check that the columns asked for are there, and find any new ones that hold values."""
        self.not_values |= set(cells.only_if_named)
        objections = {} if self._request.takes == "numbers" else self._grouped(cells)
        self._seen |= dict.fromkeys([*cells.names, *self.by_class])
        if cells.whole_header and (len(cells.rows) or not self._parts(cells.names)):
            self._check_header([*cells.names, *self.by_class], source)
        for name in self._request.value_columns:
            self._check_record(name, cells)
        for position in self._candidates(cells.names):
            name = cells.names[position]
            if name not in objections and (texts := self._sample(cells.columns[position])):
                objections[name] = self._objection(name, texts, cells)
        self._take(objections, cells)

    def _take(self, objections: dict[str, str | None], cells: Cells) -> None:
        """Keep the new columns to which there is no objection, and say what was chosen."""
        request = self._request
        found = [name for name, why in objections.items() if why is None]
        if not objections:
            return
        if cells.whole_header and not (found or self.values):  # then timings are what is compared
            found = [name for name, why in objections.items() if why == CLOCK]
            found = [name for name in found if name not in DATES]
        # The keys of a model's probabilities are classes, though each is also a column.
        objects = [name for name in (*self.values, *found) if _holds_others(name, cells)]
        found = [name for name in found if not _is_inside(name, objects)]
        if request.long and len(found) > 1:
            raise log_error("say with {value_column=} which of {} holds the values", listing(found))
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
            role = "values" if request.long else "models"
            choice = f"took {listing(self.values)} for the {role}{self._explanation()}"
            tell(Message("{}. To choose otherwise, pass {}", choice, self._option))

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
            forecasts = (predictions or request.loss_name) and not request.long
            objection = forecast_objection(name, self._seen, request) if forecasts else None
            if forecasts and quantile_of(name)[1]:
                return objection
            if kind := bookkeeping(name, numbers, self._seen, predictions=predictions) or objection:
                return kind
            whole = not (numbers % 1).any()
            if whole and predictions and not request.long and self._is_feature(name, cells):
                return "does not follow the target"
        values = [unpacked(text) for text in texts]
        holds_others = bool(words) and _holds_others(name, cells)
        if request.takes != "numbers":
            classes = self._classes(cells)
            if self._check_record(name, cells):
                return None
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

    def _check_record(self, name: str, cells: Cells) -> bool:
        """Whether a column holds a class with its score.

        Of two classes the predicted one has half or more, so a lower score may not be its own.
        """
        inside = (other[len(name) + 1 :] for other in cells.names if _is_inside(other, [name]))
        if not (keys := _holds_others(name, cells) and record_keys(set(inside))):
            return False
        values = map(unpacked, self._sample(cells.columns[cells.names.index(name)]))
        low = any(isinstance(each, dict) and sum(each.values()) < 0.5 for each in values)
        if low and not self._request.classes and len(self._classes(cells)) <= 2:
            problem = (
                "{!r} gives the predicted class less than half, so the score may be the positive "
                "class's; if so, name {!r} or {!r} with {}, and if not, list every class with "
                "{classes=}"
            )
            raise log_error(problem, name, *(f"{name}.{key}" for key in keys), self._option)
        return True

    def _is_feature(self, name: str, cells: Cells) -> bool:
        """Whole numbers that vary, but neither with the target nor on its scale.

        A poor model is on that scale, a constant one does not vary, and one that has diverged or
        is untrained gives fractions.
        """
        request = self._request
        column = self._numbers(cells.columns[cells.names.index(name)])
        pairs = np.array([column, self._numbers(self.get(request.target, cells))])
        values, target = pairs[:, np.isfinite(pairs).all(axis=0)]
        like_ids = bool(re.fullmatch(PEOPLE, words_of(name)))
        if len(values) < _FEWEST_ROWS or _MEASURE.search(words_of(name)) or not np.ptp(target):
            return like_ids and not np.allclose(values, target, rtol=0.5, atol=1)
        if not np.ptp(values) or (values % 1).any() or np.abs(values).max() >= 2**53:
            return False
        if request.takes != "numbers" and np.isin(values, [-1, 0, 1, *target]).mean() > 0.5:
            return False  # they are classes
        with np.errstate(all="ignore"):
            size = np.abs(values[values != 0]).mean() / np.abs(target[target != 0]).mean()
            error = np.mean((values - target) ** 2) / target.var()  # 2 for a guess at random
            correlation = abs(np.corrcoef(values, target)[0, 1])
        off_scale = like_ids or max(size, 1 / size, error) > _OFF_SCALE
        return bool(off_scale and correlation < (_RANKING if request.takes_scores else _FOLLOWING))

    def _numbers(self, column: pa.Array) -> Floats:
        """Under whichever decimal mark fits, since that is not yet settled."""
        column = without_missing(column.cast(pa.string()), self._request.missing or ())
        values, bad = parse_numbers(column, self._request.decimal or ".")
        return parse_numbers(column, ",", or_point=True).values if bad.any() else values

    def _is_of(self, classes: set[Hashable], value: Any) -> bool:
        """Whether a cell predicts one of these classes, or gives their probabilities."""
        if isinstance(value, list):
            return isinstance(value[0], float)
        if classes and classes <= {-1, 0, 1}:
            classes = {-1, 0, 1}
        if isinstance(value, dict):
            return not classes.isdisjoint(map(_rough_key, value))
        return self._request.takes == "classes" and _rough_key(value) in classes

    def _check_header(self, names: Sequence[str], source: int) -> None:
        request, files = self._request, self._tally.sources
        absent = [name for name in request.value_columns if self.position(name, names) is None]
        # Among several files, some may come from before a model joined or after it left.
        excused = len(files) > 1 and len(absent) < len(request.value_columns)
        self.demand([*request.roles, *(() if excused else absent)], names, files[source])
        if absent:
            self._tally.note(f"some files have no column {listing(absent)}; it is unscored there")

    def demand(
        self, needed: Sequence[str], names: Sequence[str], file: str, hint: str = ""
    ) -> None:
        for name in needed:
            if len(matches(name, names)) < 2 and self.position(name, names) is None:
                said = f"{printable(file)} has no column {quoted(name)}; {suggestions(name, names)}"
                raise log_error("{}{}", said, hint)

    def check_seen(self, names: Sequence[str]) -> None:
        """Refuse names that no row so far has had."""
        self.demand(names, list(self._seen), "the log")

    def check_values(self) -> None:
        """Refuse a finished log without values, and name the columns that stayed empty."""
        empty = [list(self._seen)[position] for position in self._candidates(list(self._seen))]
        if not self.values:
            problem = (
                f"no column of numbers is left among {listing(self._seen)}{self._explanation()}"
            )
            raise log_error("{}; name one with {}", problem, self._option)
        if empty:
            self._tally.note(f"left out for having no values: {listing(empty)}")
        roles = {"time": self._request.time, "target": self._request.target}
        if self._seen.keys() >= BACKTEST_COLUMNS and roles != BACKTEST_ROLES:
            self._tally.plain_choices.append(
                Message(
                    "this looks like a cross-validation, for which {time=:cutoff} and "
                    "{target=:y} suit best; by 'ds', the newest periods hold only the longest "
                    "forecasts"
                )
            )


def _is_inside(name: str, objects: Iterable[str]) -> bool:
    return any(name.startswith(f"{outer}.") for outer in objects)


@functools.lru_cache(16)
def _outer_names(names: tuple[str, ...]) -> set[str]:
    return {name[: dot.start()] for name in names for dot in re.finditer(r"\.", name)}


def _holds_others(name: str, cells: Cells) -> bool:
    """Whether this is an object whose keys are columns too, and not just a similar name."""
    if name not in _outer_names(tuple(cells.names)) or name not in cells.names:
        return False
    column = cells.columns.get(cells.names.index(name), pa.nulls(0))
    return any(text.startswith("{") for text in sample_of(column))


def _rough_key(value: Any) -> Hashable:
    number = parse_number(value, "," if "," in value else ".") if isinstance(value, str) else None
    key: Hashable = class_key(str(value) if number is None else number)
    return TRUTH.get(key, key) if isinstance(key, str) else key


def words_of(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def is_score(name: str) -> bool:
    """Whether a column is named for something of which more is better."""
    return bool(_SCORE.search(words := words_of(name)) and not _LOSS.search(words))


def bookkeeping(
    name: str, values: Floats, names: Collection[str], *, predictions: bool
) -> str | None:
    """What a column of numbers is, if it is not a model. `names` are those of all the columns."""
    words = words_of(name)
    whole = bool((values == np.round(values)).all())
    for kind, patterns in (_ANY_NUMBERS | (_WHOLE_NUMBERS if whole else {})).items():
        if re.fullmatch("|".join(patterns), words):
            return kind
    if whole and not predictions and re.fullmatch(PEOPLE, words) and (values > _TOP_GRADE).any():
        return "an id"
    if words.startswith("time ") and not (_TIME_MODEL.match(words) or {*DATES} <= {*names}):
        return CLOCK
    if _is_component(name, names):
        return "a part of Prophet's forecast"
    if _is_bound(name, names, predictions=predictions):
        return BOUND
    if words.endswith(" ts") and (values > _EPOCH_SECONDS).all():  # AutoTS is a model
        return CLOCK
    if _MEASURE.search(words):
        return None
    if _EPOCH.fullmatch(words) or (whole and _COUNTER.fullmatch(words)):
        return "a counter"
    if _LEARNING_RATE.fullmatch(words) and _is_schedule(values, predictions=predictions):
        return "a learning rate"
    return None


def _is_bound(name: str, names: Collection[str], *, predictions: bool) -> bool:
    """Names that are a bound only in company: llama_q4 and gpt_low are models."""
    if percentile := _PERCENTILE.fullmatch(name):
        stem, letter, level = percentile.groups()
        partners = (50, 100 - int(level), f"{100 - int(level):02}")
        return any(f"{stem}{letter}{other}" in names for other in partners)
    if not predictions:
        return False
    if end := _END_OF_RANGE.fullmatch(name):
        return end[1] in names
    return "mean" in names and name != "0.5" and bool(re.fullmatch(r"0\.\d+", name))  # AutoGluon's


def _is_component(name: str, names: Collection[str]) -> bool:
    """Prophet gives bounds to its forecast, and to each thing that it adds up to make it."""
    if "yhat1" in names:  # NeuralProphet's
        return bool(re.fullmatch(r"trend|ar\d+|(season|events?|\w+_regressors?)_.+", name))
    if "yhat" not in names or name == "yhat":
        return False
    usual = name in ("trend", "cap", "floor", "daily", "weekly", "yearly", "holidays")
    bounded = "additive_terms" in names and f"{name}_lower" in names
    return usual or bounded or name.endswith("_terms")


def _is_schedule(values: Floats, *, predictions: bool) -> bool:
    """Tells a learning rate, which is small and smooth, from a linear or logistic regression."""
    small = values.min(initial=0) >= 0 and 0 < values.max(initial=0) <= _LARGEST_RATE
    moves = np.sign(np.diff(values[np.diff(values, prepend=-1) != 0]))
    rebounds = int((np.diff(moves) > 0).sum())
    if predictions:
        return bool(small and not rebounds)
    return bool(small or rebounds <= len(values) / 20)


class RowMask:
    """A block of one source's rows. Those that are taken out of it each have one reason."""

    def __init__(self, cells: Cells, source: int, columns: ColumnRoles, tally: Tally) -> None:
        self.cells, self.source, self._columns, self._tally = cells, source, columns, tally
        self.decimal = "."  # the source's mark, to be set before numbers are read
        start = source << ROW_BITS
        self.places = cells.rows + start
        self.kept = np.ones(len(cells.rows), bool)
        self._remarks = [remark._replace(first=remark.first + start) for remark in cells.remarks]

    def column(self, name: str | None) -> pa.Array:
        return self._columns.get(name, self.cells)

    def parsed(self, column: pa.Array, *, classes: bool = False) -> Parsed:
        """A column's numbers, and which of its cells hold something else."""
        numbers, others = parse_numbers(column, self.decimal, or_point=self.cells.style == "typed")
        if classes:  # a float would merge long ids, and a class may be called None
            others |= np.isfinite(numbers) & (np.abs(numbers) >= 2**53)
            others |= np.isnan(numbers) & as_mask(column.is_valid()) & is_text(column)
        return Parsed(numbers, others)

    def numbers(self, name: str) -> Floats:
        """Of a column that may hold nothing else."""
        numbers, others = self.parsed(self._columns.values_in(name, self.cells))
        self.reject(others, name, "a number")
        return numbers

    def times(self, name: str | None, reader: TimeReader, order: Convention) -> Integers:
        """Of a column that may hold nothing else; NO_TIME where there is none."""
        if name is None:
            return np.full(len(self.kept), NO_TIME)
        micros, bad, hint = reader.read(
            self.column(name),
            functools.partial(parse_numbers, decimal=self.decimal, or_point=True),
            lambda: order.answer(self.source, self.cells),
        )
        self.reject(bad, name, "a step's number" if reader.stepped else "a date or time", hint)
        return micros

    def skip(
        self, rows: NDArray[np.bool_], reason: str, problem: str = "", fair: bool = False
    ) -> None:
        """With a `problem`, they are bad rows, which it may be `fair` to go on without."""
        if len(found := np.flatnonzero(rows & self.kept)):
            self.kept[found], first = False, self.places[found[0]]
            self._remarks.append(
                Remark("bad" if problem else "skipped", reason, len(found), first, problem, fair)
            )

    def reject(self, rows: NDArray[np.bool_], name: str, expected: str, hint: str = "") -> None:
        if len(found := np.flatnonzero(rows & self.kept)):
            cell = quoted(self.column(name)[found[0] : found[0] + 1].cast(pa.string())[0])
            problem = Message(", column {}: {} is not {}{}", quoted(name), cell, expected, hint)
            few = len(found) <= 1 + _STRAYS * len(rows)
            self.skip(rows, f"{quoted(name)} is not {expected}", problem, few)

    def error(self, row: int | np.integer, name: str, why: object) -> LogError:
        """About a cell that stops the reading, even if bad rows are skipped."""
        return log_error(
            "{}, column {}: {}", self._tally.where(self.places[row]), quoted(name), why
        )

    def report(self) -> None:
        """Tell the tally in the order of the rows, so that an error is about the first bad one."""
        for remark in sorted(self._remarks, key=lambda remark: remark.first):
            self._tally.add(remark)

"""Columns that hold a model's quantiles, as Nixtla's libraries name them, and their loss."""

import functools
import re
from collections.abc import Callable, Collection, Iterable, Sequence

import numpy as np

from ..._scoring.losses import named_loss
from .._blocks import Samples
from .._request import Request
from .._tally import LogError, log_error, quoted
from .names import listing, matches, suggestions

BOUND = "a forecast's bound"
DIGITS = 6  # of a level, so that 0.35000000000000003 is 0.35
_QUANTILE = re.compile(r"(.+)(?:-(lo|hi|q)-(\d\d?(?:\.\d+)?)|_ql(0\.\d+)|-median)")
_PARAMETER = re.compile(
    r"(.+)-(?:loc|scale|df|logits|log_mu|total_count(?:-\d+)?|(?:mu|std|lambda|probs|weight)-\d+)"
)
_USUAL_WIDTHS = (50, 80, 95)  # of intervals, in percent


def quantile_of(name: str) -> tuple[str, float | None]:
    """A column's model, and its level unless it is a point forecast.

    >>> [quantile_of(name) for name in ("ETS-lo-80", "NHITS_ql0.5", "ETS")]
    [('ETS', 0.1), ('NHITS', 0.5), ('ETS', None)]
    """
    if not (found := _QUANTILE.fullmatch(name)):
        return name, None
    model, side, percent, level = found.groups()
    if side:
        share = float(percent) / 100
        level = {"lo": (1 - share) / 2, "hi": (1 + share) / 2, "q": share}[side]
    return model, round(float(level or 0.5), DIGITS)


def _by_level(model: str, names: Iterable[str]) -> dict[float, str]:
    return dict(_by_model(tuple(names)).get(model, {}))


@functools.lru_cache(16)
def _by_model(names: tuple[str, ...]) -> dict[str, dict[float, str]]:
    found: dict[str, dict[float, str]] = {}
    for name, (model, level) in zip(names, map(quantile_of, names), strict=True):
        if level:
            found.setdefault(model, {})[level] = name
    return found


def forecast_objection(name: str, names: Collection[str], request: Request) -> str | None:
    """Why this column of a model is not one that the request scores, or None if it is."""
    (model, level), wanted = quantile_of(name), request.pinball_level
    if request.scores_quantiles:
        if request.models and not matches(model, request.models):
            return "not asked for"
        return None if level else "no quantile"
    parameter = _PARAMETER.fullmatch(name)
    if parameter and (parameter[1] in names or _by_level(parameter[1], names)):
        return "a parameter of a distribution"
    own = _by_level(model, names)
    if wanted in own:
        scored = own[wanted]
    elif own and wanted not in (None, 0.5):
        scored = None
    else:
        scored = model if model in names else own.get(0.5)
    if name == scored:
        return None
    return f"not the {wanted:g} quantile" if wanted else BOUND


class QuantileLoss:
    """The mean pinball loss over the levels that all models have, and their intervals' coverage."""

    def __init__(
        self, columns: Sequence[str], asked: Sequence[str], note: Callable[[str], None]
    ) -> None:
        owners = dict.fromkeys(quantile_of(name)[0] for name in columns)
        found = {model: own for model in owners if (own := _by_level(model, columns))}
        if not found:
            raise log_error(
                "{loss=:quantile} needs columns such as 'ETS-lo-80' and 'ETS-hi-80', or a long log "
                "with {quantile_column=}"
            )
        for name in asked:
            if not matches(name, list(found)):
                raise LogError(f"{quoted(name)} has no quantiles; {suggestions(name, found)}")
        if others := [model for model in owners if model not in found]:
            note(f"left out for having no quantiles: {listing(others)}")
        self.models = tuple(found)
        self._levels = levels = sorted(set.intersection(*map(set, found.values())))
        fewest = quoted(min(found, key=lambda model: len(found[model])))
        if not levels:
            problem = "no level is given by every model, and {} has the fewest; pass {models=}"
            raise log_error(problem, fewest)
        said = f"the loss is the mean pinball loss at {', '.join(map(str, levels))}"
        uneven = any(len(own) > len(levels) for own in found.values())
        note(said + f", which are all that every model has; {fewest} has the fewest" * uneven)
        positions = {name: at for at, name in enumerate(columns)}
        self._columns = np.array([[positions[own[q]] for own in found.values()] for q in levels])
        ends = {
            round(100 - 200 * level, DIGITS): (low, levels.index(upper))
            for low, level in enumerate(levels)
            if level < 0.5 and (upper := round(1 - level, DIGITS)) in levels
        }
        shown = sorted(ends)
        if len(ends) > len(_USUAL_WIDTHS):
            shown = [shown[np.abs(np.subtract(shown, width)).argmin()] for width in _USUAL_WIDTHS]
        self.intervals = {f"coverage_{width:g}": ends[width] for width in shown}

    def scored(self, samples: Samples) -> Samples:
        """From samples that hold every column's predictions."""
        y = np.asarray(samples.labels)[:, None]
        given = [samples.losses[:, columns] for columns in self._columns]
        formulas = (named_loss(f"pinball:{level}") for level in self._levels)
        with np.errstate(all="ignore"):  # the monitor counts what overflows
            losses = np.mean([f(each, y) for f, each in zip(formulas, given, strict=True)], axis=0)
        covered = np.zeros((*losses.shape, len(self.intervals)))
        for at, (low, high) in enumerate(self.intervals.values()):
            covered[..., at] = (given[low] <= y) & (y <= given[high])
        covered[~np.isfinite(losses)] = np.nan
        return samples._replace(losses=losses, labels=None, covered=covered)

"""Weights that are not negative and sum to 1: their error, and those with the least."""

import math

from ..jit import inlined, kernel
from ..layout import Floats
from .state import TrackerState

_RIDGE = 0.7  # samples' worth of pull toward weights in inverse proportion to squared error
_LEAST_RIDGE, _LEAST_SQUARE = 1e-9, 1e-18  # shares of a model's own, and of all models'
_TOLERANCE = 1e-9


@inlined
def served_error(weights: Floats, reserve: Floats, errors: Floats, present: Floats) -> float:
    total = weight = reserve_total = reserve_weight = 0.0
    for model in range(len(errors)):
        if present[model] > 0:
            total += weights[model] * errors[model]
            weight += weights[model]
            reserve_total += reserve[model] * errors[model]
            reserve_weight += reserve[model]
    return total / weight if weight > 0 else reserve_total / reserve_weight


@inlined
def add_ridge(products: Floats, ridge: float, allowed: Floats, ridged: Floats) -> None:
    """`ridged` gets the products on a scale of 1, with their diagonal raised by that share."""
    ridge, largest = ridge + _LEAST_RIDGE, 1e-250
    for model in range(len(allowed)):
        largest = max(largest, products[model, model] * allowed[model])
    scale = 1 / largest
    for first in range(len(allowed)):
        for second in range(len(allowed)):
            ridged[first, second] = products[first, second] * scale
        ridged[first, first] = ridged[first, first] * (1 + ridge) + _LEAST_SQUARE


@inlined
def fit(
    state: TrackerState, products: Floats, samples: float, allowed: Floats, weights: Floats
) -> None:
    """The models' weights, from so many samples. The ridged products stay in the last place."""
    ridge = _RIDGE * math.sqrt(state.header[0]["horizon"]) / samples
    add_ridge(products, ridge, allowed, state.products[-1])
    least_squares(state.products[-1], allowed, weights, state.products[-2], state.vectors)


@inlined
def _solve_among(products: Floats, chosen: Floats, count: int, lower: Floats, out: Floats) -> None:
    """Solve G·out = 1 among the chosen models. `lower` takes G's factors L·D·L'."""
    for row in range(count):
        line, remainder = products[int(chosen[row])], 1.0
        for column in range(row + 1):
            entry = line[int(chosen[column])]
            for earlier in range(column):
                entry -= lower[earlier, row] * lower[column, earlier]
            if column < row:  # L·D goes above the diagonal, L below it, and 1/D on it
                lower[column, row], lower[row, column] = entry, entry * lower[column, column]
                remainder -= lower[row, column] * out[column]
            else:
                lower[row, row] = 1 / max(entry, _TOLERANCE * line[int(chosen[row])] / 2)
        out[row] = remainder
    for row in range(count - 1, -1, -1):
        out[row] *= lower[row, row]
        for later in range(row + 1, count):
            out[row] -= lower[later, row] * out[later]


@inlined
def _step_toward(target: Floats, chosen: Floats, count: int, weights: Floats) -> int:
    """Go as far as no weight falls below 0, and return how many models are still chosen."""
    reach, blocking = 1.0, -1
    for place in range(count):
        weight = weights[int(chosen[place])]
        if target[place] <= 0 and weight <= reach * (weight - target[place]):
            reach, blocking = weight / (weight - target[place]) if weight else 0.0, place
    for place in range(count):
        weight = weights[int(chosen[place])]
        moved = target[place] if blocking < 0 else weight + reach * (target[place] - weight)
        weights[int(chosen[place])] = 0.0 if place == blocking else max(moved, 0.0)
    if blocking >= 0:
        chosen[blocking] = chosen[count - 1]
    return count - (blocking >= 0)


@kernel
def least_squares(
    products: Floats, allowed: Floats, weights: Floats, lower: Floats, vectors: Floats
) -> None:
    """Move `weights` to the best ones among the `allowed` models, of which there must be one.

    With G the products of the errors, they are v / Σv for the v ≥ 0 that minimises ½v'Gv − Σv. That
    is found by Lawson and Hanson's active sets, from the last answer, which seldom moves far.
    """
    chosen, target, count, models = vectors[0], vectors[1], 0, len(weights)
    for model in range(models):
        weights[model] *= allowed[model]
        chosen[count] = model
        count += weights[model] > 0
    for _ in range(4 * models):  # rounding could make it cycle
        _solve_among(products, chosen, count, lower, target)
        before, count = count, _step_toward(target, chosen, count, weights)
        if count < before:
            continue
        steepest, entrant = _TOLERANCE, -1
        for model in range(models):
            if allowed[model] and weights[model] == 0:
                slope = 1.0
                for other in range(models):
                    slope -= products[model, other] * weights[other]
                if slope > steepest:
                    steepest, entrant = slope, model
        if entrant < 0 or count == models:
            break
        chosen[count], count = entrant, count + 1
    total = 0.0
    for model in range(models):
        total += weights[model]
    for model in range(models):
        weights[model] /= total

"""Simulated streams whose true losses are known."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = Callable[[Array, Generator], Array]  # from time in [0, 1) to a level in [0, 1]

MODELS = 5
STREAMS = 4  # of each kind


def _walk(time: Array, rng: Generator) -> Array:
    path = rng.normal(size=len(time)).cumsum()
    return (path - path.min()) / np.ptp(path)


class Suite(NamedTuple):
    shapes: dict[str, Shape]
    layouts: tuple[tuple[int, int], ...]  # samples in a period, and periods


# The default rule's constants were chosen on these kinds of stream, with seeds 10 and 11.
TUNED = Suite(
    {
        "flat": lambda time, rng: 0 * time,
        "step": lambda time, rng: 1.0 * (time > rng.uniform(0.3, 0.7)),
        "steps": lambda time, rng: rng.random(12)[np.sort(rng.random(11)).searchsorted(time)],
        "ramp": lambda time, rng: time,
        "wave": lambda time, rng: (1 + np.sin(2 * np.pi * (4 * time + rng.random()))) / 2,
        "walk": _walk,
        "mixed": lambda time, rng: np.select(
            [time < 0.5, time < 0.75], [0.2, _walk(time, rng)], 0.8
        ),
    },
    ((1, 6000), (8, 1500), (100, 400)),
)
UNSEEN = Suite(
    {
        "sawtooth": lambda time, rng: (5 * time + rng.random()) % 1,
        "bursts": lambda time, rng: 1.0 * ((6 * time + rng.random()) % 1 < 0.1),
        "decay": lambda time, rng: np.exp(-time * rng.uniform(3, 12)),
        "chirp": lambda time, rng: (1 + np.sin(2 * np.pi * (12 * time**2 + rng.random()))) / 2,
        "sigmoid": lambda time, rng: 1 / (1 + np.exp(30 * (rng.uniform(0.3, 0.7) - time))),
    },
    ((3, 3000), (30, 200), (500, 60)),
)


def _assessed(noise: str, level: Array, rng: Generator) -> tuple[Array, Array]:
    """One model's expected and drawn losses."""
    samples, scale = len(level), 1 + 2 * level
    match noise:
        case "normal":
            return 1 + level, 1 + level + rng.normal(size=samples)
        case "squared":
            return scale, scale * rng.normal(size=samples) ** 2
        case "heavy":
            return scale, scale * rng.lognormal(-0.72, 1.2, samples)
    rate = 0.01 + 0.05 * level if noise == "rare" else 0.1 + 0.3 * level
    return rate, 1.0 * (rng.random(samples) < rate)


def _competing(noise: str, level: Array, rng: Generator) -> tuple[Array, Array]:
    """Several models' expected and drawn losses, with part of their noise in common."""
    common, each = (len(level), 1), level.shape
    match noise:
        case "squared":
            variance = 0.25 + 0.5 * level
            errors = rng.normal(size=common) + np.sqrt(variance) * rng.normal(size=each)
            return 1 + variance, errors**2
        case "heavy":
            luck = rng.lognormal(-0.32, 0.8, common) * rng.lognormal(-0.32, 0.8, each)
            return 1 + level, (1 + level) * luck
    rate = 0.1 + 0.2 * level
    return rate, 1.0 * (
        np.where(rng.random(each) < 0.6, rng.random(common), rng.random(each)) < rate
    )


def _crossing_levels(shape: Shape, time: Array, rng: Generator) -> Array:
    levels = np.column_stack([shape(time, rng) for _ in range(MODELS)])
    levels *= rng.choice([-1, 1], MODELS) * rng.uniform(0.5, 1, MODELS)
    levels += rng.uniform(-0.1, 0.1, MODELS) - levels.mean(axis=0)
    return (levels - levels.min()) / max(np.ptp(levels), 1)


class Stream(NamedTuple):
    truth: Array  # by period
    losses: Array  # by sample
    sizes: Array


def kinds(suite: Suite, seed: int, *, competing: bool) -> Iterator[tuple[str, list[Stream]]]:
    """For each layout, shape and noise: the shape's name, and a few streams."""
    rng, draw = np.random.default_rng(seed), _competing if competing else _assessed
    noises = ["normal", "squared", "zero-one", "rare", "heavy"]
    noises = ["squared", "zero-one", "heavy"] if competing else noises
    for (size, periods), name, noise in itertools.product(suite.layouts, suite.shapes, noises):
        shape, time, streams = suite.shapes[name], np.arange(periods) / periods, []
        for _ in range(STREAMS):
            level = _crossing_levels(shape, time, rng) if competing else shape(time, rng)
            truth, losses = draw(noise, level.repeat(size, axis=0), rng)
            streams.append(Stream(truth[::size], losses, np.full(periods, size)))
        yield name, streams


def autoregressive(rho: float, shape: tuple[int, int], rng: Generator) -> Array:
    """Standard normal columns in which neighbouring rows have correlation `rho`."""
    draws = rng.normal(size=shape)
    draws[1:] *= np.sqrt(1 - rho**2)
    lag = 1
    while lag < len(draws) and abs(rho) ** lag > 1e-9:  # each pass doubles the terms summed
        draws[lag:] += rho**lag * draws[:-lag]
        lag *= 2
    return draws


def persistent(seed: int, periods: int = 6000) -> tuple[Array, Array]:
    """Losses and period sizes of steady models whose errors last for about ten periods."""
    errors = autoregressive(0.9, (periods, MODELS), np.random.default_rng(seed))
    return (errors * np.linspace(1, 1.4, MODELS)) ** 2, np.ones(periods, int)

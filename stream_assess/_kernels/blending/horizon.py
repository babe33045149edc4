"""Keeping a few old forecasts, so that the track record can test them `horizon` periods on."""

from ..jit import inlined
from ..layout import KEPT, SCALES, Record, State


@inlined
def due_forecasts(header: Record) -> int:
    """Which kept forecasts are nearest to the horizon in age, or −1 if none is within twofold."""
    horizon, due, least = header["horizon"], -1, 0
    for place in range(KEPT):
        age = header["periods"] - header["kept_at"][place]
        usable = header["kept_at"][place] > 0 and horizon <= 2 * age and age // 2 <= horizon
        if usable and (due < 0 or abs(age - horizon) < least):
            due, least = place, abs(age - horizon)
    return due


@inlined
def take_kept_place(header: Record) -> int:
    """The place of the oldest set, just often enough for the rest to span the horizon; else −1."""
    kept_at, oldest, newest = header["kept_at"], 0, 0
    for place in range(KEPT):
        oldest = place if kept_at[place] < kept_at[oldest] else oldest
        newest = max(newest, kept_at[place])
    if newest > 0 and (header["periods"] - newest) * KEPT < header["horizon"]:
        return -1
    kept_at[oldest] = header["periods"]
    return oldest


@inlined
def keep_forecasts(state: State) -> None:
    place = take_kept_place(state.header[0])
    for index in range(len(state.series) if place >= 0 else 0):
        series, kept = state.series[index], state.kept[place, index]
        kept["value"], kept["scales"] = series["estimate"]["value"], series["scales"]
        for scale in range(SCALES if kept["scales"] else 0):  # later scales start as the longest
            kept["forecasts"][scale] = series["forecasts"][min(scale, kept["scales"] - 1)]

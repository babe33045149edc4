"""Which models are being scored: their coverage, and who is failing, stale or silent."""

from .jit import inlined, kernel
from .layout import HANDFUL, UNLIMITED, Record, Records
from .state import State, model_at

RECENT_SAMPLES, RECENT_PERIODS = 1000, 10  # whichever is more, to show a steady figure
STALE_AFTER, SILENT_AFTER = 2, 8  # times the longest absence that the model has come back from
PATIENCE = 18  # periods, before which none is silent
LONGEST_TURN = 2000  # samples that a model may wait for its turn
MORE_FAILURES = 0.01  # than a rival, as a share of samples
FAILING, STILL_FAILING = 5.0, 2.0  # standard errors; the first is tested all through a long life
_NEGLIGIBLE = 1e-200  # fading on into subnormal numbers would be slow


@inlined
def note_reach(state: State, index: int) -> None:
    """Record that a model has samples on the stage."""
    model = state.models[index]
    model["reach"] = max(model["reach"], state.header[0]["stage_key"] + UNLIMITED + 1)


@inlined
def note_scored(state: State) -> None:
    """Record which models `incoming` has samples of."""
    for index in range(len(state.comparisons)):
        model = state.comparisons[index]["first"]
        if model == state.comparisons[index]["second"] and state.incoming[index]["count"] > 0:
            note_reach(state, model)


@kernel
def note_attendance(header: Record, models: Records) -> None:
    """Call this before a close publishes its rows.

    A model attends by reaching a newer period, so late labels neither keep a stopped model alive
    nor count against the others. Where no model gets further, all are stale and none is silent.
    """
    rows = header["open_rows"] + header["late_rows"] if header["open_rows"] else 0
    furthest = furthest_before = 0
    for index in range(len(models)):
        furthest = max(furthest, models[index]["reach"])
        furthest_before = max(furthest_before, models[index]["noted_reach"])
    for index in range(len(models)):
        model = models[index]
        if model["reach"] == model["noted_reach"]:
            model["missed_periods"] += furthest > furthest_before
            model["missed_samples"] += rows
        else:
            model["noted_reach"] = model["reach"]
            model["scored_periods"] += 1
            model["attended_samples"] += rows
            model["longest_absence"] = max(model["longest_absence"], model["missed_samples"])
            model["missed_periods"] = model["missed_samples"] = 0
        model["stale"] = model["missed_samples"] > max(
            STALE_AFTER * model["longest_absence"], HANDFUL
        )
        model["silent"] = _is_gone(header, model)


@inlined
def _is_gone(header: Record, model: Record) -> bool:
    periods, samples = model["missed_periods"], model["missed_samples"]
    if periods < PATIENCE or samples <= max(SILENT_AFTER * model["longest_absence"], HANDFUL):
        return False
    # Early on its absences say little, so go by its share of the periods, and by its own turn.
    overdue = periods * model["scored_periods"] > PATIENCE * max(header["periods"] - periods, 0)
    timed = header["timed"] and not header["led"]
    had_turn = timed or samples > STALE_AFTER * model["attended_samples"]
    return bool(samples > LONGEST_TURN or (overdue and had_turn))


@inlined
def _faded(count: float, rows: int) -> float:
    kept = 1 - min(rows / RECENT_SAMPLES, 1 / RECENT_PERIODS)
    return count * kept if count > _NEGLIGIBLE else 0.0


@inlined
def note_coverage(model: Record, scored: float, rows: int) -> None:
    """Publish a model's counts, at a close that brought so many rows."""
    model["recent_scored"] = _faded(model["recent_scored"], rows) + scored
    model["recent_unscored"] = _faded(model["recent_unscored"], rows) + model["new_unscored"]
    model["recent_failed"] = _faded(model["recent_failed"], rows) + model["new_failed"]
    model["recent_absent"] = _faded(model["recent_absent"], rows)
    if model["new_failed"]:
        model["longest_clean"] = max(model["longest_clean"], model["clean"] * (model["failed"] > 0))
    model["clean"] = 0.0 if model["new_failed"] else model["clean"] + scored
    model["unscored"] += model["new_unscored"]
    model["failed"] += model["new_failed"]
    model["new_unscored"] = model["new_failed"] = 0


@inlined
def skipped_share(model: Record) -> float:
    """Of recent samples, counting those from before it joined."""
    skipped = model["recent_unscored"] + model["recent_absent"]
    return float(skipped / (skipped + model["recent_scored"])) if skipped else 0.0


@inlined
def _still_fails(model: Record) -> bool:
    """Failures may stop altogether, as after a warm-up or an outage."""
    stopped = model["clean"] > max(SILENT_AFTER * model["longest_clean"], HANDFUL)
    return bool(model["recent_failed"] >= 1 and not stopped)


@inlined
def _fails_more(model: Record, rival: Record) -> bool:
    failed, theirs = model["recent_failed"], rival["recent_failed"]
    tried, their_tries = failed + model["recent_scored"], theirs + rival["recent_scored"]
    if rival["silent"] or their_tries < 1:
        return False
    excess, share = failed / tried - theirs / their_tries, (failed + theirs) / (tried + their_tries)
    errors = STILL_FAILING if model["failing"] else FAILING
    # A fading count is as precise as a plain one of twice its size.
    chance = errors * errors * share * (1 - share) * (1 / tried + 1 / their_tries) / 2
    return bool(excess > MORE_FAILURES and excess * excess > chance)


@inlined
def _odds_of_failing(model: Record) -> float:
    """A model that has had few samples is not known to be sound."""
    scored = 0.0 if model["silent"] else model["recent_scored"]
    return float((model["recent_failed"] + 1) / (scored + 1))


@kernel
def note_failures(state: State) -> None:
    """Each model is held against the references and, since they may all fail, the soundest."""
    models, references, soundest = state.models, state.header[0]["references"], 0
    for index in range(len(models) if references < len(models) else 0):
        if _odds_of_failing(models[index]) < _odds_of_failing(models[soundest]):
            soundest = index
    for index in range(len(models)):
        failing = False
        for place in range(references + 1 if _still_fails(models[index]) else 0):
            rival = model_at(state, place) if place < references else soundest
            failing |= _fails_more(models[index], models[rival])
        models[index]["failing"] = failing


@inlined
def is_out(model: Record) -> bool:
    return bool(model["silent"] or model["failing"])


@inlined
def is_barred(model: Record) -> bool:
    """From being best or champion."""
    return bool(is_out(model) or model["breaks"])

"""The loose fixtures of format 1, which hold what those in tests/data/format1 do not.

Each holds the first 1,003 of `samples`, with a period half full, late samples waiting and, in the
ledger, labels pending. Beside it is what that release said then, and after the other samples.
`watch` saved part-way through a sample's rows, and the tournament was pickled with labels pending.
"""

import contextlib
import io
import json
import math
import pickle
import shutil
import sys
from pathlib import Path
from unittest import mock

import pytest

import stream_assess as sa
from stream_assess._cli import main
from tests.released.recorded import DATA, assert_says
from tests.released.subjects import account

SAVED, TOTAL = 1003, 1500


def samples(start, stop):
    """Time and errors; model a is the better until sample 400, and every fifth sample is late."""
    for i in range(start, stop):
        errors = [math.sin(i * i) + (i > 400), math.cos(i * i) + 0.3, math.inf if i % 9 else 2.0]
        yield i, 1.7e9 + 7 * i - 200 * (i % 5 == 2), errors


def feed_monitor(monitor, start, stop):
    for i, time, errors in samples(start, stop):
        monitor.update([error**2 for error in errors], t=time, w=1 + i % 2)
    return monitor


def feed_ledger(ledger, start, stop):
    for i, time, errors in samples(start, stop):
        ledger.record(i, errors, t=time)
        if i >= 10:
            ledger.label(i - 10, 0.0)
    return ledger.monitor


class Guess:
    """A candidate whose pickle, unlike those of river's models, no release of river can change."""

    def __init__(self, index):
        self.index = index

    def predict_one(self, x):
        return x[self.index]


def feed_tournament(tournament, start, stop):
    features = {i: dict(enumerate(errors)) for i, _, errors in samples(0, TOTAL)}
    for i in range(start, stop):
        tournament.predict_one(features[i], sample_id=i if i % 2 else None)
        if (j := i - 10) >= 0:
            tournament.learn_one(features[j], 0.0, sample_id=j if j % 2 else None)
    return tournament.monitor


def watch(state, start, stop):
    """What `watch` says after some rows of a long log, which has three for each sample."""
    rows = [
        f"{time},{i},{'xy'[i % 2]},{model},{error**2}\n"
        for i, time, errors in samples(0, TOTAL)
        for model, error in zip("abc", errors, strict=True)
    ]
    flags = "--time t --id-columns id --unique-ids --by part --model-column model --period 1min"
    path = Path(state).with_name("log.csv")
    path.write_text("".join(["t,id,part,model,loss\n", *rows[start:stop]]))
    with (
        path.open() as log,
        mock.patch.object(sys, "stdin", log),
        contextlib.redirect_stdout(io.StringIO()) as output,
    ):
        main(["watch", *flags.split(), "--json", "--state", state], standalone_mode=False)
    return json.loads(output.getvalue().splitlines()[-1])


@pytest.mark.parametrize(
    ("name", "load", "feed", "pooled"),
    [
        ("format1_monitor.npz", sa.Monitor.load, feed_monitor, True),
        ("format1_ledger.npz", sa.Ledger.load, feed_ledger, False),
        (
            "format1_tournament.pickle",
            lambda p: pickle.loads(p.read_bytes()),
            feed_tournament,
            True,
        ),
    ],
)
def test_a_released_state_opens_whole_and_goes_on(name, load, feed, pooled, monkeypatch):
    # The pickle knows `Guess` by the module that it was in then.
    monkeypatch.setitem(sys.modules, "tests.test_released_states", sys.modules[__name__])
    loaded = load(DATA / name)
    accounts = json.loads((DATA / name).with_suffix(".json").read_text())
    for stop, recorded in zip((SAVED, TOTAL), accounts, strict=True):
        monitor = feed(loaded, SAVED, stop)
        assert_says(
            account(monitor), recorded, gone_on=stop > SAVED, revalued=pooled or stop > SAVED
        )


def test_a_released_state_of_watch_goes_on(tmp_path):
    state = shutil.copy(DATA / "format1_watch.npz", tmp_path)
    recorded = json.loads((DATA / "format1_watch.json").read_text())
    assert recorded["samples"] == TOTAL
    assert_says(watch(state, 3 * SAVED + 1, 3 * TOTAL), recorded, gone_on=True, revalued=True)


def test_a_monitor_saves_the_rows_that_watch_left_waiting(tmp_path):
    state = shutil.copy(DATA / "format1_watch.npz", tmp_path)
    sa.Monitor.load(state).save(state)
    recorded = json.loads((DATA / "format1_watch.json").read_text())
    assert_says(watch(state, 3 * SAVED + 1, 3 * TOTAL), recorded, gone_on=True, revalued=True)


def test_a_monitor_with_other_models_claims_no_place_in_the_log(caplog):
    monitor = sa.Monitor.load(DATA / "format1_watch.npz")
    monitor.remove("a")
    assert "watch cannot go on" in caplog.text
    assert "watch" not in monitor.__getstate__()[1]

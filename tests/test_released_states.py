"""Files that released versions saved. They never change, and every later release must open them.

Each holds the first 1,003 of `samples`, with a period half full, late samples waiting and, in the
ledger, labels pending. Beside it is what that release said then, and after the other samples.
`watch` saved part-way through a sample's rows, and the tournament was pickled with labels pending.
"""

import json
import math
import pickle
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import stream_assess as sa
from stream_assess._monitors.base import core_of

DATA = Path(__file__).parent / "data"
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
    output = subprocess.check_output(
        [
            sys.executable,
            "-m",
            "stream_assess",
            "watch",
            *flags.split(),
            "--json",
            "--state",
            state,
        ],
        input="".join(["t,id,part,model,loss\n", *rows[start:stop]]),
        text=True,
    )
    return json.loads(output.splitlines()[-1])


def flat(fields, path=""):
    if not isinstance(fields, dict | list):
        return {path: fields}
    items = fields.items() if isinstance(fields, dict) else enumerate(fields)
    return {k: v for key, item in items for k, v in flat(item, f"{path}/{key}").items()}


def account(monitor):
    return {"events": [e.to_dict() for e in monitor.events], **monitor.snapshot().to_dict()}


# Format 3 came with a new detector, and with pooled values under the default rule.
_BY_DETECTOR = re.compile(r"/(events|champion|exceeding)\b")
_BY_RULE = re.compile(r"/(models|gaps|matches|best|best_since)\b")


def assert_says(said, recorded, *, redetected=False, revalued=False):
    """What a later release corrects is left out, but values must still lie near the old ones."""
    found, expected = flat(said), flat(recorded)
    worded = [key for key in expected if not key.endswith("/verdict")]
    kept = [key for key in worded if not (redetected and _BY_DETECTOR.search(key))]
    same = {key: expected[key] for key in kept if not (revalued and _BY_RULE.search(key))}
    assert {key: found[key] for key in same} == pytest.approx(same)
    for key in (key for key in kept if re.search("/models/[^/]+/value", key) and expected[key]):
        low, high = (expected[key.replace("value", end)] for end in ("low", "high"))
        assert low - (high - low) <= found[key] <= high + (high - low)


@pytest.mark.parametrize(
    ("name", "load", "feed"),
    [
        ("format1_monitor.npz", sa.Monitor.load, feed_monitor),
        ("format1_ledger.npz", sa.Ledger.load, feed_ledger),
        ("format1_tournament.pickle", lambda p: pickle.loads(p.read_bytes()), feed_tournament),
    ],
)
def test_a_released_state_opens_whole_and_goes_on(name, load, feed):
    loaded = load(DATA / name)
    accounts = json.loads((DATA / name).with_suffix(".json").read_text())
    for stop, recorded in zip((SAVED, TOTAL), accounts, strict=True):
        monitor = feed(loaded, SAVED, stop)
        pooled = core_of(monitor).rule == sa.DefaultRule()
        assert_says(account(monitor), recorded, redetected=stop > SAVED, revalued=pooled)


def test_a_released_state_of_watch_goes_on(tmp_path):
    state = shutil.copy(DATA / "format1_watch.npz", tmp_path)
    recorded = json.loads((DATA / "format1_watch.json").read_text())
    assert recorded["samples"] == TOTAL
    assert_says(watch(state, 3 * SAVED + 1, 3 * TOTAL), recorded, redetected=True, revalued=True)


def test_a_monitor_saves_the_rows_that_watch_left_waiting(tmp_path):
    state = shutil.copy(DATA / "format1_watch.npz", tmp_path)
    sa.Monitor.load(state).save(state)
    recorded = json.loads((DATA / "format1_watch.json").read_text())
    assert_says(watch(state, 3 * SAVED + 1, 3 * TOTAL), recorded, redetected=True, revalued=True)


def test_a_monitor_with_other_models_claims_no_place_in_the_log(caplog):
    monitor = sa.Monitor.load(DATA / "format1_watch.npz")
    monitor.remove("a")
    assert "watch cannot go on" in caplog.text
    assert "watch" not in monitor.__getstate__()[1]

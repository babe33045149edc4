"""Whatever a release saved opens whole, and goes on as it would have then."""

import copy
import json
import pickle
import re
import shutil

import pytest

import stream_assess as sa
from tests.released.recorded import DATA, assert_says
from tests.released.subjects import SAVED, SUBJECTS, TOTAL, opened, say_values, watch

FOLDERS = sorted(DATA.glob("format*/"))
each_format = pytest.mark.parametrize("folder", FOLDERS, ids=lambda f: f.name)


def said(folder, name):
    return json.loads((folder / "said.json").read_text())[name]


@pytest.mark.parametrize(
    ("folder", "name"),
    [
        pytest.param(folder, name, id=f"{name}-{folder.name}")
        for folder in FOLDERS
        for name, subject in SUBJECTS.items()
        if folder.name >= f"format{subject.since}"
    ],
)
def test_a_subject_opens_and_goes_on(folder, name):
    subject, loaded = SUBJECTS[name], opened(folder / name)
    at_first, at_last = said(folder, name)
    old = folder.name < "format3"
    revalued = old and name.startswith(("monitor_default", "monitor."))
    exact = "paper" in name or "fixed" in name  # the default rule takes today's corrections
    at_start = subject.say(loaded)
    at_end = subject.say(subject.fed(loaded, SAVED, TOTAL))
    if name == "regressor_blend.pickle" and folder.name == "format5":
        # Its intervals found a delay of 10 samples. The ledger measures in periods, and finds 9.
        for found, recorded in (at_start, at_first), (at_end, at_last):
            assert found["interval"] == pytest.approx(recorded.pop("interval"), rel=0.01)
    assert_says(at_start, at_first, revalued=revalued)
    assert_says(at_end, at_last, gone_on=True, revalued=revalued or not exact)


@each_format
@pytest.mark.parametrize("period", ["timed", "counted"])
def test_a_default_rule_state_takes_todays_corrections(folder, period):
    subject = SUBJECTS[name := f"monitor_default_{period}.npz"]
    loaded, unbroken = opened(folder / name), subject.fed(subject.make(), 0, SAVED)
    for stop in (SAVED, TOTAL):
        found, expected = (subject.fed(each, SAVED, stop).snapshot() for each in (loaded, unbroken))
        assert found.best == expected.best
        for model, estimate in found.models.items():
            assert estimate.value == pytest.approx(expected.models[model].value, rel=0.02)
            assert found.gaps[model].value == estimate.value - found.models[found.best].value


@each_format
def test_rules_results_and_errors_open(folder):
    recorded = said(folder, "values.pickle")
    for name, series in recorded["collector"].items():
        if re.fullmatch(r"[a-z]+_(periods|(unscored_|failed_)?samples)", name):
            series[:] = [0] * len(series)  # counters: Prometheus would take a saved total as new
    assert_says(say_values(opened(folder / "values.pickle")), recorded)


def assert_watch_goes_on(place, folder, recorded):
    found = watch(place, TOTAL)
    if folder.name == "format3":  # its segments closed by themselves, and coverage fades at a close
        for name, segment in recorded["segments"].items():
            coverage = found["segments"][name]["coverage"]
            assert coverage == pytest.approx(segment.pop("coverage"), abs=1e-4)
    assert_says(found, recorded, gone_on=True)


@each_format
def test_watch_goes_on_from_its_place_with_its_segments(folder, tmp_path):
    shutil.copy(folder / "watch.npz", tmp_path)
    recorded = said(folder, "watch.npz")
    assert [recorded["samples"], *recorded["segments"]] == [TOTAL, "x", "y", "z"]
    assert_watch_goes_on(tmp_path, folder, recorded)


@each_format
def test_watch_goes_on_from_a_state_that_a_monitor_saved_again(folder, tmp_path):
    monitor = copy.deepcopy(pickle.loads(pickle.dumps(sa.Monitor.load(folder / "watch.npz"))))
    monitor.save(tmp_path / "watch.npz")
    recorded = said(folder, "watch.npz")
    assert_watch_goes_on(tmp_path, folder, recorded)

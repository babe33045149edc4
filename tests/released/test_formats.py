"""Whatever a release saved opens whole, and goes on as it would have then."""

import json
import shutil

import pytest

from tests.released.subjects import SAVED, SUBJECTS, TOTAL, opened, say_values, watch
from tests.test_released_states import DATA, assert_says

each_format = pytest.mark.parametrize("folder", sorted(DATA.glob("format*/")), ids=lambda f: f.name)


def said(folder, name):
    return json.loads((folder / "said.json").read_text())[name]


@each_format
@pytest.mark.parametrize("name", SUBJECTS)
def test_a_subject_opens_and_goes_on(folder, name):
    subject, loaded = SUBJECTS[name], opened(folder / name)
    at_first, at_last = said(folder, name)
    assert_says(subject.say(loaded), at_first)
    assert_says(subject.say(subject.fed(loaded, SAVED, TOTAL)), at_last)


@each_format
def test_rules_results_and_errors_open(folder):
    assert_says(say_values(opened(folder / "values.pickle")), said(folder, "values.pickle"))


@each_format
def test_watch_goes_on_from_its_place_with_its_segments(folder, tmp_path):
    shutil.copy(folder / "watch.npz", tmp_path)
    recorded = said(folder, "watch.npz")
    assert [recorded["samples"], *recorded["segments"]] == [TOTAL, "x", "y", "z"]
    assert_says(watch(tmp_path, TOTAL), recorded)

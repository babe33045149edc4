"""Pickles of river's wrappers, as the last release wrote them and as they are written now."""

import io
import json
import pickle
import zipfile

import pytest

import stream_assess as sa
from stream_assess import river
from tests.released import subjects
from tests.released.recorded import DATA, assert_says
from tests.river.released import ARCHIVE, SAVED, SUBJECTS, TOTAL

# Signed labels against 0 and 1 now need classes=, except in a pickle that had learnt of them.
STILL_MADE = {name: each for name, each in SUBJECTS.items() if not name.startswith("signed")}


@pytest.mark.parametrize("again", [False, True], ids=["as saved", "saved again"])
@pytest.mark.parametrize("name", SUBJECTS)
def test_a_released_pickle_opens_and_goes_on(name, again):
    with zipfile.ZipFile(ARCHIVE) as archive:
        subject, loaded = SUBJECTS[name], pickle.loads(archive.read(f"{name}.pickle"))
        at_first, at_last = json.loads(archive.read(f"{name}.json"))
    loaded = pickle.loads(pickle.dumps(loaded)) if again else loaded
    assert_says(subject.say(loaded), at_first)
    assert_says(
        subject.say(subject.fed(loaded, SAVED, TOTAL)), at_last, gone_on=True, revalued=True
    )


@pytest.mark.parametrize("name", STILL_MADE)
def test_a_pickle_at_every_step_changes_nothing(name):
    subject = SUBJECTS[name]
    made = subject.make()
    for step in range(SAVED):
        made = pickle.loads(pickle.dumps(subject.fed(made, step, step + 1)))
    assert_says(subject.say(made), subject.say(subject.fed(subject.make(), 0, SAVED)))


def test_pickles_name_only_public_classes():
    named = set()

    class Watchful(pickle.Unpickler):
        def find_class(self, module, name):
            if module.startswith("stream_assess"):
                named.add(name)
            return super().find_class(module, name)

    made = [subject.fed(subject.make(), 0, SAVED) for subject in STILL_MADE.values()]
    for path in (DATA / "format5").glob("*.pickle"):
        if path.name.startswith(("regressor", "classifier", "metric", "statistic", "forecaster")):
            made.append(subjects.opened(path))
    Watchful(io.BytesIO(pickle.dumps(made))).load()
    assert set(river.__all__) <= named <= {*river.__all__, *sa.__all__}


def test_a_pickle_from_a_newer_release_is_refused():
    state = river.AdaptiveMean().__getstate__()
    _, fields = state["stream_assess state"]
    with pytest.raises(ValueError, match="newer release"):
        river.AdaptiveMean().__setstate__(state | {"stream_assess state": (999, fields)})

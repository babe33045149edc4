"""A store that a release left opens whole, and goes on as it would have then."""

import json
import shutil

import pytest

from tests.released.recorded import DATA, assert_says
from tests.released.stores import go_on, say
from tests.service.support import in_process


@pytest.mark.parametrize(
    "path", sorted(DATA.glob("store*/*.db")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_store_opens_and_goes_on(path, tmp_path):
    said = json.loads(path.with_name("said.json").read_text())[path.name]
    with in_process(tmp_path / shutil.copy(path, tmp_path)) as running:
        _, unsent = running.service.submit(running.service.store.oldest_unsent).result()
        assert json.loads(unsent) == said["unsent"]
        assert_says(say(running), said["first"], revalued=True)  # its journal is replayed
        go_on(running)
        found = say(running)
    if path.stem == "timed":  # the last labels are a backlog, which is now shown before a close
        for snapshot in (said["last"]["default"]["snapshot"], said["last"]["eu"]):
            for key in ("periods", "samples", "unscored", "coverage"):
                del snapshot[key]
        assert found["default"]["snapshot"]["samples"] == 897
    assert_says(found, said["last"], gone_on=True, revalued=True)
    counts = found["default"]["ledger"]
    assert (counts["scored"], counts["pending"], counts["early"]) == (900, 0, 0)


def test_ids_that_a_store_of_format_1_had_finished_are_repeats(tmp_path):
    with in_process(tmp_path / shutil.copy(DATA / "store1" / "timed.db", tmp_path)) as running:
        assert running.post("labels", [{"id": "o-1", "y": 0.5}])["ignored"] == 1
        assert running.post("predictions", [{"id": "o-1", "predictions": {"c": 1}}])["ignored"] == 1
        assert running.post("labels", [{"id": "o-10", "y": y} for y in (0, 1)])["taken"] == 2

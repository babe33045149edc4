"""A log reads classes as a ledger does, whatever the order of its rows."""

import itertools
import json

import pytest

import stream_assess as sa
from stream_assess import logs
from stream_assess.logs._formats import text_files
from tests.cli.test_report import answer
from tests.cli.test_watch import caught_up
from tests.logs.support import as_csv, whole, write
from tests.scoring.test_classes import LISTED, STREAMS

# A stream must be told these with `classes`, but a finished log shows them itself.
IMPLIED = [
    ([1, -1, -1], [1, 0, 1], [0, 0, 1]),
    ([0, 1, 0], [-1, -1, 1], [0, 1, 1]),
    (["t", "f", "f"], ["Y", "N", "Y"], [0, 0, 1]),
    ([*"aAaB"], [*"aaAB"], [0, 1, 1, 0]),
]


def saved(folder, labels, predictions):
    cells = [json.dumps(each) if isinstance(each, dict | list) else each for each in predictions]
    rows = zip(range(len(labels)), labels, cells, strict=True)
    return write(folder, as_csv(rows, names=["t", "y", "m"]))


@pytest.mark.parametrize(
    ("loss", "labels", "predictions", "losses", "classes"),
    [
        *LISTED,
        *((*stream, None) for stream in STREAMS),
        *(("zero-one", *stream, None) for stream in IMPLIED),
    ],
)
@pytest.mark.parametrize("step", [1, -1])
def test_a_row_loses_the_same_in_any_order(
    tmp_path, loss, labels, predictions, losses, classes, step
):
    path = saved(tmp_path, labels[::step], predictions[::step])
    options = {"target": "y", "models": "m", "classes": classes}
    assert whole(logs.read(path, loss=loss, **options)).ravel() == pytest.approx(losses[::step])
    if loss == "zero-one":
        found = sa.report(path, metric="accuracy", rule="fixed:1", **options)
        assert 1 - found.trace.value[:, 0] == pytest.approx(losses[::step])


@pytest.mark.parametrize("block", [6, 2**22], ids=["a row at a time", "at once"])
@pytest.mark.parametrize(
    ("labels", "predictions", "losses"), [*IMPLIED, ([-1, 0, 1], [0, 0, 1], [1, 0, 0])]
)
def test_a_logs_classes_do_not_depend_on_the_order_of_its_rows(
    tmp_path, monkeypatch, labels, predictions, losses, block
):
    monkeypatch.setattr(text_files, "BLOCK_BYTES", block)
    for rows in itertools.permutations(zip(itertools.count(), labels, predictions)):
        path = write(tmp_path, as_csv(rows, names=["t", "y", "m"]))
        log = logs.read(path, time="t", target="y", models="m", loss="zero-one")
        assert whole(log).ravel().tolist() == losses


def test_the_commands_take_classes(tmp_path):
    path = saved(tmp_path, ["None", "dog"], [[0.2, 0.8], [0.6, 0.4]])
    flags = ["--target", "y", "--loss", "brier", "--period", "2", "--classes", "dog,None"]
    flags += ["--models", "m"]
    for found in (answer(path, *flags), caught_up(path, common=flags)):
        assert found["models"]["m"]["value"] == pytest.approx((0.04 + 0.16) / 2)


def test_a_label_that_is_not_listed_is_a_bad_row(tmp_path):
    path = saved(tmp_path, ["cat", "eel"], ["cat", "cat"])
    options = {"target": "y", "loss": "zero-one", "classes": ["cat", "dog"]}
    with pytest.raises(logs.LogError, match="row 3, column 'y': the label 'eel' is not among"):
        logs.read(path, **options)
    assert len(logs.read(path, skip_bad_rows=True, **options)) == 1


def test_a_class_that_lists_have_no_place_for_is_never_skipped(tmp_path):
    path = saved(tmp_path, [1, 2, 3] * 20, [[0.1, 0.2, 0.7]] * 60)
    with pytest.raises(logs.LogError, match=r"no place for the label 3.*classes="):
        logs.read(path, target="y", models="m", loss="log", skip_bad_rows=True)


def test_a_watch_asks_for_what_only_the_whole_log_could_show(tmp_path):
    path = saved(tmp_path, [-1, 1] * 20, [0, 1] * 20)
    flags = ["--target", "y", "--models", "m", "--loss", "zero-one", "--state", str(tmp_path / "s")]
    with pytest.raises(AssertionError, match="--classes"):
        caught_up(path, common=flags)
    found = caught_up(path, "--classes=-1,1", common=flags)
    assert (found["samples"], found["models"]["m"]["value"]) == (40, 0)

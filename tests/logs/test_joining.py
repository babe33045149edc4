"""Labels from a second log, against pandas' merge."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner

import stream_assess as sa
from stream_assess import logs
from stream_assess._cli import main
from tests.released.recorded import assert_says

RNG = np.random.default_rng(0)
PREDICTIONS = pd.DataFrame(
    {
        "order": 10**12 + np.arange(300),
        "when": pd.date_range("2025-01-01", periods=300, freq="h"),
        "region": RNG.choice(["eu", "us"], 300),
        "a": RNG.random(300).round(3),
        "b": RNG.random(300).round(3),
    }
)
LABELS = pd.DataFrame({"order": 10**12 + RNG.permutation(305)[:250], "y": RNG.random(250).round(3)})
WRITERS = {
    "plain.csv": lambda frame, path: frame.to_csv(path, index=False),
    "european.csv": lambda frame, path: frame.to_csv(path, sep=";", decimal=",", index=False),
    "lines.jsonl.gz": lambda f, path: f.to_json(
        path, orient="records", lines=True, date_format="iso"
    ),
    "floats.parquet": lambda frame, path: frame.astype({"order": float}).to_parquet(path),
    "book.xlsx": lambda frame, path: frame.to_excel(path, index=False),
}


def saved(frame, folder, name):
    folder.mkdir(exist_ok=True)
    WRITERS[name](frame, folder / name)
    return folder / name


def losses_of(log):
    return np.concatenate([batch.losses for batch in log])


@pytest.mark.parametrize("theirs", WRITERS)
@pytest.mark.parametrize("ours", ["plain.csv", "european.csv", "floats.parquet"])
def test_any_two_formats(tmp_path, ours, theirs):
    files = saved(PREDICTIONS, tmp_path / "p", ours), saved(LABELS, tmp_path / "l", theirs)
    log = logs.read(files[0], labels=files[1], on="order", target="y", time="when")
    merged = PREDICTIONS.merge(LABELS)
    assert log.models == ("a", "b")
    assert losses_of(log) == pytest.approx((merged[["a", "b"]].sub(merged.y, axis=0) ** 2).values)
    assert dict(log.skipped) == {"no label for its id": 300 - len(merged)}
    assert any(f"{250 - len(merged)} labels matched no prediction" in note for note in log.notes)


@pytest.mark.parametrize("options", [{"loss": "zero-one"}, {"metric": "f1", "positive": "yes"}])
def test_the_command_and_the_call_say_what_they_say_of_the_merged_log(tmp_path, options):
    labels = LABELS.assign(y=np.where(LABELS.y > 0.5, "yes", "no"))
    options |= {"target": "y", "time": "when", "period": "1d", "by": "region"}
    expected = sa.report(PREDICTIONS.merge(labels), models=["a", "b"], **options).to_dict()
    called = sa.report(PREDICTIONS, labels=pl.from_pandas(labels), on="order", **options).to_dict()
    flags = [f"--{name}={value}" for name, value in options.items()]
    for name, part in [("plain.csv", labels[:100]), ("floats.parquet", labels[100:])]:
        flags += ["--labels", str(saved(part, tmp_path / "l", name))]
    log = str(saved(PREDICTIONS, tmp_path, "plain.csv"))
    printed = CliRunner().invoke(main, ["report", log, "--on", "order", "--json", *flags]).stdout
    for found in (called, json.loads(printed)):
        assert found["skipped"]
        for key in expected.keys() - {"skipped", "notes"}:
            assert found[key] == expected[key]


@pytest.mark.parametrize(
    ("ids", "warned"), [(range(600), False), (range(200), False), (range(100, 400), True)]
)
def test_labels_and_predictions_that_miss_each_other_are_warned_of(ids, warned):
    log = pd.DataFrame({"id": range(300), "a": PREDICTIONS["a"], "b": PREDICTIONS["b"] + 1})
    found = sa.report(log, labels=pd.DataFrame({"id": ids, "y": 0}), on="id", target="y").snapshot
    assert list(found.warnings) == ["unmatched"] * warned
    assert ("The lead is real" in found.verdict) != warned


def test_repeats_gaps_and_spellings_of_ids(tmp_path):
    (tmp_path / "p.csv").write_text("id,y,a\n007,,1\n8,,2\n8,,9\n,,3\nx ,,4\ny,,5\n")
    (tmp_path / "l.csv").write_text(
        "Exported today\n\nID,y\nx,\n7.0,0\n8,0\n8,0\nx,1\nx,2\n,3\nz,4\n"
    )
    log = logs.read(tmp_path / "p.csv", labels=tmp_path / "l.csv", on="id", target="y")
    assert losses_of(log).ravel().tolist() == [1, 4, 4]
    assert [reason[:13] for reason in log.skipped] == ["no id", "no label for ", "a repeated id"]
    notes = "\n".join(log.notes)
    assert "1 label repeated an id and its value" in notes
    assert "1 label gave way to a newer one" in notes
    for place in ("l.csv, row 8", "l.csv, row 11", "(no id)", "(no target)"):
        assert place in notes


@pytest.mark.parametrize(
    ("stamps", "right"),
    [
        (None, [30, 50]),
        (["13/05/2025", "01/06/2025", "02/05/2025", "02/05/2025", ""], [20, 40]),
        ([2, 10, 9, 1, 1], [20, 50]),
    ],
)
def test_the_newest_label_stands(stamps, right):
    labels = {"id": [1, 1, 1, 2, 2], "y": [10, 20, 30, 40, 50], "as_of": stamps or [0] * 5}
    options = {"on": "id", "target": "y", "loss": "absolute", "label_time": stamps and "as_of"}
    log = logs.read({"id": [1, 2], "a": [0.0, 0.0]}, labels=labels, **options)
    assert losses_of(log).ravel().tolist() == right
    assert any("1 row with no 'as_of'" in note for note in log.notes) == ("" in (stamps or ()))


@pytest.mark.parametrize("name", ["plain.csv", "lines.jsonl.gz", "floats.parquet"])
@pytest.mark.parametrize("options", [{}, {"metric": "wape", "by": "region"}])
def test_each_deployments_rows_of_an_id_are_one_sample(tmp_path, name, options):
    ours, theirs = PREDICTIONS.drop(columns="b"), PREDICTIONS.drop(columns="a")[::-1]
    theirs = theirs.assign(when=theirs.when + pd.Timedelta("1s"))
    files = [saved(frame, tmp_path / str(n), name) for n, frame in enumerate([ours, theirs])]
    options = options | {"labels": LABELS, "on": "order", "target": "y", "time": "when"}
    right = sa.report(PREDICTIONS, **options).to_dict()
    for log in (files, pd.concat([ours, theirs, theirs.assign(b=9.0)], ignore_index=True)):
        assert_says(sa.report(log, **options).to_dict(), right | {"skipped": {}, "notes": []})


def test_several_columns_with_dates_and_one_label_for_many_rows():
    log = {"day": ["2025-03-01", "2025-03-02"] * 2, "shop": [1] * 4, "ahead": [1, 1, 7, 7]}
    log["a"] = [1.0, 2.0, 3.0, 4.0]
    labels = pd.DataFrame({"shop": ["1", "1", "2"], "y": [10, 20, 30]})
    labels.index = pd.to_datetime(["2025-03-02", "2025-03-01", "2025-03-01"]).rename("day")
    options = {"labels": labels, "on": ["shop", "day"], "target": "y", "loss": "absolute"}
    assert losses_of(logs.read(log, by="ahead", **options)).ravel().tolist() == [19, 8, 17, 6]
    found = logs.read(log, where={"ahead": 7}, time="day", **options)
    assert (losses_of(found).ravel().tolist(), list(found.skipped)) == (
        [17, 6],
        ["left out by --where"],
    )


def test_a_long_log_over_many_blocks():
    ids = np.arange(100_000)
    log = pd.DataFrame({"id": np.tile(ids, 2), "model": np.repeat(["a", "b"], len(ids)), "p": 0.0})
    options = {"model_column": "model", "id_columns": "id", "loss": "absolute", "target": "y"}
    found = logs.read(log, labels={"id": ids[::-2], "y": ids[::-2]}, on="id", **options)
    assert np.sort(losses_of(found), axis=0).tolist() == [[i, i] for i in range(1, len(ids), 2)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"on": ()}, "labels= and on= go together"),
        ({"labels": None}, "labels= and on= go together"),
        ({"target": None}, "needs target="),
        ({"target": "truth"}, "the frame of labels has no column 'truth'"),
        ({"on": "region"}, "the frame of labels has no column 'region'"),
        ({"on": "y"}, "the frame has no column 'y'"),
        ({"labels": {"order": ["x"], "y": [1]}}, "such as '1000000000000', .* such as 'x'"),
        ({"labels": {"order": [1, 2], "y": ["1", "x"]}}, "labels, row 1, column 'y': 'x' is not"),
        ({"label_time": "as_of"}, "the frame of labels has no column 'as_of'"),
        ({"labels": LABELS.assign(t="soon"), "label_time": "t"}, "'soon' is not a date or time"),
        ({"labels": None, "on": (), "label_time": "t"}, "label_time= goes with labels="),
        ({"labels": LABELS[:0]}, "no row of the labels"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(ValueError, match=message):
        sa.report(PREDICTIONS, **{"labels": LABELS, "on": "order", "target": "y"} | options)


def test_the_labels_are_never_overwritten(tmp_path):
    labels = saved(LABELS, tmp_path, "plain.csv")
    with pytest.raises(ValueError, match="not overwriting"):
        sa.report(PREDICTIONS, labels=labels, on="order", target="y", trace=labels)


def test_ids_that_differ_in_any_two_places_or_only_in_length_stay_apart():
    base = "0123456789abcdef-0123"
    ids = {
        f"{base[:i]}{a}{base[i + 1 : j]}{b}{base[j + 1 :]}"
        for i in range(21)
        for j in range(i + 1, 21)
        for a in "xyzXYZ"
        for b in "pqrPQR"
    }
    ids = [*ids, *("é" * n for n in range(1, 200)), base[8:16] + base[:8], base[:16]]
    labels = {"id": ids[::-1], "y": range(len(ids), 0, -1)}
    log = logs.read({"id": ids, "a": [0] * len(ids)}, labels=labels, on="id", target="y")
    assert np.sqrt(losses_of(log)).ravel().tolist() == list(range(1, len(ids) + 1))

"""`--metric` on `report` and `watch`."""

import re

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn import metrics

import stream_assess as sa
from stream_assess._cli import main
from tests.cli.test_report import answer, assert_holds, report
from tests.cli.test_watch import caught_up, served
from tests.logs.support import write

RANDOM = np.random.default_rng(0)
Y = (RANDOM.random(300) < 0.3).astype(int)
LOGITS = {m: (2 * Y - 1 + RANDOM.normal(0, s, 300)).round(3) for m, s in (("a", 2), ("b", 1))}
SCORES = {model: (1 / (1 + np.exp(-logits))).round(6) for model, logits in LOGITS.items()}
WEIGHTS, SHOPS = RANDOM.integers(1, 4, 300), RANDOM.choice(["x", "z"], 300)
WIDE = pd.DataFrame({"t": np.arange(300) // 30, "y": Y, **SCORES, "w": WEIGHTS, "shop": SHOPS})
LONG = WIDE.reset_index().melt(["index", "t", "y", "w", "shop"], var_name="model")
FLAGS = ["--time", "t", "--target", "y", "--weight", "w", "--by", "shop"]
LONG_FLAGS = ["--model-column", "model", "--id-columns", "index"]


def saved(folder, frame):
    return write(folder, frame.to_csv(index=False))


def values(found, model):
    also = {name: by_model[model]["value"] for name, by_model in found["also"].items()}
    return {found["metric"]: found["models"][model]["value"], **also}


@pytest.mark.parametrize("long", [False, True])
def test_a_log_answers_as_a_metric_monitor_does(tmp_path, long):
    path = saved(tmp_path, LONG if long else WIDE)
    flags = "--metric f1,roc_auc --metric recall --period 30 --margin 0.01 --tolerance 0.6"
    found = answer(path, *FLAGS, *flags.split(), *LONG_FLAGS * long)
    assert "following" not in found
    options = {"period": 30, "margin": 0.01, "tolerance": 0.6, "incumbent": False}
    monitor = sa.MetricMonitor(["a", "b"], "f1", also=["roc_auc", "recall"], **options)
    monitor.update_many(WIDE.y, WIDE[["a", "b"]], w=WIDE.w, segment=SHOPS)
    assert_holds(found, monitor)
    assert_holds(found["segments"]["z"], monitor.segments["z"], "z")


def spelt(no, yes):
    return lambda flags: np.array([no, yes], object)[np.asarray(flags, int)]


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
@pytest.mark.parametrize(
    ("no", "yes", "kind", "flags"),
    [
        ("f", "t", "scores", ""),
        ("f", "t", "classes", ""),
        (False, True, "shares", ""),
        (-1, 1, "classes", ""),
        (-1, 1, "logits", "--threshold 0"),
        (0, 1, "lists", ""),
        (1, 2, "classes", "--positive 2"),
        (1, 0, "scores", "--positive 0"),
        ("ok", "fraud", "scores", "--positive Fraud"),
        ("ok", "fraud", "classes", "--positive fraud"),
        ("ok", "fraud", "shares", "--positive fraud"),
    ],
)
def test_spellings_give_the_figures_of_scikit_learn(tmp_path, suffix, no, yes, kind, flags):
    spell, scores = spelt(no, yes), SCORES["a"]
    flagged = scores >= 0.5
    cells = {
        "scores": scores,
        "logits": LOGITS["a"],
        "classes": spell(flagged),
        "shares": [{no: 1 - p, yes: p} for p in scores.tolist()],
        "lists": [[1 - p, p] for p in scores.tolist()],
    }[kind]
    frame = WIDE.assign(y=spell(Y), a=cells).drop(columns="b")
    text = frame.to_json(orient="records", lines=True)
    path = saved(tmp_path, frame) if suffix == "csv" else write(tmp_path, text)
    names = "f1,accuracy,roc_auc"
    found = answer(path, *FLAGS, "--metric", names, "--rule", "fixed:4", *flags.split())
    y, weighted = Y[-120:], {"sample_weight": WEIGHTS[-120:]}
    ranks = flagged if kind == "classes" else scores
    assert list(found["models"]) == ["a"]
    assert values(found, "a") == pytest.approx(
        {
            "f1": metrics.f1_score(y, flagged[-120:], **weighted),
            "accuracy": metrics.accuracy_score(y, flagged[-120:], **weighted),
            "roc_auc": metrics.roc_auc_score(y, ranks[-120:], **weighted),
        }
    )


def test_many_classes(tmp_path):
    y, guess = np.random.default_rng(1).choice(["cat", "dog", "eel"], (2, 300))
    path = saved(tmp_path, WIDE.assign(y=y, a=np.char.upper(guess), b=y))
    flags = *FLAGS, "--rule", "fixed:10", "--where", "shop=x", "--metric"
    rows = SHOPS == "x"
    each = metrics.f1_score(y[rows], guess[rows], average=None, sample_weight=WEIGHTS[rows])
    assert values(answer(path, *flags, "macro_f1"), "a") == pytest.approx({"macro_f1": each.mean()})
    found = answer(path, *flags, "f1", "--positive", "dog")
    assert values(found, "a") == pytest.approx({"f1": each[1]})


@pytest.mark.parametrize(
    "flags", [["mae,rmae:p, q"], ["mae", "--metric", "rmae:p, q"], ['mae,"rmae:p, q"']]
)
def test_a_baseline_with_a_comma(tmp_path, flags):
    path = write(tmp_path, 'y,a,"p, q"\n1,2,5\n3,2,\n3,4,7\n')
    found = answer(path, "--target", "y", "--period", "3", "--metric", *flags)
    assert values(found, "a") == pytest.approx({"mae": 1, "rmae:p, q": 0.25})


def test_every_output_has_the_metrics(tmp_path):
    page, trace = tmp_path / "page.html", tmp_path / "trace.csv"
    flags = saved(tmp_path, WIDE), *FLAGS, "--metric", "f1,recall"
    text, found = report(*flags, "--html", page, "--trace", trace).stdout, answer(*flags)
    assert "following each choice" not in text
    assert re.search(r"shop +samples +best +f1 +window +recall +window", text)
    [row] = [line.split() for line in text.splitlines() if line.startswith("  z ")]
    expected = list(values(found["segments"]["z"], "b").values())
    assert list(map(float, row[3:6:2])) == pytest.approx(expected, abs=1e-3)
    assert "recall" in page.read_text()
    last = pd.read_csv(trace).query("segment.isna() and model == 'b'").iloc[-1]
    assert last["value"] == pytest.approx(values(found, "b")["f1"])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--metric f1", "--metric needs --target"),
        ("--target y --metric f1 --loss log", "--metric cannot go with --loss"),
        ("--target y --metric f1 --higher-is-better", "leave out --higher-is-better"),
        ("--target y --threshold 0", "--threshold goes with --metric"),
        ("--target y --positive 1", "--positive goes with --metric"),
        ("--target y --metric f2", "unknown metric 'f2'"),
        ("--target y --metric f1,mae", "a run of its own"),
        ("--target y --metric mae --threshold 0.2", "has no --threshold"),
        ("--target y --metric f1 --threshold nan", "must be a finite number"),
        ("--target y --metric rmae:bb", "baseline of rmae:bb is not a model"),
    ],
)
def test_options_that_do_not_fit(tmp_path, flags, message):
    result = report(saved(tmp_path, WIDE), *flags.split())
    assert result.exit_code
    assert message in result.stderr


@pytest.mark.parametrize(
    ("bad", "flags", "message"),
    [
        ("2,0.9", "f1", "column 'y': the label 2 is not true or false, nor 1 or 0; say which"),
        (
            "1,maybe",
            "f1",
            "column 'a': the prediction 'maybe' is no score, nor true or false",
        ),
        ("7,0.9", "f1,accuracy --positive 1", "column 'y': the label 7 is a third class"),
        ("1e200,0.9", "mae", "column 'y': '1e200' is not within"),
    ],
)
def test_a_bad_cell_is_a_bad_row(tmp_path, bad, flags, message):
    good = "1,0.9\n0,0.8\n0,0.1\n"
    flags = "--target", "y", "--period", "9", "--metric", *flags.split()
    expected = answer(write(tmp_path, f"y,a\n{good}"), *flags)
    path = write(tmp_path, f"y,a\n{bad}\n{good}")
    assert f"row 2, {message}" in report(path, *flags).stderr
    found = answer(path, *flags, "--skip-bad-rows")
    assert (found["models"], [*found["skipped"].values()]) == (expected["models"], [1])


def test_labels_that_need_a_positive_class(tmp_path):
    flags = write(tmp_path, "y,a\n1,0.2\n2,0.9\n"), "--target", "y", "--metric", "f1"
    assert report(*flags).stderr.endswith("say which class is positive with --positive\n")
    assert "none of the first labels is '3'" in report(*flags, "--positive", "3").stderr
    assert "none of" not in report(*flags, "--positive", "2").stderr


def test_a_whole_class_is_not_skipped(tmp_path):
    flags = saved(tmp_path, WIDE.assign(y=Y + 1)), *FLAGS, "--metric", "f1", "--skip-bad-rows"
    assert report(*flags).stderr.endswith("with --positive\n")


@pytest.mark.parametrize("metric", ["accuracy", "calibration"])
def test_logits_need_their_threshold(tmp_path, metric):
    flags = saved(tmp_path, WIDE.assign(**LOGITS)), *FLAGS, "--metric", metric
    assert re.search(r"for logits,? pass --threshold 0\b", report(*flags).output)
    found = answer(*flags, "--threshold", "0", "--rule", "fixed:3")
    expected = answer(saved(tmp_path, WIDE), *flags[1:], "--rule", "fixed:3")
    assert values(found, "a") == pytest.approx(values(expected, "a"), abs=1e-5)


def test_a_sample_has_one_target(tmp_path):
    path = write(tmp_path, "t,model,y,p\n1,a,1,0.9\n1,b,0,0.2\n")
    result = report(path, *FLAGS[:4], "--model-column", "model", "--metric", "f1")
    assert re.search("row 3: this sample has another target at .*row 2.*--id-col", result.stderr)


def test_a_watch_goes_on_from_its_state(tmp_path):
    frame = LONG.sort_values("index", kind="stable")
    frame = frame.assign(y=spelt("ok", "fraud")(frame.y))
    common = [*FLAGS, "--metric", "f1,roc_auc", "--positive", "fraud", "--rule", "fixed:3"]
    common += LONG_FLAGS
    path = saved(tmp_path, frame[:205])
    flags = path, "--json", "--state", tmp_path / "state"
    caught_up(*flags, common=common)
    with path.open("a") as file:
        file.write(frame[205:].to_csv(index=False, header=False))
    reply, found = served("/metrics", *flags, common=common)
    assert "roc_auc" in reply.text
    expected = answer(path, *common)
    for model in "ab":
        for ours, theirs in (
            (found, expected),
            (found["segments"]["z"], expected["segments"]["z"]),
        ):
            assert ours["samples"] == theirs["samples"]
            assert values(ours, model) == pytest.approx(values(theirs, model))
    assert sa.MetricMonitor.load(tmp_path / "state").best == "b"

    without = [
        flag for flag in common if flag not in ("--metric", "f1,roc_auc", "--positive", "fraud")
    ]
    for others, flag in (
        ([*common, "--metric", "recall"], "--metric"),
        ([*common, "--positive", "ok"], "--positive"),
        ([*common, "--threshold", "0.2"], "--threshold"),
        (without, "--metric"),
    ):
        result = CliRunner().invoke(main, ["watch", *map(str, flags), *others])
        assert f"saved with another {flag};" in result.stderr

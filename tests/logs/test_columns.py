"""Which columns are models, and what their cells and the labels mean."""

import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from stream_assess import logs
from stream_assess._cli import main
from tests.logs.support import whole, write

CASES = Path(__file__).parents[1] / "data" / "cases"
DAMAGE = {"target": "damage", "loss": "zero-one"}
LONG = {"time": "day", "model_column": "model", "value_column": "loss", "id_columns": "state"}


def means(log):
    return dict(zip(log.models, np.nanmean(whole(log), axis=0).round(3).tolist(), strict=True))


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize(
    ("file", "options", "expected"),
    [
        ("labels_tf.csv", {"target": "churned", "loss": "zero-one"}, {"old": 0.5, "new": 0}),
        ("labels_signed.csv", {"target": "y", "loss": "zero-one"}, {"old": 0.5, "new": 0}),
        ("class_named_none.csv", DAMAGE | {"missing": ""}, {"old": 0.5, "new": 0.25}),
        ("classes.jsonl", {"target": "y", "loss": "log"}, {"a": 0.693, "b": 1.386}),
        ("classes.jsonl", {"target": "y", "loss": "zero-one"}, {"a": 0, "b": 1}),
        ("wrapped.jsonl", {"target": "y"}, {"old": 4, "new": 1}),
        ("bookkeeping.csv", {"time": "step"}, {"loss_small": 2.2, "loss_large": 1.6}),
        ("bounds.csv", {"time": "ds", "target": "y"}, {"ETS": 4, "Naive": 9}),
        ("padded_ids.csv", LONG, {"a": 5.5, "b": 7.5}),
    ],
)
def test_cases(file, options, expected, named):
    log = logs.read(CASES / file, **{"time": "day", **options}, models=expected if named else ())
    assert means(log) == expected
    assert not np.isnan(whole(log)).any()


def test_the_note_on_a_class_called_none_gives_advice_that_works():
    command = ["report", str(CASES / "class_named_none.csv"), "--target", "damage", "--json"]
    command += ["--time", "day", "--loss", "zero-one"]
    before, after = (CliRunner().invoke(main, command + more) for more in ([], ["--missing", ""]))
    assert "'None'" in before.stderr
    assert '--missing ""' in before.stderr
    assert json.loads(before.stdout)["skipped"] == {"no target": 2}
    assert json.loads(after.stdout)["skipped"] == {}
    assert "--missing" not in after.stderr


def test_missing_lists_words_and_numbers(tmp_path):
    path = write(tmp_path, "y,a\nNone,None\nNA,None\nlow,n.d.\nlow,None\n")
    log = logs.read(path, target="y", loss="zero-one", missing=["na", "n.d."])
    np.testing.assert_array_equal(whole(log)[:, 0], [0, np.nan, 1])
    path = write(tmp_path, "y,a\n1,3\n-999,3\n1,-999.0\n1,NA\n")
    log = logs.read(path, target="y", missing=-999)
    np.testing.assert_array_equal(whole(log)[:, 0], [4, np.nan, np.nan])


@pytest.mark.parametrize(
    "cell",
    [
        "[0.2, 0.3, 0.5]",
        "[[0.2 0.3 0.5]]",
        "{0: 0.2, 1: 0.3, 2: np.float64(0.5)}",
        '{"2.0": 0.5, "1": 0.5, "0": null}',
    ],
)
def test_probabilities_in_a_cell(tmp_path, cell):
    path = write(tmp_path, f"y\ta\n2\t{cell}\n1\t\n")
    assert means(logs.read(path, target="y", loss="log")) == {"a": 0.693}


@pytest.mark.parametrize("label", ["cat", "3"])
def test_a_list_needs_a_place_for_the_label(tmp_path, label):
    path = write(tmp_path, f'y,a\n{label},"[0.2,0.3,0.5]"\n')
    with pytest.raises(logs.LogError, match=r"has no place for the label.*classes="):
        logs.read(path, target="y", loss="log")


@pytest.mark.parametrize("cell", ["[[2.]]", "tensor([2.])", "np.float32(2.0)", "[ 2e0 ]"])
def test_a_batch_of_one(tmp_path, cell):
    assert means(logs.read(write(tmp_path, f"y,a\n5,{cell}\n"), target="y")) == {"a": 9}


def test_an_object_of_models_is_not_a_model(tmp_path):
    path = write(tmp_path, '{"y": 1, "p": {"a": 0.5, "b": 1.0}}\n', "log.jsonl")
    for loss in ("brier", "squared"):
        log = logs.read(path, target="y", loss=loss)
        assert (means(log), log.notes) == ({"p.a": 0.25, "p.b": 0}, ())


def test_decimal_labels(tmp_path):
    labels = pa.array(map(Decimal, ["0", "1.1", "0.7"]), pa.decimal128(38, 18))
    pq.write_table(pa.table({"y": labels, "a": [0, 1.1, 0.7]}), tmp_path / "log.parquet")
    assert means(
        logs.read(tmp_path / "log.parquet", target="y", loss="zero-one", classes=[0, 0.7, 1.1])
    ) == {"a": 0}


def test_each_model_of_a_long_log_has_its_own_spelling(tmp_path):
    path = write(tmp_path, "day,model,y,p\n1,a,-1,-1\n1,b,-1,0\n2,a,1,-1\n2,b,1,1\n")
    log = logs.read(path, time="day", model_column="model", target="y", loss="zero-one")
    assert means(log) == {"a": 0.5, "b": 0}


def test_rows_left_out_say_nothing_of_the_classes(tmp_path):
    path = write(tmp_path, "task,y,a\nx,-1,0\nz,0,-1\n")
    assert means(logs.read(path, target="y", loss="zero-one", where={"task": "x"})) == {"a": 0}


def with_column(folder, name, values, others="yhat"):
    rows = "".join(f"1,{value}{',2.5' * len(others.split(','))}\n" for value in values)
    return write(folder, f"y,{name},{others}\n{rows}")


@pytest.mark.parametrize(
    ("names", "kind"),
    [
        ("epoch trainer/global_step iter n_samples batchSize", "a counter"),
        ("_runtime wall_time fit_time _timestamp latency_ms cutoff", "a clock"),
        ("learning_rate train/samples_per_second", "a rate"),
        ("fold cv_split", "a fold"),
        ("unique_id userId model_id seed index", "an id"),
        ("yhat_lower ETS-hi-99.5 lower_95 mean_ci_upper TFT_ql0.1", "a forecast's bound"),
        ("trend weekly additive_terms", "a part of Prophet's forecast"),
    ],
)
def test_bookkeeping_is_left_out_aloud_unless_named(tmp_path, names, kind):
    for name in names.split():
        path = with_column(tmp_path, name, [1, 2])
        log = logs.read(path, target="y")
        assert log.models == ("yhat",)
        assert f"took 'yhat' for the models; left out '{name}' ({kind})" in log.notes[0]
        assert logs.read(path, target="y", models=name).models == (name,)


@pytest.mark.parametrize(
    "name", ["train_loss_epoch", "lr_loss", "pred_lr", "lr", "two_step", "last_week", "hybrid"]
)
def test_models_with_such_words_in_their_names_stay(tmp_path, name):
    log = logs.read(with_column(tmp_path, name, [0.5, 0.25]), target="y")
    assert (log.models, log.notes) == ((name, "yhat"), ())


def test_a_schedule_among_predictions_is_a_learning_rate(tmp_path):
    path = with_column(tmp_path, "lr", [0.001, 0.01, 0.01, 0.002])
    assert "'lr' (a learning rate)" in logs.read(path, target="y").notes[0]
    path = with_column(tmp_path, "lr", [0.01, 0.001, 0.02])
    assert "lr" in logs.read(path, target="y").models


def test_a_log_of_nothing_but_bookkeeping(tmp_path):
    assert logs.read(write(tmp_path, "a_ms,b_ms\n1,2\n")).models == ("a_ms", "b_ms")
    with pytest.raises(logs.LogError, match=r"'lr' \(a learning rate\); name one with models="):
        logs.read(write(tmp_path, "epoch,lr\n1,0.1\n"))


def test_ids_that_one_model_tells_apart_stay_apart(tmp_path):
    path = write(tmp_path, "day,state,model,loss\n1,04,a,1\n1,4,a,2\n1,4,b,3\n1,04,b,4\n")
    assert whole(logs.read(path, **LONG)).tolist() == [[1, 4], [2, 3]]


def test_ids_that_differ_in_case_get_a_note(tmp_path):
    path = write(tmp_path, "day,state,model,loss\n1,CA,a,1\n1,ca,b,2\n1,7.0,a,1\n1,7,b,2\n")
    log = logs.read(path, **LONG)
    assert len(log) == 3
    assert "'CA', 'ca' look alike" in log.notes[0]


def test_a_gap_among_probabilities_leaves_the_model_unscored(tmp_path):
    path = write(tmp_path, '{"y": "cat", "a": {"cat": null, "dog": 0.3}}\n', "log.jsonl")
    assert np.isnan(whole(logs.read(path, target="y", models="a", loss="log"))).all()


@pytest.mark.parametrize("negative", ["1-", "(1)"])
def test_a_negative_label_as_accountants_write_it(tmp_path, negative):
    path = write(tmp_path, f"y,a,b\n{negative},-1,1\n1,1,1\n{negative},-1,-1\n{negative},-1,1\n")
    assert means(logs.read(path, target="y", loss="zero-one")) == {"a": 0, "b": 0.5}


@pytest.mark.parametrize(
    ("models", "others"),
    [
        ("AutoTS,flaml_ts,llama_q4,llama_q8,gpt_low,gpt_high", "ts,mfu,it/s,max_mem"),
        ("mean,0.5", "0.1,0.9,mean_se,standard_error,confidence_level"),
        ("0.1,0.9", "m_q5,m_q95,q10,q90"),
        ("pred", "pred_low,pred_high,pred_min"),
        ("yhat1", "yhat1 5.0%,yhat1 95.0%,trend,season_weekly,ar1"),
    ],
)
def test_names_that_depend_on_their_company(tmp_path, models, others):
    header = f"y,{models},{others}"
    path = write(tmp_path, f"{header},event_ts\n{'1.5,' * len(header.split(','))}1700000000.5\n")
    assert logs.read(path, target="y").models == tuple(models.split(","))


@pytest.mark.parametrize(
    ("values", "is_model"),
    [
        ([0.21, 0.25, 0.2, 0.3, 0.22], True),
        ([0, 1, 0, 0, 1], True),
        ([0.1, 0.4, 0.4, 0.2, 0.1], False),
        ([0.01, 0.001, 0.01, 0.001, 0.01], False),
    ],
)
def test_lr_among_losses(tmp_path, values, is_model):
    path = write(tmp_path, "lr,rf\n" + "".join(f"{value},0.3\n" for value in values))
    assert ("lr" in logs.read(path).models) == is_model


def test_the_choice_of_models_is_told_though_nothing_is_left_out(tmp_path):
    path = write(tmp_path, "a,b\n1,2\n")
    command = ["report", str(path)]
    assert "took 'a', 'b' for the models." in CliRunner().invoke(main, command).stderr
    assert "took" not in CliRunner().invoke(main, [*command, "--models", "a,b"]).stderr

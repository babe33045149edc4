"""`report --blend`, against a plain loop over `sa.Blend`."""

import json
import math
import pickle

import numpy as np
import pandas as pd
import pytest

import stream_assess as sa
from stream_assess._reports import blending
from stream_assess.logs import LogError
from stream_assess.logs._formats import columnar
from tests.cli.test_report import answer, report

MODELS = ["a", "b", "c"]
ROLES = {"time": "when", "target": "actual", "blend": True}
LOSSES = {
    "squared": lambda p, y: (p - y) ** 2,
    "absolute": lambda p, y: abs(p - y),
    "brier": lambda p, y: (p - y) ** 2,
    "log": lambda p, y: -math.log(p if y else 1 - p),
}


def make_frame(count=400, *, binary=False):
    """Models that err apart, and trade places half way. Some predictions are missing."""
    rng = np.random.default_rng(0)
    truth, first = rng.normal(size=count), np.arange(count)[:, None] < count / 2
    values = truth[:, None] + rng.normal(size=(count, 3)) * np.where(first, [0.5, 1, 1], [2, 1, 1])
    values[rng.random(values.shape) < 0.05] = values[50] = np.nan
    if binary:
        truth, values = 1.0 * (truth > 0), 1 / (1 + np.exp(-2 * values))
    hours = np.cumsum(rng.choice([0, 1, 5, 60], count, p=[0.2, 0.4, 0.38, 0.02]))
    when = pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, "h")
    return pd.DataFrame(values, columns=MODELS).assign(when=when, actual=truth)


def by_hand(frame, periods, loss="squared", horizon=1, weights=None):
    """The weights after each period, and the mean loss of the blend as it was `horizon` before."""
    blend, past, losses = sa.Blend(MODELS, period=None, horizon=horizon), [], []
    for _, rows in frame.assign(w=1.0 if weights is None else weights).groupby(periods):
        for row in rows.itertuples():
            predictions = [row.a, row.b, row.c]
            if len(past) >= horizon and not np.isnan(predictions).all():
                losses.append(
                    (LOSSES[loss](past[-horizon].predict(predictions), row.actual), row.w)
                )
            blend.update(row.actual, predictions, w=row.w)
        blend.close_period()
        past.append(pickle.loads(pickle.dumps(blend)))
    values, importance = zip(*losses, strict=True)
    return [dict(each.weights) for each in past], np.average(values, weights=importance)


@pytest.mark.parametrize(
    ("period", "loss", "horizon", "weighted"),
    [
        (1, "squared", 1, False),
        (7, "absolute", 3, True),
        ("1d", "squared", 2, True),
        (None, "brier", 40, False),
        ("1d", "log", 1, False),
    ],
)
def test_weights_and_cost_are_those_of_a_loop(monkeypatch, period, loss, horizon, weighted):
    monkeypatch.setattr(columnar, "BLOCK_ROWS", 50)  # so that batches split periods
    frame = make_frame(binary=loss in ("brier", "log"))
    periods = {None: frame.when, "1d": frame.when.dt.date}.get(period)
    periods = frame.index // period if periods is None else periods
    weights = np.arange(len(frame)) % 4 / 2 if weighted else None
    history, cost = by_hand(frame, periods, loss, horizon, weights)

    options = ROLES | {"period": period, "loss": loss, "horizon": horizon}
    if weighted:
        frame, options = frame.assign(w=weights), options | {"weight": "w"}
    found = sa.report(frame, **options).to_dict()
    blend, following = found.pop("blend"), found["following"].pop("blend")
    assert following == {"loss": pytest.approx(cost), "coverage": 1}
    assert [row["period"] for row in blend["history"]] == list(range(1, found["periods"] + 1))
    assert [row["weights"] for row in blend["history"]] == list(map(pytest.approx, history))
    assert (blend["weights"], blend["history"][-1]["time"]) == (
        pytest.approx(history[-1]),
        found["last_time"],
    )
    plain = sa.report(frame, **options | {"blend": False}).to_dict()
    for fields in (found, plain):  # whose last digits depend on the batches
        del fields["verdict"]
        fields["following"] = pd.json_normalize(fields["following"]).round(12).to_dict()
    assert found == plain


def test_models_without_weight_stand_in_as_in_predict():
    frame = make_frame().eval("a = actual + 0.1 + 0 * a\nb = actual + 3\nc = actual + 5")
    history, cost = by_hand(frame, frame.index // 20)
    assert history[-1] == {"a": 1, "b": 0, "c": 0}
    found = sa.report(frame, **ROLES, period=20).to_dict()
    assert found["following"]["blend"]["loss"] == pytest.approx(cost)


@pytest.mark.parametrize("horizon", [1, 5])
def test_a_blend_of_equal_models_costs_what_they_do(horizon):
    frame = make_frame().dropna().assign(b=lambda f: f.a, c=lambda f: f.a)
    costs = sa.report(frame, **ROLES, period="1d", horizon=horizon).to_dict()["following"]
    assert costs["blend"] == pytest.approx(costs["models"]["a"])


def test_every_shape_of_log_gives_one_blend():
    frame = make_frame().drop(index=50).assign(id=lambda f: f.index, part=lambda f: f.index % 2)
    long = frame.melt(["when", "actual", "id", "part"], MODELS, "model")
    wide, labels = {"models": MODELS}, {"labels": frame[["id", "actual"]][::-1], "on": "id"}
    tall = {"model_column": "model", "value_column": "value", "id_columns": "id"}
    errors = frame[MODELS].sub(frame.actual, axis=0).assign(when=frame.when)

    def outcome(log, options):
        found = sa.report(log, period="1d", **ROLES | options).to_dict()
        return found["blend"]["weights"] | found["following"]["blend"]

    expected = pytest.approx(outcome(frame, wide))
    assert outcome(long, tall) == expected
    assert outcome(frame.drop(columns="actual"), wide | labels) == expected
    assert outcome(long.drop(columns="actual"), tall | labels) == expected
    assert outcome(errors, {"target": None, "loss": "squared"}) == expected


@pytest.mark.parametrize("loss", ["brier", "log"])
@pytest.mark.parametrize("classes", [(0, 1), ("no", "yes"), ("cat", "dog"), (3, 7)])
def test_two_classes_may_have_names(loss, classes):
    frame = make_frame(binary=True)
    frame.loc[9, "a"] = 1.5  # a failure, in either form
    named = frame.assign(actual=np.array(classes)[frame.actual.astype(int)])
    for model in MODELS:
        shares = [dict(zip(classes, (1 - p, p), strict=True)) for p in frame[model]]
        named[model] = pd.Series(map(json.dumps, shares)).where(frame[model].notna())
    found, expected = (
        sa.report(f, **ROLES, loss=loss, period=10).to_dict() for f in (named, frame)
    )
    assert found["blend"]["weights"] == pytest.approx(expected["blend"]["weights"])
    for choice in ("blend", "best"):
        assert found["following"][choice] == pytest.approx(expected["following"][choice])
    assert found["failed"] == expected["failed"] == {"a": 1, "b": 0, "c": 0}


def test_a_long_history_is_thinned_evenly(monkeypatch):
    options = ROLES | {"period": 1, "time": None, "models": MODELS}
    whole = sa.report(make_frame(), **options).to_dict()["blend"]["history"]
    monkeypatch.setattr(blending, "MOST_KEPT", 30)
    thinned = sa.report(make_frame(), **options).to_dict()["blend"]["history"]
    assert thinned == [*whole[::16], whole[-1]]
    assert thinned[0]["time"] is None


def test_the_command_prints_the_weights_and_the_cost(tmp_path):
    make_frame().to_csv(path := tmp_path / "log.csv", index=False)
    arguments = path, "--target", "actual", "--period", "10", "--blend"
    found, lines = answer(*arguments), report(*arguments).stdout.splitlines()
    start = lines.index("Weights of the blend")
    assert " ".join(lines[start + 1].split()) == "model period 10 period 20 period 30 now"
    shares = [f"{found['blend']['history'][row]['weights']['a']:.1%}" for row in (9, 19, 29, 39)]
    assert lines[start + 4].split() == ["a", *shares]  # last, since it went stale
    cost = found["following"]["blend"]["loss"]
    assert lines[start + 7].split() == ["the", "blend", f"{cost:.4g}", "winner"]


def test_a_log_of_one_period_has_weights_but_no_cost():
    found = pickle.loads(pickle.dumps(sa.report(make_frame(), **ROLES, period=1000)))
    assert found.to_dict()["following"]["blend"] == {"loss": None, "coverage": 0}
    assert "Weights of the blend" in repr(found)
    assert "following" not in repr(found)
    assert found.notes[-1] == (
        "no choice has a cost, since each is served 1 period after it is made and the log has "
        "only 1 period; pass a shorter period="
    )


@pytest.mark.parametrize("blend", [["--blend"], []])
@pytest.mark.parametrize("horizon", [39, 40, 500])
def test_a_horizon_that_leaves_no_cost_is_named(tmp_path, horizon, blend):
    make_frame().to_csv(path := tmp_path / "log.csv", index=False)
    result = report(path, "--target", "actual", "--period", "10", "--horizon", str(horizon), *blend)
    note = (
        f"Note: no choice has a cost, since each is served {horizon} periods after it is made and "
        "the log has only 40 periods; pass a shorter --period or a lower --horizon"
    )
    assert ("of following each choice" in result.stdout) == (horizon < 40)
    assert (note in result.stderr.splitlines()) == (horizon >= 40)


@pytest.mark.parametrize(
    ("cell", "options", "message"),
    [
        (0.5, {"target": None}, "blend=True needs predictions.*target="),
        (1, {"loss": "zero-one"}, "predicted classes.*brier or log"),
        (0.5, {"metric": "f1"}, "cannot go with metric="),
        ("cat", {"loss": "log", "models": "a"}, "'cat' is not a number"),
        ("[0.2, 0.3, 0.5]", {"loss": "log"}, "row 0, column 'a': .* two classes, and here are 3"),
        ('{"0": 0.5, "2": 0.5}', {"loss": "brier"}, "row 1, .* here are 3"),
        ("[0.2, 0.3]", {"loss": "brier"}, "add up to 1, not to 0.5"),
    ],
)
def test_what_cannot_be_blended_is_refused(cell, options, message):
    frame = pd.DataFrame({"when": [1, 2], "actual": [0, 1], "a": cell})
    with pytest.raises(LogError, match=message):
        sa.report(frame, **ROLES | options)


def test_a_sample_with_two_targets_is_refused():
    frame = pd.DataFrame({"when": 1, "actual": [0, 1], "model": ["a", "b"], "value": 0.5})
    with pytest.raises(LogError, match="row 1: this sample has another target"):
        sa.report(frame, **ROLES, model_column="model")


def series_frame():
    """Shops of three sizes, each with a best model of its own. The last opens late."""
    rng, shop = np.random.default_rng(1), np.tile([0, 1, 2], 120)
    size = 20.0**shop
    errors = rng.normal(size=(360, 3)) * (2 - 1.5 * np.eye(3)[shop]) * size[:, None]
    frame = pd.DataFrame(10 * size[:, None] + errors, columns=MODELS)
    frame = frame.assign(when=frame.index // 3, shop=shop.astype(str), actual=10 * size)
    return frame.query("shop != '2' or when > 30").reset_index(drop=True)


@pytest.mark.parametrize(("period", "horizon"), [(None, 1), (None, 6), (7, 2), (1, 1)])
def test_each_series_is_served_as_by_a_loop(monkeypatch, period, horizon):
    monkeypatch.setattr(columnar, "BLOCK_ROWS", 50)
    frame, blend = series_frame(), sa.Blend(MODELS, period=None, horizon=horizon)
    periods = [rows for _, rows in frame.groupby(frame.index // period if period else frame.when)]
    squares, held = [], {shop: [] for shop in "012"}
    for index, rows in enumerate(periods):
        blend.update_many(rows.actual, rows[MODELS], segment=rows.shop)
        blend.close_period()
        for due in periods[index + horizon : index + horizon + 1]:
            squares += list((blend.predict_many(due[MODELS], due.shop) - due.actual) ** 2)
            for row in due.itertuples():
                low, high = blend.interval([row.a, row.b, row.c], segment=row.shop)
                held[row.shop] += [low <= row.actual <= high] * (high < math.inf)

    found = sa.report(frame, **ROLES, by="shop", period=period, horizon=horizon)
    fields = json.loads(json.dumps(found.to_dict(), allow_nan=False))
    assert fields["following"]["blend"]["loss"] == pytest.approx(np.mean(squares))
    for shop, hits in held.items():
        theirs = fields["segments"][shop]["blend"]
        assert (theirs["coverage"], theirs["intervals"]) == (np.mean(hits), len(hits))
        assert theirs["reach"] == pytest.approx(blend.interval([0, 0, 0], segment=shop)[1])
        assert list(theirs["weights"].values()) == pytest.approx(
            blend.predict_many(np.eye(3), shop)
        )
        assert f"{np.mean(hits):.1%} of {len(hits)}" in repr(found)


def test_the_verdict_says_to_serve_a_blend_that_beats_every_model(tmp_path):
    found = sa.report(make_frame().dropna(), **ROLES, period=10)
    costs = found.to_dict()["following"]
    rival, cost = min(costs["models"].items(), key=lambda item: item[1]["loss"])
    saved = math.floor(100 * (1 - costs["blend"]["loss"] / cost["loss"]))
    said = f"Serve the blend, which would have cost {saved}% less than {rival}, the best single"
    for text in (repr(found), found.to_dict()["verdict"], found.snapshot.verdict):
        assert text.startswith(said)
        assert "deploy" not in text
    found.to_html(tmp_path / "page.html")
    assert said in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize("others", ["a", "a + 10 * (a - actual)"])
def test_the_verdict_is_silent_on_a_blend_that_gains_nothing(others):
    frame = make_frame().dropna().eval(f"b = {others}\nc = {others}")
    assert "blend" not in sa.report(frame, **ROLES, period=10).snapshot.verdict


@pytest.mark.parametrize(("count", "doubted"), [(400, False), (40, True)])
def test_the_verdict_doubts_a_blend_whose_lead_is_short(count, doubted):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(count, 3)), columns=MODELS).assign(actual=0.0)
    verdict = sa.report(frame, target="actual", blend=True, period=10).snapshot.verdict
    assert verdict.startswith("Serve the blend")
    assert ("though that may be chance" in verdict) == doubted

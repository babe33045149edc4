"""Cross-validation frames and forecasters' scores, against utilsforecast and plain pandas."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from utilsforecast import losses

import stream_assess as sa
from stream_assess import logs
from stream_assess._cli import main

MODELS = ["naive", "noisy"]
ALL = "fixed:99"


def panel(windows=8, h=3, step=1, freq="MS", series=4):
    """Series of very different sizes, and a cross-validation of them."""
    rng = np.random.default_rng(0)
    dates = pd.date_range("2015-01-01", periods=30 + windows * step + h, freq=freq)
    y = (20 + rng.normal(size=(series, len(dates))).cumsum(1)) * 10.0 ** np.arange(series)[:, None]
    ids = np.array([f"s{each}" for each in range(series)])
    train = pd.DataFrame({"unique_id": ids.repeat(len(dates)), "ds": np.tile(dates, series)})
    train["y"] = y.ravel()
    which, window, lead = np.indices((series, windows, h)).reshape(3, -1)
    made = 30 + window * step
    cv = pd.DataFrame({"unique_id": ids[which], "ds": dates[made + lead + 1]})
    cv["cutoff"], cv["y"], cv["naive"] = dates[made], y[which, made + lead + 1], y[which, made]
    cv["noisy"] = cv.y + rng.normal(size=len(cv)) * 10.0**which * (0.3 + which)
    return train, cv


def with_bounds(cv, levels=(80, 95)):
    size = 10.0 ** cv.unique_id.str[1:].astype(int)
    return cv.assign(
        **{
            f"{model}-{side}-{level}": cv[model] + sign * size * level / 40
            for model in MODELS
            for level in levels
            for side, sign in (("lo", -1), ("hi", 1))
        }
    )


def values(estimates):
    return {name: estimate.value for name, estimate in estimates.items()}


def means(table):
    return pytest.approx(table[MODELS].mean().to_dict())


@pytest.mark.parametrize("freq", ["MS", "B", "W", "h"])
@pytest.mark.parametrize(
    ("windows", "h", "step", "horizon"),
    [(20, 12, 1, 12), (10, 12, 1, 12), (9, 12, 5, 3), (6, 4, 4, 1), (1, 4, 1, 1)],
)
def test_the_horizon_comes_from_the_dates(freq, windows, h, step, horizon):
    _, cv = panel(windows, h, step, freq)
    horizon += freq == "B" and windows < horizon  # past the last cutoff, weekends blur the count
    report = sa.report(cv)
    assert report.to_dict() == sa.report(cv, horizon=horizon).to_dict()
    assert any("that is the horizon" in note for note in report.notes) == (horizon > 1)


def test_the_horizon_of_files_and_other_periods_and_a_given_one(tmp_path):
    _, cv = panel(24, 6)
    cv.to_csv(path := tmp_path / "cv.csv", index=False, date_format="%m/%d/%Y")
    roles = {"time": "cutoff", "target": "y", "models": MODELS, "date_order": "mdy"}
    assert "made 6 periods ahead" in repr(sa.report(path, **roles))
    assert "made 6 periods ahead" in repr(sa.report(cv, models=MODELS))
    assert "made 6 periods ahead" in repr(sa.report(cv, time="ds"))
    assert "made 3 periods ahead" in repr(sa.report(cv, period="3mo"))
    given = repr(sa.report(cv, horizon=1))
    assert "made a period ahead" in given
    assert "labels that came later" in given


def overlapping(seed, edge=1.0, series=20):
    """Ten windows of 12 steps. Errors add up with the lead, as those of real forecasts do."""
    which, made, lead = np.indices((series, 10, 12)).reshape(3, -1)
    walks = np.random.default_rng(seed).normal(size=(2, series, 22)).cumsum(axis=2)
    a, b = walks[:, which, made + lead + 1] - walks[:, which, made]
    dates = {"unique_id": which, "cutoff": made, "ds": made + lead + 1}
    return pd.DataFrame(dates | {"y": 0.0, "a": a * edge, "b": b})


@pytest.mark.parametrize("rule", [None, ALL])
def test_overlapping_windows_give_equal_models_no_lead_but_a_better_one_its_own(rule):
    equal = [sa.report(overlapping(seed), rule=rule, champion="b") for seed in range(100)]
    assert sum(not report.snapshot.tied for report in equal) <= 5
    assert sum(bool(report.events) for report in equal) <= 1
    better = [sa.report(overlapping(seed, 0.6, 200), rule=rule).snapshot for seed in range(10)]
    assert sum(found.best == "a" and not found.tied for found in better) >= 7


@pytest.mark.parametrize("season", [1, 12])
def test_scaled_errors_are_those_of_utilsforecast(season):
    train, cv = panel()
    options = {"season": season, "history": train, "rule": ALL, "by": "unique_id"}
    report = sa.report(cv, metric=["mase", "rmsse", "smape", "mae"], **options)
    mase = losses.mase(cv, MODELS, season, train)
    rmsse = losses.rmsse(cv, MODELS, season, train).set_index("unique_id")[MODELS]
    found = pickle.loads(pickle.dumps(report)).snapshot
    assert found == report.snapshot
    assert (found.metric, values(found.models)) == ("mase", means(mase))
    assert values(found.also["smape"]) == means(losses.smape(cv, MODELS))
    assert values(found.also["mae"]) == means(losses.mae(cv, MODELS))
    assert values(found.also["rmsse"]) == pytest.approx(((rmsse**2).mean() ** 0.5).to_dict())
    assert values(report.segments["s2"].snapshot.models) == means(mase[mase.unique_id == "s2"])
    last = sa.report(cv, metric="rmsse", **options | {"rule": "fixed:1"}).segments["s1"].snapshot
    assert values(last.models) == pytest.approx(rmsse.loc["s1"].iloc[-1].to_dict())


def test_without_a_history_scales_come_from_earlier_labels():
    _, cv = panel()
    labels = cv[["unique_id", "ds", "y"]].drop_duplicates()
    expected = losses.mase(cv, MODELS, 1, labels).dropna()
    report = sa.report(cv.sample(frac=1, random_state=0), metric="mase", rule=ALL)
    assert values(report.snapshot.models) == means(expected)
    assert list(report.skipped.values()) == [2 * 4 * 3]
    assert not report.snapshot.warnings
    plain = pd.DataFrame({"day": [1, 2, 3, 4], "sold": [1, 3, 7, 8], "m": [0, 0, 6, 2]})
    found = sa.report(plain, time="day", target="sold", metric="mase", rule=ALL).snapshot
    assert found.models["m"].value == pytest.approx((1 / 2 + 6 / 3) / 2)


def test_no_step_is_taken_across_the_gap_between_windows():
    _, cv = panel(windows=2, h=2, step=5, series=1)
    found = sa.report(cv, metric="mase", rule=ALL).snapshot
    scale = abs(cv.y[1] - cv.y[0])
    assert found.models["naive"].value == pytest.approx((cv.naive - cv.y)[2:].abs().mean() / scale)
    with pytest.raises(logs.LogError, match="too few earlier labels"):
        sa.report(panel(h=2, step=5)[1], metric="mase", season=2)


def test_cutoffs_may_fall_between_the_dates():
    _, cv = panel(freq="W")
    later = cv.assign(cutoff=cv.cutoff + pd.Timedelta(days=2))
    found, expected = (sa.report(each, metric="mase", rule=ALL).snapshot for each in (later, cv))
    assert values(found.models) == values(expected.models)


def test_a_series_with_no_scale_is_left_out_aloud():
    train, cv = panel()
    train = train[train.unique_id != "s0"].assign(y=lambda t: t.y.where(t.unique_id != "s1", 5))
    report = sa.report(cv, metric="mase", history=train, rule=ALL, by="unique_id")
    rest = cv[cv.unique_id > "s1"]
    assert values(report.snapshot.models) == means(losses.mase(rest, MODELS, 1, train))
    assert "2 of 4 series" in report.snapshot.warnings["unscaled"]
    assert "unscaled" not in report.segments["s2"].snapshot.warnings
    assert sorted(report.skipped.values()) == [24, 24]


def test_the_command_reads_a_history_beside_a_long_log(tmp_path):
    train, cv = panel()
    cv.melt(["unique_id", "ds", "cutoff", "y"]).to_csv(tmp_path / "cv.csv", index=False)
    train[::-1].to_csv(tmp_path / "train.csv", index=False, sep=";", decimal=",")
    flags = "--time cutoff --target y --model-column variable --id-columns unique_id,ds --json"
    flags += f" --metric mase --season 12 --rule {ALL} --history"
    files = [str(tmp_path / name) for name in ("cv.csv", "train.csv")]
    done = CliRunner().invoke(main, ["report", files[0], *flags.split(), files[1]])
    found = {name: each["value"] for name, each in json.loads(done.stdout)["models"].items()}
    assert found == means(losses.mase(cv, MODELS, 12, train))


def test_the_quantile_loss_and_coverage_are_those_of_utilsforecast():
    cv = with_bounds(panel()[1])
    ends = {0.025: "lo-95", 0.1: "lo-80", 0.9: "hi-80", 0.975: "hi-95"}
    columns = {model: [f"{model}-{end}" for end in ends.values()] for model in MODELS}
    expected = means(losses.mqloss(cv, columns, np.array(list(ends))))
    keys = ["unique_id", "ds", "cutoff", "y"]
    long = pd.concat(
        cv[keys].assign(model=model, level=level, value=cv[f"{model}-{end}"])
        for model in MODELS
        for level, end in ends.items()
    )
    roles = {"model_column": "model", "quantile_column": "level", "id_columns": keys[:2]}
    extra = cv.assign(point=cv.y, **{"naive-median": cv.y})
    for given, options in ((cv, {}), (pl.from_pandas(cv), {}), (extra, {}), (long, roles)):
        found = sa.report(given, loss="quantile", rule=ALL, **options).snapshot
        assert values(found.models) == expected
        for level in (80, 95):
            covered = losses.coverage(cv, MODELS, level)
            assert values(found.also[f"coverage_{level}"]) == means(covered)
    assert list(sa.report(cv, loss="quantile", models="noisy").snapshot.models) == ["noisy"]
    assert logs.read(cv, loss="quantile").models == tuple(MODELS)


def test_a_pinball_loss_takes_the_bound_at_its_level():
    cv = with_bounds(panel()[1])
    expected = losses.quantile_loss(cv, {model: f"{model}-hi-80" for model in MODELS}, 0.9)
    assert values(sa.report(cv, loss="pinball:0.9", rule=ALL).snapshot.models) == means(expected)
    with pytest.raises(logs.LogError, match=r"not the 0\.7 quantile"):
        sa.report(cv, loss="pinball:0.7")


@pytest.mark.parametrize(
    ("columns", "models"),
    [
        ("TimeMixer TimeXer TimeGPT TimeGPT-q-10 TimeNew", "TimeMixer TimeXer TimeGPT TimeNew"),
        ("DeepAR DeepAR-median DeepAR-lo-80.0 DeepAR-loc DeepAR-scale DeepAR-df", "DeepAR"),
        ("NHITS_ql0.5", "NHITS_ql0.5"),
        ("NHITS-median NHITS-lo-90 NHITS-hi-90 log-scale", "NHITS-median log-scale"),
    ],
)
def test_the_columns_of_neuralforecast(columns, models):
    _, cv = panel()
    frame = cv.drop(columns=MODELS).assign(**dict.fromkeys(columns.split(), cv.noisy))
    assert list(sa.report(frame).snapshot.models) == models.split()


@pytest.mark.parametrize("options", [{"loss": "absolute"}, {"metric": "mae"}, {"metric": "rmse"}])
def test_choosing_for_each_segment_is_costed_on_the_same_samples(options):
    _, cv = panel(windows=12)
    cutoffs, power = np.unique(cv.cutoff), 2 if "rmse" in options.values() else 1
    cv = cv[~((cv.unique_id == "s0") & cv.cutoff.isin(cutoffs[[0, 1, 6]]))]
    errors = cv[MODELS].sub(cv.y, axis=0).abs() ** power
    served, once = [], []
    for row in cv[cv.cutoff >= cutoffs[3]].itertuples():
        known = cv.cutoff <= row.cutoff - pd.DateOffset(months=3)
        own = known & (cv.unique_id == row.unique_id)
        served.append(errors.loc[row.Index, errors[own if own.any() else known].mean().idxmin()])
        once.append(errors.loc[row.Index, errors[known].mean().idxmin()])
    report = sa.report(cv, by="unique_id", rule=ALL, **options)
    for name, each in (("by_segment", served), ("best", once)):
        expected = {"loss": np.mean(each) ** (1 / power), "coverage": 1}
        assert report.to_dict()["following"][name] == pytest.approx(expected)
    assert "each segment's best model" in repr(report)


def test_a_report_as_a_frame():
    _, cv = panel()
    report = sa.report(cv.assign(window=cv.unique_id > "s1"), by=["unique_id", "window"])
    table = report.to_frame()
    assert list(table.columns[:4]) == ["unique_id", "segment_window", "model", "value"]
    assert len(table) == 8
    best = {name[0]: segment.snapshot.best for name, segment in report.segments.items()}
    assert dict(table[table.best][["unique_id", "model"]].values) == best
    assert list(sa.report(cv).to_frame().model) == MODELS


def test_a_loss_may_be_a_function():
    _, cv = panel()
    cv.loc[0, "noisy"] = np.nan
    report = sa.report(cv, loss=lambda y, forecast: max(y - forecast, 0), rule=ALL, blend=True)
    assert values(report.snapshot.models) == means(cv[MODELS].rsub(cv.y, axis=0).clip(0))


@pytest.mark.parametrize("dates", [lambda day: f"2025-05-{day:02}", int])
def test_one_label_serves_every_forecast_of_it(dates):
    rows = [(dates(c), dates(c + h), 10 * (c + h) + h) for c in range(1, 6) for h in (1, 2, 6)]
    frame = pd.DataFrame(rows, columns=["cutoff", "ds", "old"])
    labels = pd.DataFrame({"ds": map(dates, range(1, 12)), "y": range(10, 120, 10)})
    roles = {"labels": labels, "on": "ds", "target": "y", "time": "cutoff"}
    report = sa.report(frame, loss="absolute", rule=ALL, **roles)
    assert (values(report.snapshot.models), dict(report.skipped)) == ({"old": pytest.approx(3)}, {})


def test_what_cannot_be_scored_is_refused_with_its_cause():
    train, cv = panel()
    unnamed = cv.rename(columns={"unique_id": "shop"})
    for given, options, cause in [
        (cv, {"season": 12}, "go with metric"),
        (cv, {"metric": "mase", "season": 0}, "season must be"),
        (cv, {"metric": "mase", "history": train.drop(columns="ds")}, "has no column 'ds'"),
        (cv, {"metric": "mase", "history": train.assign(ds=1)}, "the other steps"),
        (unnamed, {"metric": "mase", "time": "cutoff", "target": "y"}, "two labels for one date"),
        (cv, {"loss": "quantile"}, "no quantile"),
        (cv, {"quantile_column": "level"}, "goes with model_column"),
        (with_bounds(cv), {"loss": "quantile", "models": ["naive", "nosy"]}, "'nosy' has no"),
    ]:
        with pytest.raises(ValueError, match=cause):
            sa.report(given, **options)
    with pytest.raises(ValueError, match="only a report"):
        sa.MetricMonitor(MODELS, "mase")


@pytest.mark.parametrize(
    ("metric", "loss", "power"), [("mae", "absolute", 1), ("rmse", "squared", 2)]
)
def test_a_mean_error_chooses_as_its_loss_does(metric, loss, power):
    _, cv = panel(windows=30)
    ours, theirs = (
        sa.report(cv, by="unique_id", **score).to_frame()
        for score in ({"metric": metric}, {"loss": loss})
    )
    assert (ours.value**power).tolist() == pytest.approx(theirs.value.tolist())
    assert ours[["best", "window"]].equals(theirs[["best", "window"]])


def test_the_luck_of_one_cutoff_is_not_taken_for_a_change():
    rng, (cutoff, series) = np.random.default_rng(0), np.indices((80, 100)).reshape(2, -1)
    errors = [3, 3.3] + rng.normal(0, 0.4, (80, 2))[cutoff] + rng.normal(0, 0.3, (8000, 2))
    cv = pd.DataFrame(errors, columns=MODELS).assign(unique_id=series, cutoff=cutoff, y=0.0)
    best = sa.report(cv.assign(ds=cutoff + 1), loss="absolute").trace.best
    assert (best[20:] == 0).mean() > 0.9


@pytest.mark.parametrize("score", [{"loss": "quantile"}, {"metric": "mase,rmsse"}])
def test_a_report_with_further_scores_by_series_pickles(score):
    found = sa.report(with_bounds(panel(windows=20)[1]), by="unique_id", **score)
    assert repr(pickle.loads(pickle.dumps(found))) == repr(found)

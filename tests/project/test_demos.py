import contextlib
import runpy
from pathlib import Path

import pytest

DEMOS = sorted((Path(__file__).parents[2] / "demos").glob("*.py"))
# What a demo sets out to show, as a test of the names it leaves behind.
CLAIMS = {
    "per_sample_monitor": lambda names: names["monitor"].champion == "challenger",
    "river_tournament": lambda names: names["tournament"].monitor.best == "winter",
    "canary": lambda names: [e.model for e in names["monitor"].events] == ["canary"],
    "many_workers": lambda names: (
        names["counts"].items() >= {"scored": 1200, "repeated": 0, "champion": "by rail"}.items()
    ),
    "blend_and_quantile": lambda names: (
        names["squares"]["blend"] < min(names["squares"][name] for name in names["POLLSTERS"])
        and 0.08 < names["missed"] / names["days"] < 0.12
    ),
    "forecasts_by_series": lambda names: (
        list(names["serve"].model[["resort 200", "town 200"]]) == ["SeasonalNaive", "Naive"]
        and (costs := names["report"].to_dict()["following"])["by_segment"]["loss"]
        < costs["best"]["loss"]
    ),
    "experiment_on_users": lambda names: (
        list(names["snapshot"].barred) == ["long"] and names["snapshot"].champion == "short"
    ),
    "late_labels": lambda names: names["ledger"].monitor.best == "by rail",
    "accuracy_or_f1": lambda names: (
        names["by_accuracy"].monitor.best != names["by_f1"].monitor.best == "naive Bayes"
    ),
}


def test_the_demos_are_found():
    assert {demo.stem for demo in DEMOS} >= CLAIMS.keys()


@pytest.mark.parametrize("demo", DEMOS, ids=lambda demo: demo.stem)
def test_a_demo_runs_and_leaves_no_files(demo, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", [str(demo)])
    with contextlib.chdir(tmp_path):
        names = runpy.run_path(str(demo), run_name="__main__")
    assert capsys.readouterr().out
    assert not list(tmp_path.iterdir())
    if demo.stem in CLAIMS:
        assert CLAIMS[demo.stem](names)

import numpy as np
import plotly.graph_objects as go
import pytest

import stream_assess as sa
from stream_assess._values.styles import Looks, Palette, shortened
from stream_assess._values.trace import timeline_figure
from stream_assess._views.figures import curves_figure
from tests.curves import curve_of


def parts(figure, name):
    return {line.uid.partition("-")[0]: line for line in figure.data if line.name == name}


def legend(figure):
    return [line.name for line in figure.data if line.showlegend]


def seventy_models():
    losses = np.random.default_rng(0).random((400, 70)) + np.arange(70, 0, -1)
    return sa.replay(losses, 10)


def test_plot_shows_the_trace():
    trace = sa.replay({"a": [1, 2, 1, 2, 7, 8], "b": [3, 4] * 3}, 2, rule=sa.FixedWindow(1))
    figure = trace.plot()
    assert isinstance(figure, go.Figure)
    lines = parts(figure, "b")
    for field in ("value", "window"):
        assert list(lines[field].x) == [1, 2, 3]
        assert list(lines[field].y) == getattr(trace, field)[:, 1].tolist()
    assert list(lines["band"].x[:6]) == [1, 2, 3, 3, 2, 1]
    assert list(lines["band"].y[:6]) == [*trace.high[:, 1], *trace.low[::-1, 1]]
    leaders = parts(figure, "best")["best"]
    assert (leaders.hovertext, leaders.base) == (("a", "b"), (1, 3))


@pytest.mark.parametrize("periods", [1, 2, 5000])
def test_a_leader_of_only_the_newest_period_has_a_bar_wide_enough_to_see(periods):
    trace = sa.replay([[1, 2]] * (periods - 1) + [[2, 1]], rule=sa.FixedWindow(1))
    leaders = parts(trace.plot(), "best")["best"]
    assert leaders.hovertext[-1] == "1"
    assert leaders.x[-1] > sum(leaders.x) / 50


def test_a_line_stops_while_its_model_is_silent_but_not_for_a_sparse_one():
    losses = np.random.default_rng(0).random((1200, 3))
    losses[50:150, 0] = losses[280:, 0] = losses[np.arange(1200) % 25 > 0, 1] = np.nan
    snapshot, trace = sa.select(losses), sa.replay(losses)
    assert snapshot.silent == (0,)
    lines = parts(trace.plot(), "0")
    drawn = [*range(1, 51), *range(151, 281)]
    for part, line in lines.items():
        first = part == "band"  # one sample gives no interval
        assert sorted(set(line.x[np.isfinite(line.y)])) == drawn[first:]
    assert np.isfinite(parts(trace.plot(), "1")["value"].y).all()


def test_a_silent_models_line_ends_in_a_coarse_history_too():
    monitor = sa.Monitor(["a", "b"])
    monitor.update_many([[1, 2]] * 40 + [[1, None]] * 90)
    trace = monitor.history()
    coarse = sa.Trace(
        trace.models, **{k: v[9::10] for k, v in vars(trace).items() if k != "models"}
    )
    looks = Looks(Palette().styles({"b": 1}, ["b"]), shortened(trace.models))
    figure = timeline_figure(coarse, looks, quantity="", silent=monitor.snapshot().silent)
    line = parts(go.Figure(figure), "b")["value"]
    assert line.x[np.isfinite(line.y)].tolist() == [10, 20, 30, 40]


def test_long_names_are_told_apart_wherever_they_differ():
    names = ["x" * place + mark + "x" * (80 - place) for place in range(81) for mark in "12"]
    labels = shortened([*names, "a\n", "a\\n"])
    assert len(set(labels.values())) == len(names) + 2
    for place in range(81):
        first, second = shortened(names[2 * place : 2 * place + 2]).values()
        assert ("1" in first, "2" in second, len(first) <= 32) == (True, True, True)


def test_a_grids_labels_keep_what_differs_even_after_a_removal():
    grid = {
        f"Tree(grace_period={a}, criterion='gini', delta={b}, leaves='nba', max_depth={c})": (
            f"period={a}…delta={b}…depth={c}"
        )
        for a in (5, 50)
        for b in (1e-7, 1e-5, 0.01, 0.1, 5)
        for c in range(3, 10)
    }
    assert shortened(grid) == grid
    del grid[next(iter(grid))]
    assert shortened([*grid, "baseline"]) == grid | {"baseline": "baseline"}


def test_a_model_keeps_its_style_whichever_others_are_shown():
    palette, rng, first = Palette(), np.random.default_rng(0), {}
    for _ in range(100):
        styles = palette.styles({m: m for m in range(70)}, rng.choice(70, 5).tolist())
        assert all(first.setdefault(model, style) == style for model, style in styles.items())
    assert len(set(first.values())) == len(first)


def test_only_two_of_five_models_have_bands():
    figure = sa.replay(np.random.default_rng(0).random((50, 5)) + np.arange(5), 10).plot()
    assert [line.name for line in figure.data if line.uid.startswith("band")] == ["0", "1"]


def test_many_models_leave_a_few_in_colour():
    trace = seventy_models()
    assert {"69", "68", "67", "65 others"} < set(legend(trace.plot()))
    chosen = trace.plot(highlight=[3, 11])
    assert legend(chosen) == ["68 others", "3", "11"]
    first, second = (parts(chosen, name)["value"] for name in ("3", "11"))
    assert first.line.color != second.line.color
    assert first.marker.symbol != second.marker.symbol
    with pytest.raises(KeyError, match="no model is named 70"):
        trace.plot(highlight=[70])


def test_a_long_trace_is_thinned_to_its_last_period():
    trace = sa.replay(np.random.default_rng(0).random(20_000), rule=sa.FixedWindow(3))
    line = parts(trace.plot(), "0")["value"]
    assert (len(line.x), line.x[0], line.x[-1]) == (2000, 1, 20_000)
    np.testing.assert_array_equal(line.y, trace.value[line.x.astype(int) - 1, 0])


def test_names_are_neither_tags_nor_formulas():
    figure = sa.replay({"<b>&</b>": [1], "$x$\n": [2]}).plot()
    assert legend(figure) == ["&lt;b&gt;&amp;&lt;/b&gt;", "&#36;x&#36;\\n"]


@pytest.mark.parametrize(
    ("losses", "scale"),
    [([1, 2, 3], "linear"), ([1, 1e12, 0, 1], "log"), ([-1, 1e12, 1], "linear")],
)
def test_a_spike_brings_a_log_scale_where_there_can_be_one(losses, scale):
    assert sa.replay(losses, rule=sa.FixedWindow(1)).plot().layout.yaxis.type == scale


def test_a_long_curve_is_thinned_but_keeps_the_chosen_window():
    monitor = sa.Monitor(["a"], period=2, rule=sa.PaperRule(bound=1.0))
    monitor.update_many(np.random.default_rng(0).random(3000) + np.repeat([9, 0], [1226, 1774]))
    estimate, style = monitor.estimate("a"), Palette().styles({"a": 0}, ["a"])["a"]
    figure = go.Figure(curves_figure(curve_of(monitor, "a"), estimate, style, quantity="loss"))
    lines = {line.name: dict(zip(line.x, line.y, strict=True)) for line in figure.data}
    assert len(lines["mean"]) < 130
    assert min(lines["bias + noise"], key=lines["bias + noise"].get) == estimate.window
    assert [lines[name][estimate.window] for name in ("mean", "bias", "noise")] == pytest.approx(
        [estimate.value, estimate.bias, estimate.noise]
    )

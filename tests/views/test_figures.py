import numpy as np
import plotly.graph_objects as go
import pytest

import stream_assess as sa
from stream_assess._monitors.base import core_of
from stream_assess._views.figures.curves import curves_figure
from stream_assess._views.figures.styles import styles_for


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
    for field, line in parts(figure, "b").items():
        assert list(line.x) == [1, 2, 3]
        assert list(line.y) == getattr(trace, field)[:, 1].tolist()
    assert set(parts(figure, "b")) == {"value", "low", "high", "window"}
    leaders = parts(figure, "best")["best"]
    assert (leaders.text, leaders.base) == (("a", "b"), (1, 3))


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
    estimate, style = monitor.estimate("a"), styles_for(sa.replay([1]))[0]
    figure = go.Figure(
        curves_figure(core_of(monitor).curve("a"), estimate.window, style, quantity="loss")
    )
    lines = {line.name: dict(zip(line.x, line.y, strict=True)) for line in figure.data}
    assert len(lines["mean"]) < 130
    assert min(lines["bias + noise"], key=lines["bias + noise"].get) == estimate.window
    assert [lines[name][estimate.window] for name in ("mean", "bias", "noise")] == pytest.approx(
        [estimate.value, estimate.bias, estimate.noise]
    )

from stream_assess._engine import reading
from stream_assess._monitors.base import core_of


def curve_of(monitor, model):
    """The windows that the rule weighed for a model, as the dashboard reads them."""
    core = core_of(monitor)
    return reading.curve(core.engine.state, core.position(model))

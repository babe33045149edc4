"""A report's cards about its blend."""

from typing import Any

from ..choices import Blended, Comparison
from ..figures.styles import Looks, Palette
from ..figures.time_axis import timeline_of
from ..figures.weights import weights_figure
from .markup import Html, joined, model_name, notice, tag
from .view import Subject, encoded

_FEATURED = 8


def add_blend(
    content: dict[str, Any],
    blend: Blended,
    costs: Comparison | None,
    whole: Subject,
    looks: Looks,
    palette: Palette,
) -> None:
    """Add them to the `content` of a view. Among many models, the heaviest get colours."""
    notable = (blend.weights[-1] + blend.weights.mean(axis=0)).argsort()[-_FEATURED:]
    looks = looks._replace(styles=palette.styles(whole.serials, (blend.models[m] for m in notable)))
    timeline = timeline_of(blend.period, blend.time, whole.zone)
    figure = weights_figure(blend.models, blend.weights, timeline, looks)
    content["figures"]["weights"] = encoded(figure)
    content["panels"] |= {"final-weights": _final_weights(blend, looks), "costs": _costs(costs)}


def _final_weights(blend: Blended, looks: Looks) -> Html:
    rows = (
        tag(
            "tr",
            tag("td.name", model_name(blend.models[m], looks)),
            tag("td", f"{blend.weights[-1, m]:.1%}"),
        )
        for m in blend.heaviest_first
    )
    return tag("table", tag("tbody", *rows))


def _costs(costs: Comparison | None) -> Html:
    if costs is None:
        return notice("No costs yet: they take two models, and more periods than the horizon.")
    rows = (
        tag("tr", tag("td.name", tag("bdi", choice), " ", tag("small", share)), tag("td", loss))
        for choice, loss, share in costs.rows
    )
    return joined(
        [tag("h2", costs.title), tag("div.scroll", tag("table", tag("tbody", *rows)), tabindex=0)]
    )

"""The live dashboard as an ASGI app. `stream_assess.serve` runs it on a thread of its own."""

from .._values.checks import require

for _module in ("starlette", "plotly", "prometheus_client"):
    require(_module, "the dashboard", extra="dashboard")

from ._app import create_app  # noqa: E402

__all__ = ["create_app"]

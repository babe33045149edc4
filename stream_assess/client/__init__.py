"""Feeding `stream-assess serve` from any process. This loads neither numba nor DuckDB."""

from ._client import Client

__all__ = ["Client"]

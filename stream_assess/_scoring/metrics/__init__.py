"""Metrics that are not means, on the engine that tracks means. docs/metrics.md explains how."""

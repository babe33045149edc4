"""Logs that are still growing."""

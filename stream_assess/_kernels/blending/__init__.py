"""The parts of the default rule, `rules/default.py`."""

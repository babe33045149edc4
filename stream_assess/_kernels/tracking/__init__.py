"""Quantiles and blends, which share a monitor's periods and horizon but none of its series."""

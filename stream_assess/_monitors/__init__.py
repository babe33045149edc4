"""What users hold: monitors, ledgers, summaries and the batch functions."""

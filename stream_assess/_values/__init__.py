"""Names, times, rules and results: what comes in, checked, and what goes out."""

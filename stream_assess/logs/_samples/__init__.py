"""From values to samples, in order of time."""

"""From labels and predictions to losses."""

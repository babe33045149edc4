"""Labels from a second log, matched to the predictions by id."""

"""The answer from a log, for the commands and for `report`."""

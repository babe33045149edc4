"""Saved states, as files and as pickles."""

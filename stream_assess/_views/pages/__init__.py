"""The HTML of the dashboard and of the report, which share one layout."""

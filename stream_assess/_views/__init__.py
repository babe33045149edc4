"""What the commands, the dashboard and the report show. The last two share one layout."""

"""One durable process that many workers feed: ledgers and monitors kept in a SQLite file."""

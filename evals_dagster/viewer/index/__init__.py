"""A run's cells as small rows in SQLite, so that a page of a large run opens no more files than it shows."""

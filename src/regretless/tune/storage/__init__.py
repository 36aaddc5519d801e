"""Where a study keeps its trials: in memory, and in step with an SQLite file."""

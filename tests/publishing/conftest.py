from folders import content, rows_seen  # noqa: F401

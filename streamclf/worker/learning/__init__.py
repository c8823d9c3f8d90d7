"""A replica: applying the log to a snapshot, and saving the result."""

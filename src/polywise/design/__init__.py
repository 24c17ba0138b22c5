"""The only layer that knows both column names and term indices."""

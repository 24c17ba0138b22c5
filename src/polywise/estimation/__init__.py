"""The one path from rows to a model."""

"""A solution evaluated at rows."""

"""The search over terms for several columns."""

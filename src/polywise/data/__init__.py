"""Turns what users have (arrays, frames, files) into batches of numeric columns."""

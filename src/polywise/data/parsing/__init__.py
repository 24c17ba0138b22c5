"""Conversion of cells to numbers, dates, durations and labels."""

"""Arithmetic on columns of numbers. This layer knows no names, files or frames."""

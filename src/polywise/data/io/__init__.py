"""Readers of delimited text, Excel and Parquet files."""

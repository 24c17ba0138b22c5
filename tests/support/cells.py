"""Helpers for tests of the cell parsers."""

import polars as pl

from polywise.data.parsing.column_parser import ColumnParser


def to_text_series(cells):
    return pl.Series(cells, dtype=pl.String)


def parse_series(cells, **options):
    return ColumnParser("v", **options).parse_batch(to_text_series(cells))


def parse_cells(cells, **options):
    return parse_series(cells, **options).to_list()


def infer_format(cells, **options):
    parser = ColumnParser("v", **options)
    parser.parse_batch(to_text_series(cells))
    return parser.format

"""Rows with a response for a fitted model."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from polywise.data.adapters import open_data
from polywise.data.batch import Batch
from polywise.data.model_arguments import create_model_source, separate_table
from polywise.data.pipeline import BatchPipeline
from polywise.data.schema import Column
from polywise.data.source import Field
from polywise.data.weights import NO_WEIGHTS, Weights
from polywise.design.design_spec import DesignSpec
from polywise.design.encoding import Encoding
from polywise.design.expression import format_expression, list_columns
from polywise.design.resolution import is_auto_weights, parse_weights
from polywise.errors import InputError


def open_model_rows(
    design: DesignSpec,
    x: Any,
    y: Any,
    data: Any,
    weights: Weights,
    is_encoded: bool = True,
    is_training: bool = False,
    unused_columns: Collection[str] = (),
) -> BatchPipeline:
    """Rows matched to the model's columns.

    Args:
        is_encoded: True gives the variables and the fitted response; False, the columns and what the model predicts.
        is_training: whether to apply the fit's `drop_rows`, and its weights if those were an expression.
        unused_columns: those that are not read, unless the response or the weights use them.
    """
    schema, encoding = design.schema, design.encoding
    transform = encoding.response
    if is_auto_weights(weights, None):
        weights = (
            NO_WEIGHTS
            if not encoding.weights or is_training
            else Weights(weights.kind, format_expression(encoding.weights))
        )
    if isinstance(y, str) and y.replace(" ", "") == design.fitted_response_name.replace(" ", ""):
        y = None
    if transform and (not is_encoded if transform.inverse else y is not None):  # y is already as needed
        transform = None
    expression = encoding.weights if is_training and weights.values is None else None
    if expression:
        weights = Weights(encoding.weight_kind, expression)
    x, data, _ = separate_table(schema, x, data, unused_columns)
    table = None if data is None else open_data(data)
    if table is not None:
        table.mask_summary_rows()
    if isinstance(weights.values, str):
        expression = parse_weights(weights.values, schema.names, schema.response.name, table)
    expressions = filter(None, [expression, transform.forward if transform else None])
    inputs = dict.fromkeys(name for item in expressions for name in list_columns(item))
    source = create_model_source(
        schema, x, y, table, NO_WEIGHTS if expression else weights, True, None, {*unused_columns}.difference(inputs)
    )
    auxiliary = tuple(name for name in inputs if name not in (*schema.names, schema.response.name))
    if auxiliary and (table is None or not {*auxiliary} <= {*table.names}):
        raise InputError(
            f"The model's response or weights use the column {auxiliary[0]!r}. Pass a table with it as data."
        )
    dropped_rows = encoding.dropped_rows if is_training else ()
    source = replace(
        source,
        x=[*source.x, *map(Field, auxiliary)],
        model_columns=(*(source.model_columns or ()), *map(Column, auxiliary)),
        padded_columns=source.padded_columns and (*source.padded_columns, *map(Column, auxiliary)),
        unseen="nan" if dropped_rows else "error",  # a dropped row may have been the only one of its level
    )
    derived = encoding.derived if is_encoded else ()
    encoding = Encoding(derived, transform, expression, weights.kind, auxiliary, encoding.date_origins, dropped_rows)

    def encode_batch(batch: Batch) -> Batch:
        """Expressions refer to the response by the model's name for it."""
        response = batch.schema.response._replace(name=schema.response.name)
        return encoding.encode_batch(batch._replace(schema=batch.schema._replace(response=response)))

    return BatchPipeline(source, (encode_batch,), needs_row_numbers=bool(dropped_rows))

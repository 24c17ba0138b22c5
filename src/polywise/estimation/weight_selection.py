"""`weights="auto"`: the candidates among which the likelihood selects."""

from collections.abc import Iterator
from dataclasses import replace

from polywise.array_types import WeightKind
from polywise.data.pipeline import BatchPipeline
from polywise.design.encoding import Encoding
from polywise.design.expression import BinaryOperation, ColumnReference, Constant
from polywise.errors import InputError
from polywise.estimation.spec import FitSpec
from polywise.formatting import format_names
from polywise.results.fit_result import FitResult


def iter_weighted_problems(
    rows: BatchPipeline, spec: FitSpec, unweighted: FitResult
) -> Iterator[tuple[BatchPipeline, FitSpec]]:
    """The same problem with the weights 1/x and 1/x², for the only numeric column x."""
    columns, numeric = unweighted.schema.columns, unweighted.design.numeric_columns
    if [columns[index].kind for index in numeric] != ["number"]:
        raise InputError(
            f'weights="auto" requires exactly one numeric column, got {format_names(unweighted.schema.names)}. '
            'Give the weights as an expression, such as "1/a^2".'
        )
    column, minimum = columns[numeric[0]], unweighted.ranges.minimum[numeric[0]]
    if minimum + column.offset <= 0:
        raise InputError(
            f'weights="auto" requires {column.name!r} > 0, since it tries 1/x and 1/x², but its minimum is '
            f'{minimum + column.offset:g}. Omit those rows with drop_rows, or give weights such as "1/(x + 1)^2".'
        )
    x = ColumnReference(column.name)
    for variance in (x, BinaryOperation("^", x, Constant(2.0))):
        weights = BinaryOperation("/", Constant(1.0), variance)
        step = Encoding(weights=weights, weight_kind=WeightKind.WEIGHTS).encode_batch
        encoding = replace(spec.request.encoding, weights=weights, weight_kind=WeightKind.WEIGHTS)
        yield rows.add_step(step), spec._replace(request=spec.request._replace(encoding=encoding))

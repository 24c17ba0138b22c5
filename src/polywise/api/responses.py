"""A set of models, one for each response."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from polywise.api.model import Model, open_new_rows
from polywise.array_types import FloatArray, make_read_only
from polywise.data.batch import UnseenPolicy
from polywise.data.input_types import PredictorsLike, TableLike
from polywise.design.response_list import ResponseKey
from polywise.errors import ConvergenceWarning, emit_warning
from polywise.results.objective_notes import describe_nonconvergence
from polywise.results.prediction import collect_batches
from polywise.results.responses_result import (
    ResponsesPredictor,
    ResponsesResult,
    label_message,
    list_response_warnings,
)
from polywise.table import Table


class Responses(Mapping[ResponseKey, Model]):
    """A mapping from each response's name, or its index in an array, to the model that it gets alone.

    >>> import polywise as pw
    >>> pw.fit([0, 1, 2], {"a": [1, 3, 5], "b": [0, 4, 8]}, degree=1).coef
    array([[1., 0.],
           [2., 4.]])
    """

    def __init__(self, result: ResponsesResult) -> None:
        self._result = result
        self._models: dict[int, Model] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Responses, (self._result,)

    def __getitem__(self, key: ResponseKey) -> Model:
        index = self._indices[key]
        if index not in self._models:
            self._models[index] = Model(self._result.get_result(index))
        return self._models[index]

    def __iter__(self) -> Iterator[ResponseKey]:
        return iter(self._result.keys)

    def __len__(self) -> int:
        return len(self._result.keys)

    @property
    def terms(self) -> list[str]:
        """The name of each row of `coef`: every term that some response has."""
        return [name for name, values in self._result.statistics.coefficients.items() if values.dtype.kind == "f"]

    @cached_property
    def coef(self) -> FloatArray:
        """The coefficients as (terms, responses). A response has 0 for a term that it lacks."""
        coefficients = np.array([self._result.statistics.coefficients[name] for name in self.terms])
        return make_read_only(np.where(np.isnan(coefficients), 0.0, coefficients))

    def table(self) -> Table:
        """A row for each response: its key, its statistics and its coefficients, NaN for a term that it lacks."""
        columns = self._result.statistics.create_columns({"response": np.array(self._result.keys)}, {})
        return Table({name: values.copy() for name, values in columns.items()})

    def predict(
        self, x: PredictorsLike | None = None, *, data: TableLike | None = None, unseen: UnseenPolicy = "error"
    ) -> FloatArray:
        """Predict every response, with the arguments of `Model.predict`. The rows are read once.

        Returns:
            An array of (rows, responses); for a single row of scalars, a value for each response.
        """
        predictor = ResponsesPredictor([model._result for model in self.values()], unseen)
        source = open_new_rows(predictor.schema, predictor.unused_columns, x, data, unseen)
        values = collect_batches(source.iter_batches(), predictor.predict_values, len(self))
        return values[:, 0] if source.is_one_row else values.T

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write versioned JSON that `load` reads back. A failure raises `InputError`, and leaves any old file whole."""
        from polywise.serialization import save_result

        save_result(self._result, path)

    def __repr__(self) -> str:
        return repr(self.table())

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()

    @cached_property
    def _indices(self) -> dict[ResponseKey, int]:
        return {key: index for index, key in enumerate(self._result.keys)}


def emit_response_warnings(responses: ResponsesResult) -> None:
    for message in list_response_warnings(responses):
        emit_warning(message)
    failed = [pair for pair in responses.iter_representatives() if describe_nonconvergence(pair[0])]
    if failed:
        indices = [index for _, partition in failed for index in partition]
        emit_warning(label_message(responses.keys, indices, describe_nonconvergence(failed[0][0])), ConvergenceWarning)

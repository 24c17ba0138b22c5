"""A set of models, one for each group of rows."""

from __future__ import annotations

import datetime as dt
import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from polywise.api.model import Model, open_new_rows
from polywise.array_types import Array, FloatArray
from polywise.data.batch import UnseenPolicy
from polywise.data.group_keys import format_key
from polywise.data.input_types import ColumnLike, PredictorsLike
from polywise.results.group_prediction import GroupPredictor
from polywise.results.grouped_result import GroupedResult
from polywise.results.prediction import collect_batches, find_unread_columns
from polywise.table import Table


class Groups(Mapping[Any, Model]):
    """A mapping from each group's key, in sorted order, to its model. With several `by` columns a key is a tuple."""

    def __init__(self, result: GroupedResult) -> None:
        self._result, self._fitted_indices = result, np.flatnonzero(result.statistics.n)

    @property
    def by(self) -> tuple[str, ...]:
        """The names of the key columns."""
        return self._result.by

    @property
    def aliased(self) -> list[Any]:
        """The groups with an aliased term, as when they are too small for the degree."""
        return self._result.list_keys(self._result.statistics.has_aliased)

    @property
    def empty(self) -> list[Any]:
        """The groups that had no usable row. They are not in the mapping, and predict NaN."""
        return self._result.list_keys(self._result.statistics.n == 0)

    def __getitem__(self, key: Any) -> Model:
        index = self._result.find_index(key if isinstance(key, tuple) else (key,))
        if index is None or (result := self._result.get_result(index)) is None:
            raise KeyError(key)
        return Model(result)

    def __iter__(self) -> Iterator[Any]:
        return map(self._result.get_key, self._fitted_indices)

    def __len__(self) -> int:
        return len(self._fitted_indices)

    def table(self, stderr: bool = False) -> Table:
        """A row for each group: its key, its statistics and its coefficients, NaN for a term that it lacks.

        With `stderr`, each coefficient is followed by its standard error, in a column `se(term)`.
        """
        keys = dict(zip(self.by, map(_to_key_array, self._result.key_columns), strict=True))
        columns = self._result.statistics.create_columns(keys, self._result.compute_standard_errors() if stderr else {})
        return Table({name: values[self._fitted_indices] for name, values in columns.items()})

    def predict(
        self, data: PredictorsLike, by: ColumnLike | None = None, *, unseen: UnseenPolicy = "error"
    ) -> FloatArray:
        """Predict each row by its own group's model.

        Args:
            data: rows in any form that `Model.predict` takes.
            by: a key for each row. Default: the key columns of `data`.
            unseen: as in `Model.predict`. `"nan"` also covers a group that the fit did not have.

        Raises:
            InputError: for a row of an unknown group, or a missing column.
        """
        result, keys = self._result, self.by if by is None else by
        source = open_new_rows(
            result.schema, find_unread_columns(result.schema, result.iter_results()), data, None, unseen, keys=keys
        )
        predict_batch = GroupPredictor(result, source).predict_values
        return collect_batches(source.iter_batches(), predict_batch, 1)[0]  # type: ignore[no-any-return]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write versioned JSON that `load` reads back. A failure raises `InputError`, and leaves any old file whole."""
        from polywise.serialization import save_result

        save_result(self._result, path)

    def __repr__(self) -> str:
        return repr(self.table())

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()


def get_grouped_result(groups: Groups) -> GroupedResult:
    """For the layers above the public API."""
    return groups._result


def _to_key_array(keys: list[Any]) -> Array:
    types = {*map(type, keys)}
    if types in ({dt.datetime}, {dt.timedelta}):
        return np.array(keys, "datetime64[us]" if dt.datetime in types else "timedelta64[us]")
    return np.array(keys if len(types) == 1 or types == {int, float} else list(map(format_key, keys)))

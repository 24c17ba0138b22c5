"""Cross-validation by folds, from the sufficient statistics of each fold."""

from collections.abc import Iterator
from functools import reduce
from itertools import accumulate
from typing import Any

import numpy as np

from polywise.array_types import FloatArray, WeightKind
from polywise.data.batch import Batch
from polywise.data.categorical import encode_categorical
from polywise.data.columns import ColumnReader
from polywise.data.schema import format_level
from polywise.errors import InputError
from polywise.estimation.path import ModelPath, solve_statistics
from polywise.estimation.statistics import SufficientStatistics, compute_statistics
from polywise.numerics.gram.gram import Gram

MAX_FOLDS = 10_000


def compute_fold_errors(path: ModelPath, fold_count: Any, seed: int) -> FloatArray:
    """The RMSE on held-out rows at each degree, over `fold_count` shuffled folds, or the rows' keys if it is None."""
    max_count = min(path.statistics.observation_count, MAX_FOLDS)
    if fold_count is not None and not (isinstance(fold_count, int | np.integer) and 2 <= fold_count <= max_count):
        raise InputError(f"cv must be from 2 to {max_count:,} folds, or a label for each row, got {fold_count!r}.")
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"seed must be an integer >= 0, got {seed!r}.")
    folds = accumulate_folds(path, None if fold_count is None else int(fold_count), seed)
    if len(folds) < 2:
        raise InputError("cv gives every row the same label. Cross-validation needs two folds or more.")
    schema, norms = path.statistics.schema, np.zeros(len(path.solutions))
    for gram, held_out in iter_training_splits(folds):
        training = SufficientStatistics(schema, gram)
        if not all(training.get_level_weights(variable).all() for variable in range(len(schema.columns))):
            return norms + np.nan  # a fold holds all the rows of some level, so nothing predicts them
        fits = solve_statistics(training, path.spec, list(path.solutions))
        held_out = held_out.change_basis(gram.basis)
        fold_norms = [
            held_out.compute_residual_norm(fits[d].coefficients) if d in fits else np.nan for d in path.solutions
        ]
        norms = np.hypot(norms, fold_norms)
    return norms / np.sqrt(path.statistics.gram.totals.weight_sum)  # type: ignore[no-any-return]


def iter_training_splits(folds: list[Gram]) -> Iterator[tuple[Gram, Gram]]:
    """(the other folds, a fold). Each is a sum, never the whole minus a fold: one far row would leave no digits."""
    prefixes = [None, *accumulate(folds[:-1], Gram.merge)]
    suffixes = [None, *accumulate(folds[:0:-1], Gram.merge)][::-1]
    for fold, *others in zip(folds, prefixes, suffixes, strict=True):
        yield reduce(Gram.merge, [gram for gram in others if gram is not None]), fold


def accumulate_folds(path: ModelPath, fold_count: int | None, seed: int) -> list[Gram]:
    assert path.rows is not None
    folds: dict[object, Gram] = {}
    schema, reader, rng = path.statistics.schema, ColumnReader("cv", is_categorical=True), np.random.default_rng(seed)
    for batch in path.rows.iter_batches():
        aligned = batch.align_schema(schema)
        parts = _split_by_label(aligned, reader) if fold_count is None else _split_randomly(aligned, fold_count, rng)
        for label, part in parts:
            gram = compute_statistics(part, path.spec).gram
            folds[label] = folds[label].merge(gram) if label in folds else gram
    return [gram for gram in folds.values() if gram.totals.row_count]


def _split_by_label(batch: Batch, reader: ColumnReader) -> Iterator[tuple[object, Batch]]:
    labels, codes = encode_categorical(reader.parse_cells(batch.keys[0], batch.first_row))
    if (is_unlabeled := (codes < 0) & (batch.compute_weights() > 0)).any():
        raise InputError(f"cv has no label for row {batch.first_row + is_unlabeled.argmax() + 1:,}. Give each row one.")
    if len(labels) > MAX_FOLDS:
        raise InputError(f"cv has {len(labels):,} labels, over the limit of {MAX_FOLDS:,}. Use fewer, or cv=None.")
    for code, label in enumerate(labels):
        yield format_level(label), batch.take_rows(np.flatnonzero(codes == code))


def _split_randomly(batch: Batch, fold_count: int, rng: np.random.Generator) -> Iterator[tuple[object, Batch]]:
    """Equal shares of the batch's usable rows. The repeats of a row with a count are assigned one by one."""
    weights = batch.compute_weights()
    if batch.schema.weight_kind == WeightKind.COUNTS and (weights % 1 == 0).all() and weights.sum() < 1e9:
        remaining = weights.astype(np.int64)
        for fold in range(fold_count):
            counts = rng.multivariate_hypergeometric(remaining, remaining.sum() // (fold_count - fold))
            remaining -= counts
            yield fold, batch._replace(weight=counts)
        return
    rows = rng.permutation(np.flatnonzero(weights))
    for fold, start in enumerate(rng.permutation(fold_count)):
        yield fold, batch.take_rows(np.sort(rows[start::fold_count]))

"""Sandwich covariances, from one more pass over the rows.

In the fit's orthonormal coordinates the outer factors of the sandwich are the identity. That leaves the middle one:
a sum of products of the scores, which are each row's coordinates times its residual.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple, TypeVar

import numpy as np

from polywise.array_types import DOUBLE_DOUBLE, FloatArray, WeightKind
from polywise.data.batch import Batch
from polywise.data.pipeline import BatchPipeline
from polywise.data.schema import Schema
from polywise.design.encoding import create_row_view
from polywise.errors import InputError
from polywise.estimation.clusters import ClusterSums, sum_cluster_scores
from polywise.estimation.options import FitOptions
from polywise.estimation.passes import map_reduce_batches
from polywise.numerics.basis.term_set import TermSet
from polywise.numerics.evaluation.whitening import WhitenedRows, create_whitening_polynomials, iter_whitened_rows
from polywise.numerics.gram.cell_sums import estimate_cell_row_nanoseconds
from polywise.numerics.gram.precision_policy import accumulate_gram
from polywise.numerics.kernels import matrix_ops, thread_pool
from polywise.numerics.solvers.solution import Solution
from polywise.results.covariance import Covariance, CovarianceKind
from polywise.results.fit_result import FitResult

Sums = TypeVar("Sums")

_LEVERAGE_EXPONENTS = {"HC2": 0.5, "HC3": 1.0}  # each residual is divided by this power of 1 - leverage
_MIN_ONE_MINUS_LEVERAGE = 1e-10
_MIN_CHUNK_ROW_COUNT = 1024  # each chunk allocates and adds a matrix


class SerialSums(NamedTuple):
    """The Bartlett sum of products of consecutive scores, and the scores that pair with those of other rows."""

    products: FloatArray
    head: FloatArray  # [coordinate, row]: of the first `lags` rows
    tail: FloatArray
    lags: int

    @classmethod
    def from_scores(cls, scores: FloatArray, lags: int) -> SerialSums:
        tail = scores[:, max(scores.shape[1] - lags, 0) :]
        return cls(_sum_bartlett_products(scores, lags), scores[:, :lags].copy(), tail.copy(), lags)

    def merge(self, other: SerialSums) -> SerialSums:
        junction, tail, head = (
            _sum_bartlett_products(scores, self.lags)
            for scores in (np.hstack([self.tail, other.head]), self.tail, other.head)
        )
        last = np.hstack([self.tail, other.tail])
        return SerialSums(
            self.products + other.products + (junction - tail - head),
            np.hstack([self.head, other.head])[:, : self.lags],
            last[:, max(last.shape[1] - self.lags, 0) :],
            self.lags,
        )


def requests_sandwich(options: FitOptions) -> bool:
    return options.cluster is not None or options.cov_type not in (None, "classical")


def check_covariance_options(options: FitOptions) -> None:
    if options.lags is not None and options.cov_type != "HAC":
        raise InputError('lags applies to cov_type="HAC" only. Pass that too, or omit lags.')
    if options.cluster is not None and options.cov_type not in (None, "HC0", "HC1"):
        raise InputError(f'cluster takes cov_type "HC1" (the default) or "HC0", got {options.cov_type!r}. Omit one.')
    if requests_sandwich(options) and options.objective_option_names:
        raise InputError(
            f"cov_type and cluster need a plain least-squares fit, so they do not combine with "
            f"{options.objective_option_names[0]}. Omit one."
        )
    if options.penalty and requests_sandwich(options):
        raise InputError(
            f"A {options.penalty.name} fit has no standard errors, so it takes no cov_type or cluster. Omit one."
        )


def estimate_sandwich(result: FitResult, schema: Schema, rows: BatchPipeline, options: FitOptions) -> Covariance:
    """`schema` is that of the statistics that `result` was solved from."""
    rows = rows.add_step(partial(Batch.align_schema, schema=schema))
    solution, n, df = result.solution, result.observation_count, result.df_residual
    sd = 1.0 if result.schema.weight_kind == WeightKind.SIGMA else result.residual_sd
    residual_sd = result.residual_sd * solution.basis.response_scale if df else 0.0  # in the Gram matrix's units
    kind: CovarianceKind = options.cov_type if options.cov_type and options.cov_type != "classical" else "HC1"
    correction, parameter = (n / df if df and kind == "HC1" else 1.0), 0
    if options.cluster:
        compute = partial(sum_cluster_scores, solution, not rows.is_in_memory)
        scores = map_reduce_batches(rows, compute, ClusterSums.merge).sums
        if (parameter := scores.shape[1]) < 2:
            raise InputError("cluster gives every row the same label. Clustered errors need two clusters or more.")
        correction *= parameter / (parameter - 1) * ((n - 1) / n if kind == "HC1" else 1)
        kind, products, df = "cluster", scores @ scores.T, parameter - 1 if df else 0
    elif kind == "HAC":
        parameter = _resolve_lags(result, options.lags)
        sum_batch = partial(_reduce_chunks, solution, partial(_sum_serial_scores, parameter), SerialSums.merge)
        products = map_reduce_batches(rows, sum_batch, SerialSums.merge).products
    else:
        has_counts = result.schema.weight_kind == WeightKind.COUNTS
        adjust = partial(_adjust_residuals, _LEVERAGE_EXPONENTS.get(kind, 0.0), has_counts, residual_sd)
        products = map_reduce_batches(rows, partial(_sum_independent_scores, solution, adjust), np.add)
    eigenvalues, eigenvectors = np.linalg.eigh(products * correction)
    factor = np.sqrt(np.maximum(eigenvalues, 0))[:, None] * eigenvectors.T
    unit = sd * solution.basis.response_scale if residual_sd else math.inf
    return Covariance(kind, factor / unit, df, parameter)


def _resolve_lags(result: FitResult, lags: int | None) -> int:
    """The default is the rule of Newey and West (1994)."""
    n = result.observation_count
    if result.schema.weight_kind == WeightKind.COUNTS:
        raise InputError('cov_type="HAC" needs each row in its order, which counts do not give. Pass weights instead.')
    if lags is not None and lags >= n:
        raise InputError(f"lags must be less than the number of rows, {n:,}, got {lags:,}.")
    return int(min(4 * (n / 100) ** (2 / 9), n - 1)) if lags is None else lags


def _reduce_chunks(
    solution: Solution, compute: Callable[[WhitenedRows], Sums], merge: Callable[[Sums, Sums], Sums], batch: Batch
) -> Sums:
    size, polynomials, view = len(solution.orthonormal), create_whitening_polynomials(solution), create_row_view(batch)
    if not batch.size:
        return compute(WhitenedRows(slice(0), np.empty((size, 0)), np.empty(0), np.empty(0)))

    def reduce_range(start: int, stop: int) -> Sums:
        return reduce(merge, map(compute, iter_whitened_rows(solution, polynomials, view, start, stop)))

    return reduce(merge, thread_pool.map_chunks(reduce_range, batch.size, size + size**2 / 32, _MIN_CHUNK_ROW_COUNT))


def _sum_independent_scores(
    solution: Solution, adjust: Callable[[WhitenedRows], FloatArray], batch: Batch
) -> FloatArray:
    """The scores are dense. The terms of many levels are not, so their products are summed and then transformed."""

    def multiply_scores(rows: WhitenedRows) -> FloatArray:
        scores = np.multiply(rows.coordinates, adjust(rows), out=rows.coordinates)
        return scores @ scores.T

    if not _is_sparse_sum_faster(solution.terms, batch.size):
        return _reduce_chunks(solution, multiply_scores, np.add, batch)
    factors = np.concatenate(
        _reduce_chunks(solution, lambda rows: [adjust(rows) * rows.sqrt_weights], operator.add, batch)
    )
    scale = np.abs(factors).max() or 1.0  # so that the squares cannot overflow
    weighted = batch._replace(
        schema=batch.schema._replace(weight_kind=WeightKind.WEIGHTS), weight=(factors / scale) ** 2
    )
    gram = accumulate_gram(create_row_view(weighted), solution.terms, solution.basis.buffer, DOUBLE_DOUBLE)
    return matrix_ops.apply_congruence(solution.orthonormal, gram.matrix[:-1, :-1]).real * scale * scale


def _is_sparse_sum_faster(terms: TermSet, row_count: int) -> bool:
    if not terms.has_indicators:
        return False
    sparse_nanoseconds = row_count * estimate_cell_row_nanoseconds(terms, DOUBLE_DOUBLE) + terms.size**3 / 2
    return sparse_nanoseconds + 1e6 < row_count * terms.size**2 / 100


def _adjust_residuals(exponent: float, has_counts: bool, residual_sd: float, rows: WhitenedRows) -> FloatArray:
    coordinates, residuals = rows.coordinates, rows.residuals
    repeats = np.where(rows.sqrt_weights > 0, rows.sqrt_weights, 1) ** 2 if has_counts else 1.0
    if has_counts:
        residuals /= np.sqrt(repeats)
    if exponent:
        one_minus_leverage = 1 - np.einsum("ij,ij->j", coordinates, coordinates) / np.maximum(repeats, 1)
        # The residual of a row of leverage 1 says nothing about its variance, so it takes the pooled one.
        is_interpolated = one_minus_leverage < _MIN_ONE_MINUS_LEVERAGE
        residuals[is_interpolated], one_minus_leverage[is_interpolated] = residual_sd, 1
        residuals /= one_minus_leverage**exponent
    return residuals


def _sum_serial_scores(lags: int, rows: WhitenedRows) -> SerialSums:
    scores = rows.coordinates * rows.residuals
    return SerialSums.from_scores(scores if rows.sqrt_weights.all() else scores[:, rows.sqrt_weights > 0], lags)


def _sum_bartlett_products(scores: FloatArray, lags: int) -> FloatArray:
    """Two rows at distance d share `lags` + 1 - d windows of `lags` + 1 rows, so the window sums give the weights."""
    row_count = scores.shape[1]
    windows = np.zeros((len(scores), row_count + lags))
    if row_count:
        np.cumsum(scores, axis=1, out=windows[:, :row_count])
        windows[:, row_count:] = windows[:, row_count - 1, None]
        windows[:, lags + 1 :] -= windows[:, : row_count - 1].copy()
    return windows @ windows.T / (lags + 1)  # type: ignore[no-any-return]

"""A fit against larger and smaller models on the same rows: omitted terms, and overfitting."""

from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

import numpy as np

from polywise.data.pipeline import BatchPipeline
from polywise.diagnostics.influence import compute_press
from polywise.estimation.estimator import create_fit_result
from polywise.estimation.options import FitOptions
from polywise.estimation.path import solve_statistics
from polywise.estimation.spec import FitSpec, derive_spec
from polywise.estimation.statistics import SufficientStatistics, compute_statistics
from polywise.numerics.basis.term_set import MAX_DEGREE, MAX_TERMS, Monomial
from polywise.numerics.distributions import compute_f_test
from polywise.numerics.gram.gram import Gram
from polywise.numerics.kernels import matrix_ops
from polywise.numerics.solvers.equality import InfeasibleConstraintsError
from polywise.results.fit_result import FitResult

_MAX_PRODUCT_TERMS = 120
_MAX_TESTED_VARIABLES = 200
_MIN_EXCESS_TERMS = 3


class AddedTermTest(NamedTuple):
    """The F test of monomials that a model lacks."""

    monomials: tuple[Monomial, ...]
    explained_fraction: float  # of the residual sum of squares
    f: float
    df: tuple[int, float]

    def compute_pvalue(self, variance_inflation: float = 1.0) -> float:
        added_count, df = self.df
        return float(
            compute_f_test(np.sqrt(self.f * added_count / variance_inflation), 0.0, added_count, np.sqrt(df), df)[1]
        )


def accumulate_extended_gram(
    result: FitResult, rows: BatchPipeline, added: Iterable[Monomial], known_gram: Gram | None = None
) -> Gram | None:
    """Of the model's terms and, if they stay within the limit, the added ones. None if there are no rows.

    `known_gram` is one of the same rows. It saves the pass if it has exactly those terms.
    """
    terms, added = result.solution.terms, set(added)
    if terms.size + len(added - {*terms.monomials}) + _MAX_PRODUCT_TERMS > MAX_TERMS:
        added = set()
    if known_gram and {*known_gram.terms.monomials} == {*terms.monomials, *added}:
        return known_gram
    spec = FitSpec(FitOptions(), derive_spec(result, [*terms.monomials, *added]).request)
    grams = (compute_statistics(batch, spec).gram for batch in rows.iter_batches())
    first = next(grams, None)
    return first and reduce(Gram.merge, grams, first)


def list_tested_variables(result: FitResult) -> list[int]:
    """The numeric variables of the model's terms, and the numeric columns that are in none."""
    design, used = result.design, {variable for monomial in result.solution.monomials for variable in monomial}
    unused = {*design.numeric_columns} - {*result.active_columns}
    return sorted(variable for variable in used | unused if not design.variables[variable].is_categorical)


def is_constrained(result: FitResult) -> bool:
    """Whether the curve is not free to move up and down."""
    return not result.solution.baseline_rank or result.method.fixed_points is not None


def list_candidate_terms(result: FitResult) -> list[tuple[Monomial, ...]]:
    """The sets of monomials to test: the next powers of each variable, the next products, and slopes by level."""
    level_counts, variables = result.solution.terms.level_counts, list_tested_variables(result)
    present = {monomial for monomial in result.solution.monomials if monomial}
    depth = 3 if len(variables) <= 3 else 2 if len(variables) <= 20 else int(len(variables) <= _MAX_TESTED_VARIABLES)
    candidates: list[tuple[Monomial, ...]] = []
    for variable in variables:
        powers = [(variable,) * power for power in range(1, min(result.degree + depth, MAX_DEGREE) + 1)]
        omitted = [monomial for monomial in powers if monomial not in present][:depth]
        candidates += [tuple(omitted[: count + 1]) for count in range(len(omitted))]
    numeric = [monomial for monomial in present if not any(level_counts[variable] for variable in monomial)]
    if len(variables) <= _MAX_PRODUCT_TERMS:
        products = {tuple(sorted((*monomial, variable))) for monomial in numeric for variable in variables} - present
        products = {monomial for monomial in products if monomial[0] != monomial[-1]}
        candidates += [(monomial,) for monomial in sorted(products) if len(products) <= _MAX_PRODUCT_TERMS]
    categorical = [variable for variable, count in enumerate(level_counts) if count > 1 and (variable,) in present]
    if len(variables) * sum(level_counts[variable] for variable in categorical) <= _MAX_PRODUCT_TERMS:
        slopes = {tuple(sorted((variable, factor))) for variable in variables for factor in categorical}
        candidates += [(monomial,) for monomial in sorted(slopes - present)]
    if is_constrained(result):
        candidates.append(((),))  # the constant
    return candidates


def refit_terms(result: FitResult, gram: Gram, degree: int, added: Iterable[Monomial] = ()) -> FitResult:
    """The least-squares fit of the model's terms up to `degree`. With `added` terms it has no constraints."""
    spec = derive_spec(result, [*result.monomials, *added])
    options = FitOptions(intercept=result.method.intercept or bool(added))
    spec = FitSpec(options, spec.request, None if added else spec.encoded_points)
    statistics = SufficientStatistics(result.schema._replace(columns=result.design.variables), gram)
    return create_fit_result(statistics, spec, solve_statistics(statistics, spec, [degree])[degree])


def run_added_term_tests(result: FitResult, gram: Gram, candidates: list[tuple[Monomial, ...]]) -> list[AddedTermTest]:
    """Test each set of monomials against the residuals of a model that was fitted to `gram`."""
    solution, terms = result.solution, gram.terms
    candidates = [monomials for monomials in candidates if all(monomial in terms.slices for monomial in monomials)]
    if not candidates:
        return []
    index_sets = [
        [i for m in monomials for i in terms.slices[m] if not terms.has_reference_level[i]] for monomials in candidates
    ]
    columns = sorted({index for indices in index_sets for index in indices})
    size = solution.terms.size
    residual = np.zeros(terms.size + 1, solution.coefficients.dtype)
    residual[:size], residual[-1] = -solution.coefficients, 1
    residual_products = matrix_ops.multiply_matrices(residual[None], gram.matrix)
    residual_sum = matrix_ops.multiply_matrices(residual_products, residual[:, None]).item().real
    projections, matrix = np.zeros((len(solution.orthonormal), terms.size)), gram.matrix.real
    projections[:, columns] = matrix_ops.multiply_matrices(solution.orthonormal, gram.matrix[:size, columns]).real
    tests = []
    for monomials, indices in zip(candidates, index_sets, strict=True):
        norms = np.sqrt(matrix[indices, indices]).clip(1e-300)
        complement = (
            (matrix[np.ix_(indices, indices)] - projections[:, indices].T @ projections[:, indices])
            / norms
            / norms[:, None]
        )
        eigenvalues, vectors = np.linalg.eigh(complement)
        is_estimable = eigenvalues > 1e-10
        # A level may lack the rows for a slope of its own, but each power of a set must be estimable.
        added_count = int(is_estimable.sum()) if len(monomials) == 1 or is_estimable.all() else 0
        if added_count and (df := result.df_residual - added_count) >= 1:
            coordinates = (residual_products[0, indices].real / norms @ vectors)[is_estimable]
            fraction = min(float(coordinates**2 @ (1 / eigenvalues[is_estimable])) / residual_sum, 1 - 1e-15)
            tests.append(
                AddedTermTest(monomials, fraction, fraction / (1 - fraction) * df / added_count, (added_count, df))
            )
    return tests


def find_simpler_model(result: FitResult, gram: Gram, rows: BatchPipeline) -> tuple[int, float] | None:
    """A much smaller model that fits as well and predicts better: its degree, and the ratio of leave-one-out errors."""
    norm = result.solution.residual_norm
    for degree in range(result.degree):
        try:
            smaller = refit_terms(result, gram, degree)
        except InfeasibleConstraintsError:
            continue
        if (excess_count := result.solution.rank - smaller.solution.rank) < _MIN_EXCESS_TERMS:
            break
        if compute_f_test(smaller.solution.residual_norm, norm, excess_count, norm, result.df_residual)[1] > 0.02:
            press_ratio = compute_press(result, rows)[0] / compute_press(smaller, rows)[0]
            ratio = float(np.sqrt(press_ratio)) * norm / smaller.solution.residual_norm
            return (degree, ratio) if ratio > (1.02 if excess_count >= 2 * _MIN_EXCESS_TERMS else 1.1) else None
    return None

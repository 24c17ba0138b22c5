"""The slopes with which a model continues outside its fitted range: those of the linear fit to its columns."""

import numpy as np

from polywise.data.pipeline import BatchPipeline, require_repeatable
from polywise.estimation.options import FitOptions
from polywise.estimation.spec import FitSpec
from polywise.estimation.statistics import SufficientStatistics, accumulate_statistics, finalize_statistics
from polywise.numerics.solvers.ridge import Ridge
from polywise.numerics.solvers.solution import Solution
from polywise.results.fit_result import LinearContinuation

_RIDGE_PER_OBSERVATION = 1e-3  # keeps the slopes of collinear columns small


def fit_continuation(
    statistics: SufficientStatistics, spec: FitSpec, solution: Solution, rows: BatchPipeline | None
) -> LinearContinuation:
    design = spec.create_design(statistics.schema)
    variables = {variable for monomial in solution.monomials for variable in monomial}
    columns = sorted({column for variable in variables for column in design.list_source_columns(variable)})
    linear_spec = FitSpec(FitOptions(), spec.request._replace(monomials=tuple((column,) for column in columns)))
    terms = linear_spec.create_term_set(statistics.schema)
    if all(monomial in statistics.gram.terms.slices for monomial in terms.monomials):
        gram = statistics.gram.select_terms(terms)
    else:  # some column occurs only inside an expression
        rows = require_repeatable(rows, 'extrapolate="linear" with an expression')
        gram = finalize_statistics(accumulate_statistics(rows, linear_spec), linear_spec).gram
    observation_count = statistics.observation_count
    linear = Ridge(_RIDGE_PER_OBSERVATION * observation_count).solve(gram, observation_count)

    numeric = [column for column in columns if column in design.numeric_columns]
    indices, scales = [terms.slices[column,].start for column in numeric], linear.basis.scales[numeric, 0]
    slopes, variances = np.zeros((2, len(design.schema.columns)))
    slopes[numeric] = linear.coefficients.real[indices] * scales / linear.basis.response_scale
    error_ratio = linear.residual_norm / solution.residual_norm if solution.residual_norm else 1.0
    variances[numeric] = ((linear.orthonormal.real[:, indices] * scales * error_ratio) ** 2).sum(axis=0)
    return LinearContinuation(slopes, variances)

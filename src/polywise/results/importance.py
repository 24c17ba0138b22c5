"""How much each column contributes to a least-squares fit."""

import numpy as np

from polywise.results.fit_result import FitResult


def compute_column_importance(result: FitResult) -> dict[int, float]:
    """For each active column, the loss of R² from refitting without all the terms that depend on it."""
    solution, design = result.solution, result.design
    factor, coefficients = solution.orthonormal.real, solution.coefficients.real
    norms, unit = np.linalg.norm(factor, axis=0), solution.basis.response_scale * solution.total_norm
    terms_by_column: dict[int, list[int]] = {column: [] for column in result.active_columns}
    for index in (index for index in solution.estimated if norms[index]):
        variables = solution.terms.members[index].monomial
        for column in {column for variable in variables for column in design.list_source_columns(variable)}:
            terms_by_column[column].append(index)
    importance = {}
    for column, indices in terms_by_column.items():
        # The increase of the residual sum is the squared length of the shortest step that zeroes these coefficients.
        step = np.linalg.lstsq(
            (factor[:, indices] / norms[indices]).T, coefficients[indices] / norms[indices], rcond=None
        )[0]
        importance[column] = float(np.linalg.norm(step) / unit) ** 2
    return importance

import numpy as np
import pytest

from polywise.estimation.search.criterion import Criterion
from polywise.estimation.search.design_matrix import Constraints
from polywise.estimation.search.sample import create_sample
from polywise.estimation.search.sample_matrix import SampleMatrix
from polywise.estimation.search.subset_fit import bound_residual_norm, compute_changes, fit_subset
from polywise.estimation.search.term_space import TermSpace, Variable

TERMS = [(0,), (1,), (0, 0), (0, 1), (0, 0, 1)]


def create_problem(seed):
    rng = np.random.default_rng(seed)
    a, b, y = rng.normal(size=(3, 40))
    space = TermSpace([Variable(column, max_power=5) for column in range(2)])
    matrix = SampleMatrix(create_sample(np.array([a, b]), y), space, Constraints(np.empty((0, 3)), np.zeros(3)))
    return matrix, np.column_stack([a**0, a, b, a * a, a * b, a * a * b]), y


@pytest.mark.parametrize("seed", range(3))
def test_the_bound_is_the_residual_norm_at_full_rank(seed):
    matrix, design, y = create_problem(seed)
    expected = np.sqrt(np.linalg.lstsq(design, y, rcond=None)[1][0]) / np.linalg.norm(y - y.mean())
    assert bound_residual_norm(matrix, TERMS) / np.linalg.norm(matrix.response) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("seed", range(3))
def test_extensions_scored_together_equal_separate_fits(seed):
    matrix = create_problem(seed)[0]
    start, *fits = (fit_subset(matrix, TERMS[:count]) for count in (2, 3, 5))
    criterion = Criterion(matrix, start, is_wide=False)
    projections, leverages = compute_changes([fit.basis[len(start.basis) :] for fit in fits], start.residuals)
    scores = criterion.compute_scores(
        [fit.ranks for fit in fits], start.residuals - projections, start.leverages + leverages
    )
    assert scores == pytest.approx([criterion.score_fit(fit) for fit in fits], abs=1e-10)

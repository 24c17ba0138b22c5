"""Seeded least-squares problems that are ill-conditioned for other tools, and the tolerances that a fit must meet."""

import warnings
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

import polywise as pw
from polywise.numerics.basis.newton import select_basis
from polywise.numerics.basis.term_set import create_complete_term_set
from polywise.numerics.gram.precision_policy import MAX_DOUBLE_DOUBLE_ROWS
from polywise.numerics.kernels.row_blocks import WEIGHTS, RowView
from polywise.numerics.records import NODE, SCALE
from support.oracle import ExactFit

SHAPES = {
    "uniform": lambda rng, row_count: rng.uniform(-1, 1, row_count),
    "skewed": lambda rng, row_count: rng.lognormal(0, rng.uniform(1, 3), row_count),
    "clustered": lambda rng, row_count: (
        rng.integers(0, 3, row_count) + rng.normal(0, 10 ** -rng.uniform(2, 6), row_count)
    ),
    "sorted": lambda rng, row_count: np.sort(rng.normal(size=row_count)),
    "outlier": lambda rng, row_count: rng.permutation([*rng.normal(size=row_count - 1), 10 ** rng.uniform(2, 7)]),
    "diluted": lambda rng, row_count: 2.0 ** -(np.arange(row_count) % 20),
}


class Problem(NamedTuple):
    x: np.ndarray  # rows by columns
    y: np.ndarray
    degree: int
    weighting: dict  # empty, or one of the arguments weights, sigma and counts

    def fit(self, **options):
        return pw.fit(self.x, self.y, self.degree, **self.weighting, **options)

    def fit_exactly(self, **options):
        return ExactFit(self.x, self.y, self.degree, **self.weighting, **options)

    def take_rows(self, rows):
        return Problem(self.x[rows], self.y[rows], self.degree, {k: v[rows] for k, v in self.weighting.items()})

    def accumulate_chunks(self, parts, **options):
        accumulator = pw.Accumulator(self.degree, **options)
        for part in map(self.take_rows, parts):
            accumulator.update(part.x, part.y, **part.weighting)
        return accumulator


def create_hard_problem(seed, shape, *, many_rows=False, columns=1, highest=10, collinear=False):
    """Offsets reach 1e12, scales 1e-12 and 1e12, and R² 1 to rounding. `many_rows` gets the float64 kernel."""
    rng = np.random.default_rng([seed, list(SHAPES).index(shape), columns, many_rows])
    row_count = (
        MAX_DOUBLE_DOUBLE_ROWS + int(rng.integers(1, 400)) if many_rows else int(rng.integers(25 * columns, 150))
    )
    degree = int(rng.integers(1, highest + 1))
    unscaled = np.column_stack([SHAPES[shape](rng, row_count) for _ in range(columns)])
    if collinear:
        unscaled[:, -1] = unscaled[:, 0] + 10 ** -rng.uniform(1, 6) * unscaled[:, -1]
    if rng.random() < 0.5:
        x = unscaled + 10 ** rng.uniform(0, 8 if shape in ("clustered", "diluted") or collinear else 12, columns)
    else:
        x = unscaled * 10 ** rng.uniform(-12, 12, columns)
    bounded = (x - np.median(x, axis=0)) / np.ptp(x, axis=0) @ rng.normal(size=columns)
    y = np.polyval(rng.normal(size=degree + 1), bounded)
    y = y + y.std() * rng.choice([1, 1e-2, 1e-5, 1e-9, 0]) * rng.normal(size=row_count)
    if rng.random() < 0.2:
        y[rng.integers(row_count)] += 1e4 * y.std()
    y = (y + rng.choice([0, 1e4, 1e9]) * y.std()) * 10 ** rng.uniform(-12, 12)
    row_weights = 10 ** rng.uniform(-3, 3, row_count)
    weighting = [{}, {}, {"weights": row_weights}, {"sigma": row_weights}, {"counts": rng.integers(1, 9, row_count)}]
    return Problem(x, y, degree, weighting[rng.integers(len(weighting))])


def compute_rss(model):
    return model.residual_sd**2 * model.df_residual


def predict_fitted_rows(model, problem):
    """A row of very low weight can have so high a prediction variance that it is reported as an extrapolation."""
    with warnings.catch_warnings():
        if problem.weighting.keys() & {"weights", "sigma"}:
            warnings.filterwarnings("ignore", ".*is inside the range", pw.ExtrapolationWarning)
        return model.predict(problem.x)


def compute_error_ratios(model, problem, exact):
    """The errors of the predictions and of the residual sum, each as a fraction of its tolerance."""
    tolerance = 1e-9 * problem.y.std() + np.spacing(abs(problem.y).max())
    return (
        abs(predict_fitted_rows(model, problem) - exact.fitted).max() / tolerance,
        abs(compute_rss(model) - exact.rss) / max(1e-9 * exact.rss, 1e-21 * exact.tss),
    )


def assert_exact(model, problem, exact):
    predictions, residuals = compute_error_ratios(model, problem, exact)
    assert predictions <= 1
    assert residuals <= 1
    assert model.df_residual == exact.df


@contextmanager
def suppress_fit_warnings():
    """For fits that may or may not have aliased terms."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pw.FitWarning)
        yield


def compute_condition(problem, exact):
    """Of all the terms in polywise's basis, each scaled to norm 1. The model's own omits aliased terms."""
    terms = create_complete_term_set(
        (problem.degree,) * problem.x.shape[1], problem.degree, True, (0,) * problem.x.shape[1]
    )
    rows = RowView([*problem.x.T, problem.y, exact.weights], WEIGHTS)
    basis = select_basis(rows, terms)
    design = np.sqrt(rows.columns[-1])[:, None] * np.ones(terms.size)
    for term, monomial in enumerate(terms.monomials):
        for index, column in enumerate(monomial):
            node_index = monomial[:index].count(column)
            design[:, term] *= (problem.x[:, column] - basis[NODE, column, node_index]) * basis[
                SCALE, column, node_index
            ]
    return np.linalg.cond(design / np.linalg.norm(design, axis=0))

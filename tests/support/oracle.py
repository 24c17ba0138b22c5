"""Least squares on monomials, with exact sums and hundreds of decimal digits. It shares no code with polywise.

    exact = ExactFit(x, y, 3, weights=w, through=[(0, 0)])
    exact.coef, exact.stderr, exact.rss, exact.fitted, exact.leverage, exact.predict(new_x)

Every float is taken at its exact value, and every result is rounded to a float once, at the end.
"""

import decimal
import math
from decimal import Decimal
from functools import cached_property, wraps
from itertools import combinations_with_replacement

import numpy as np

_to_decimals = np.frompyfunc(Decimal, 1, 1)


def list_monomials(columns, degree, interactions=True):
    """Each term as its columns, a column once for each power, in scikit-learn's order. The constant is ()."""
    candidates = (m for d in range(degree + 1) for m in combinations_with_replacement(range(columns), d))
    return [m for m in candidates if interactions or len(set(m)) < 2]


def _use_full_precision(method):
    @wraps(method)
    def call_in_context(self, *args):
        with decimal.localcontext(self._context):
            return method(self, *args)

    return call_in_context


class ExactFit:
    """`terms` is a total degree or a list of monomials. A point in `through` is (x0, x1, ..., y).

    The index of each term that is linearly dependent on earlier ones is in `aliased`; its coefficient is 0.
    """

    def __init__(self, x, y, terms, *, intercept=True, through=(), weights=None, sigma=None, counts=None):
        self._x, self._y = _to_matrix(x), np.asarray(y, float).ravel()
        if isinstance(terms, int | np.integer):
            terms = list_monomials(self._x.shape[1], terms)
        self.terms = [term for term in terms if term or intercept]
        self._sigma_is_known, self._is_counted = sigma is not None, counts is not None
        row_weights = np.asarray(sigma, float) ** -2 if sigma is not None else weights if counts is None else counts
        self.weights = np.ones(len(self._y)) if row_weights is None else np.asarray(row_weights, float)
        self.n = float(self.weights.sum()) if self._is_counted else int(np.count_nonzero(self.weights))
        # A power of x can cancel 17 digits, and the normal equations square that. Half are guard digits.
        digits = 2 * (80 + 40 * max(map(len, self.terms), default=0))
        self._context = decimal.Context(digits, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX)
        self._zero_tolerance = Decimal(1).scaleb(-digits // 2, self._context)
        self._solve(through)

    @_use_full_precision
    def _solve(self, through):
        gram, size = self._compute_gram(), len(self.terms)
        owners, directions, residual = self._compute_null_space(through)
        self._orthogonal, self.aliased = [], []  # (polynomial, its products with the terms, its square)

        def orthogonalize(vector):
            for other, products, square in self._orthogonal:
                vector = vector - other * (products @ vector / square)
            return vector

        for owner, direction in zip(owners, directions, strict=True):
            remainder = orthogonalize(direction)
            products = gram @ remainder
            if products @ remainder > self._zero_tolerance * (abs(direction) @ abs(gram) @ abs(direction)):
                self._orthogonal.append((remainder, products, products @ remainder))
            else:
                self.aliased.append(owner)
        residual = orthogonalize(residual)
        self._coef, self._rss = -residual[:size], max(residual @ gram @ residual, Decimal(0))
        self.rank = len(self._orthogonal)
        self.df = self.n - self.rank
        weights, y = _to_decimals(self.weights), _to_decimals(self._y)
        tss = weights @ (y - weights @ y / weights.sum()) ** 2
        self.coef, self.rss, self.tss = self._coef.astype(float), float(self._rss), float(tss)
        self.r2 = float(1 - self._rss / tss) if tss else math.nan
        self.rmse, self.y_sd = (float((total / weights.sum()).sqrt()) for total in (self._rss, tss))
        self._error_variance = (
            1 if self._sigma_is_known else self._rss / Decimal(self.df) if self.df > 0 else Decimal("NaN")
        )

    def _compute_gram(self):
        """The weighted products of [terms, y], summed as integers."""
        design, units = self._build_design(self._x)
        (y, y_unit), (weights, weight_unit) = _to_integers(self._y), _to_integers(self.weights)
        design, units = [*design, y], np.append(units, y_unit)
        gram = np.empty((len(design), len(design)), object)
        for row, values in enumerate(design):
            weighted = values * weights
            for column in range(row + 1):
                gram[row, column] = gram[column, row] = Decimal(weighted @ design[column])
        return gram * np.outer(units, units) * weight_unit

    def _build_design(self, x):
        """Each term at the rows as integers, and its scale factor."""
        columns = [_to_integers(column) for column in x.T]
        ones = np.full(len(x), 1, object)
        design = [math.prod((columns[c][0] for c in term), start=ones) for term in self.terms]
        return design, np.array([math.prod((columns[c][1] for c in term), start=Decimal(1)) for term in self.terms])

    def _compute_null_space(self, through):
        """Over [terms, y]: the null space of the constraints, and y minus one particular solution."""
        vectors = list(_to_decimals(np.eye(len(self.terms) + 1)))
        owners = list(range(len(self.terms)))
        for point in through:
            design, units = self._build_design(np.array([point[:-1]], float))
            values = np.append(np.concatenate(design) * units, Decimal(float(point[-1])))
            violations = [
                values @ v if abs(values @ v) > self._zero_tolerance * (abs(values) @ abs(v)) else 0 for v in vectors
            ]
            pivot = next((index for index, violation in enumerate(violations) if violation), None)
            if pivot == len(owners):
                raise ValueError("no curve passes through these points")
            if pivot is not None:
                vectors = [
                    v - vectors[pivot] * (violation / violations[pivot])
                    for v, violation in zip(vectors, violations, strict=True)
                ]
                del vectors[pivot], owners[pivot]
        return owners, vectors[:-1], vectors[-1]

    def _evaluate_polynomials(self, polynomials, x):
        """[polynomial, row]. The coefficients become integers too, which multiply fastest."""
        design, units = self._build_design(_to_matrix(x))
        design, values = np.array(design), []
        max_magnitudes = _to_decimals(abs(design).max(axis=1)) + 1
        for polynomial in polynomials:
            scaled = polynomial[: len(units)] * units
            unit = Decimal(2) ** int(
                (abs(scaled) @ max_magnitudes / max_magnitudes.max()).adjusted() * 3.33 - self._context.prec
            )
            values.append(_to_decimals(np.array([int(part / unit) for part in scaled], object) @ design) * unit)
        return values

    @_use_full_precision
    def predict(self, x):
        return self._evaluate_polynomials([self._coef], x)[0].astype(float)

    @cached_property
    def fitted(self):
        return self.predict(self._x)

    @cached_property
    @_use_full_precision
    def residuals(self):
        return (_to_decimals(self._y) - self._evaluate_polynomials([self._coef], self._x)[0]).astype(float)

    def _compute_unit_variance(self, x):
        values = self._evaluate_polynomials([polynomial for polynomial, _, _ in self._orthogonal], x)
        squares = (v * v * (1 / square) for v, (_, _, square) in zip(values, self._orthogonal, strict=True))
        return sum(squares, start=np.full(len(x), Decimal(0)))

    @_use_full_precision
    def compute_curve_stderr(self, x):
        """The standard error of the curve itself at these rows."""
        return np.array(
            [float((variance * self._error_variance).sqrt()) for variance in self._compute_unit_variance(x)]
        )

    @cached_property
    @_use_full_precision
    def _leverage(self):
        return self._compute_unit_variance(self._x) * _to_decimals(
            np.sign(self.weights) if self._is_counted else self.weights
        )

    @property
    def leverage(self):
        """Of each row; with `counts`, of one of its repeats."""
        return self._leverage.astype(float)

    @cached_property
    @_use_full_precision
    def leave_one_out_rmse(self):
        """NaN if a row has leverage 1."""
        if (1 - self._leverage).min() < Decimal(2) ** (-self._context.prec * 3 // 4):
            return math.nan
        errors = (_to_decimals(self._y) - self._evaluate_polynomials([self._coef], self._x)[0]) / (1 - self._leverage)
        weights = _to_decimals(self.weights)
        return float((weights @ errors**2 / weights.sum()).sqrt())

    @cached_property
    @_use_full_precision
    def _cov(self):
        size = len(self.terms)
        parts = (np.outer(p[:size], p[:size] / square) for p, _, square in self._orthogonal)
        cov = sum(parts, start=np.full((size, size), Decimal(0))) * self._error_variance
        cov[self.aliased, :] = cov[:, self.aliased] = Decimal("NaN")
        return cov

    @property
    def cov(self):
        return self._cov.astype(float)

    @property
    def stderr(self):
        return np.array([float(variance.sqrt(self._context)) for variance in self._cov.diagonal()])


def _to_matrix(x):
    x = np.asarray(x, float)
    return x.reshape(len(x), -1)


def _to_integers(values):
    """Floats as integers, and their common scale factor, a power of two."""
    ratios = [value.as_integer_ratio() for value in values.tolist()]
    common_denominator = max(denominator for _, denominator in ratios)
    return np.array(
        [numerator * (common_denominator // denominator) for numerator, denominator in ratios], object
    ), 1 / Decimal(common_denominator)

"""The values behind a plot of a fit: curves, bands and points, in the units of y."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np

from polywise.array_types import BoolArray, FloatArray, WeightKind
from polywise.data.batch import Batch
from polywise.data.schema import Column
from polywise.design.evaluation import evaluate_expression
from polywise.design.expression import Call, Expression, list_operands
from polywise.errors import InputError
from polywise.plot.models import LabeledFit
from polywise.plot.sampling import Sample
from polywise.plot.scales import Scale, is_logarithm, is_spread_over_decades, select_scale
from polywise.plot.typical_point import find_typical_point
from polywise.results.evaluation import evaluate_columns
from polywise.results.fit_result import FitResult
from polywise.results.objective import DISCOUNTED_WEIGHT
from polywise.results.prediction import Predictor
from polywise.results.robustness import compute_robustness_weights

Points: TypeAlias = Mapping[int, FloatArray | float]  # stored values by column index; other columns are held

MAX_COLORS = 10

_POINTS_PER_DEGREE, _POINTS_PER_PERIOD = 12, 24


class PlotData:
    """Fits and a sample of rows. Stored values are those of the first fit, which also gives the residuals."""

    def __init__(
        self, fits: Sequence[LabeledFit], sample: Sample | None, fixed_values: Mapping[int, float] | None = None
    ) -> None:
        self.fits, self.sample, self.fixed_values = fits, sample, dict(fixed_values or {})
        self.result, self.columns = fits[0].result, fits[0].result.schema.columns
        self.active_columns = sorted({column for _, result in fits for column in result.active_columns})
        unfixed = [column for column in range(len(self.columns)) if column not in self.fixed_values]
        if not unfixed:
            raise InputError("at fixes every column, so there is nothing to draw. Omit one or two columns from at.")
        self.free_columns = [column for column in unfixed if column in self.active_columns] or unfixed[:1]

    @property
    def is_surface(self) -> bool:
        return len(self.free_columns) == 2 and not any(self.columns[c].is_categorical for c in self.free_columns)

    @cached_property
    def held_values(self) -> list[float]:
        """Each column's value in `at`, or else a typical one."""
        point = find_typical_point(self.result, self.sample)
        return [self.fixed_values.get(column, value) for column, value in enumerate(point)]

    @cached_property
    def residuals(self) -> FloatArray:
        """On the fitted scale."""
        assert self.sample is not None
        return self.sample.y - evaluate_columns(self.result, self.sample.rows.x).fitted

    @cached_property
    def is_discounted(self) -> BoolArray:
        """The sampled rows to which a robust loss gives little weight."""
        assert self.sample is not None
        rows, design = self.sample.rows, self.result.design
        encoded = rows._replace(schema=rows.schema._replace(columns=design.variables), x=design.encode_columns(rows.x))
        is_comparable = rows.schema.weight_kind == design.schema.weight_kind  # the robust scale is that of weight 1
        weights = compute_robustness_weights(self.result, encoded) if is_comparable else None
        return np.zeros(rows.size, bool) if weights is None else weights < DISCOUNTED_WEIGHT

    @cached_property
    def y_range(self) -> FloatArray:
        """The minimum and maximum y of the rows, or else of the fits."""
        if self.sample:
            y = self.result.design.decode_response(self.sample.y)
        else:
            y = np.array([fit.design.decode_response(np.array(fit.ranges.get_bounds(-1))) for _, fit in self.fits])
        return np.array([y.min(), y.max()])

    @cached_property
    def y_scale(self) -> Scale:
        """Logarithmic for a logged response, and for one that spans decades along with its only column."""
        design, column = self.result.design, self.free_columns[0]
        if design.encoding.response:
            prefers_log = is_logarithm(design.encoding.response.forward, design.response_name)
        else:
            has_log_x = len(self.free_columns) == 1 and self.select_x_scale(column).is_log
            prefers_log = has_log_x and self.sample is not None and is_spread_over_decades(self.sample.y)
        return select_scale(Column(design.response_name), self.y_range[0], self.y_range[1], prefers_log)

    def select_x_scale(self, column: int) -> Scale:
        """Logarithmic for a logged column, and for one that spans decades."""
        name, derived = self.columns[column].name, self.result.design.encoding.derived
        prefers_log = any(is_logarithm(expression, name) for expression in derived) or (
            self.sample is not None and is_spread_over_decades(self.sample.rows.x[column])
        )
        return select_scale(self.columns[column], *self.compute_bounds(column), prefers_log)

    def compute_bounds(self, column: int) -> tuple[float, float]:
        """The stored range of the rows, the fitted ranges and the fixed points."""
        parts = [self.sample.rows.x[column]] if self.sample else []
        for _, result in self.fits:
            shift, fixed_points = result.schema.columns[column].offset - self.columns[column].offset, []
            if result.method.fixed_points is not None:
                fixed_points = result.method.fixed_points[:, column].tolist()
            parts.append(np.array([*result.ranges.get_bounds(column), *fixed_points]) + float(shift))
        values = np.concatenate(parts)
        return float(values.min()), float(values.max())

    def create_grid(self, column: int, min_size: int, max_size: int, scale: Scale | None = None) -> FloatArray:
        """Ascending stored values, dense enough for the highest degree and for periodic terms."""
        scale, bounds = scale or self.select_x_scale(column), self.compute_bounds(column)
        grid = scale.create_grid(*bounds, min_size)
        size = max(self._count_required_points(result, column, grid) for _, result in self.fits)
        return scale.create_grid(*bounds, min(size, max_size)) if size > min_size else grid

    def rank_columns(self, columns: Iterable[int]) -> list[int]:
        """In descending order of how much the fit varies along each: over the rows, or else over its range."""

        def measure_change(column: int) -> float:
            x = self.sample.rows.x[column] if self.sample else self.create_grid(column, 20, 200)
            y = self.predict_values(self.result, {column: x})
            return float(np.std(y[np.isfinite(y)])) if np.isfinite(y).any() else 0.0

        return sorted(columns, key=measure_change, reverse=True)

    def predict_values(self, result: FitResult, points: Points) -> FloatArray:
        """NaN outside the domain of an expression."""
        return self._predict_points(result, points, None, 0)[0]  # type: ignore[no-any-return]

    def predict_band(self, result: FitResult, points: Points, kind: str, level: float) -> FloatArray:
        """[lower or upper end, point]"""
        return self._predict_points(result, points, kind, level)[:2]

    def compute_partial_residuals(self, shown_columns: Iterable[int]) -> FloatArray:
        """Each row's y on the fitted scale, with the other columns moved to their held values and its residual kept."""
        assert self.sample is not None
        points = {column: self.sample.rows.x[column] for column in shown_columns}
        if points.keys() >= {*self.result.active_columns}:
            return self.sample.y
        return evaluate_columns(self.result, self._create_batch(self.result, points).x).fitted + self.residuals

    def _create_batch(self, result: FitResult, points: Points) -> Batch:
        size = max(map(np.size, points.values()))
        x = [np.full(size, points.get(column, held), np.float64) for column, held in enumerate(self.held_values)]
        batch = Batch(self.result.schema._replace(weight_kind=WeightKind.NONE), x, None, None, (), 0)
        return batch.align_columns(result.schema.columns)

    def _predict_points(self, result: FitResult, points: Points, band_kind: str | None, level: float) -> FloatArray:
        batch, predictor = self._create_batch(result, points), Predictor(result, should_warn=False)
        is_defined = np.asarray(np.isfinite(result.design.encode_columns(batch.x)).all(axis=0))
        values, batch = np.full((3 if band_kind else 1, batch.size), np.nan), batch.take_rows(is_defined)
        if batch.size:
            values[:, is_defined] = (
                predictor.predict_interval(batch, band_kind, level) if band_kind else predictor.predict_values(batch)
            )
        return values

    def _count_required_points(self, result: FitResult, column: int, grid: FloatArray) -> int:
        encoding, period_count = result.design.encoding, 0.0
        for phase in (phase for expression in encoding.derived for phase in _iterate_phases(expression)):
            inputs = encoding.read_inputs(result.schema.columns, self._create_batch(result, {column: grid}).x)
            steps = np.abs(np.diff(np.broadcast_to(evaluate_expression(phase, inputs), len(grid))))
            period_count = max(period_count, steps[np.isfinite(steps)].sum() / (2 * math.pi))
        return max(_POINTS_PER_DEGREE * result.degree, math.ceil(_POINTS_PER_PERIOD * period_count))


def _iterate_phases(expression: Expression) -> Iterator[Expression]:
    """The argument of each sine and cosine."""
    if isinstance(expression, Call) and expression.function in ("sin", "cos"):
        yield expression.argument
    for operand in list_operands(expression):
        yield from _iterate_phases(operand)

"""What to fit: the options and the requested design, and the terms that they mean for given columns."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from polywise.array_types import FloatArray
from polywise.data.adapters import open_data
from polywise.data.arguments import ColumnSelection, append_cluster_key
from polywise.data.column_names import resolve_column_name, resolve_position
from polywise.data.model_arguments import create_model_source
from polywise.data.pipeline import BatchPipeline
from polywise.data.schema import Schema
from polywise.data.weights import NO_WEIGHTS, Weights
from polywise.design.coding import find_implied_monomials
from polywise.design.design_spec import DesignSpec
from polywise.design.resolution import DesignRequest, create_pipeline, is_formula_argument, resolve_arguments
from polywise.design.response_list import require_one_response
from polywise.errors import InputError
from polywise.estimation import degree_selection
from polywise.estimation.options import FitOptions
from polywise.estimation.sandwich import check_covariance_options
from polywise.numerics.basis.term_set import (
    Monomial,
    TermSet,
    count_monomials,
    create_complete_term_set,
    create_covering_term_set,
    split_monomial,
)
from polywise.numerics.solvers.equality import EqualityConstraints
from polywise.results.fit_result import FitMethod, FitResult


class FitSpec(NamedTuple):
    """Its methods take the schema of encoded rows, whose columns are the variables."""

    options: FitOptions
    request: DesignRequest = DesignRequest()
    encoded_points: FloatArray | None = None  # in a refit, these replace `options.through`
    is_read_once: bool = False  # whether the statistics must hold all that a selection asks about the rows

    @property
    def selects_degree(self) -> bool:
        return self.options.degree == "auto" and self.request.monomials is None

    @property
    def cross_validates_penalty(self) -> bool:
        """Ridge at a given degree has one candidate, that of generalized cross-validation."""
        penalty = self.options.penalty
        return penalty is not None and (self.selects_degree or (penalty.alpha is None and penalty.name != "ridge"))

    def selects_terms(self, variable_count: int) -> bool:
        """Whether a search chooses the terms, for encoded rows with this many variables."""
        if self.options.select is not None:
            return self.options.select
        candidates = self.request.polynomial_variables or range(variable_count)
        return (
            self.selects_degree
            and len(candidates) > 1
            and not (self.options.penalty or self.options.objective_option_names)
        )

    def create_design(self, schema: Schema) -> DesignSpec:
        return DesignSpec.from_encoded_schema(schema, self.request.encoding)

    def create_term_set(self, schema: Schema) -> TermSet:
        """The terms whose Gram matrix the fit needs; under "auto", those of the highest candidate."""
        level_counts, options = schema.level_counts, self.options
        if self.request.monomials is not None:
            return create_covering_term_set(self._list_explicit_monomials(level_counts), level_counts)
        variables = self.request.polynomial_variables or range(len(level_counts))
        numeric = [variable for variable in variables if not level_counts[variable]]
        if isinstance(options.degree, Mapping):
            caps = _resolve_caps(schema, numeric, options.degree)
            degree = max(caps.values(), default=0)
        else:
            degree = self._get_max_candidate(numeric) if options.degree == "auto" else options.degree
            caps = dict.fromkeys(numeric, degree)
        all_caps = tuple([caps.get(variable, 0) for variable in range(len(level_counts))])
        return create_complete_term_set(all_caps, degree, options.interactions, level_counts)

    def find_implied_monomials(self, terms: TermSet) -> frozenset[Monomial]:
        """As `design.coding` defines them."""
        if self.options.intercept and self.request.monomials is None:
            return frozenset()
        return find_implied_monomials(self._list_model_monomials(terms), terms.level_counts)

    def create_constraints(self, schema: Schema, terms: TermSet) -> EqualityConstraints:
        excluded: frozenset[Monomial] = frozenset()
        if not self.options.intercept or self.request.monomials is not None:
            excluded = frozenset(terms.monomials).difference(
                self._list_model_monomials(terms), self.find_implied_monomials(terms)
            )
        return EqualityConstraints(excluded, self.encode_points(schema), float(schema.response.offset))

    def create_method(self, schema: Schema, terms: TermSet) -> FitMethod:
        options, implied, points = self.options, self.find_implied_monomials(terms), self.encode_points(schema)
        return FitMethod(options.intercept, options.interactions, implied, points, options.penalty, options.objective)

    def encode_points(self, schema: Schema) -> FloatArray | None:
        """The points of `through`, as rows of stored variables and response."""
        if self.options.through is None:
            return self.encoded_points
        design, points = self.create_design(schema), []
        for point in self.options.through:
            *coordinates, y = point
            try:
                source = create_model_source(design.schema, coordinates[0] if len(coordinates) == 1 else coordinates)
                (batch,) = source.iter_batches()
                if batch.size != 1:
                    raise InputError("Give one value for each column, and then y.")
            except InputError as error:
                raise InputError(f"Cannot use the point {point!r} in through. {error}") from None
            points.append(
                np.concatenate([*design.encode_columns(batch.x), design.encode_response(np.array([float(y)]))])
            )
        if not np.isfinite(points).all():
            raise InputError(
                "A point in through is NaN or infinite, or outside an expression's domain. Give finite values."
            )
        return np.array(points, np.float64)

    def _list_model_monomials(self, terms: TermSet) -> set[Monomial]:
        has_list = self.request.monomials is not None
        monomials = self._list_explicit_monomials(terms.level_counts) if has_list else terms.monomials[1:]
        return {(), *monomials} if self.options.intercept else set(monomials)

    def _list_explicit_monomials(self, level_counts: tuple[int, ...]) -> list[Monomial]:
        """Those of terms or a formula. An indicator is its own square, so a categorical variable counts once."""
        parts = (split_monomial(monomial, level_counts) for monomial in self.request.monomials or ())
        return [tuple(sorted((*numeric, *set(categorical)))) for numeric, categorical in parts]

    def _get_max_candidate(self, numeric: list[int]) -> int:
        if self.options.max_degree is not None:
            return self.options.max_degree
        return _limit_degree(len(numeric), degree_selection.MAX_DEGREE, self.options.interactions)


def prepare_fit(
    x: Any, y: Any, data: Any, options: FitOptions, weights: Weights = NO_WEIGHTS, keys: Any = None
) -> tuple[BatchPipeline, FitSpec]:
    """The encoded rows of a new fit, and what to fit to them. `keys` label each row's group or fold."""
    table = None if data is None else open_data(data)
    require_one_response(x, y, table)
    if is_formula_argument(x, table) and (options.degree != "auto" or options.max_degree is not None):
        raise InputError("A formula already gives the terms. Omit degree and max_degree, and write poly(x, 2) in it.")
    if table is not None and (x is None or isinstance(x, str | list | tuple)):  # else x has columns of its own
        options = _resolve_positions(options, table.names)
    selection = ColumnSelection(options.categorical, options.exclude)
    if options.cluster:
        keys = append_cluster_key(keys, options.cluster.values, table)
    source, request = resolve_arguments(x, y, table, weights, selection, options.terms, keys)
    if options.drop_rows:
        request = request._replace(encoding=replace(request.encoding, dropped_rows=options.drop_rows))
    options = options if request.intercept else options._replace(intercept=False)
    spec = FitSpec(options, request, is_read_once=not source.is_repeatable)
    _check_combinations(spec)
    return create_pipeline(source, request.encoding), spec


def derive_spec(result: FitResult, monomials: Collection[Monomial] | None = None) -> FitSpec:
    """The specification of a fit, or of other `monomials` by its method: always least squares, without inequalities."""
    method = result.method
    options = FitOptions(interactions=method.interactions, intercept=method.intercept).replace_penalty(method.penalty)
    requested = tuple(monomial for monomial in (result.monomials if monomials is None else monomials) if monomial)
    return FitSpec(options, DesignRequest(result.design.encoding, requested), method.fixed_points)


def _resolve_positions(options: FitOptions, table_names: list[str]) -> FitOptions:
    """`c2` is the table's second column, also in the options that are later looked up among the predictors."""
    degree = options.degree
    if isinstance(degree, Mapping):
        degree = {resolve_position(key, table_names): cap for key, cap in degree.items()}
    return options._replace(
        degree=degree,
        categorical=tuple(resolve_position(key, table_names) for key in options.categorical),
        reference=tuple((resolve_position(key, table_names), level) for key, level in options.reference),
    )


def _check_combinations(spec: FitSpec) -> None:
    options = spec.options
    _check_objective_combinations(spec)
    check_covariance_options(options)
    if penalty := options.penalty:
        if options.select:
            raise InputError(f"{penalty.name} does not combine with select=True. Omit one.")
        if options.ridge and options.lasso:
            raise InputError("ridge does not combine with lasso: a fit takes one penalty. Omit one.")
        if options.through or not options.intercept:
            raise InputError(
                f"{penalty.name} centers the columns and needs a free intercept, so it does not combine with through "
                "or intercept=False. Omit one."
            )


def _check_objective_combinations(spec: FitSpec) -> None:
    options = spec.options
    if not (arguments := options.objective_option_names):
        return
    if options.quantile is not None and options.loss != "squared":
        raise InputError(f'quantile is a loss of its own, so it does not combine with loss="{options.loss}". Omit one.')
    if options.max_error is not None and not spec.selects_degree:
        raise InputError("max_error selects the degree, so it takes no degree, terms or formula. Use max_degree.")
    least_squares_only = {
        options.penalty.name if options.penalty else "": options.penalty,
        "select=True": options.select,
        'extrapolate="linear"': options.extrapolate == "linear" and arguments != ["max_error"],
    }
    if name := next((name for name, is_given in least_squares_only.items() if is_given), None):
        raise InputError(
            f"{name} needs a plain least-squares fit, so it does not combine with {arguments[0]}. Omit one."
        )


def _resolve_caps(schema: Schema, numeric: list[int], degrees: Mapping[Any, int]) -> dict[int, int]:
    names = schema.names
    caps = {names.index(resolve_column_name(key, names)): cap for key, cap in degrees.items()}
    if uncapped := [variable for variable in numeric if variable not in caps]:
        raise InputError(f"degree gives no cap for the column {names[uncapped[0]]!r}. Add one, or omit it from x.")
    return {variable: caps[variable] for variable in numeric}


@lru_cache(maxsize=64)
def _limit_degree(variable_count: int, max_degree: int, interactions: bool) -> int:
    """The highest degree within the limit on candidate terms, but at least 1."""
    caps = (max_degree,) * variable_count
    degrees = range(2, max_degree + 1)
    return max([1, *(d for d in degrees if count_monomials(caps, d, interactions) <= degree_selection.MAX_TERMS)])

"""What the options of a fit mean for a search, and what the search's variables mean for the design."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from polywise.array_types import FloatArray
from polywise.data.pipeline import BatchPipeline
from polywise.data.schema import Schema
from polywise.design.coding import find_implied_monomials
from polywise.design.encoding import Encoding
from polywise.design.expression import Call, ColumnReference, Expression, format_expression
from polywise.estimation.path import MAX_UNCHECKED_DATE_DEGREE
from polywise.estimation.search.design_matrix import Constraints
from polywise.estimation.search.term_space import MAX_DEGREE, TermSpace, Variable, sort_terms
from polywise.estimation.search.variables import TRANSFORMS
from polywise.estimation.spec import FitSpec
from polywise.numerics.basis.term_set import Monomial
from polywise.numerics.records import Range


class SearchProblem(NamedTuple):
    spec: FitSpec
    schema: Schema  # of the encoded rows, before the search derives any variable
    given_terms: frozenset[Monomial] | None  # the terms to choose among, if the search may not invent others
    implied_terms: frozenset[Monomial]  # those of `given_terms` that `design.coding` added

    @classmethod
    def from_spec(cls, spec: FitSpec, schema: Schema, can_reread: bool) -> SearchProblem:
        if spec.selects_degree and can_reread:
            return cls(spec, schema, None, frozenset())
        terms = spec.create_term_set(schema)
        excluded = spec.create_constraints(schema, terms).excluded
        return cls(spec, schema, frozenset(terms.monomials) - excluded - {()}, spec.find_implied_monomials(terms))

    def limit_date_powers(self) -> SearchProblem:
        """For rows that cannot be tested for serial correlation, which high powers of a date would fit."""
        if self.given_terms is None or not self.spec.selects_degree or self.spec.options.max_degree is not None:
            return self
        is_date = [column.kind == "date" for column in self.schema.columns]
        terms = (term for term in self.given_terms if sum(is_date[i] for i in term) <= MAX_UNCHECKED_DATE_DEGREE)
        return self._replace(given_terms=frozenset(terms))

    def list_columns(self) -> list[int]:
        """The variables of the encoded rows that may enter the model."""
        if self.given_terms is not None:
            return sorted({column for monomial in self.given_terms for column in monomial})
        return list(self.spec.request.polynomial_variables or range(len(self.schema.columns)))

    def list_transformable_columns(self, minimums: FloatArray) -> dict[int, float]:
        """The columns that may get a log or a root, and the least value that it would meet."""
        options, encoding = self.spec.options, self.spec.request.encoding
        if self.given_terms is not None or not options.transforms:
            return {}
        if (points := self.spec.encode_points(self.schema)) is not None:
            minimums = np.minimum(minimums, points[:, :-1].min(axis=0))
        if not options.intercept:  # the model must be defined at the origin
            minimums = np.minimum(minimums, 0)
        names = {column.name for column in self.schema.columns}
        return {
            index: minimums.item(index)
            for index, column in enumerate(self.spec.create_design(self.schema).schema.columns)
            if column.kind == "number"
            and not column.offset
            and column.name not in encoding.input_names
            and names.isdisjoint(format_expression(Call(name, ColumnReference(column.name))) for name in TRANSFORMS)
        }

    @property
    def max_degree(self) -> int:
        return MAX_DEGREE if self.spec.options.max_degree is None else self.spec.options.max_degree

    def create_space(self, variables: Sequence[Variable]) -> TermSpace:
        allowed = None
        if self.given_terms is not None:
            indices = {variable.column: index for index, variable in enumerate(variables)}
            usable = (monomial for monomial in self.given_terms if indices.keys() >= {*monomial})
            allowed = [tuple(sorted([indices[column] for column in monomial])) for monomial in usable]
        return TermSpace(variables, self.max_degree, self.spec.options.interactions, allowed)

    def list_full_model(self, space: TermSpace) -> list[Monomial]:
        """The model to reduce, if the user gave one."""
        return [] if self.spec.selects_degree else sort_terms(space.allowed or ())

    def extend_spec(
        self, variables: Sequence[Variable], monomials: Iterable[Monomial]
    ) -> tuple[FitSpec, dict[int, int]]:
        """The specification of the model with `monomials`, and the position of each search variable that it has."""
        monomials, request = list(monomials), self.spec.request
        used = {index for monomial in monomials for index in monomial}
        positions = {index: variable.column for index, variable in enumerate(variables) if not variable.transform}
        derived: list[Expression] = []
        for index in sorted(used - positions.keys(), key=lambda index: variables[index].column):
            positions[index] = len(self.schema.columns) + len(derived)
            column, transform = variables[index][:2]
            derived.append(Call(str(transform), ColumnReference(self.schema.columns[column].name)))
        requested = {tuple(sorted([positions[index] for index in monomial])) for monomial in monomials}
        if self.implied_terms:
            requested -= self.implied_terms & find_implied_monomials(
                requested - self.implied_terms, self.schema.level_counts
            )
        if derived:
            request = request._replace(
                encoding=replace(request.encoding, derived=(*request.encoding.derived, *derived))
            )
        return self.spec._replace(request=request._replace(monomials=tuple(sorted(requested)))), positions

    def extend_rows(self, rows: BatchPipeline, spec: FitSpec) -> BatchPipeline:
        """`rows` with the variables that `spec` adds."""
        derived = spec.request.encoding.derived[len(self.spec.request.encoding.derived) :]
        return rows.add_step(Encoding(derived).encode_batch) if derived else rows


def create_constraints(spec: FitSpec, schema: Schema, ranges: Range, space: TermSpace) -> Constraints:
    """A model without an intercept passes through the origin, unless its indicators sum to the constant."""
    origin = np.append(spec.create_design(schema).compute_scaling(ranges).offset, -float(schema.response.offset))
    points = spec.encode_points(schema)
    points = np.empty((0, len(origin))) if points is None else points
    if spec.options.intercept:
        return Constraints(points, origin)
    linear = (space.variables[index] for (index,) in space.list_linear_terms())
    if categorical := [variable.column for variable in linear if variable.is_categorical]:
        return Constraints(points, origin, (min(categorical),))
    return Constraints(np.vstack([points, origin]), origin)

"""The model after each step of a search, from one Gram matrix of all the terms that it tried."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from polywise.data.batch import Batch
from polywise.data.pipeline import BatchPipeline
from polywise.design.design_spec import DesignSpec
from polywise.design.expression import ColumnReference
from polywise.design.parser import parse_term
from polywise.errors import InputError
from polywise.estimation.estimator import create_fit_result
from polywise.estimation.path import solve_statistics
from polywise.estimation.spec import FitSpec, derive_spec
from polywise.estimation.statistics import accumulate_statistics, finalize_statistics
from polywise.numerics.basis.term_set import Monomial
from polywise.reporting.slider import Slider, SliderStep
from polywise.results.fit_result import FitResult
from polywise.results.selection import SelectionStep

_MAX_STEPS = 30  # each adds its curves to the file
_MAX_LISTED_TERMS = 3


def create_search_slider(result: FitResult, rows: BatchPipeline) -> Slider:
    design, monomials = _parse_terms(result)
    column_count, last = len(result.schema.columns), len(result.selection) - 1

    def encode_batch(batch: Batch) -> Batch:
        schema = batch.schema._replace(columns=design.variables)
        return batch._replace(schema=schema, x=design.encode_columns(batch.x[:column_count]))

    union_spec = _derive_spec(result, design, list(dict.fromkeys(monomials.values())))
    statistics = finalize_statistics(accumulate_statistics(rows.add_step(encode_batch), union_spec), union_spec)
    numbers, steps = set(np.linspace(0, last, _MAX_STEPS).round().tolist()), []
    for number, (step, terms) in enumerate(zip(result.selection, _replay_steps(result.selection), strict=True)):
        if number == last:
            steps.append(SliderStep(number, result, step.score, _describe_step(step)))
        elif number in numbers:
            spec = _derive_spec(result, design, [monomials[term] for term in terms])
            gram = statistics.gram.select_terms(spec.create_term_set(statistics.schema))
            subset, degree = statistics._replace(gram=gram), gram.terms.degree
            with suppress(InputError):  # too few terms to reach the fixed points
                fit = create_fit_result(subset, spec, solve_statistics(subset, spec, [degree])[degree])
                steps.append(SliderStep(number, fit, step.score, _describe_step(step)))
    return Slider("step", steps, last, last)


def _parse_terms(result: FitResult) -> tuple[DesignSpec, dict[str, Monomial]]:
    """The model's design with the variables that only earlier steps had, and the monomial of each term."""
    names, encoding = result.schema.names, result.design.encoding
    factors = {term: parse_term(term, names) for step in result.selection for term in step.terms}
    used = [factor for term in factors.values() for factor in term]
    variables = list(dict.fromkeys([*map(ColumnReference, names), *encoding.derived, *used]))
    design = DesignSpec(result.schema, replace(encoding, derived=tuple(variables[len(names) :])))
    return design, {name: tuple(sorted(map(variables.index, term))) for name, term in factors.items()}


def _derive_spec(result: FitResult, design: DesignSpec, monomials: Sequence[Monomial]) -> FitSpec:
    spec, points = derive_spec(result, monomials), result.method.fixed_points
    if points is not None:
        variables = design.encode_columns(list(points.T[: len(result.schema.columns)]))
        points = np.column_stack([*variables, points[:, -1]])
    return spec._replace(request=spec.request._replace(encoding=design.encoding), encoded_points=points)


def _replay_steps(steps: Sequence[SelectionStep]) -> Iterator[list[str]]:
    """The terms of the model after each step."""
    terms: list[str] = []
    for step in steps:
        if step.action == "remove":
            terms = [term for term in terms if term not in step.terms]
        else:
            terms = [*(terms if step.action == "add" else ()), *step.terms]
        yield terms


def _describe_step(step: SelectionStep) -> str:
    listed = ", ".join(step.terms) if len(step.terms) <= _MAX_LISTED_TERMS else f"{len(step.terms):,} terms"
    return f"{'start with' if step.action == 'start' else step.action} {listed or 'a constant'}"

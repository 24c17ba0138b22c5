"""A model at other degrees, with its options kept, from one Gram matrix."""

import numpy as np

from polywise.data.pipeline import BatchPipeline
from polywise.errors import InputError
from polywise.estimation.estimator import create_fit_result
from polywise.estimation.path import fit_path
from polywise.estimation.spec import FitSpec, derive_spec
from polywise.estimation.statistics import accumulate_statistics, finalize_statistics
from polywise.reporting.slider import Slider, SliderStep
from polywise.results.fit_result import FitResult

_MAX_EXTRA_DEGREES = 12  # between the highest that "auto" tries and the model's own


def create_degree_slider(result: FitResult, rows: BatchPipeline) -> Slider:
    spec, degrees = _derive_candidates(result)
    statistics = finalize_statistics(accumulate_statistics(rows, spec), spec)
    path = fit_path(statistics, spec, degrees, rows)
    if not result.method.penalty:
        path = path.drop_unsupported_degrees(keep_up_to=result.degree)
    errors = dict(zip(path.solutions, path.cross_validate(len(path.solutions)).tolist(), strict=True))
    results = {d: create_fit_result(statistics, spec, fit) for d, fit in path.solutions.items() if fit.estimated}
    results[result.degree] = result
    steps = [SliderStep(degree, results[degree], errors.get(degree, np.nan)) for degree in sorted(results)]
    if result.method.penalty:  # the rule of "auto" counts terms, and a penalty leaves fractions of them
        best = min(steps, key=lambda step: np.nan_to_num(step.criterion, nan=np.inf)).number
    else:
        best = path.select_degree()[0]
    return Slider("degree", steps, result.degree, best)


def _derive_candidates(result: FitResult) -> tuple[FitSpec, list[int]]:
    """A complete polynomial also goes to higher degrees; other terms only to lower ones."""
    spec, schema = derive_spec(result), result.schema._replace(columns=result.design.variables)
    variables = tuple(sorted({variable for monomial in result.monomials for variable in monomial}))
    sources = [column for variable in variables for column in result.design.list_source_columns(variable)]
    # Several functions of one column, such as t and sin(t), are terms and not the variables of a polynomial.
    has_each_column_once = sorted(sources) == list(range(len(result.schema.columns))) or not result.degree
    for interactions in (result.method.interactions, False) if has_each_column_once else ():
        options = spec.options._replace(interactions=interactions)
        request = spec.request._replace(monomials=None, polynomial_variables=variables if result.degree else None)
        complete = spec._replace(options=options, request=request)
        if _has_same_monomials(complete._replace(options=options._replace(degree=result.degree)), result):
            max_degree = complete.create_term_set(schema).degree
            extra = np.linspace(max_degree, max(max_degree, result.degree), _MAX_EXTRA_DEGREES + 1).round()
            degrees = sorted({*range(max_degree), *map(int, extra)})
            return complete._replace(options=options._replace(max_degree=degrees[-1])), degrees
    members = result.solution.terms.members
    return spec, sorted({0, *(len(members[index].numeric) for index in result.solution.estimated)})


def _has_same_monomials(spec: FitSpec, result: FitResult) -> bool:
    try:
        terms = spec.create_term_set(result.schema._replace(columns=result.design.variables))
    except InputError:  # over the limit on terms
        return False
    return {*terms.monomials} == {(), *result.monomials}

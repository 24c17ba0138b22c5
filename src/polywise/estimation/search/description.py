"""What a search did, in the user's names."""

from __future__ import annotations

import math
from collections.abc import Sequence

from polywise.design.design_spec import DesignSpec
from polywise.estimation.search.criterion import EXACT_SCORE
from polywise.estimation.search.problem import SearchProblem
from polywise.estimation.search.search_path import SearchPath
from polywise.estimation.search.term_space import TermSpace
from polywise.results.selection import SelectionStep


def record_steps(
    problem: SearchProblem, space: TermSpace, path: SearchPath, row_count: float
) -> tuple[SelectionStep, ...]:
    spec, positions = problem.extend_spec(space.variables, [term for step in path.steps for term in step.monomials])
    design = DesignSpec(problem.spec.create_design(problem.schema).schema, spec.request.encoding)
    baseline = next((step.score for step in path.steps if math.isfinite(step.score)), math.inf)
    return tuple(
        SelectionStep(
            step.action,
            tuple(design.format_monomial(tuple(sorted([positions[i] for i in term]))) for term in step.monomials),
            step.coefficient_count,
            -math.inf if step.score < EXACT_SCORE / 2 else step.score - baseline if step.score < math.inf else 0.0,
            int(row_count),
        )
        for step in path.steps
    )


def describe_search(problem: SearchProblem, space: TermSpace, steps: Sequence[SelectionStep]) -> str:
    """What was tried and why this model won. It has no figures, which `model.selection` shows."""
    if not problem.spec.selects_degree:
        candidates = "the given terms"
    elif problem.given_terms is not None:
        candidates = "the polynomial terms that were summed in the one pass over the rows"
    else:
        kinds = ["the columns"] + ["their powers"] * (problem.max_degree > 1)
        if problem.spec.options.interactions:
            kinds += ["products"] + ["slopes by level"] * any(variable.is_categorical for variable in space.variables)
        kinds += ["logs or square roots"] * any(variable.transform for variable in space.variables)
        candidates = f"{', '.join(kinds[:-1])} and {kinds[-1]}" if len(kinds) > 1 else kinds[0]
    tried = f"A stepwise search chose among {candidates}."
    if steps[-1].score == -math.inf:
        return f"{tried} This is the smallest model it found that fits exactly."
    return (
        f"{tried} This model had the lowest score: its estimated error on new rows, plus a penalty for each term. "
        "P-values after a search are optimistic, because the same rows chose the terms."
    )

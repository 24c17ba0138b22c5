"""All the diagnostics of a fit, from the rows that it was fitted to."""

import html
import math
from functools import cached_property
from typing import Any

import numpy as np

from polywise.data.batch import Batch, concatenate_batches
from polywise.data.native_columns import is_library_instance
from polywise.data.pipeline import BatchPipeline, require_repeatable
from polywise.diagnostics.added_terms import accumulate_extended_gram, list_tested_variables
from polywise.diagnostics.collinearity import compute_inflation_factors
from polywise.diagnostics.findings import list_findings
from polywise.diagnostics.influence import compute_press, create_influence_table
from polywise.diagnostics.lack_of_fit import LackOfFit, compute_lack_of_fit
from polywise.diagnostics.messages import RowNames
from polywise.errors import InputError
from polywise.formatting import format_html_grid, format_number, format_text_grid, wrap_text
from polywise.numerics.gram.gram import Gram
from polywise.results.fit_result import FitResult
from polywise.results.goodness_of_fit import compute_explained_fraction
from polywise.results.inference import FTest
from polywise.table import Table


class Diagnosis:
    """Each part reads the rows when it is first used. Only `rows` holds anything for each of them."""

    def __init__(self, result: FitResult, rows: BatchPipeline, gram: Gram, row_names: RowNames) -> None:
        self._result, self._rows, self._gram, self._row_names = result, rows, gram, row_names

    @cached_property
    def rows(self) -> Table:
        """`fitted`, `residual`, `leverage`, `studentized` and `cooks` for each row given; NaN if it was dropped."""
        return create_influence_table(self._result, self._rows)

    @cached_property
    def vif(self) -> dict[str, float]:
        """The variance inflation factor of each column, and of each level but the reference level."""
        return compute_inflation_factors(self._result, self._gram)

    @cached_property
    def predicted_r2(self) -> float:
        """1 - PRESS / total sum of squares; NaN if a row has leverage 1."""
        solution, (press, has_unit_leverage) = self._result.solution, compute_press(self._result, self._rows)
        norm = math.nan if has_unit_leverage else math.sqrt(press) * solution.residual_norm
        return float(compute_explained_fraction(norm, solution.total_norm))

    @property
    def lack_of_fit(self) -> FTest | None:
        """`.f`, `.p` and `.df` of the residuals against the pure error among rows with the same x.

        None if no x repeats, if the model has a term for each distinct x, or if a stream has over a million.
        """
        return self._lack_of_fit and self._lack_of_fit.test

    @cached_property
    def findings(self) -> list[str]:
        """What is wrong, in sentences. Rows count from 1."""
        return list_findings(self._result, self._rows, self._gram, self.vif, self._row_names)

    def __repr__(self) -> str:
        grid = format_text_grid(self._list_vif_cells()) if len(self.vif) > 1 else ""
        findings = format_findings(self.findings, self._result.observation_count)
        return "\n\n".join(filter(None, [findings, self._describe_lack_of_fit(), grid]))

    def _repr_html_(self) -> str:
        items = "".join(f"<li>{html.escape(finding)}</li>" for finding in self.findings)
        grid = format_html_grid(self._list_vif_cells()) if len(self.vif) > 1 else ""
        heading = _format_heading(len(self.findings), self._result.observation_count)
        return f"<p>{heading}</p><ul>{items}</ul><p>{self._describe_lack_of_fit()}</p>{grid}"

    @cached_property
    def _lack_of_fit(self) -> LackOfFit | None:
        return compute_lack_of_fit(self._result, self._rows)

    def _describe_lack_of_fit(self) -> str:
        test = self.lack_of_fit
        if test is None or not math.isfinite(test.f):
            return ""
        return (
            f"Lack of fit: F = {test.f:.4g} on {test.df[0]:,} and {test.df[1]:,} degrees of freedom, p = {test.p:.4g}."
        )

    def _list_vif_cells(self) -> list[list[str]]:
        return [["column", "VIF"], *([name, format_number(factor, 3)] for name, factor in self.vif.items())]


def create_diagnosis(result: FitResult, rows: BatchPipeline, row_names: RowNames | None = None) -> Diagnosis:
    """`rows` must be the model's own, encoded, which one pass checks."""
    require_repeatable(rows, "A diagnosis")
    expected_kind = result.schema.weight_kind

    def check_weight_kind(batch: Batch) -> Batch:
        if (kind := batch.schema.weight_kind) == expected_kind:
            return batch
        if expected_kind:
            name = expected_kind.argument
            raise InputError(f"The model was fitted with {name}, so its diagnosis needs them too. Pass {name}=.")
        raise InputError(f"The model was fitted without {kind.argument}, so its diagnosis takes none. Omit them.")

    linear = [(variable,) for variable in list_tested_variables(result)]
    gram = accumulate_extended_gram(result, rows.add_step(check_weight_kind), linear)
    count = gram.totals.count_observations(expected_kind) if gram else 0
    has_same_count = math.isclose(count, result.observation_count, rel_tol=1e-12)
    if gram is None or not has_same_count or not _has_same_residuals(result, gram):
        cause = (
            "these values differ" if has_same_count else f"it had {result.observation_count:,} and these are {count:,}"
        )
        raise InputError(
            f"A diagnosis needs the rows that the model was fitted to, but {cause}. "
            "Pass those rows and their weights, or use model.evaluate for new ones."
        )
    return Diagnosis(result, rows, gram, row_names or RowNames(_find_pandas_index(rows)))


def get_lack_of_fit(diagnosis: Diagnosis) -> LackOfFit | None:
    """With its sums of squares, for an ANOVA table."""
    return diagnosis._lack_of_fit


def collect_used_rows(diagnosis: Diagnosis) -> Batch:
    """All in memory, for a small sample."""
    return concatenate_batches(
        [batch.take_rows(np.flatnonzero(batch.compute_weights())) for batch in diagnosis._rows.iter_batches()]
    )


def format_findings(findings: list[str], observation_count: float, scope: str = "") -> str:
    heading = _format_heading(len(findings), observation_count, scope)
    return "\n".join([heading, *(wrap_text(f"- {finding}", indent="  ") for finding in findings)])


def _format_heading(count: int, observation_count: float, scope: str = "") -> str:
    return f"{count or 'No'} finding{'s' * (count != 1)} in {scope}{observation_count:,} rows{':' if count else '.'}"


def _find_pandas_index(rows: BatchPipeline) -> Any:
    if isinstance(source := rows.source, Batch):
        return None
    inputs: list[Any] = [
        source.table and source.table.backend,
        *(field.values for field in (source.y, *source.x) if field),
    ]
    return next((value.index for value in inputs if is_library_instance(value, "pandas", "Series", "DataFrame")), None)


def _has_same_residuals(result: FitResult, gram: Gram) -> bool:
    solution = result.solution
    converted = gram if gram.terms is solution.terms else gram.select_terms(solution.terms)
    if not np.array_equal(gram.basis.buffer, solution.basis.buffer):
        converted = converted.change_basis(solution.basis)
    norm = converted.compute_residual_norm(solution.coefficients)
    has_same_norm = math.isclose(norm, solution.residual_norm, rel_tol=1e-6, abs_tol=1e-7 * solution.baseline_norm)
    return has_same_norm and math.isclose(gram.totals.weight_sum, result.totals.weight_sum, rel_tol=1e-9)

"""The steps of a search over terms as records, and back."""

import math

from polywise.results.selection import SelectionStep
from polywise.serialization.version2 import StepRecord


def to_step_record(step: SelectionStep) -> StepRecord:
    score = step.score if math.isfinite(step.score) else None
    return StepRecord(step.action, step.terms, step.coefficient_count, score, step.row_count)


def restore_step(record: StepRecord) -> SelectionStep:
    score = -math.inf if record.score is None else record.score
    return SelectionStep(record.action, record.terms, record.coefficients, score, record.rows)

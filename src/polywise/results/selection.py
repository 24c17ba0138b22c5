"""The record of a search over terms, or over penalties."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from polywise.table import Table


class SelectionStep(NamedTuple):
    """A "start" step lists every term of a model but the intercept; the others list what changed."""

    action: Literal["start", "add", "remove"]
    terms: tuple[str, ...]  # as `terms=` reads them
    coefficient_count: int
    score: float  # relative to the latest start; -inf for an exact fit
    row_count: int  # the rows that were scored


class PenaltyStep(NamedTuple):
    degree: int
    alpha: float
    rank: float  # the effective degrees of freedom; under the lasso, the number of nonzero coefficients
    rmse: float  # estimated for new rows


def tabulate_penalty_path(steps: Sequence[PenaltyStep]) -> Table:
    names = ("degree", "penalty", "coefficients", "cv_rmse")
    return Table(dict(zip(names, map(np.array, zip(*steps, strict=True)), strict=True)))


def tabulate_selection(steps: Sequence[SelectionStep]) -> Table:
    return Table(
        {
            "step": np.arange(len(steps)),
            "action": np.array([step.action for step in steps]),
            "terms": np.array([", ".join(step.terms) for step in steps]),
            "coefficients": np.array([step.coefficient_count for step in steps]),
            "score": np.array([step.score for step in steps]),
            "rows": np.array([step.row_count for step in steps]),
        }
    )

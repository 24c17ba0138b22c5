"""The models among which the report's slider moves."""

from typing import Literal, NamedTuple

from polywise.results.fit_result import FitResult


class SliderStep(NamedTuple):
    number: int  # the degree, or the step of the search
    result: FitResult
    criterion: float  # the cross-validated RMSE, or the search's score
    change: str = ""  # what the search did in this step


class Slider(NamedTuple):
    kind: Literal["degree", "step"]
    steps: list[SliderStep]
    current: int  # the number of the step that holds the reported model
    best: int


def can_refit(result: FitResult) -> bool:
    """Whether a Gram matrix gives other models by the same method, and their exact leave-one-out errors."""
    method = result.method
    is_least_squares = method.objective.is_squared and not method.objective.constraint_names
    return is_least_squares and (method.penalty is None or method.penalty.name == "ridge")

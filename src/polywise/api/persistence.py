"""Opening a saved model."""

import os

from polywise.api.groups import Groups
from polywise.api.model import Model
from polywise.api.responses import Responses
from polywise.results.fit_result import FitResult
from polywise.results.responses_result import ResponsesResult
from polywise.serialization import load_result


def load(path: str | os.PathLike[str]) -> Model | Groups | Responses:
    """Read the `Model`, `Groups` or `Responses` that `save` wrote, in any release up to this. Nothing is evaluated.

    Raises:
        InputError: if the file cannot be read, is damaged, or comes from a newer release.
    """
    result = load_result(path)
    if isinstance(result, ResponsesResult):
        return Responses(result)
    return Model(result) if isinstance(result, FitResult) else Groups(result)

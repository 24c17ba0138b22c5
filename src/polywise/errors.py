"""The error and the warnings that polywise raises."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class InputError(ValueError):
    """The data or an argument cannot be used. The message names the cause and the fix."""


class FitWarning(UserWarning):
    """The fit is valid, but rows were dropped, columns were skipped, or terms are aliased (linearly dependent)."""


class ConvergenceWarning(FitWarning):
    """An iterative fit stopped before it reached its optimum."""


class ExtrapolationWarning(UserWarning):
    """A model was evaluated at a point outside the region that its training data cover."""


@contextmanager
def prefix_errors(prefix: str) -> Iterator[None]:
    """Start the message of an `InputError` with `prefix`, which names the input at fault."""
    try:
        yield
    except InputError as error:
        error.args = (f"{prefix}: {error}",)
        raise


def emit_warning(message: str, category: type[Warning] = FitWarning) -> None:
    """Issue a warning that is attributed to the first stack frame outside the package."""
    package_prefix = f"{Path(__file__).parent}{os.sep}"
    frame, stack_level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(package_prefix):
        frame, stack_level = frame.f_back, stack_level + 1
    warnings.warn(message, category, stacklevel=stack_level)

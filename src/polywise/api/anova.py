"""The analysis of variance of one model, or of several nested ones."""

from polywise.api.model import Model, get_fit_result
from polywise.results.anova import compare_nested_fits, compute_anova
from polywise.table import Table


def anova(model: Model, *others: Model) -> Table:
    """Test each of several nested models of the same rows against the one before it.

    The error variance, and any robust covariance, is that of the largest model. One model alone gives `model.anova()`.

    Returns:
        A table with a row for each model: `model` (its position from 1), `df_residual`, `rss`, and from the second
        row on `df`, `sum_sq`, `f` and `p`.

    Raises:
        InputError: if the models have other rows, are not nested, or admit no tests.

    >>> from polywise import fit
    >>> x, y = [1, 2, 3, 4, 5], [1.1, 3.9, 9.1, 15.9, 25.1]
    >>> bool(anova(fit(x, y, 1), fit(x, y, 2))["p"][1] < 0.01)
    True
    """
    results = [get_fit_result(each, "anova") for each in (model, *others)]
    return compare_nested_fits(results) if others else compute_anova(results[0])

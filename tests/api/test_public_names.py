"""The public interface changes only on purpose."""

import inspect

import polywise as pw
from polywise.estimation.options import FitKeywords, FitOptions

MODEL_NAMES = """
adj_r2 aic aliased bic coef conf_int cov degree df_residual dropped f_pvalue f_test fvalue lasso n origins params
pvalues r2 r2_uncentered residual_sd ridge rmse selection skipped stderr terms tvalues
anova coef_table derivative equation evaluate interval optimum predict save solve summary test
"""


def test_a_model_has_only_its_documented_names():
    model = pw.fit([1, 2, 3], [2, 4, 7], degree=1)
    assert {name for name in dir(model) if not name.startswith("_")} == set(MODEL_NAMES.split())
    assert [name for name in MODEL_NAMES.split() if not inspect.getdoc(getattr(pw.Model, name))] == []


def test_every_option_is_a_documented_argument_of_fit():
    parameters = inspect.signature(pw.fit).parameters
    assert set(FitOptions._fields) == {"degree", *FitKeywords.__annotations__}
    assert set(FitOptions._fields) <= parameters.keys()
    assert [name for name in parameters if f"{name}:" not in pw.fit.__doc__] == []

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from polywise.array_types import make_read_only
from polywise.design.evaluation import evaluate_derivative, evaluate_expression, invert_expression
from polywise.design.expression import ColumnReference
from polywise.design.parser import parse_expression
from polywise.errors import InputError

RESULT = ColumnReference("r")
INVERTIBLE = {
    "x": lambda x: x,
    "log(x)": mpmath.log,
    "log10(x + 1)": lambda x: mpmath.log10(x + 1),
    "log2(3*x)": lambda x: mpmath.log(3 * x, 2),
    "log1p(x)": mpmath.log1p,
    "sqrt(5 - x)": lambda x: mpmath.sqrt(5 - x),
    "exp(-x/4)": lambda x: mpmath.exp(-x / 4),
    "1/x": lambda x: 1 / x,
    "x^-1": lambda x: 1 / x,
    "x^2": lambda x: x**2,
    "(x - 5)^2": lambda x: (x - 5) ** 2,
    "(x - 5)^-4": lambda x: (x - 5) ** -4,
    "(x - 2)^3": lambda x: (x - 2) ** 3,
    "x^-0.5": lambda x: x**-0.5,
    "2 + 3^x*pi": lambda x: 2 + 3**x * mpmath.pi,
}
NOT_INVERTIBLE = {
    "sin(2*x)": lambda x: mpmath.sin(2 * x),
    "log(2 + cos(x))": lambda x: mpmath.log(2 + mpmath.cos(x)),
    "x^x": lambda x: x**x,
    "x*log(x)/(1 + x)": lambda x: x * mpmath.log(x) / (1 + x),
    "0*x": lambda x: 0 * x,
    "x^0": lambda x: x**0,
    "1^x": lambda x: 1**x,
    "2": lambda x: 2,
}
POINTS = make_read_only(np.random.default_rng(1).uniform(0.2, 4, 20))


def parse_text(text):
    return parse_expression(text, ["x", "z"])


@pytest.mark.parametrize(("text", "function"), (INVERTIBLE | NOT_INVERTIBLE).items())
def test_values_and_derivatives_equal_mpmath(text, function):
    with mpmath.workdps(40):
        values, slopes = np.array([[mpmath.diff(function, mpmath.mpf(x), n) for x in POINTS] for n in (0, 1)], float)
    expression, inputs = parse_text(text), {"x": POINTS}
    actual = [evaluate_expression(expression, inputs, 0), evaluate_derivative(expression, "x", inputs)]
    assert [(array.shape, array.dtype) for array in actual] == [(values.shape, values.dtype)] * 2
    assert_allclose(actual, [values, slopes], rtol=1e-13)


@pytest.mark.parametrize(("text", "function"), INVERTIBLE.items())
def test_inverse_restores_the_column(text, function):
    values = np.array([function(mpmath.mpf(x)) for x in POINTS], float)
    inverse = invert_expression(parse_text(text), RESULT, POINTS[0])
    assert_allclose(evaluate_expression(inverse, {"r": values}), POINTS, rtol=1e-13)


@pytest.mark.parametrize("text", [*NOT_INVERTIBLE, "x/z", "(-2)^x", "x + log(0)"])
def test_no_inverse(text):
    assert invert_expression(parse_text(text), RESULT, 1.0) is None


@pytest.mark.parametrize(
    ("text", "value", "message"),
    [
        ("log(x)", 0, "log requires an argument > 0, got 0"),
        ("exp(log(x))", 0, "log requires"),
        ("log1p(x)", -1, "> -1"),
        ("sqrt(x - 1)^0", -2, ">= 0, got -3"),
        ("1/(1/x)", 0, "division by zero"),
        ("x^-2", 0, "negative power"),
        ("x^0.5", -4, "negative base -4"),
        ("1/exp(x)", 1000, r"exp\(x\) overflows"),
        ("sin(x)", np.inf, "not finite"),
    ],
)
def test_domain_errors(text, value, message):
    columns = {"x": np.array([np.nan, 2, value, value])}
    assert_array_equal(np.isnan(evaluate_expression(parse_text(text), columns)), [True, False, True, True])
    assert_array_equal(np.isnan(evaluate_derivative(parse_text(text), "x", columns)), [True, False, True, True])
    with pytest.raises(InputError, match=rf"in row 103 \('x' = {value}\): .*{message}") as error:
        evaluate_expression(parse_text(text), columns, first_row=100)
    assert text in str(error.value)


def test_integer_scalar_and_empty_inputs():
    assert evaluate_expression(parse_text("x*x"), {"x": np.array([2**40])}) == 2.0**80
    assert evaluate_expression(parse_text("1/x"), {"x": np.array(4)}, 0) == 0.25
    assert evaluate_expression(parse_text("log(x)"), {"x": np.empty(0)}, 0).shape == (0,)


def test_partial_derivatives():
    columns = {"x": np.array([0.0, 3.0]), "z": np.array([2.0, 2.0])}
    assert_array_equal(evaluate_derivative(parse_text("sqrt(x) + x*z"), "z", columns), [0, 3])
    assert_allclose(evaluate_derivative(parse_text("x^z"), "z", columns), [0, 9 * np.log(3)], rtol=1e-15)

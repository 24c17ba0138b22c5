import contextlib
import math
import pickle
import random

import pytest

from polywise.design.expression import (
    BinaryOperation,
    Call,
    ColumnReference,
    Constant,
    Negation,
    format_expression,
    format_factor,
    list_columns,
    quote_term_name,
    rename_columns,
)
from polywise.design.formula import parse_formula
from polywise.design.parser import MAX_TERM_DEGREE, parse_canonical_expression, parse_expression, parse_term
from polywise.design.transforms import TRANSFORMS
from polywise.errors import InputError
from polywise.numerics.basis.term_set import MAX_DEGREE

NAMES = ["a", "b", "x", "g", "air temp", "weight (kg)", "km/h", "a*b", "q`r", "2020", "2", "log", "größe"]
A, B, X = map(ColumnReference, "abx")


def create_random_expression(rng, names, depth):
    if depth == 0 or rng.random() < 0.15:
        constant = Constant(rng.choice([0.0, 1.0, 2.0, 0.1, 1e-7, 1e22, math.pi, rng.random()]))
        return ColumnReference(rng.choice(names)) if rng.random() < 0.7 else constant
    left, right = (create_random_expression(rng, names, depth - 1) for _ in range(2))
    operations = [BinaryOperation(operator, left, right) for operator in "+-*/^"]
    return rng.choice([Call(rng.choice(list(TRANSFORMS)), left), Negation(left), *operations])


def test_precedence_and_associativity():
    assert parse_expression("-a^b", NAMES) == Negation(BinaryOperation("^", A, B))
    assert parse_expression("a^b**x", NAMES) == BinaryOperation("^", A, BinaryOperation("^", B, X))
    assert parse_expression("a-b-x", NAMES) == BinaryOperation("-", BinaryOperation("-", A, B), X)
    assert parse_expression("a+b/x", NAMES) == BinaryOperation("+", A, BinaryOperation("/", B, X))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sin( 2 * pi * x )", "sin(2*pi*x)"),
        ("((x-3))/2.0", "(x - 3)/2"),
        ("x**(-.5)", "x^-0.5"),
        ("1e-3*X", "0.001*x"),
        ("log(AIR  temp)", "log(air temp)"),
        ("1/weight (kg)^2", "1/`weight (kg)`^2"),
        ("log(km/h)", "log(`km/h`)"),
        ("a*b", "`a*b`"),
        ("a * b", "a*b"),
        ("log(log)", "log(log)"),
        ("log(2020)", "log(`2020`)"),
        ("sqrt(`q``r`) + c2", "sqrt(`q``r`) + b"),
    ],
)
def test_canonical_text(text, expected):
    assert format_expression(parse_expression(text, NAMES)) == expected


def test_existing_column_has_priority():
    assert list_columns(parse_expression("2*pi + log(x)", ["x", "pi", "log(x)"])) == ["pi", "log(x)"]
    assert list_columns(parse_expression("2*pi*x", ["x", "PI"])) == ["x"]
    for name in ["sin(2*pi*x)", "x^0.5", "a:", "`x", "x[0]", "x ~ z"]:
        assert parse_term(name, ["x", name]) == (ColumnReference(name),)


def test_rename_columns():
    expression = rename_columns(parse_expression("-log(a)/b + a", NAMES), {"a": "b", "b": "km/h"})
    assert format_expression(expression) == "-log(b)/`km/h` + b"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" 1 ", []),
        ("a^0", []),
        ("a^2*log(b)", ["a", "a", "log(b)"]),
        ("a*b", ["a", "b"]),
        ("a : b ** 2", ["a", "b", "b"]),
        ("`a*b`^2", ["`a*b`", "`a*b`"]),
        ("air temp^2*km/h", ["air temp", "air temp", "`km/h`"]),
        ("2^2*2020", ["`2`", "`2`", "`2020`"]),
        ("I(a*x^2)", ["a", "x", "x"]),
        ("(x - 3)^2*(1/a)", ["x - 3", "x - 3", "1/a"]),
        *((text, [text]) for text in ["1/x", "x^0.5", "x^-1", "a/b", "3*a"]),
        ("g[good]", ["g"]),
        ("x^2*g[(0, 5]]*a[u*v]", ["x", "x", "g", "a"]),
        ("2020[`]", ["`2020`"]),
    ],
)
def test_term_factors(text, expected):
    assert list(map(format_expression, parse_term(text, NAMES))) == expected


@pytest.mark.parametrize(
    ("text", "message", "position"),
    [
        ("log(air tmp)", "Did you mean 'air temp'", 4),
        ("wieght (kg)", r"Did you mean 'weight \(kg\)'", 0),
        ("a*tan(x)", "no function 'tan'", 2),
        ("log(x", "expected an operator or", 5),
        ("a + * b", "expected a column name", 4),
        ("a*`b", "not closed", 2),
        ("log(x, 3)", "takes 1 argument", 7),
        ("x^201", "limit of 200", 2),
        ("x^200*a", "limit of 200", 6),
        ("x/1e999", "overflows", 2),
        ("3*4", "constant", 0),
        ("g[a", "level", 1),
    ],
)
def test_error_position(text, message, position):
    with pytest.raises(InputError, match=message) as error:
        parse_term(text, NAMES)
    assert str(error.value).splitlines()[-2:] == [f"  {text}", f"  {' ' * position}^"]


def test_degree_limit_equals_that_of_the_kernel():
    assert MAX_TERM_DEGREE == MAX_DEGREE
    assert parse_term("*".join("x" * MAX_DEGREE), NAMES) == (X,) * MAX_DEGREE


def test_expression_round_trip():
    rng = random.Random(1)
    names = [*NAMES, "pi", "log(x)", "", " x", ".", "1e", "a - b", "-1", "x\ny"]
    for _ in range(1000):
        expression = create_random_expression(rng, names, 4)
        assert parse_canonical_expression(format_expression(expression), names) == expression
        assert {pickle.loads(pickle.dumps(expression))} == {expression}
        expression = create_random_expression(rng, ["a", "air temp", "km/h"], 4)
        assert parse_expression(format_expression(expression), ["a", "air temp", "km/h"]) == expression


def test_term_name_round_trip():
    rng = random.Random(2)
    for _ in range(3000):
        names = ["".join(rng.choices("ab12 *^:`é()-/[].~", k=rng.randint(1, 4))) for _ in range(3)]
        first, second = map(ColumnReference, names[:2])
        assert parse_term(quote_term_name(first.name), names) == (first,)
        text = f"{quote_term_name(first.name)}^2*{quote_term_name(second.name)}"
        assert parse_term(text, names) == (first, first, second), names
    reciprocal = parse_expression("1/x", NAMES)
    assert parse_term(f"a*{format_factor(reciprocal)}^2", NAMES) == (A, reciprocal, reciprocal)


def test_random_text_gives_a_result_or_an_input_error():
    rng = random.Random(3)
    fragments = [*"+-*/^:~,()[]`. 012abx\n\0²（٣\ud800", "log(", "I(", "poly(", "C(", "pi", "1e999", "1e300", *NAMES]
    result_count = 0
    for _ in range(6000):
        text = "".join(rng.choices(fragments, k=rng.randint(0, 7)))
        for parse in (parse_expression, parse_term, lambda t, names: parse_formula(f"g ~ {t}", names, lambda _: ["a"])):
            with contextlib.suppress(InputError):
                hash(parse(text, NAMES))
                result_count += 1
    assert result_count > 500


@pytest.mark.parametrize("fragment", ["(", "-", "log(", "x^", "x+", "x*", "x/"])
@pytest.mark.parametrize("count", [300, 20_000, 200_000])
def test_long_or_deep_text_is_refused(fragment, count):
    text = fragment * count + "x" + ")" * (count * fragment.count("("))
    for parse in (parse_expression, parse_term):
        with pytest.raises(InputError, match="limit") as error:
            parse(text, NAMES)
        assert len(str(error.value)) < 400

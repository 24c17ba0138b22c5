import random

import patsy
import pytest

from polywise.design.expression import format_expression, format_factor
from polywise.design.formula import is_formula, parse_formula
from polywise.errors import InputError

NAMES = ["y", "a", "b", "c"]
MANY_NAMES = ["y", *(f"x{index}" for index in range(5000))]


def parse_text(text, names=NAMES):
    return parse_formula(text, names, lambda responses: [name for name in names if name not in responses])


def format_terms(formula):
    return " ".join(["1"] * formula.intercept + ["*".join(map(format_factor, term)) for term in formula.terms])


def create_random_terms(rng, depth):
    if depth == 0:
        return rng.choice(["a", "b", "c", "log(a)", "sqrt(b)"])
    left, right = (create_random_terms(rng, rng.randrange(depth)) for _ in range(2))
    text = f"{left} {rng.choice('++-:*/')} {right}"
    return rng.choice([text, f"({text})", f"(({left} + {right})**{rng.randint(1, 3)})"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a*b + c", "1 a b c a*b"),
        ("a:b + b:a + I(b*a) + a:a", "1 b*a a"),
        (". - b", "1 a c"),
        (".^2 - a:c", "1 a b c a*b b*c"),
        ("(a + b)^999999999", "1 a b a*b"),
        ("(a + b)/c", "1 a b a*b*c"),
        *((text, "a") for text in ["0 + a", "a - 1", "-1 + a", "a + -1", "(a - 1)"]),
        *((text, "1 a") for text in ["0 + a + 1", "a - 0"]),
        ("1", "1"),
        ("a + a^2 + I(a**2)", "1 a a*a"),
        ("a:I(a^2)", "1 a*a*a"),
        ("log(a)^2 + b^0.5 + 1/c + I(a + b)", "1 log(a)*log(a) (b^0.5) (1/c) (a + b)"),
        ("(poly(a, 2) + b)^2", "1 a a*a b a*b a*a*b"),
        ("a:poly(a, 2)", "1 a*a a*a*a"),
        ("poly(log(a), degree = 2, raw = TRUE)", "1 log(a) log(a)*log(a)"),
    ],
)
def test_terms(text, expected):
    assert format_terms(parse_text(f"y ~ {text}")) == expected


def test_responses_and_categorical_columns():
    formula = parse_text("cbind(log(y), a/1000) ~ . + C(B):c")
    assert list(map(format_expression, formula.responses)) == ["log(y)", "a/1000"]
    assert (format_terms(formula), formula.categorical) == ("1 b c b*c", ("b",))


def test_unusual_names():
    formula = parse_text("mass (g) ~ 0 + km/h + 2020 + `0`", ["mass (g)", "km/h", "2020", "0"])
    assert format_terms(formula) == "`km/h` `2020` `0`"


def test_is_formula():
    assert is_formula("`a~b` ~ x")
    assert not is_formula("log(`a~b`)")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("~ a", "expected a column"),
        ("y ~", "expected a column"),
        ("y ~ a ~ b", "exactly one"),
        ("1 ~ a", "constant"),
        ("cbind(y, y) ~ a", "duplicate"),
        ("y ~ 2*a", r"inside I\(\)"),
        ("y ~ (a - 1)^2", r"inside I\(\)"),
        ("y ~ (a + b)^0.5", "integer >= 1"),
        ("y ~ poly(a)", "poly takes"),
        ("y ~ poly(a, 201)", "limit"),
        ("y ~ C(log(a))", "column name"),
        ("y ~ log(a:b)", "not an arithmetic operator"),
        ("y ~ poly(a, 60):poly(b, 60):poly(c, 60)", "5,000 terms"),
    ],
)
def test_errors(text, message):
    with pytest.raises(InputError, match=message):
        parse_text(text)


@pytest.mark.parametrize(
    "text",
    [".^2", ".:.", "*".join(MANY_NAMES[1:60]), ":".join(MANY_NAMES[1:]), "+".join("." * 9000), ". + log(x0)"],
    ids=lambda text: text[:12],
)
def test_large_expansion_is_refused(text):
    with pytest.raises(InputError, match="limit"):
        parse_text(f"y ~ {text}", MANY_NAMES)


def test_large_formulas_within_the_limit():
    assert len(parse_text("y ~ " + " + ".join(MANY_NAMES[1:]).upper(), MANY_NAMES).terms) == 5000
    assert len(parse_text("y ~ .^12", MANY_NAMES[:13]).terms) == 2**12 - 1


def test_random_formulas_equal_patsy():
    rng = random.Random(4)
    for _ in range(500):
        text = f"y ~ {create_random_terms(rng, 4)}{rng.choice(['', ' - 1', ' + 0', ' + 1'])}"
        terms = patsy.ModelDesc.from_formula(text).rhs_termlist
        expected = sorted(sorted(factor.name() for factor in term.factors) for term in terms)
        formula = parse_text(text)
        actual = [[]] * formula.intercept + sorted(sorted(map(format_expression, term)) for term in formula.terms)
        assert actual == expected, text

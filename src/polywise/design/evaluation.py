"""The values, the derivatives and the inverse of an expression."""

import math
from collections.abc import Mapping

import numpy as np

from polywise.array_types import Array, FloatArray
from polywise.design.expression import (
    BinaryOperation,
    Call,
    ColumnReference,
    Constant,
    Expression,
    Negation,
    format_expression,
    iterate_columns,
    list_columns,
    list_operands,
)
from polywise.design.transforms import FUNCTIONS, POSITIVE_PART
from polywise.errors import InputError
from polywise.formatting import escape_control_characters

_OPERATORS: dict[str, np.ufunc] = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power}


@np.errstate(all="ignore")
def evaluate_expression(
    expression: Expression, columns: Mapping[str, Array], first_row: int | None = None
) -> FloatArray:
    """A new array of values, NaN where an input is NaN.

    A domain error or an overflow gives NaN too, unless `first_row`, the count of preceding rows, is given:
    then it is an InputError.
    """
    inputs = _convert_inputs(expression, columns)
    values = _compute_values(expression, inputs)
    if first_row is not None and (is_invalid := np.isnan(values)).any():
        for column in inputs.values():
            is_invalid &= ~np.isnan(column)
        if is_invalid.any():
            index = int(is_invalid.argmax())
            row = {name: np.asarray(np.broadcast_to(inputs[name], values.shape).flat[index]) for name in inputs}
            raise InputError(escape_control_characters(_describe_invalid_row(expression, row, first_row + index + 1)))
    if not inputs:
        return np.full(np.shape(next(iter(columns.values()), 0)), values)
    return values.copy() if isinstance(expression, ColumnReference) else values


@np.errstate(all="ignore")
def evaluate_derivative(expression: Expression, name: str, columns: Mapping[str, Array]) -> FloatArray:
    """The partial derivative with respect to the column `name`. It is NaN where the expression is."""
    derivative = _compute_derivative(expression, name, _convert_inputs(expression, columns))
    return np.where(np.isnan(evaluate_expression(expression, columns)), np.nan, derivative)


@np.errstate(all="ignore")
def invert_expression(expression: Expression, result: Expression, sample: float) -> Expression | None:
    """The column in terms of `result`, the value of `expression`. None unless the expression is invertible.

    `sample` is a value of the column. It selects the branch of an even power.
    """
    names = list(iterate_columns(expression))
    if len(names) != 1:
        return None
    inputs = {names[0]: np.asarray(sample, np.float64)}
    inverse: Expression | None = result
    while inverse is not None and not isinstance(expression, ColumnReference):
        if isinstance(expression, BinaryOperation):
            inverse = _invert_operation(expression, inverse, inputs)
        elif isinstance(expression, Call):
            invert_call = FUNCTIONS[expression.function].inverse
            inverse = invert_call(inverse) if invert_call else None
        else:
            inverse = Negation(inverse)
        expression = next(filter(list_columns, list_operands(expression)))
    return inverse


def _convert_inputs(expression: Expression, columns: Mapping[str, Array]) -> dict[str, FloatArray]:
    return {name: np.asarray(columns[name], np.float64) for name in list_columns(expression)}


def _compute_values(expression: Expression, inputs: Mapping[str, FloatArray]) -> FloatArray:
    match expression:
        case Constant(value):
            return np.array(value, np.float64)
        case ColumnReference(name):
            return inputs[name]
        case Call(function):
            ufunc = FUNCTIONS[function].forward
        case Negation():
            ufunc = np.negative
        case BinaryOperation(operator):
            ufunc = _OPERATORS[operator]
    operands = list_operands(expression)
    arrays = [_compute_values(operand, inputs) for operand in operands]
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    temporaries = (
        array
        for array, operand in zip(arrays, operands, strict=True)
        if array.shape == shape and not isinstance(operand, ColumnReference)
    )
    # IEEE 754 defines NaN^0 and 1^NaN as 1, which would hide a missing value.
    is_missing = np.isnan(arrays[0]) | np.isnan(arrays[1]) if ufunc is np.power else np.zeros(shape, bool)
    values: FloatArray = ufunc(*arrays, out=next(temporaries, np.empty(shape)))
    # An infinity must not become finite again, as in exp(log(0)).
    np.copyto(values, np.nan, where=np.isinf(values) | is_missing)
    return values


def _describe_invalid_row(expression: Expression, row: Mapping[str, FloatArray], row_number: int) -> str:
    values = ", ".join(f"{name!r} = {float(value):.15g}" for name, value in row.items())
    return (
        f"Cannot compute {format_expression(expression)} in row {row_number:,}{f' ({values})' if row else ''}: "
        f"{_describe_domain_error(expression, row)}. Correct or drop the row, or change the expression."
    )


def _describe_domain_error(expression: Expression, row: Mapping[str, FloatArray]) -> str:
    """The cause in the innermost operation that is not finite."""
    arguments = []
    for operand in list_operands(expression):
        arguments.append(_compute_values(operand, row))
        if not np.isfinite(arguments[-1]):
            return _describe_domain_error(operand, row)
    match expression:
        case ColumnReference(name):
            return f"{name!r} is not finite"
        case Call(function) if not FUNCTIONS[function].is_in_domain(arguments[0]):
            return f"{function} requires {FUNCTIONS[function].domain_description}, got {float(arguments[0]):.15g}"
        case BinaryOperation("/") if arguments[1] == 0:
            return "division by zero"
        case BinaryOperation("^") if arguments[0] == 0:
            return "0 has no negative power"
        case BinaryOperation("^") if arguments[0] < 0 and arguments[1] % 1:
            return f"the negative base {float(arguments[0]):.15g} has no fractional power"
    return f"{format_expression(expression)} overflows float64"


def _compute_derivative(expression: Expression, name: str, inputs: Mapping[str, FloatArray]) -> FloatArray:
    """The chain rule, summed over the operands that depend on the column."""
    derivative = np.array(float(expression == ColumnReference(name)))
    for index, operand in enumerate(list_operands(expression)):
        if name in iterate_columns(operand):
            partial = _compute_partial_derivative(expression, index, inputs)
            inner = _compute_derivative(operand, name, inputs)
            derivative = derivative + np.where(inner == 0, 0, partial * inner)  # `partial` may be infinite
    return derivative


def _compute_partial_derivative(
    expression: Expression, operand_index: int, inputs: Mapping[str, FloatArray]
) -> FloatArray | float:
    """The derivative of the outermost operation with respect to one of its operands."""
    if isinstance(expression, Call):
        return FUNCTIONS[expression.function].derivative(_compute_values(expression.argument, inputs))
    if not isinstance(expression, BinaryOperation):
        return -1.0
    if expression.operator in "+-":
        return -1.0 if expression.operator == "-" and operand_index else 1.0
    if expression.operator == "*":
        return _compute_values(expression.left if operand_index else expression.right, inputs)
    left, right = _compute_values(expression.left, inputs), _compute_values(expression.right, inputs)
    if expression.operator == "/":
        return -(left / right) / right if operand_index else 1 / right
    if operand_index:
        return np.where((left == 0) & (right > 0), 0, left**right * np.log(left))
    return np.where(right == 0, 0, right * left ** (right - 1))


def _invert_operation(
    operation: BinaryOperation, result: Expression, inputs: Mapping[str, FloatArray]
) -> Expression | None:
    """The operand that contains the column, in terms of `result` and the constant operand."""
    operator, is_column_left = operation.operator, bool(list_columns(operation.left))
    constant = operation.right if is_column_left else operation.left
    value = float(_compute_values(constant, inputs))
    if math.isnan(value) or (value == 0 and operator in "*/^"):
        return None
    if operator == "^" and is_column_left:
        return _invert_power(result, value, is_base_negative=bool(_compute_values(operation.left, inputs) < 0))
    if operator == "^":
        return BinaryOperation("/", Call("log", result), Call("log", constant)) if 0 < value != 1 else None
    if operator in "-/" and not is_column_left:
        return BinaryOperation(operator, constant, result)
    return BinaryOperation({"+": "-", "-": "+", "*": "/", "/": "*"}[operator], result, constant)


def _invert_power(result: Expression, exponent: float, is_base_negative: bool) -> Expression:
    if abs(exponent) == 1:
        return result if exponent == 1 else BinaryOperation("/", Constant(1.0), result)
    if exponent % 2 == 1:
        # An odd root keeps the sign, but a negative base has no fractional power: r * |r|^(1/p - 1).
        return BinaryOperation("*", result, _create_power(_create_power(result, 2.0), (1 / exponent - 1) / 2))
    result = Call(POSITIVE_PART, result)  # any other power is never negative
    root = Call("sqrt", result) if exponent == 2 else _create_power(result, 1 / exponent)
    return Negation(root) if is_base_negative and exponent % 2 == 0 else root


def _create_power(base: Expression, exponent: float) -> Expression:
    return BinaryOperation("^", base, Constant(exponent) if exponent >= 0 else Negation(Constant(-exponent)))

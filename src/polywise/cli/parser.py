"""The commands and their flags. Nothing heavy is imported, so `--help` is immediate."""

import os
import re
from argparse import Action, ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from polywise import __version__


class _StoreOnce(Action):
    """argparse would silently keep the last of two values."""

    def __call__(self, parser: ArgumentParser, namespace: Namespace, value: Any, flag: str | None = None) -> None:
        if vars(namespace).setdefault(f"_first_{self.dest}", value) != value:
            parser.error(f"{flag} is given twice, with different values")
        setattr(namespace, self.dest, value)


class _Parser(ArgumentParser):
    def __init__(self, **keywords: Any) -> None:
        super().__init__(**keywords)
        self.register("action", None, _StoreOnce)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"polywise: error: {message}. See '{self.prog} --help'.\n")


def parse_arguments(arguments: Sequence[str]) -> Namespace:
    # argparse would take a value such as -1e-3 or -1,2 for a flag.
    joined: list[str] = []
    for argument in arguments:
        if re.match(r"-[\d.]", argument) and joined and re.fullmatch(r"--[\w-]+", joined[-1]):
            argument = f"{joined.pop()}={argument}"
        joined.append(argument)
    parser = build_parser()
    options, extra = parser.parse_known_args(joined)
    if options.command == "solve" and not any(argument.startswith("--") for argument in extra):
        options.files += extra  # argparse misses an optional positional argument that follows a flag
    elif extra:
        parser.error(f"unrecognized arguments: {' '.join(extra)}")
    return options


def build_parser() -> ArgumentParser:
    parser = _Parser(prog="polywise", description="Polynomial and multiple linear regression.")
    parser.add_argument("--version", action="version", version=f"polywise {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_command(name: str, purpose: str, opens_model: bool = True) -> ArgumentParser:
        added = commands.add_parser(name, help=purpose, description=f"{purpose.capitalize()}.")
        if opens_model:
            added.add_argument("model", help="a file written by fit --save")
        return added

    fit = add_command("fit", "fit a curve or a surface to a table", opens_model=False)
    model = _add_fit_flags(fit)
    model.add_argument("--degree", type=_parse_degree, default="auto", help="auto (default), N, or COL=N,COL=N")
    model.add_argument("--terms", action="extend", type=_split_list, help="exactly these terms, as in 'a,b,a*b'")
    model.add_argument("--ridge", type=_parse_penalty, metavar="ALPHA", help="a ridge penalty, or auto")
    model.add_argument("--lasso", type=_parse_penalty, metavar="ALPHA", help="a lasso penalty, or auto")
    model.add_argument("--select", action=BooleanOptionalAction, help="keep only the terms that improve the fit")
    model.add_argument("--transforms", action=BooleanOptionalAction, default=True, help="try logs and roots of columns")
    model.add_argument("--formula", help="the response and the terms, as in 'log(y) ~ a * g'")
    model.add_argument("--extrapolate", choices=["linear", "polynomial"], help="the model outside the fitted range")
    model.add_argument("--by", action="append", metavar="COL", help="fit each group apart; may be repeated")
    _add_method_flags(fit)
    fit.add_argument("--save", type=_parse_output_path, metavar="FILE", help="write the model as JSON")
    fit.add_argument("--report", type=_parse_output_path, metavar="FILE", help="write a self-contained HTML report")
    fit.add_argument("--findings", action=BooleanOptionalAction, default=True, help="check the residuals")
    fit.add_argument("--anova", action="store_true", help="print the ANOVA table, as for a designed experiment")
    fit.add_argument("--calibration", action="store_true", help="print recoveries, RSD and limits of detection")

    degrees = add_command("degrees", "compare the fits of every degree", opens_model=False)
    _add_fit_flags(degrees).add_argument("--cv", metavar="N|COL", help="folds or their labels; default: leave-one-out")

    predict = add_command("predict", "add a saved model's predictions to a table")
    predict.add_argument("--interval", choices=["prediction", "confidence"], help="add this interval's ends")
    predict.add_argument(
        "--output", type=_parse_output, metavar="FILE", help="delimited text; default: standard output"
    )
    predict.add_argument("--x", action="append", metavar="COL", help="the columns, if named otherwise than in the fit")
    predict.add_argument("--unseen", choices=["error", "nan", "mean"], default="error", help="for an unseen level")
    _add_interval_flags(predict, "COL")
    _add_file_flags(predict)

    solve = add_command("solve", "find the x that gives a value of y")
    solve.add_argument("--y", required=True, metavar="VALUE|COL", help="the observed value, or its column in FILE")
    solve.add_argument("--extrapolate", action="store_true", help="follow the curve past the fitted range")
    solve.add_argument("--output", type=_parse_output, metavar="FILE", help="with FILE; default: standard output")
    solve.add_argument("--readings", type=int, default=1, metavar="N", help="how many readings VALUE is the mean of")
    _add_interval_flags(solve, "VALUE|COL")
    _add_file_flags(solve, "*")

    optimum = add_command("optimum", "find the best point that the data support")
    optimum.add_argument("--goal", choices=["max", "min"], default="max", help="default: max")
    optimum.add_argument("--level", type=float, default=0.95, help="the interval's coverage; default: 0.95")
    for command in (solve, optimum):
        command.add_argument("--at", action="append", type=_parse_assignment, metavar="COL=VALUE", help="fix a column")
        command.add_argument("--json", action="store_true", help="print JSON")

    export = add_command("export", "write a saved model's equation")
    export.add_argument("--to", choices=["text", "latex", "python", "c", "sql", "excel"], default="text")
    export.add_argument("--dtype", choices=["float64", "float32"], default="float64", help="the precision of C")
    for command in (solve, optimum, export):
        command.add_argument("--group", action="append", metavar="KEY", help="which group of a fit --by")
    for command in (predict, solve, optimum, export):
        command.add_argument("--response", metavar="NAME", help="which response of a fit with several --y")
    return parser


def _add_fit_flags(parser: ArgumentParser) -> Any:
    """The flags that `fit` and `degrees` share. Returns the group of those that describe the model."""
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--plot", type=_parse_output_path, metavar="FILE", help="draw the result as PNG, SVG or PDF")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="read the files on this Dask cluster")
    columns = parser.add_argument_group("columns, by name, as c1, c2, ..., or as expressions such as log(x)")
    columns.add_argument("--y", action="append", metavar="COL", help="may be repeated; default: the second of two")
    columns.add_argument("--x", action="append", metavar="COL", help="may be repeated; default: all the others")
    columns.add_argument("--exclude", action="append", metavar="COL", help="a column to omit from the default x")
    columns.add_argument("--drop-rows", action="extend", type=_parse_row_numbers, metavar="N,N", help="rows to omit")
    columns.add_argument("--reference", action="append", type=_parse_assignment, metavar="COL=LEVEL", help="a baseline")
    columns.add_argument("--categorical", action="append", metavar="COL", help="a column whose numbers are labels")
    columns.add_argument("--weights", metavar="COL", help="relative precisions, 1/variance; or auto")
    columns.add_argument("--sigma", metavar="COL", help="known standard deviations of y")
    columns.add_argument("--counts", metavar="COL", help="how often each row occurred")
    model = parser.add_argument_group("the model")
    model.add_argument("--max-degree", type=int, metavar="N", help="the highest degree to try")
    model.add_argument("--interactions", action=BooleanOptionalAction, default=True, help="products of columns")
    model.add_argument("--intercept", action=BooleanOptionalAction, default=True, help="a constant term")
    model.add_argument("--through", action="append", type=_parse_point, metavar="X,Y", help="a point to pass through")
    _add_file_flags(parser)
    return model


def _add_method_flags(parser: ArgumentParser) -> None:
    loss = parser.add_argument_group("losses and constraints")
    loss.add_argument("--loss", choices=["squared", "huber", "bisquare", "minimax"], default="squared")
    loss.add_argument("--quantile", type=float, metavar="Q", help="fit this quantile of y, such as 0.9")
    loss.add_argument("--shape", action="extend", type=_split_list, help="increasing, decreasing, convex or concave")
    loss.add_argument(
        "--bounds", action="append", type=_parse_bound, metavar="TERM=LOW,HIGH", help="either may be empty"
    )
    loss.add_argument("--max-error", type=float, metavar="E", help="take the lowest degree that errs by at most E")
    errors = parser.add_argument_group("standard errors")
    errors.add_argument("--cov-type", choices=["classical", "HC0", "HC1", "HC2", "HC3", "HAC"])
    errors.add_argument("--lags", type=int, metavar="N", help="the longest lag of --cov-type HAC")
    errors.add_argument("--cluster", metavar="COL", help="errors may be correlated among rows with one label")


def _add_interval_flags(parser: ArgumentParser, metavar: str) -> None:
    parser.add_argument("--level", type=float, default=0.95, help="the interval's coverage; default: 0.95")
    for flag in ("--weights", "--sigma"):
        parser.add_argument(flag, metavar=metavar, help=f"of a new observation, after a fit with {flag}")


def _add_file_flags(parser: ArgumentParser, file_count: str = "+") -> None:
    parser.add_argument(
        "files", nargs=file_count, metavar="FILE", help="text, Excel or Parquet; a glob; - for standard input"
    )
    files = parser.add_argument_group("reading files; each is found from the contents unless given")
    files.add_argument("--sheet", help="a workbook's sheet, by name or from 1")
    files.add_argument("--missing", action="append", default=[], metavar="MARK", help="marks a missing value")
    files.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: . or ,")
    files.add_argument("--dayfirst", action="store_true", default=None, help="01/02 is the first of February")
    files.add_argument("--monthfirst", action="store_false", dest="dayfirst", help="01/02 is the second of January")
    files.add_argument("--separator", help="one character, tab or space")
    files.add_argument("--header", action=BooleanOptionalAction, help="whether a row names the columns")
    files.add_argument("--encoding", help="such as cp1250")


def _parse_output_path(text: str) -> str:
    """Checked now, so that a typing error does not cost a long fit."""
    if text in ("", "-") or text.endswith(("/", os.sep)) or os.path.isdir(text):  # noqa: PTH112
        raise ArgumentTypeError(f"{text!r} is not the name of a file")
    if not os.path.isdir(directory := Path(text).parent):  # noqa: PTH112
        raise ArgumentTypeError(f"there is no directory {str(directory)!r}")
    return text


def _parse_output(text: str) -> str | None:
    return None if text == "-" else _parse_output_path(text)


def _split_list(text: str) -> list[str]:
    """Split at the commas that are not between backticks."""
    return [item.strip() for item in re.findall(r"(?:`[^`]*`|[^,])+", text)]


def _parse_point(text: str) -> tuple[str | float, ...]:
    """Each x stays text, for its column may hold dates or labels."""
    *x, y = _split_list(text) or [""]
    with suppress(ValueError):
        if x:
            return *x, float(y)
    raise ArgumentTypeError(f"{text!r} is not a point such as 0,1.5")


def _parse_row_numbers(text: str) -> list[int]:
    try:
        return [int(number) for number in text.strip("[]").split(",")]
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a list of row numbers such as 5,12") from None


def _parse_assignment(text: str) -> tuple[str, str]:
    found = re.fullmatch(r"`([^`]*)`=(.*)|([^=]*)=(.*)", text, re.DOTALL)
    if not found:
        raise ArgumentTypeError(f"{text!r} is not of the form COL=VALUE")
    name, value = (part for part in found.groups() if part is not None)
    return name, value


def _parse_bound(text: str) -> tuple[str, tuple[float | None, float | None]]:
    term, _, limits = text.rpartition("=")
    with suppress(ValueError):
        parts = re.split("[,:]", limits.strip("() ").lower())
        lower, upper = (None if part.strip() in ("", "none") else float(part) for part in parts)
        if term:
            return term, (lower, upper)
    raise ArgumentTypeError(f"{text!r} is not a bound such as x=0,1 or x=0,")


def _parse_degree(text: str) -> int | str | dict[str, int]:
    try:
        if "=" in text:
            return {name: int(cap) for name, cap in map(_parse_assignment, _split_list(text))}
        return "auto" if text.lower() == "auto" else int(text)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not auto, an integer, or caps such as age=4,year=1") from None


def _parse_penalty(text: str) -> float | str:
    try:
        return "auto" if text.lower() == "auto" else float(text)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a number or auto") from None

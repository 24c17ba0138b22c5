"""What each command does: turn flags into a call of the library, and print the result."""

from __future__ import annotations

import io
import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import polywise as pw
from polywise.api.model import get_fit_result
from polywise.cli.cluster import distribute_files
from polywise.cli.files import check_output_paths, create_file
from polywise.cli.fit_output import FitOutput, collect_weight_arguments, describe_fit
from polywise.cli.json_output import print_json
from polywise.data.adapters import open_data
from polywise.data.data_source import DataSource
from polywise.errors import FitWarning, InputError, emit_warning
from polywise.estimation.options import FitKeywords
from polywise.formatting import format_names, get_terminal_width


def run_fit(options: Namespace) -> None:
    if options.by and (options.report or options.scheduler or options.anova or options.calibration):
        raise InputError("--by does not combine with --report, --scheduler, --anova or --calibration. Omit one.")
    if options.formula and (options.x or options.y or "~" not in options.formula):
        raise InputError("--formula takes the response and the terms, as in 'y ~ a * g', and replaces --x and --y.")
    check_output_paths(options.files, options.save, options.plot, options.report)
    with _open_table(options) as data:
        arguments = _collect_fit_arguments(options)
        fitted = pw.fit_groups(by=options.by, data=data, **arguments) if options.by else pw.fit(data=data, **arguments)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FitWarning)  # the fit has emitted them
            output: FitOutput = describe_fit(fitted, data, options)
            _write_figures(fitted, data, options)
        if options.save:  # last, so that a command that fails leaves the old model
            fitted.save(options.save)
    if options.json:
        print_json(output.fields)
    else:
        print(output.text)


def run_degrees(options: Namespace) -> None:
    check_output_paths(options.files, options.plot)
    with _open_table(options) as data:
        cv = int(options.cv) if options.cv and options.cv.isdecimal() else options.cv
        table = pw.compare_degrees(data=data, cv=cv, **_collect_fit_arguments(options))
    if options.plot:
        plot = _import_plot()
        plot.save(plot.degrees(table), options.plot)
    if options.json:
        print_json({"best": table.best, "reason": table.note} | {name: table[name] for name in table.columns})
    else:
        print(table.text(max_width=get_terminal_width()))


def run_predict(options: Namespace) -> None:
    from polywise.cli.row_output import write_predictions

    fitted = _load_response(options) if options.response else pw.load(options.model)
    check_output_paths([options.model, *options.files], options.output)
    write_predictions(fitted, options)


def run_solve(options: Namespace) -> None:
    model = _load_single_model(options)
    if options.files:
        from polywise.cli.row_output import write_roots

        check_output_paths([options.model, *options.files], options.output)
        write_roots(get_fit_result(model), options)
        return
    if options.output:
        raise InputError("--output writes the rows of a FILE. Name one, or omit --output.")
    y, weights, sigma = (_parse_number(options, name) for name in ("y", "weights", "sigma"))
    arguments = {"weights": weights, "sigma": sigma, "extrapolate": options.extrapolate}
    roots = model.solve(y, options.level, options.readings, dict(options.at or ()), **arguments)
    if options.json:
        print_json([{"x": root.x, "lower": root.lower, "upper": root.upper} for root in roots])
    elif roots:
        print(*roots, sep="\n")
    if not roots:
        scope = "on the curve" if options.extrapolate else "in the fitted range"
        print(f"polywise: note: no x {scope} gives {y:g}.", file=sys.stderr)


def run_optimum(options: Namespace) -> None:
    optimum = _load_single_model(options).optimum(options.goal, dict(options.at or ()), options.level)
    if options.json:
        x = dict(optimum.x) if isinstance(optimum.x, tuple) else optimum.x
        print_json({"x": x} | {name: getattr(optimum, name) for name in ("y", "lower", "upper", "on_boundary", "row")})
    else:
        print(optimum)


def run_export(options: Namespace) -> None:
    model = _load_single_model(options)
    equation = model.equation(options.to, options.dtype)
    if isinstance(sys.stdout, io.TextIOWrapper):  # an escaped name would be another name in the exported code
        sys.stdout.reconfigure(encoding="utf-8", errors="strict")
    print(equation.rstrip("\n"))
    if options.to == "excel":  # a formula cannot hold a comment
        names = format_names(get_fit_result(model).schema.names)
        print(f"polywise: note: it reads {names} from row 2, column A onward.", file=sys.stderr)


def _collect_fit_arguments(options: Namespace) -> dict[str, Any]:
    """The dest of a flag is the name of its argument."""
    names = ("x", "y", "degree", *FitKeywords.__annotations__)
    arguments = {name: getattr(options, name) for name in names if name in options} | collect_weight_arguments(options)
    arguments["x"] = getattr(options, "formula", None) or options.x
    arguments["y"] = options.y[0] if options.y and len(options.y) == 1 else options.y
    return arguments | {name: dict(pairs) for name in ("reference", "bounds") if (pairs := arguments.get(name))}


def _parse_number(options: Namespace, name: str) -> Any:
    text = getattr(options, name)
    try:
        return text and float(text)
    except ValueError:
        raise InputError(f"--{name} must be a number, got {text!r}. For a column, also name its FILE.") from None


@contextmanager
def _open_table(options: Namespace) -> Iterator[DataSource]:
    """The files, opened once for all passes."""
    table = open_data(create_file(options))
    if table.backend.head.is_empty() and len(table.backend.list_files()) == 1:
        raise InputError(f"There are no rows of data under the header {format_names(table.names)}.")
    has_roles = options.x or options.y or getattr(options, "formula", None)
    if not has_roles and [name.lower() for name in table.names] == ["y", "x"]:
        emit_warning(f"of two columns the second is the response, here {table.names[1]!r}. To swap them, use --y y.")
    if options.scheduler is None:
        yield table
    else:
        with distribute_files(table, options.scheduler) as distributed:
            yield distributed


def _write_figures(fitted: Any, data: DataSource, options: Namespace) -> None:
    rows: dict[str, Any] = {"data": data} | collect_weight_arguments(options)
    if options.plot:
        plot = _import_plot()
        plot.save(plot.fit(fitted, **rows), options.plot)
    if options.report:
        _import_plot()
        pw.report(fitted, path=options.report, calibration=options.calibration, **rows)


def _import_plot() -> Any:
    """`polywise.plot`, set to draw without a display."""
    os.environ["MPLBACKEND"] = "agg"
    try:
        return pw.plot
    except OSError as error:  # Matplotlib needs a writable directory
        raise InputError(f"Cannot draw: {error}") from None


def _load_response(options: Namespace) -> pw.Model | pw.Groups:
    """The saved result; of several responses, the one that `--response` names."""
    loaded = pw.load(options.model)
    if not isinstance(loaded, pw.Responses):
        if options.response:
            raise InputError(f"{options.model} holds one response. Omit --response.")
        return loaded
    keys = {str(key): key for key in loaded}
    if options.response not in keys:
        raise InputError(f"{options.model} holds the responses {format_names(list(keys))}. Name one with --response.")
    return loaded[keys[options.response]]


def _load_single_model(options: Namespace) -> pw.Model:
    loaded = _load_response(options)
    if isinstance(loaded, pw.Model):
        if options.group:
            raise InputError(f"{options.model} holds one model, and no groups. Omit --group.")
        return loaded
    try:
        return loaded[tuple(options.group or ())]
    except KeyError:
        raise InputError(
            f"{options.model} holds a model for each group. Name one with --group, such as {next(iter(loaded))!r}."
        ) from None

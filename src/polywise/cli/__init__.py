"""The `polywise` command. Results go to standard output; notes, progress and errors to standard error."""

import atexit
import gc
import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from polywise.cli.parser import parse_arguments
from polywise.errors import InputError


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status: 2 for bad input."""
    for name in ("stdout", "stderr"):
        if (stream := getattr(sys, name)) is None:  # closed, and `print` would then send notes to standard output
            setattr(sys, name, Path(os.devnull).open("w", encoding="utf-8"))  # noqa: SIM115
        elif isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a name must not crash an ASCII terminal
    options = parse_arguments(sys.argv[1:] if arguments is None else arguments)
    gc.set_threshold(50_000)  # imports and compilation create many objects, and hardly any garbage
    atexit.register(gc.freeze)  # a last collection of the libraries' objects would take a quarter of a short run
    handlers = {number: signal.signal(number, _exit_on_signal) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        from polywise.cli import commands

        with warnings.catch_warnings():
            warnings.filterwarnings("default", category=UserWarning)
            warnings.showwarning = _print_warning
            getattr(commands, f"run_{options.command}")(options)
        sys.stdout.flush()
    except InputError as error:
        print(f"polywise: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        with suppress(OSError):  # or Python tries again at exit to write what is left
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):  # the reader, such as `head`, has seen enough
            print(f"polywise: error: cannot finish: {error}.", file=sys.stderr)
            return 2
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    return 0


def _exit_on_signal(number: int, _: Any) -> None:
    """End by an exception, so that a half-written file is removed."""
    # Polars raises for Ctrl-C itself and then passes it on, which would interrupt that cleanup.
    if isinstance(sys.exception(), Exception | None):
        sys.exit(128 + number)


def _print_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"polywise: note: {message}", file=sys.stderr)

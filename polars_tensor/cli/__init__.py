"""The `polars-tensor` command: it runs a subcommand, and turns failures into exit codes."""

import functools
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

import click
import polars as pl

from polars_tensor.cli.commands import commands
from polars_tensor.core.errors import SearchStopped, TensorError, TensorNotice
from polars_tensor.core.spelling import spelled_as_flags

FAILED, BAD_INPUT, STOPPED = 1, 2, 3


def main() -> NoReturn:
    """Run the command line, and exit."""
    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _interrupt_once)
    sys.exit(run(sys.argv[1:]))


def run(arguments: Sequence[str]) -> int:
    """Run the command line, and return its exit code."""
    try:
        with spelled_as_flags(), warnings.catch_warnings(action="always", category=TensorNotice):
            note = functools.cache(_say)  # once, though many files or segments may give the same
            warnings.showwarning = lambda message, *_, **__: note(f"note: {message}")
            return commands.main(arguments, "polars-tensor", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return BAD_INPUT
    except click.ClickException as error:
        return _fail(BAD_INPUT, error.format_message())
    except (TensorError, FileNotFoundError, PermissionError, NotADirectoryError) as error:
        return _fail(BAD_INPUT, str(error))
    except (SearchStopped, MemoryError) as error:
        return _fail(STOPPED, str(error) or "out of memory")
    except (click.Abort, KeyboardInterrupt):
        return _fail(STOPPED, "interrupted")
    except (OSError, pl.exceptions.PolarsError) as error:
        return _fail(FAILED, str(error))


def _interrupt_once(*_: object) -> None:
    """A scheduler's SIGTERM cleans up like Ctrl-C. A second signal must not cut that short."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    raise KeyboardInterrupt


def _fail(code: int, message: str) -> int:
    _say(f"{'stopped' if code == STOPPED else 'error'}: {message}")
    return code


def _say(message: str) -> None:
    one_line = " ".join(message.split())
    # Labels in a message must not steer the terminal.
    printable = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in one_line)
    click.echo(f"polars-tensor: {printable}", err=True)

"""How a message names a parameter: as Python has it, or as a flag of the command line."""

import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

# For the whole process, since messages are also made on the threads of Polars.
_as_flags = False


@contextmanager
def spelled_as_flags() -> Iterator[None]:
    global _as_flags
    before, _as_flags = _as_flags, True
    try:
        yield
    finally:
        _as_flags = before


def either(python: str, flags: str) -> str:
    """For advice that is more than one parameter's name."""
    return flags if _as_flags else python


def spell(parameter: str, given: object = ...) -> str:
    """`min_size` or `--min-size`; with a value, `step={'day': 7}` or `--step day=7`.

    Anything but a bare name is a phrase, or is spelled already, and stays as it is.
    """
    if not (_as_flags and parameter.isidentifier()):
        return parameter if given is ... else f"{parameter}={given!r}"
    flag = parameter.replace("_", "-")
    if given is None or given is False:
        return f"--no-{flag}"
    if isinstance(given, Mapping):
        given = [f"{name}={entry}" for name, entry in given.items()]
    text = ",".join(map(str, given)) if isinstance(given, list | tuple) else str(given)
    return f"--{flag}" if given is ... or given is True else f"--{flag} {shlex.quote(text)}"


def spell_entry(parameter: str, dim: str) -> str:
    """One dimension's entry in a parameter."""
    return either(f"{parameter}[{dim!r}]", f"{spell(parameter)} for {dim!r}")


def spell_any(parameter: str) -> str:
    """A parameter whose value is for the reader to fill in."""
    return either(f"{parameter}={'[...]' if parameter == 'dims' else '...'}", spell(parameter))


def with_flag(parameter: str, sql: str, column: str) -> str:
    """On the command line, the flag that follows a piece of advice. In `sql`, `{0}` is the
    column as SQL names it, and `{1}` its plain name."""
    quoted = column if column.isidentifier() else '"{}"'.format(column.replace('"', '""'))
    return either("", f", as in {spell(parameter, sql.format(quoted, column))}")

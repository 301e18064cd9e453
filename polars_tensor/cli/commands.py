"""The subcommands. A flag has the name of the parameter that it sets."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import click
import polars as pl

from polars_tensor.cli import values
from polars_tensor.cli.conditions import MeasureReader, measured_dims
from polars_tensor.cli.demo import main as show_demo
from polars_tensor.cli.inputs import input_options, listed, load, load_other, spelling, together
from polars_tensor.core.errors import TensorError
from polars_tensor.engine.query import Query
from polars_tensor.files.fields import Roles
from polars_tensor.files.writers import output_path
from polars_tensor.findings.summary import SummaryQuery
from polars_tensor.jobs.job import sink
from polars_tensor.patterns.query import PatternsQuery
from polars_tensor.rules.query import ItemsetsQuery, RulesQuery

_PATHS = """\b
IN is a Parquet, Arrow, CSV or TSV file, a glob or a partitioned folder,
or text in multidupehack's or FIMI's format.
OUT ends in .parquet, .csv or .jsonl, and appears whole or not at all."""
_FOLDERS = """
With no suffix it is a folder of Parquet parts, which the same command
resumes after a crash."""
_EXIT_CODES = "Exit codes: 0 complete, 2 bad input, 3 stopped, 1 a failure such as a full disk."

_one_or_each = values.by_name(values.number, or_one=True)
_paths: Callable[[Any], Any] = together(
    click.argument("input", metavar="IN"), click.argument("output", metavar="OUT")
)
_control_options: Callable[[Any], Any] = together(
    listed("--per", "NAME,...", values.names, "Columns whose segments are each mined alone."),
    click.option("--threads", type=int, help="Threads to search on.  [default: all cores]"),
    click.option("--timeout", type=float, metavar="SECONDS", help="Stop after this long."),
    click.option(
        "--progress/--no-progress",
        default=None,
        help="Show a bar on stderr.  [default: on a terminal, if the search is slow]",
    ),
)
_scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="Run on the Dask cluster with this scheduler."
)
_itemset_options: Callable[[Any], Any] = together(
    click.option("--item", default="item", show_default=True, help="The column of items."),
    click.option("--min-support", type=float, help="The least share of anchors, from 0 to 1."),
    click.option("--min-count", type=int, help="The least number of anchors, instead."),
    click.option("--max-length", type=int, help="The most items in an itemset."),
    listed(
        "--maxspan",
        "NAME=N,...",
        values.by_name(values.number),
        "Ordered dimensions, and the steps that an itemset may span in each: day=3.",
    ),
    listed(
        "--step",
        "NAME=STEP,...",
        values.by_name(values.number_or_word),
        "The spacing of their grids: hour=1h,lon=2, or day=observed.",
    ),
    click.option(
        "--extent",
        type=click.Choice(["shared", "group"]),
        help="Whether all groups were watched over the whole grid, or each over its own range.",
    ),
)


@click.group(epilog=_EXIT_CODES, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="polars-tensor")
def commands() -> None:
    """Mine exact patterns, itemsets and rules from a table with one row per cell."""


@commands.command()
def demo() -> None:
    """Mine the packaged flight data, and explain the results."""
    show_demo()


@commands.command(epilog=f"{_PATHS}{_FOLDERS}\n\n{_EXIT_CODES}")
@_paths
@listed(
    "--epsilon",
    "X|NAME=X,...",
    _one_or_each,
    "The noise allowed in a label's slice: one number, or one for each dimension.  [default: 0]",
)
@listed("--min-size", "N|NAME=N,...", _one_or_each, "The fewest labels in a dimension.")
@listed("--max-size", "N|NAME=N,...", _one_or_each, "The most labels in a dimension.")
@click.option("--min-cells", type=int, help="The fewest cells in a pattern.")
@click.option("--max-cells", type=int, help="The most cells in a pattern.")
@listed("--symmetric", "NAME,NAME", values.names, "Two dimensions that hold the same labels.")
@listed(
    "--max-gap",
    "NAME=GAP,...",
    values.by_name(values.number_or_word),
    "The most that consecutive labels may differ by: hour=3,day=2d.",
)
@listed("--include", "NAME=LABEL,...", list, "Labels that each pattern must hold.")
@click.option(
    "--where",
    metavar="CONDITION",
    help="Compares size(DIM), lowest(DIM), highest(DIM), cover(DIM, [LABEL, ...]) and "
    "total('FILE'), as in \"size(team) >= 2 * size(week)\".",
)
@click.option(
    "--skyline",
    metavar="MEASURE",
    multiple=True,
    help="Repeat it to keep the patterns that no other beats on all of these measures.",
)
@click.option("--top-k", type=int, help="Keep only this many of the best patterns.")
@click.option("--by", metavar="MEASURE", help="What ranks them.  [default: their cells]")
@input_options
@_control_options
@_scheduler_option
def patterns(output: str, **flags: Any) -> None:
    """List every closed pattern in a tensor of degrees from 0 to 1.

    \b
    polars-tensor patterns in.parquet out.parquet \\
        --epsilon week=3,team=2,user=4 --min-size week=3,team=4,user=2
    """
    path = output_path(output)
    roles = spelling(flags)
    frame = load(flags, path, measured_dims([flags["where"], flags["by"], *flags["skyline"]]))
    roles = replace(roles, like=frame.schema)
    reader = MeasureReader(frame, lambda file: load_other(file, path, roles))
    for name in ("where", "by"):
        if flags[name] is not None:
            flags[name] = reader.read(f"--{name}", flags[name])
    flags["skyline"] = [reader.read("--skyline", text) for text in flags["skyline"]] or None
    if flags["include"]:
        flags["include"] = values.labels_by_name(flags["include"], frame)
    _sink(PatternsQuery, frame, output, flags)


@commands.command(epilog=f"{_PATHS}\n\n{_EXIT_CODES}")
@_paths
@click.option("-k", "--k", default=10, show_default=True, help="The most sub-tensors to return.")
@click.option("--effort", type=float, help="Scales the work spent on the search.  [default: 1]")
@click.option("--patterns", metavar="PARQUET", help="Start from these mined patterns.")
@input_options
@_control_options
def summarize(output: str, **flags: Any) -> None:
    """Find the few sub-tensors that best explain a tensor of degrees.

    \b
    polars-tensor summarize in.parquet out.csv -k 10
    """
    path = output_path(output)
    if not path.suffix:
        raise TensorError(f"a summary is one file; end {output} in .parquet, .csv or .jsonl")
    frame = load(flags, path)
    if flags["patterns"] is not None:
        flags["patterns"] = load_other(flags["patterns"], path, Roles(), "parquet")
    _sink(SummaryQuery, frame, output, flags)


@commands.command(epilog=f"{_PATHS}{_FOLDERS}\n\n{_EXIT_CODES}")
@_paths
@_itemset_options
@click.option(
    "--kind", type=click.Choice(["all", "closed", "maximal"]), help="Which.  [default: all]"
)
@input_options
@_control_options
@_scheduler_option
def itemsets(output: str, **flags: Any) -> None:
    """List the frequent itemsets, within baskets or across a grid.

    \b
    polars-tensor itemsets in.csv out.parquet --item item --min-support 0.05
    """
    _sink(ItemsetsQuery, load(flags, output_path(output)), output, flags)


@commands.command(epilog=f"{_PATHS}{_FOLDERS}\n\n{_EXIT_CODES}")
@_paths
@_itemset_options
@click.option("--min-confidence", type=float, required=True, help="From 0 to 1.")
@listed(
    "--lead",
    "NAME=N,...",
    values.by_name(values.number),
    "The least steps from the antecedent to the consequent: day=1.",
)
@listed("--antecedent", "ITEM,...", values.names, "The items allowed on the left.")
@listed("--consequent", "ITEM,...", values.names, "The items allowed on the right.")
@click.option("--max-consequent", type=int, help="The most items on the right.")
@click.option(
    "--unknown",
    type=click.Choice(["skip", "miss"]),
    help="Whether what could not be observed is left out, or is a miss.  [default: skip]",
)
@click.option(
    "--self-prediction/--no-self-prediction",
    default=None,
    help="Whether an item may stand on both sides.  [default: it may]",
)
@click.option("--top-k", type=int, help="Keep only this many of the best rules.")
@click.option("--by", metavar="COLUMN", help="What ranks them.  [default: lift]")
@click.option("--per-consequent", is_flag=True, help="Keep that many for each consequent.")
@input_options
@_control_options
@_scheduler_option
def rules(output: str, **flags: Any) -> None:
    """List the association rules, within baskets or across a grid.

    \b
    polars-tensor rules in.parquet out.csv --item item --maxspan day=3 \\
        --lead day=1 --min-support 0.05 --min-confidence 0.8
    """
    frame = load(flags, output_path(output))
    for side in ("antecedent", "consequent"):
        if flags[side]:
            flags[side] = values.typed_labels(flags[side], flags["item"], frame)
    _sink(RulesQuery, frame, output, flags)


def _sink(kind: type[Query], frame: pl.DataFrame, path: str, flags: dict[str, Any]) -> None:
    with _cluster(flags.pop("scheduler", None)) as executor:
        # The query has the defaults of the flags that were not given.
        given = {name: flag for name, flag in flags.items() if flag is not None or name == "value"}
        sink(frame, path, kind.of(frame, **given), executor)


@contextmanager
def _cluster(address: str | None) -> Iterator[Executor | None]:
    if address is None:
        yield None
        return
    if not address.strip():  # Dask would start a cluster of its own, open to the network
        raise TensorError("--scheduler needs an address, such as tcp://HOST:8786")
    try:
        from distributed import Client
    except ImportError:
        raise TensorError(
            "--scheduler needs Dask: install this package with its 'cluster' extra"
        ) from None
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise TensorError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        yield client.get_executor(pure=False)

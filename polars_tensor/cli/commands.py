"""The subcommands. A flag has the name of the parameter that it sets."""

import click

from polars_tensor.cli.demo import main as show_demo
from polars_tensor.cli.pattern_commands import hotspots, patterns, summarize
from polars_tensor.cli.rule_commands import itemsets, predict, rules, score
from polars_tensor.cli.running import EXIT_CODES
from polars_tensor.cli.subgroup_command import subgroups


@click.group(
    commands=[patterns, summarize, hotspots, subgroups, itemsets, rules, score, predict],
    epilog=EXIT_CODES,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="polars-tensor")
def commands() -> None:
    """Mine exact patterns, itemsets and rules from a table, and find what stands out in it."""


@commands.command()
def demo() -> None:
    """Mine the packaged flight data, and explain the results."""
    show_demo()

"""The command `subgroups`, which takes its records as they are."""

from polars_tensor.cli.flags import Flag, flags_of
from polars_tensor.cli.running import Run, command
from polars_tensor.rules.text import with_text
from polars_tensor.subgroups.query import SubgroupsQuery
from polars_tensor.subgroups.query import subgroups as find_subgroups

_DEFAULTS = SubgroupsQuery.defaults()
_FLAGS = {
    "compare": Flag("A column with two labels, of which the greater is after.", metavar="NAME"),
    "agg": Flag("With --compare, explain the change in the mean or the total.", ("mean", "sum")),
    "max_conditions": Flag("The most conditions in a subgroup.", int),
    "text": Flag("Spell out each subgroup, as by default.", bool),
}


@command(
    *(flag.option(name, _DEFAULTS.get(name)) for name, flag in _FLAGS.items()),
    flags_of(
        find_subgroups,
        k="The most subgroups to return.",
        direction="Which side of the rest to look on.",
    ),
    shaping=False,
)
def subgroups(run: Run) -> None:
    """Find the records whose mean, or whose change between two periods, differs from the rest's.

    \b
    polars-tensor subgroups sales.csv out.csv --value revenue \\
        --compare month --agg sum
    """
    tools = [with_text] if run.flags.pop("text", True) else []
    run.require_file()
    run.mine(SubgroupsQuery, run.load_records(), tools)

"""The commands that find sub-tensors: `patterns`, `summarize` and `hotspots`."""

from dataclasses import replace

from polars_tensor.cli import values
from polars_tensor.cli.conditions import MeasureReader, arguments_of
from polars_tensor.cli.flags import Flag, flags_of
from polars_tensor.cli.running import Run, command, job_flags
from polars_tensor.files.source import Roles
from polars_tensor.findings import summary
from polars_tensor.findings.hotspots import HotspotsQuery
from polars_tensor.findings.hotspots import hotspots as find_hotspots
from polars_tensor.patterns.closed import closed_patterns
from polars_tensor.patterns.query import PatternsQuery
from polars_tensor.rules.text import with_text

#: The options of IN that the file of a `total` follows too.
_SPELLING = ("decimal", "date_format", "time_zone")


@command(flags_of(closed_patterns, by="What ranks them.  [default: their cells]"), job_flags)
def patterns(run: Run) -> None:
    """List every closed pattern in a tensor of degrees from 0 to 1.

    \b
    polars-tensor patterns in.parquet out.parquet \\
        --epsilon week=3,team=2,user=4 --min-size week=3,team=4,user=2
    """
    flags = run.flags
    texts = [flags.get("where", ""), flags.get("by", ""), *flags.get("skyline", ())]
    if arguments_of(["total"], texts):
        run.source = replace(run.source, shared=_SPELLING)
    rows = run.load(ordered=arguments_of(["lowest", "highest"], texts))
    like = Roles(like=rows.collect_schema())
    reader = MeasureReader(rows, lambda path: run.load_other(path, like, _SPELLING))
    for name in flags.keys() & {"where", "by"}:
        flags[name] = reader.read(f"--{name}", flags[name])
    if "skyline" in flags:
        flags["skyline"] = [reader.read("--skyline", text) for text in flags["skyline"]]
    if "include" in flags:
        flags["include"] = values.labels_by_name(flags["include"], rows)
    run.mine(PatternsQuery, rows)


@command(flags_of(summary.summarize))
def summarize(run: Run) -> None:
    """Find the few sub-tensors that best explain a tensor of degrees.

    \b
    polars-tensor summarize in.parquet out.csv -k 10
    """
    run.require_file()
    rows = run.load()
    if path := run.flags.get("patterns"):
        run.flags["patterns"] = run.load_result(path, rows.collect_schema())
    run.mine(summary.SummaryQuery, rows)


@command(
    flags_of(find_hotspots), Flag("Spell out each finding, as by default.", bool).option("text")
)
def hotspots(run: Run) -> None:
    """Find the sub-tensors whose values are further from what is expected than chance allows.

    \b
    polars-tensor hotspots in.csv out.csv --value stalls \\
        --expected forecast --trials plays
    """
    tools = [with_text] if run.flags.pop("text", True) else []
    run.require_file()
    run.mine(HotspotsQuery, run.load(), tools)

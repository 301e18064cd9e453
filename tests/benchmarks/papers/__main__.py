"""The command that runs every experiment: `python tests/benchmarks/papers --help`."""

import os
import warnings
from pathlib import Path

os.environ["POLARS_MAX_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import charts
import click
import costs
import planted
import polars as pl
import weather
from tables import publish

import polars_tensor as pt

DOCS = Path(__file__).resolve().parents[3] / "docs"
PAGE = DOCS / "experiments.md"
FILES = ("weather.parquet", "sea.parquet")
#: The runs beside E-Apriori are few and long, so each may take this many times `--cap`.
COST_CAP_FACTOR = 15


def closed_patterns_paper(repetitions, cap):
    with warnings.catch_warnings():
        # The sweep includes settings that find nothing.
        warnings.simplefilter("ignore", pt.TensorNotice)
        results = planted.sweep(repetitions, cap)
    charts.save_figures(results, DOCS / "images", repetitions, cap)
    publish(PAGE, "figures 5 to 7", planted.sweep_table(results))
    publish(PAGE, "exact recovery", planted.claim_table(cap))


def tensor_rules_paper(folder, cap):
    aprils = weather.april(pl.read_parquet(folder / "weather.parquet"))
    publish(PAGE, "itemsets by length", weather.by_length_table(aprils, weather.itemsets_of, cap))
    publish(PAGE, "rules by length", weather.by_length_table(aprils, weather.rules_of, cap))
    publish(PAGE, "rules by place", weather.by_place_table(aprils, cap))
    publish(PAGE, "time and memory", costs.cost_table(folder, COST_CAP_FACTOR * cap))


@click.command()
@click.argument("data", required=False, type=click.Path(True, file_okay=False, path_type=Path))
@click.option(
    "--repetitions",
    type=click.IntRange(1),
    default=10,
    show_default=True,
    help="Tensors for each point of Figures 5 to 7. The paper has 50.",
)
@click.option(
    "--cap",
    type=click.FloatRange(0.01, 10**6),
    default=2,
    show_default=True,
    help=f"CPU seconds for one run; {COST_CAP_FACTOR} times as many beside E-Apriori.",
)
def main(data, repetitions, cap):
    """Repeat both papers' experiments, and rewrite the charts and tables of docs/experiments.md.

    DATA is a folder with weather.parquet and sea.parquet.
    """
    if data is None:
        click.echo(
            f"Skipping the weather experiments: give a folder with {' and '.join(FILES)} to run "
            "them. Their tables are left as they are."
        )
    elif missing := [name for name in FILES if not (data / name).is_file()]:
        raise click.BadParameter(f"{data} has no {' or '.join(missing)}", param_hint="DATA")
    else:
        tensor_rules_paper(data, cap)
    closed_patterns_paper(repetitions, cap)


if __name__ == "__main__":
    main()

"""Writes docs/api.md from the docstrings, which have NumPy's sections."""

import inspect
import operator
import re
import textwrap
from pathlib import Path

import polars_tensor as pt

PAGE = Path(__file__).parent.parent / "docs" / "api.md"
WIDTH = 96

TOPICS = {
    "Closed patterns": "closed_patterns summarize preview why_empty Diagnosis",
    "Measures of a pattern": "size cover total lowest highest Measure Condition",
    "From patterns to the data": "covered_rows data_share label_noise",
    "Itemsets and rules": "frequent_itemsets association_rules",
    "Working with rules": (
        "top_rules drop_redundant rule_measures score_rules rule_occurrences predict with_text"
    ),
    "Writing to files": "sink sink_patterns sink_itemsets sink_rules",
    "Pictures": "plot_pattern plot_summary plot_rules",
    "Degrees and rates": "ramp logistic step baseline shrink relative_to",
    "Choosing and aggregating": "sel project tally count vectorize describe",
    "Arithmetic": "add subtract multiply divide maximum minimum",
    "Products": "inner norm outer compose mode_product contract reduce recover",
    "Reshaping and preparing": "unfold fold fibers complete shift normalize itemize",
    "Conversions": (
        "to_numpy from_numpy to_sparse from_sparse to_xarray from_xarray to_arrow from_arrow "
        "axis_labels"
    ),
    "Example data": "datasets.flights datasets.weather planted_tensor extraction_quality",
    "Errors and warnings": "TensorError SearchStopped TensorNotice",
}

#: Told once, and left out wherever a docstring has these very words.
COMMON = {
    "value": "The value column, or None if every distinct row is a 1.",
    "dims": "The dimensions, by default all other columns.",
    "validate": "False skips the check for repeated cells.",
    "threads": "By default, the size of Polars' pool.",
    "progress": (
        "Whether to show a bar; by default, if a person is watching and the search is slow."
    ),
    "timeout": "Seconds after which to raise `SearchStopped`.",
}

INTRODUCTION = """\
<!-- Made from the docstrings. To refresh it, run: python tests/api_page.py -->

# API reference

The examples assume `import polars as pl` and `import polars_tensor as pt`.

A function whose first parameter is `frame` or `expr` is also a method: `pt.sel(frame, ...)` is
`frame.tensor.sel(...)`. A DataFrame gives a DataFrame and a LazyFrame a LazyFrame, unless the entry
says otherwise. These parameters have one meaning, except where an entry lists them:"""


def render():
    index = [
        f"| {topic} | {', '.join(map(_link, names.split()))} |" for topic, names in TOPICS.items()
    ]
    blocks = [
        INTRODUCTION,
        _bullets(COMMON.items()),
        "\n".join(["| Topic | Names |", "|---|---|", *index]),
    ]
    for topic, names in TOPICS.items():
        blocks.append(f"## {topic}")
        for name in names.split():
            blocks += _entry(name)
    return "\n\n".join(filter(None, blocks)) + "\n"


def fields(section):
    """The names and the text of each entry under Parameters or Attributes."""
    found = re.findall(r"^(\S.*)((?:\n .*)+)", section, re.MULTILINE)
    return [(names, " ".join(text.split())) for names, text in found]


def sections(name):
    """The docstring's opening text, and its sections by title."""
    docstring = inspect.getdoc(public(name))
    opening, *rest = re.split(r"\n\n(\w+)\n-+\n", docstring)
    return opening, dict(zip(rest[::2], rest[1::2], strict=True))


def public(name):
    return operator.attrgetter(name)(pt)


def _entry(name):
    opening, titled = sections(name)
    yield from (f"### {name}", f"```text\n{_signature(name)}\n```", opening)
    for title, text in titled.items():
        if title in ("Parameters", "Attributes"):
            yield _bullets(field for field in fields(text) if field not in COMMON.items())
        elif title == "Examples":
            yield f"```pycon\n{text}\n```"
        else:
            yield f"**{title}:** {text}"


def _signature(name):
    """Without annotations, whose aliases would be spelt out at great length."""
    thing = public(name)
    if inspect.isclass(thing):
        return f"class pt.{name}({thing.__base__.__name__})".removesuffix("(object)")
    parameters = inspect.signature(thing).parameters.values()
    bare = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
    return textwrap.fill(f"pt.{name}{bare}".replace("'", '"'), WIDTH, subsequent_indent="    ")


def _bullets(entries):
    return "\n".join(f"- `{names.replace(', ', '`, `')}`: {text}" for names, text in entries)


def _link(name):
    return f"[`{name}`](#{name.lower().replace('.', '')})"


if __name__ == "__main__":
    PAGE.write_text(render(), "utf-8")

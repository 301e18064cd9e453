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
    "Read a table": "scan from_numpy from_sparse from_xarray from_arrow",
    "Turn events into a tensor": "tally project count sel complete normalize itemize describe",
    "Turn numbers into degrees": "ramp logistic step vectorize baseline shrink relative_to",
    "Find every pattern": "closed_patterns preview why_empty Diagnosis",
    "Say which patterns are wanted": "size cover total lowest highest Measure Condition",
    "Find the few that matter": "summarize hotspots subgroups score_patterns",
    "Go from patterns back to the data": "covered_rows data_share label_noise",
    "Find itemsets and rules": "frequent_itemsets association_rules",
    "Prune, test and apply rules": (
        "top_rules drop_redundant rule_measures score_rules rule_occurrences predict"
    ),
    "Show a result": "with_text plot_pattern plot_summary plot_subgroups plot_rules",
    "Publish a result": "sink sink_patterns sink_itemsets sink_rules",
    "Compute cell by cell": "add subtract multiply divide maximum minimum shift",
    "Multiply tensors": "inner norm outer compose mode_product contract reduce recover",
    "Reshape and export": "unfold fold fibers to_numpy to_sparse to_xarray to_arrow axis_labels",
    "Try it on example data": "datasets.flights datasets.weather planted_tensor extraction_quality",
    "Handle errors": "TensorError SearchStopped TensorNotice",
}

#: What a topic's entries do not say alone.
NOTES = {
    "Turn events into a tensor": """\
Four calls change the dimensions, and differ in what becomes of those that they name:

| Call | The named dimensions | The value |
|---|---|---|
| `tally("user", "day")` | Are **kept**, and all other columns go | The number of rows in each cell |
| `project("user", "day")` | Are **kept**, and the others go | The cell's own; `agg` combines those that land on one |
| `count("day")` | Are **removed**, and the others stay | The number of non-zero cells along them |
| `contract(other, ["day"])` | Are **removed** from both operands, and all others stay | The sum of products along them |""",  # noqa: E501
}

#: Told once, and left out wherever a docstring has these very words.
COMMON = {
    "value": "The value column, or None if every distinct row is a 1.",
    "dims": "The dimensions, by default all other columns.",
    "per": "Columns that split the data into segments, each of which is mined alone.",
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

A function whose first parameter is `frame` or `expr` is also a method: `pt.sel(frame, ...)` is
`frame.tensor.sel(...)`. A DataFrame gives a DataFrame and a LazyFrame a LazyFrame, unless the entry
says otherwise.

Polars adds `.tensor` at run time, so editors and type checkers cannot see it. They can follow the
same chain written with `pipe`:

```python
import polars as pl
import polars_tensor as pt

baskets = pl.LazyFrame({"basket": [1, 1, 2], "item": ["jam", "bread", "bread"]})
rules = (
    baskets.pipe(pt.association_rules, min_count=1, min_confidence=0.8, value=None)
    .pipe(pt.drop_redundant)
    .pipe(pt.with_text)
)
pt.sink(rules, "rules.parquet")
```

These parameters have one meaning, except where an entry lists them:"""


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
        blocks += [f"## {topic}", NOTES.get(topic)]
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

"""Markdown tables, and their places in the docs page."""

import re


def markdown(header, rows, n_text=1):
    """A table whose first `n_text` columns are aligned left, and the others right."""
    rule = ["---"] * n_text + ["--:"] * (len(header) - n_text)
    lines = [map(_cell, header), rule, *(map(_cell, row) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(value):
    return f"{value:,}" if isinstance(value, int) else re.sub(r"([\\|<*`\[])", r"\\\1", value)


def publish(page, name, table):
    """Print the table, and put it between the page's `<!-- name -->` and `<!-- end -->`."""
    print(f"\n{name}\n\n{table}", flush=True)
    before, start, rest = page.read_text("utf-8").partition(f"<!-- {name} -->\n")
    _, end, after = rest.partition("<!-- end -->")
    if not end:
        raise ValueError(f"{page} has no place for the table {name!r}")
    page.write_text(f"{before}{start}\n{table}\n\n{end}{after}", "utf-8")

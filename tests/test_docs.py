"""The Python blocks of each page run in order, in one namespace and an empty folder.

A text block that directly follows a Python block is what that block must print.
"""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
CONTENT = r"((?:(?!```).*\n)*)```\n"
EXAMPLE = re.compile(rf"^```python\n{CONTENT}(?:\n```text\n{CONTENT})?", re.MULTILINE)
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))
    if EXAMPLE.search(page.read_text("utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_print_what_the_page_shows(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for code, shown in EXAMPLE.findall(page.read_text("utf-8")):
        exec(compile(code, page.name, "exec"), names)
        printed = capsys.readouterr().out
        if shown:
            assert printed == shown

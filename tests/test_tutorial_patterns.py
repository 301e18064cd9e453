"""The tutorial prints what its page shows, and its finding holds in the raw table."""

import re
from pathlib import Path

import polars as pl
import pytest

PAGE = (Path(__file__).parents[1] / "docs" / "tutorial-patterns.md").read_text("utf-8")


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)


def late_share(flights, pattern):
    inside = (pl.col(dim).is_in(pattern[dim]) for dim in ("carrier", "dest", "month"))
    return flights.filter(*inside)["late"].mean()


def test_the_finding_holds(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = {}
    for code, output in zip(blocks("python"), blocks("text"), strict=True):
        exec(code, names)
        assert capsys.readouterr().out == output
    assert (tmp_path / "late-flights.png").read_bytes().startswith(b"\x89PNG")

    flights, best, cells = names["flights"], names["best"], names["cells"]
    assert late_share(flights, best) == pytest.approx(0.43, abs=0.005)
    others = {**best, "carrier": list(set(flights["carrier"]) - {"EV"})}
    assert late_share(flights, others) == pytest.approx(0.21, abs=0.005)
    assert cells.filter(rate=1)["n"].max() == 2

    gentler = names["trusted"].tensor.relative_to(names["usual"])
    tensor = cells.select("carrier", "dest", "month", value=gentler)
    wider = tensor.tensor.summarize(5).row(0, named=True)
    assert (wider["carrier"], len(wider["dest"])) == (["EV"], 39)
    assert late_share(flights, wider) == pytest.approx(0.37, abs=0.005)

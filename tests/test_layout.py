"""The shape of the code: which way imports go, and one form for each miner's parameters."""

import ast
import inspect
from collections import Counter
from pathlib import Path

import pytest

import polars_tensor as pt
from polars_tensor.cli.commands import commands
from polars_tensor.engine.query import Query

ROOT = Path(pt.__file__).parent
SOURCES = {path: ast.parse(path.read_text("utf-8")) for path in ROOT.glob("*/*.py")}

#: A folder imports only from those before it.
ORDER = [
    "datasets",
    "core",
    "kernel",
    "engine",
    "ops",
    "patterns",
    "pattern_tools",
    "findings",
    "subgroups",
    "events",
    "rule_tools",
    "rules",
    "files",
    "publishing",
    "jobs",
    "plot",
    "cli",
]
CONTROLS = {"threads", "progress", "timeout"}
MINERS = {
    "closed_patterns": ("patterns", "sink_patterns"),
    "frequent_itemsets": ("itemsets", "sink_itemsets"),
    "association_rules": ("rules", "sink_rules"),
    "summarize": ("summarize", None),
    "hotspots": ("hotspots", None),
    "subgroups": ("subgroups", None),
}


def imported(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def query_of(miner, kind=Query):
    if vars(kind).get("miner") == miner:
        return kind
    return next(filter(None, (query_of(miner, each) for each in kind.__subclasses__())), None)


def test_imports_go_one_way():
    for path, tree in SOURCES.items():
        folder = path.parent.name
        allowed = ["core", "ops"] if folder == "ops" else ORDER[: ORDER.index(folder) + 1]
        for name in imported(tree):
            if name.startswith("polars_tensor."):
                assert name.split(".")[1] in allowed, f"{path} imports {name}"


def test_only_the_kernel_touches_cffi():
    for path, tree in SOURCES.items():
        if path.parent.name != "kernel":
            assert not [n for n in imported(tree) if n.endswith(("cffi", ".ffi", ".lib"))], path


def test_no_two_classes_share_a_name():
    nodes = (node for tree in SOURCES.values() for node in tree.body)
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, n in names.items() if n > 1] == []


@pytest.mark.parametrize("miner", MINERS)
def test_the_query_the_signatures_and_the_flags_agree(miner):
    command, sink = MINERS[miner]
    _, *parameters = inspect.signature(getattr(pt, miner)).parameters.values()
    defaults = {each.name: each.default for each in parameters if each.name not in CONTROLS}
    assert defaults == query_of(miner).defaults()
    names = {each.name for each in parameters}
    assert names <= {flag.name for flag in commands.commands[command].params}
    if sink:
        assert names < set(inspect.signature(getattr(pt, sink)).parameters)

import errno
import os
import shutil
import subprocess
import sys

import duckdb
import filelock
import pandas as pd
import polars as pl
import pytest
from object_store import bucket  # noqa: F401
from polars.testing import assert_frame_equal

import polars_tensor as pt
from polars_tensor.core import system
from polars_tensor.jobs import drafts

OLD = pl.DataFrame({"items": [["a"], ["b"], []], "region": ["gone", "a/b=c %é", "a/b=c %é"]})
NEW = pl.DataFrame({"items": [["c"]] * 5, "region": ["..", "north", "St. Paul", "north", "x"]})
CELLS = pl.DataFrame({"a": [1], "b": [2], "value": [1.0]})
ENDLESS = pl.LazyFrame({"basket": 1, "item": range(60)})


def stopped():
    return ENDLESS.tensor.frequent_itemsets(min_count=1, value=None, timeout=0.05)


@pytest.mark.parametrize("part_bytes", [-1, drafts.PART_BYTES])
def test_partitions_replace_the_old_ones_and_open_everywhere(tmp_path, monkeypatch, part_bytes):
    monkeypatch.setattr(drafts, "PART_BYTES", part_bytes)
    path = tmp_path / "missing/folders/out"
    for rows in (OLD, NEW):
        pt.sink(pl.concat([rows.lazy()[:2], rows.lazy()[2:]]), path, partition_by="region")
        assert_frame_equal(pl.read_parquet(path), rows, check_row_order=False)
        assert sorted(pd.read_parquet(path)["region"]) == sorted(rows["region"])
        found = duckdb.connect().sql(f"from '{path}/*/*.parquet'").pl()
        assert_frame_equal(found, rows, check_row_order=False)
    pt.sink(NEW.clear(), path, partition_by="region")
    assert_frame_equal(pl.read_parquet(path), NEW.clear())
    assert os.listdir(path.parent) == ["out"]
    assert os.listdir(tmp_path / "missing") == ["folders"]


@pytest.mark.parametrize(
    "labels", [["007", "7"], ["a", None], [1, -1], ["", "a"], ["a", "A"], ["a.", "a"]]
)
def test_the_labels_of_partitions_read_back(tmp_path, labels):
    rows = pl.DataFrame({"^n.*$": [1, 2], "shop": labels, "year": 2024})
    pt.sink(rows, tmp_path / "out", ["shop", "year"])
    assert sorted(pl.read_parquet(tmp_path / "out").rows()) == rows.rows()
    assert len({name.lower().rstrip(".") for name in os.listdir(tmp_path / "out")}) == 2


@pytest.mark.parametrize(
    ("name", "by", "cause"),
    [
        ("out", "area", "area"),
        ("out", "items", "cannot name a folder"),
        ("out", ["items", "region"], "leave one"),
        ("out.csv", "region", "writes a folder"),
    ],
)
def test_bad_partitions_are_refused(tmp_path, name, by, cause):
    with pytest.raises(pt.TensorError, match=cause):
        pt.sink(NEW, tmp_path / name, by)
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("name", ["out.parquet", "out.csv", "out"])
def test_a_plan_that_stops_leaves_the_old_result(tmp_path, content, name):
    pt.sink(OLD, tmp_path / name)
    before = content(tmp_path)
    with pytest.raises(pt.SearchStopped, match="timeout"):
        pt.sink(stopped().filter(pl.col("count") > 0), tmp_path / name)
    assert content(tmp_path) == before
    assert os.listdir(tmp_path) == [name]


def test_a_folder_of_other_files_is_never_replaced(tmp_path, content):
    OLD.write_parquet(tmp_path / "out", partition_by="region")
    before = content(tmp_path)
    with pytest.raises(pt.TensorError, match="no part of a result"):
        pt.sink(NEW, tmp_path / "out", "region")
    assert content(tmp_path) == before


def test_readers_of_the_parent_see_no_draft(searches, tmp_path, start, rows_seen):
    search, table = searches["rules"], tmp_path / "table"
    for region in ("north", "south"):
        search.sink(table / f"region={region}", top_k=2)
    start(search, table / "region=south")
    start(searches["top rules"], table / "region=St. Paul")
    assert rows_seen(table) == {4}
    assert pl.read_parquet(table)["region"].to_list() == ["north"] * 2 + ["south"] * 2


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot swap two folders in one step")
def test_a_crash_between_any_two_steps_shows_the_old_or_the_new(tmp_path, monkeypatch, rows_seen):
    def copying_after(step):
        def step_then_copy(*arguments, **options):
            result = step(*arguments, **options)
            copies.append(shutil.copytree(live, tmp_path / str(len(copies))))
            return result

        return step_then_copy

    live, copies = tmp_path / "live", []
    pt.sink(OLD, live / "parent/out", "region")
    with monkeypatch.context() as patch:
        for module, step in ((os, "replace"), (os, "rename"), (system, "exchange")):
            patch.setattr(module, step, copying_after(getattr(module, step)))
        pt.sink(NEW[1:], live / "parent/out", "region")
    seen = [rows_seen(copy / "parent") for copy in copies]
    assert set(map(frozenset, seen)) == {frozenset([3]), frozenset([4])}
    for copy in copies:
        pt.sink(NEW, copy / "parent/out", "region")
        assert [os.listdir(copy), os.listdir(copy / "parent")] == [["parent"], ["out"]]


KILLED = """
import os, sys, polars as pl, polars_tensor as pt
rows = pl.DataFrame({"items": [["c"]] * 5, "region": "x"})
os.fsync = lambda _: os._exit(9)
pt.sink(rows, sys.argv[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has files with no name")
def test_a_killed_writer_of_a_file_leaves_nothing_to_read(tmp_path, rows_seen):
    pt.sink(OLD, tmp_path / "out.parquet")
    assert subprocess.call([sys.executable, "-c", KILLED, tmp_path / "out.parquet"]) == 9
    assert rows_seen(tmp_path) == {3}
    pt.sink(NEW, tmp_path / "out.parquet")
    assert os.listdir(tmp_path) == ["out.parquet"]


@pytest.fixture
def plain_mount(monkeypatch, tmp_path):
    """No locks, swaps or unnamed files, no renaming of what is open, and nothing above it."""

    def no_locks(*_, **__):
        raise OSError(errno.ENOLCK, "No locks available")

    def strict(rename):
        def checked(source, target):
            if tmp_path not in type(tmp_path)(target).parents:
                raise OSError(errno.EXDEV, "Invalid cross-device link")
            if any(file.path.startswith(str(source)) for file in psutil.Process().open_files()):
                raise OSError(errno.EBUSY, "Device or resource busy")
            rename(source, target)

        return checked

    import psutil

    monkeypatch.setattr(filelock.FileLock, "acquire", no_locks)
    monkeypatch.setattr(system, "exchange", lambda *_: False)
    monkeypatch.setattr(system, "open_unnamed", lambda _: None)
    for name in ("rename", "replace"):
        monkeypatch.setattr(os, name, strict(getattr(os, name)))


@pytest.mark.parametrize("name", ["out.parquet", "out"])
def test_a_plain_mount_works(search, tmp_path, plain_mount, after_shard, name):
    def intrude(plan):
        with pytest.raises(pt.TensorError, match="another job is writing"):
            pt.sink(OLD, tmp_path / name)

    pt.sink(OLD, tmp_path / name)
    after_shard(lambda plan: plan.n_done == 2 and intrude(plan))
    search.sink(tmp_path / name, overwrite=True)
    search.check(tmp_path / name)
    assert os.listdir(tmp_path) == [name]


def test_an_old_folder_that_was_moved_aside_comes_back(tmp_path, plain_mount, monkeypatch):
    def fail(source, target, rename=os.rename):
        if source.name == target.name == "out":
            raise OSError("the mount is gone")
        rename(source, target)

    pt.sink(OLD, tmp_path / "out")
    monkeypatch.setattr(os, "rename", fail)
    with pytest.raises(OSError, match="gone"):
        pt.sink(NEW, tmp_path / "out")
    assert_frame_equal(pl.read_parquet(tmp_path), OLD)


def test_a_rename_waits_for_a_reader_as_on_windows(tmp_path, monkeypatch):
    refusals = [PermissionError("in use")] * 3

    def busy(source, target, replace=os.replace):
        if refusals:
            raise refusals.pop()
        replace(source, target)

    monkeypatch.setattr(system, "_PATIENCE_SECONDS", 10)
    monkeypatch.setattr(os, "replace", busy)
    pt.sink(NEW, tmp_path / "out.parquet")
    assert not refusals
    assert_frame_equal(pl.read_parquet(tmp_path / "out.parquet"), NEW)


def test_old_files_that_a_reader_holds_are_removed_later(tmp_path, monkeypatch, rows_seen):
    pt.sink(OLD, tmp_path / "parent/out")
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "rmtree", lambda *_, **__: None)
        pt.sink(NEW, tmp_path / "parent/out")
    assert rows_seen(tmp_path / "parent") == {5}
    pt.sink(NEW, tmp_path / "parent/out")
    assert os.listdir(tmp_path) == ["parent"]


def test_no_sink_replaces_its_own_input(tmp_path, content, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.parquet", "b.parquet", "a.csv", "a.jsonl"):
        pt.sink(CELLS, name)
    pt.sink(CELLS.with_columns(c=1), "parts", "c")
    CELLS.write_ipc("arrow.parquet")
    pt.sink_patterns(CELLS, "found.parquet")
    os.link("b.parquet", "linked")
    before = content(tmp_path)
    for frame, path in [
        (pl.scan_parquet("[ab].parquet"), "b.parquet"),
        (pl.scan_parquet(["a.parquet", "linked"]), tmp_path / "b.parquet"),
        (pl.scan_parquet("parts").filter(c=2), "parts"),
        (pl.scan_parquet("parts"), "parts/c=1/part-000000.parquet"),
        (pl.scan_parquet("parts/**/*.parquet"), "parts/c=1"),
        (CELLS.lazy().join(pl.scan_csv("a.csv"), on="a", how="semi"), "a.csv"),
        (pl.scan_ndjson("a.jsonl"), "./a.jsonl"),
        (pl.scan_ipc("arrow.parquet"), "arrow.parquet"),
    ]:
        for write in (pt.sink, pt.sink_patterns):
            with pytest.raises(pt.TensorError, match="would replace the input"):
                write(frame, path)
    rules = pt.association_rules(CELLS, item="b", min_count=1, min_confidence=1)
    total = pt.total(pl.scan_parquet("a.parquet")) > 0
    for call in [
        lambda: pt.sink_patterns(CELLS, "a.parquet", where=total),
        lambda: pt.sink(pt.predict(rules.lazy(), pl.scan_csv("a.csv"), item="b"), "a.csv"),
        lambda: pt.sink(pt.score_rules(rules.lazy(), pl.scan_csv("a.csv"), item="b"), "a.csv"),
        lambda: pt.sink(pt.closed_patterns(pl.scan_csv("a.csv")).head(1), "a.csv"),
        lambda: pt.sink(pt.closed_patterns(CELLS.lazy(), where=total), "a.parquet"),
        lambda: pt.sink(
            pt.summarize(CELLS.lazy(), patterns=pl.scan_parquet("found.parquet")), "found.parquet"
        ),
    ]:
        with pytest.raises(pt.TensorError, match="would replace the input"):
            call()
    assert content(tmp_path) == before
    pt.sink_patterns(pl.scan_parquet("a.parquet"), "b.parquet")


def test_an_object_appears_whole_or_not_at_all(search, bucket):  # noqa: F811
    path = f"{bucket}/new/out.parquet"
    search.sink(path)
    with pytest.raises(pt.SearchStopped):
        ENDLESS.tensor.sink_itemsets(path, min_count=1, value=None, timeout=0.05)
    with pytest.raises(pt.SearchStopped):
        pt.sink(stopped(), path)
    with pytest.raises(pt.TensorError, match="would replace the input"):
        pt.sink(pl.scan_parquet(f"{bucket}/new/*.parquet"), path)
    search.check(path)
    for suffix, scan in ((".csv", pl.scan_csv), (".jsonl", pl.scan_ndjson)):
        pt.sink(CELLS, f"{bucket}/out{suffix}")
        assert_frame_equal(scan(f"{bucket}/out{suffix}").collect(), CELLS)
        with pytest.raises(pt.TensorError, match="would replace the input"):
            pt.sink(pt.scan(f"{bucket}/out{suffix}").head(1), f"{bucket}/out{suffix}")
    with pytest.raises(pt.TensorError, match="cannot write safely"):
        search.sink(f"{bucket}/folder")
    with pytest.raises(OSError, match="could not write"):
        pt.sink(CELLS, f"{bucket}-missing/out.csv")


@pytest.mark.parametrize("scan", [pl.scan_parquet, pt.scan])
def test_no_sink_writes_into_the_partitioned_folder_that_it_reads(tmp_path, scan):
    for day in (1, 2):
        CELLS.write_parquet(tmp_path / "in" / f"day={day}" / "0.parquet", mkdir=True)
    with pytest.raises(pt.TensorError, match="would be read as part of"):
        pt.sink(scan(tmp_path / "in"), tmp_path / "in" / "out")
    pt.sink(scan(tmp_path / "in" / "day=1"), tmp_path / "in" / "one.parquet")
    assert pl.read_parquet(tmp_path / "in" / "one.parquet").height == CELLS.height

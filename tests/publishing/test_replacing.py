"""What a sink replaces unasked, and who can read what it puts there."""

import os
import struct
import sys

import polars as pl
import pytest
from object_store import bucket  # noqa: F401
from polars.testing import assert_frame_equal

import polars_tensor as pt

NAMES = ["out.parquet", "out.csv", "out.jsonl", "out"]
CELLS = pl.DataFrame({"=a": [1, 1, 2, 2], "item": list("xyxy"), "value": 1.0})
REGIONS = pl.DataFrame({"region": ["hr", "shop"], "n": [1, 2]})
RESULTS = {
    "patterns": lambda: pt.closed_patterns(CELLS),
    "no patterns": lambda: pt.closed_patterns(CELLS).clear(),
    "summary": lambda: pt.summarize(CELLS),
    "hotspots": lambda: pt.hotspots(CELLS.with_columns(value=pl.Series([1.5, 2.5, 7, -3]))),
    "itemsets": lambda: pt.frequent_itemsets(CELLS, min_count=1),
    "rules": lambda: pt.with_text(pt.association_rules(CELLS, min_count=1, min_confidence=1)),
    "the same columns": lambda: REGIONS.select("n", "region"),
}


@pytest.mark.parametrize("result", RESULTS)
def test_a_result_is_replaced(tmp_path, result):
    old = RESULTS[result]()
    for name in NAMES:
        pt.sink(old, tmp_path / name)
        pt.sink(REGIONS, tmp_path / name)
        assert_frame_equal(pt.scan(tmp_path / name).collect(), REGIONS)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("raw", [CELLS, pl.DataFrame({"well": "A1", "n_cells": 7, "density": 0.5})])
def test_other_data_is_replaced_only_if_asked(tmp_path, content, name, raw):
    path = tmp_path / name
    pt.sink(raw, path)
    pt.sink(raw, path)
    before = content(tmp_path)
    for write in (pt.sink, pt.sink_patterns):
        with pytest.raises(pt.TensorError, match=r"other data.*overwrite=True"):
            write(CELLS.rename({"item": "b"}), path)
    assert content(tmp_path) == before
    pt.sink(REGIONS, path, overwrite=True)
    assert_frame_equal(pt.scan(path).collect(), REGIONS)


@pytest.mark.parametrize("name", NAMES[:3])
@pytest.mark.parametrize("text", [b"notes", b"\xff\xfe\x00", b"[1]", b"\n\nnotes"])
def test_what_is_no_table_is_replaced_only_if_asked(tmp_path, name, text):
    (tmp_path / name).write_bytes(text)
    with pytest.raises(pt.TensorError, match="overwrite=True"):
        pt.sink(REGIONS, tmp_path / name)
    assert (tmp_path / name).read_bytes() == text


def test_one_partition_of_other_data_protects_a_folder(tmp_path):
    pt.sink(REGIONS, tmp_path / "out", "region")
    CELLS.write_parquet(tmp_path / "out/region=z/raw.parquet", mkdir=True)
    with pytest.raises(pt.TensorError, match="other data"):
        pt.sink(REGIONS, tmp_path / "out", "region")


@pytest.mark.parametrize("stray", ["notes.txt", "region=hr/raw.csv", "archive/old.parquet"])
def test_a_folder_that_is_more_than_a_table_is_never_replaced(tmp_path, stray):
    pt.sink(REGIONS, tmp_path / "out", "region")
    REGIONS.write_parquet(tmp_path / "out" / stray, mkdir=True)
    with pytest.raises(pt.TensorError, match="no part of a result"):
        pt.sink(REGIONS, tmp_path / "out", overwrite=True)
    assert (tmp_path / "out" / stray).exists()


def test_objects_are_replaced_by_the_same_rule(bucket):  # noqa: F811
    scans = (pl.scan_parquet, pl.scan_csv, pl.scan_ndjson)
    for name, scan in zip(NAMES, scans, strict=False):
        path = f"{bucket}/{name}"
        pt.sink(pt.closed_patterns(CELLS).clear(), path)
        pt.sink(REGIONS, path)
        with pytest.raises(pt.TensorError, match="overwrite=True"):
            pt.sink_patterns(CELLS, path)
        assert_frame_equal(scan(path).collect(), REGIONS)
    with pytest.raises(OSError, match="could not write"):
        pt.sink(CELLS, f"{bucket}-missing/out.csv")


def modes(folder):
    """Of each folder, and of the files in it."""
    return {
        (each.name if each.is_dir() else f"{each.parent.name}/", each.stat().st_mode & 0o777)
        for each in (folder, *folder.rglob("*"))
    }


@pytest.mark.posix
def test_each_partition_keeps_its_modes_and_a_new_one_gets_the_strictest(tmp_path):
    pt.sink(REGIONS, path := tmp_path / "out", "region")
    path.chmod(0o751)
    for name, folder_mode, file_mode in (("hr", 0o700, 0o644), ("shop", 0o755, 0o640)):
        (path / f"region={name}").chmod(folder_mode)
        next(path.glob(f"region={name}/*")).chmod(file_mode)
    before = modes(path)
    pt.sink(pl.DataFrame({"region": ["hr", "shop", "x"], "n": 1}), path, "region")
    assert modes(path) == before | {("region=x", 0o700), ("region=x/", 0o600)}
    pt.sink(REGIONS, path)
    assert modes(path) == {("out", 0o751), ("out/", 0o600)}


@pytest.mark.posix
@pytest.mark.parametrize(("name", "by"), [("out.csv", None), ("out", "region")])
def test_the_group_is_kept_or_else_gets_no_rights(tmp_path, monkeypatch, name, by):
    def refuse(*_):
        raise PermissionError

    pt.sink(REGIONS, tmp_path / name, by)
    if not (groups := {4242} if os.geteuid() == 0 else set(os.getgroups()) - {os.getegid()}):
        pytest.skip("this user has one group")
    for each in tmp_path.rglob("*"):
        os.chown(each, -1, min(groups))
        each.chmod(0o750)
    pt.sink(REGIONS, tmp_path / name, by)
    assert {each.stat().st_gid for each in tmp_path.rglob("*")} == {min(groups)}
    monkeypatch.setattr(os, "chown", refuse)
    pt.sink(REGIONS, tmp_path / name, by)
    assert {each.stat().st_mode & 0o777 for each in tmp_path.rglob("*")} == {0o700}


@pytest.mark.skipif(sys.platform != "linux", reason="the lists are Linux's")
def test_an_access_control_list_is_kept(tmp_path):
    # The owner and one named user may read, and the group may not, though the mode shows 640.
    entries = [(0x01, 6, -1), (0x02, 4, 4242), (0x04, 0, -1), (0x10, 4, -1), (0x20, 0, -1)]
    access = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    pt.sink(REGIONS, path := tmp_path / "out.csv")
    try:
        os.setxattr(path, "system.posix_acl_access", access)
    except OSError:
        pytest.skip("this file system has no such lists")
    pt.sink(REGIONS, path)
    assert os.getxattr(path, "system.posix_acl_access") == access

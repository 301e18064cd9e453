import csv
import json
import os
import subprocess
import sys
from datetime import date

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_tensor as pt
from polars_tensor.files.atomic import replacing
from polars_tensor.files.writers import SUFFIXES, output_path, write_file, write_frame

LABELS = ["007", "=1+1", 'a,"b"\n', "é"]
ROWS = pl.DataFrame(
    [
        pl.Series("^a.*$", [LABELS, ["007"]], pl.List(pl.Enum(LABELS))),
        pl.Series("=cmd", [[{"item": "x", "day": 1}], []]),
        pl.Series("*", [[date(2024, 1, 2)], []]),
        pl.Series("0", [-1.5, 2]),
    ]
)


def test_parquet_keeps_dtypes_and_metadata(tmp_path):
    path = tmp_path / "out.parquet"
    write_file(path, ROWS.schema, (rows for rows in (ROWS, ROWS.clear(), ROWS)), {"k": "v"})
    assert pl.read_parquet(path).schema == ROWS.schema
    assert pl.read_parquet(path).rows() == ROWS.rows() * 2
    assert pl.read_parquet_metadata(path)["k"] == "v"


def test_csv_holds_nothing_that_a_spreadsheet_would_run_or_convert(tmp_path):
    write_frame(tmp_path / "out.csv", ROWS, {})
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        header, first, second = csv.reader(file)
    assert header == ["^a.*$", "'=cmd", "*", "0"]
    expected = [LABELS, [{"item": "x", "day": 1}], ["2024-01-02"], -1.5]
    assert list(map(json.loads, first)) == expected
    assert second[0] == '["007"]'


def test_json_lines(tmp_path):
    write_frame(tmp_path / "out.jsonl", ROWS, {})
    lines = (tmp_path / "out.jsonl").read_text("utf-8").splitlines()
    assert json.loads(lines[1]) == {"^a.*$": ["007"], "=cmd": [], "*": [], "0": 2}


def test_an_empty_answer_keeps_its_columns(tmp_path):
    schema = pl.Schema({"a": pl.List(pl.Int8), "n": pl.Int64})
    for suffix in SUFFIXES:
        write_file(tmp_path / f"out{suffix}", schema, (rows for rows in ()), {})
    assert_frame_equal(pl.read_parquet(tmp_path / "out.parquet"), pl.DataFrame(schema=schema))
    assert pl.read_csv(tmp_path / "out.csv").columns == ["a", "n"]
    assert (tmp_path / "out.jsonl").read_text() == ""


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("error", [pt.SearchStopped("late"), KeyboardInterrupt()])
def test_an_error_leaves_the_old_file_and_no_litter(tmp_path, suffix, error):
    def batches():
        yield ROWS
        raise error

    path = tmp_path / f"out{suffix}"
    path.write_text("old")
    with pytest.raises(type(error)):
        write_file(path, ROWS.schema, batches(), {})
    assert os.listdir(tmp_path) == [path.name]
    assert path.read_text() == "old"


FULL_DISK = """
import resource, sys, pathlib, polars as pl
from polars_tensor.files.writers import write_frame
rows = pl.select(n=pl.int_range(50_000).hash())
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
for path in sys.argv[1:]:
    try:
        write_frame(pathlib.Path(path), rows, {})
    except OSError as error:
        print(error)
"""


def test_a_full_disk_leaves_the_old_file_and_no_litter(tmp_path):
    paths = [tmp_path / f"out{suffix}" for suffix in SUFFIXES]
    for path in paths:
        path.write_text("old")
    said = subprocess.check_output([sys.executable, "-B", "-c", FULL_DISK, *paths], text=True)
    assert said.count("could not write") == len(paths)
    assert {file: file.read_text() for file in tmp_path.iterdir()} == dict.fromkeys(paths, "old")


def test_a_second_writer_is_refused_and_a_dead_one_is_cleaned_up(tmp_path):
    path = tmp_path / "out.csv"
    (tmp_path / ".out.csv.partial").write_text("left by a killed writer")
    with replacing(path) as file:
        with pytest.raises(pt.TensorError, match="another job"):
            write_frame(path, ROWS, {})
        file.write(b"first")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"out.csv": "first"}


def test_links_and_permissions_are_kept(tmp_path):
    target, link = tmp_path / "target.jsonl", tmp_path / "link.jsonl"
    target.touch(0o600)
    link.symlink_to(target)
    write_frame(output_path(link), ROWS, {})
    assert link.is_symlink()
    assert target.stat().st_size > 0
    assert target.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("name", "cause"),
    [("out.xlsx", "end it in"), ("no/out.csv", "does not exist"), ("d.csv", "not a plain file")],
)
def test_a_bad_path_is_refused(tmp_path, name, cause):
    (tmp_path / "d.csv").mkdir()
    with pytest.raises(pt.TensorError, match=cause):
        output_path(tmp_path / name)


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
@pytest.mark.parametrize("label", [float("inf"), float("nan"), {"item": float("-inf"), "day": 0}])
def test_a_label_that_json_lacks_is_refused(tmp_path, suffix, label):
    with pytest.raises(pt.TensorError, match=r"'\*' holds an infinite or NaN label"):
        write_frame(tmp_path / f"out{suffix}", pl.DataFrame([pl.Series("*", [[], [label]])]), {})
    assert list(tmp_path.iterdir()) == []

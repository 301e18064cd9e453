import json
import os
import shutil
from contextlib import suppress

import polars as pl
import pyarrow.parquet
import pytest
from polars.testing import assert_frame_equal

import polars_tensor as pt
from polars_tensor.jobs import job
from polars_tensor.kernel.native import instruction_sets, use_instruction_set


class Crash(Exception):
    pass


def manifest_of(folder):
    return json.loads(pl.read_parquet_metadata(folder / "_manifest.parquet")["polars_tensor"])


def content(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture
def start(after_shard, monkeypatch):
    """Leave a job unfinished, with some of its shards committed."""

    def start(search, path, n_shards=6):
        def crash(plan):
            if plan.n_done == n_shards:
                raise Crash

        after_shard(crash)
        with monkeypatch.context() as patch, pytest.raises(Crash):
            patch.setattr(job, "PART_BYTES", -1)
            search.sink(path)
        after_shard(lambda plan: None)
        return path.with_name(f"{path.name}.partial")

    return start


def test_a_resumed_job_has_the_rows_and_shards_of_an_unbroken_one(each_search, tmp_path, start):
    whole, resumed = tmp_path / "whole", tmp_path / "resumed"
    each_search.sink(whole, threads=1)
    each_search.check(whole)
    start(each_search, resumed)
    shuffled = each_search.frame.sample(fraction=1, shuffle=True, seed=0)
    each_search.sink(resumed, shuffled.lazy(), threads=3)
    assert_frame_equal(pl.read_parquet(resumed), pl.read_parquet(whole))
    if each_search.noun != "patterns" or "top_k" not in each_search.parameters:
        # Under top_k, a shard prunes by what others in its process have found.
        assert manifest_of(resumed)["shards_done"] == manifest_of(whole)["shards_done"] > 6
    assert sorted(os.listdir(tmp_path)) == ["resumed", "whole"]


def test_a_job_resumes_on_another_processor(each_search, tmp_path, start):
    start(each_search, tmp_path / "out")
    use_instruction_set("baseline")
    try:
        each_search.sink(tmp_path / "out")
    finally:
        use_instruction_set(instruction_sets()[-1])
    each_search.check(tmp_path / "out")


@pytest.mark.parametrize("name", ["patterns", "top patterns"])
def test_a_crash_at_any_step_on_disk_is_resumed_exactly(searches, name, tmp_path, monkeypatch):
    search, live, copies = searches[name], tmp_path / "live", []
    live.mkdir()

    def copying_first(step):
        def copy_then_step(*arguments, **options):
            copies.append(shutil.copytree(live, tmp_path / str(len(copies))))
            return step(*arguments, **options)

        return copy_then_step

    def commit_twice(harvest, rows, add=job._Harvest.add):
        add(harvest, rows)
        if harvest.folder.manifest.plan.n_done in (2, 5):
            harvest.commit()

    with monkeypatch.context() as patch:
        patch.setattr(job, "PART_BYTES", 1 << 40)
        patch.setattr(job, "LEAST_COMMIT_SECONDS", 300)
        patch.setattr(job._Harvest, "add", commit_twice)
        for step in ("ftruncate", "replace", "rename", "unlink"):
            patch.setattr(os, step, copying_first(getattr(os, step)))
        search.sink(live / "out")
    assert len(copies) > 15
    for copy in copies:
        if (copy / "out").exists():
            search.check(copy / "out")
        search.sink(copy / "out")
        assert_frame_equal(pl.read_parquet(copy / "out"), pl.read_parquet(live / "out"))
        assert os.listdir(copy) == ["out"]


def test_a_timeout_keeps_what_was_found(tmp_path):
    def n_saved():
        with pytest.raises(pt.SearchStopped, match=r"resumes from .*out\.partial"):
            endless.tensor.sink_itemsets(tmp_path / "out", min_count=1, value=None, timeout=0.3)
        with suppress(FileNotFoundError):
            return json.loads((tmp_path / "out.partial/_manifest.json").read_text())["shards_done"]

    endless, seen = pl.DataFrame({"basket": 1, "item": range(60)}), set()
    for _ in range(50):
        seen.add(n_saved() or 0)
        if len(seen - {0}) == 2:
            break
    assert len(seen - {0}) == 2


def test_an_unfinished_job_does_not_read_as_a_result(search, tmp_path, start):
    partial = start(search, tmp_path / "out")
    assert os.listdir(tmp_path) == [partial.name]
    with pytest.raises(pl.exceptions.PolarsError):
        pl.read_parquet(partial)


def test_a_finished_job_is_left_alone_and_reads_elsewhere(search, tmp_path):
    search.sink(tmp_path / "out")
    before, manifest = content(tmp_path), manifest_of(tmp_path / "out")
    search.sink(tmp_path / "out", min_count=float(search.parameters["min_count"]), kind="all")
    assert content(tmp_path) == before
    assert (manifest["format_version"], manifest["pending"]) == (1, [])
    n_rows = sum(part["rows"] for part in manifest["parts"])
    assert pyarrow.parquet.read_table(tmp_path / "out").num_rows == n_rows


@pytest.mark.parametrize("finished", [False, True])
def test_another_query_or_other_data_is_refused(search, tmp_path, start, finished):
    path = tmp_path / "out"
    search.sink(path) if finished else start(search, path)
    before = content(tmp_path)
    with pytest.raises(pt.TensorError, match=r"another query \(min_count is 14, not 15"):
        search.sink(path, min_count=15)
    changes = [pl.col("value").reverse(), pl.col("basket") + 1, pl.col("value").replace(0, 1e-12)]
    for change in changes:
        with pytest.raises(pt.TensorError, match="other data"):
            search.sink(path, search.frame.with_columns(change))
    assert content(tmp_path) == before


def test_float_dust_is_not_other_data(search, tmp_path, start):
    start(search, tmp_path / "out")
    search.sink(tmp_path / "out", search.frame.with_columns(pl.col("value") * (1 + 1e-15)))
    search.check(tmp_path / "out")


def test_degrees_and_measures_are_part_of_the_job(searches, tmp_path):
    search = searches["patterns"]
    prices = pl.DataFrame({"b": range(100), "value": 1})
    search.sink(tmp_path / "out", where=pt.total(prices) >= 4)
    search.sink(tmp_path / "out", where=pt.total(prices.reverse()) >= 4)
    with pytest.raises(pt.TensorError, match="another query"):
        search.sink(tmp_path / "out", where=pt.total(prices.filter(pl.col("b") != 50)) >= 4)
    nearly = search.frame.with_columns(pl.col("value").replace(0.8, 0.8000001))
    with pytest.raises(pt.TensorError, match="other data"):
        search.sink(tmp_path / "out", nearly, where=pt.total(prices) >= 4)


def test_a_second_writer_is_refused(search, tmp_path, after_shard):
    def intrude(plan):
        if plan.n_done == 3:
            with pytest.raises(pt.TensorError, match="another job is writing") as error:
                search.sink(tmp_path / "out")
            refusals.append(error)

    refusals = []
    after_shard(intrude)
    search.sink(tmp_path / "out")
    search.check(tmp_path / "out")
    assert len(refusals) == 1


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("_manifest.json", b'"format_version": 1', b'"format_version": 2', "format version 2"),
        ("_manifest.json", b'"shards_done": ', b'"shards_done": 1', "damaged"),
        ("_manifest.json", b"{", b"", "damaged"),
        ("part-000000.parquet", b"PAR1", b"", "missing or was changed"),
    ],
)
def test_a_damaged_folder_is_refused(search, tmp_path, start, name, old, new, cause):
    file = start(search, tmp_path / "out") / name
    file.write_bytes(file.read_bytes().replace(old, new))
    with pytest.raises(pt.TensorError, match=cause):
        search.sink(tmp_path / "out")


@pytest.mark.parametrize("name", ["out", "out.partial"])
def test_a_folder_of_other_files_is_not_touched(search, tmp_path, name):
    (tmp_path / name).mkdir()
    (tmp_path / name / "part-000000.parquet").write_text("mine")
    before = content(tmp_path)
    with pytest.raises(pt.TensorError, match="choose another path"):
        search.sink(tmp_path / "out")
    assert content(tmp_path) == before

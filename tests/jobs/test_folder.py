import json
import os
import shutil
from dataclasses import replace

import polars as pl
import pyarrow.parquet
import pytest
from polars.testing import assert_frame_equal

import polars_tensor as pt
from polars_tensor.core.control import Control
from polars_tensor.engine import loading, segments
from polars_tensor.jobs import checkpoints, identity, manifest, sharded
from polars_tensor.kernel.native import instruction_sets, use_instruction_set


def manifest_of(folder):
    if (folder / "_manifest.json").exists():
        return json.loads((folder / "_manifest.json").read_text())
    return json.loads(pl.read_parquet_metadata(folder / "_manifest.parquet")["polars_tensor"])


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


@pytest.mark.parametrize("name", ["patterns", "top rules per shop"])
def test_a_crash_at_any_step_on_disk_is_resumed_exactly(searches, name, tmp_path, monkeypatch):
    search, live, copies = searches[name], tmp_path / "live/parent", []
    live.mkdir(parents=True)

    def copying_first(step):
        def copy_then_step(*arguments, **options):
            copies.append(shutil.copytree(live.parent, tmp_path / str(len(copies))) / live.name)
            return step(*arguments, **options)

        return copy_then_step

    def twice(saved):
        return saved.manifest.plan.n_done in (2, 10)

    with monkeypatch.context() as patch:
        patch.setattr(checkpoints.Checkpoints, "is_due", twice)
        for step in ("replace", "rename", "unlink", "rmdir"):
            patch.setattr(os, step, copying_first(getattr(os, step)))
        search.sink(live / "out")
    assert len(copies) > 10
    for copy in copies:
        if (copy / "out").exists():
            search.check(copy / "out")
        search.sink(copy / "out")
        assert_frame_equal(pl.read_parquet(copy / "out"), pl.read_parquet(live / "out"))
        assert set(os.listdir(copy)) - {".out.lock"} == {"out"}
        assert os.listdir(copy.parent) == [copy.name]


def test_a_timeout_keeps_what_was_found(tmp_path):
    def n_saved():
        with pytest.raises(pt.SearchStopped, match=r"resumes from .*out\.partial"):
            endless.tensor.sink_itemsets(tmp_path / "out", min_count=1, value=None, timeout=0.3)
        return sum(manifest_of(job)["shards_done"] for job in tmp_path.glob(".out.partial/job-*"))

    endless, seen = pl.DataFrame({"basket": 1, "item": range(60)}), set()
    for _ in range(50):
        seen.add(n_saved())
        if len(seen - {0}) == 2:
            break
    assert len(seen - {0}) == 2


def test_a_finished_job_is_left_alone_and_reads_elsewhere(search, tmp_path, content):
    search.sink(tmp_path / "out")
    before, said = content(tmp_path), manifest_of(tmp_path / "out")
    search.sink(tmp_path / "out", min_count=float(search.parameters["min_count"]), kind="all")
    assert content(tmp_path) == before
    assert (said["format_version"], said["pending"]) == (1, [])
    n_rows = sum(part["rows"] for part in said["parts"])
    assert pyarrow.parquet.read_table(tmp_path / "out").num_rows == n_rows


@pytest.mark.parametrize("finished", [False, True])
def test_another_query_or_other_data_is_refused(search, tmp_path, start, content, finished):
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


def test_the_dtype_of_the_values_is_not_other_data(search, tmp_path, start):
    start(search, tmp_path / "out")
    search.sink(tmp_path / "out", search.frame.cast({"value": pl.Int8}))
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
        ("_manifest.json", b'"shards_done": 5', b'"shards_done": 4', "damaged"),
        ("_manifest.json", b"{", b"", "damaged"),
        ("part-000000-*", b"PAR1", b"", "missing or was changed"),
    ],
)
def test_a_damaged_folder_is_refused(search, tmp_path, start, name, old, new, cause):
    (file,) = start(search, tmp_path / "out").glob(name)
    file.write_bytes(file.read_bytes().replace(old, new))
    with pytest.raises(pt.TensorError, match=cause):
        search.sink(tmp_path / "out")


def test_a_folder_of_raw_data_is_replaced_only_if_asked(search, tmp_path, content):
    search.frame.write_parquet(tmp_path / "out/part-000000.parquet", mkdir=True)
    before = content(tmp_path)
    with pytest.raises(pt.TensorError, match="overwrite"):
        search.sink(tmp_path / "out", pl.scan_parquet(tmp_path / "out"))
    assert content(tmp_path) == before
    search.sink(tmp_path / "out", pl.scan_parquet(tmp_path / "out"), overwrite=True)
    search.check(tmp_path / "out")


def test_a_job_stays_until_another_result_is_complete(search, tmp_path, start, content):
    path = tmp_path / "out"
    begun = content(start(search, path))
    with pytest.raises(pl.exceptions.PolarsError):
        pt.sink(pl.LazyFrame({"x": ["a"]}).cast(pl.Int64), path)
    start(replace(search, parameters={"min_count": 15}), path)
    assert begun.items() < content(tmp_path).items()
    search.sink(path)
    search.check(path)
    assert os.listdir(tmp_path) == ["out"]


def test_a_published_frame_replaces_an_unfinished_job(search, tmp_path, start):
    start(search, tmp_path / "out")
    with pytest.warns(pt.TensorNotice, match="unfinished job"):
        pt.sink(search.frame, tmp_path / "out")
    assert os.listdir(tmp_path) == ["out"]


def test_readers_of_a_table_see_no_draft(searches, tmp_path, start, rows_seen):
    search, table = searches["rules"], tmp_path / "table"
    for region in ("north", "south"):
        search.sink(table / f"region={region}", top_k=2)
    for region in ("south", "St. Paul"):
        draft = start(search, table / f"region={region}")
        assert "=" not in str(draft.relative_to(tmp_path))
        assert draft.stat().st_mode & 0o77 == 0 or os.name == "nt"
    assert rows_seen(table) == {4}
    assert pl.read_parquet(table)["region"].to_list() == ["north"] * 2 + ["south"] * 2
    assert all(table in file.parents for file in tmp_path.rglob("*.parquet"))


def test_overwriting_keeps_a_file_that_was_put_in_the_folder(search, tmp_path):
    search.sink(tmp_path / "out", min_count=20)
    (tmp_path / "out/notes.txt").write_text("mine")
    with pytest.raises(pt.TensorError, match=r"notes\.txt"):
        search.sink(tmp_path / "out", overwrite=True)


def test_overwriting_replaces_another_job_and_its_draft(search, tmp_path, start):
    search.sink(tmp_path / "out[1]", min_count=20)
    start(search, tmp_path / "out[1]")
    with pytest.warns(pt.TensorNotice, match="min_count is 14, not 30.*starting again"):
        search.sink(tmp_path / "out[1]", min_count=30, overwrite=True)
    assert os.listdir(tmp_path) == ["out[1]"]
    expected = search.frame.tensor.frequent_itemsets(min_count=30)
    found = pl.read_parquet(tmp_path / "out[1]", glob=False)
    assert_frame_equal(found, expected, check_row_order=False)


def test_a_draft_of_another_kernel_starts_again(search, tmp_path, start):
    draft = start(search, tmp_path / "out")
    begun = manifest.Manifest.read(draft / "_manifest.json")
    begun.kernel = "another"
    begun.plan.queue.pop()  # as if its tasks meant other subtrees
    (draft / "_manifest.json").write_text(begun.to_json())
    with pytest.warns(pt.TensorNotice, match="another kernel.*starting again"):
        search.sink(tmp_path / "out")
    search.check(tmp_path / "out")


def test_a_sparse_job_resumes_on_rows_in_any_order(tmp_path, start, searches):
    baskets = [range(11)] * 10 + [[100 + n] for n in range(1000)]
    rows = [(number, item) for number, basket in enumerate(baskets) for item in basket]
    sold = pl.DataFrame(rows, schema=["basket", "item"], orient="row")
    for attempt in (1, 2, 3):
        shuffled = sold.sample(fraction=1, shuffle=True, seed=attempt)
        search = replace(searches["itemsets"], frame=shuffled)
        search.parameters = {"min_count": 5, "value": None}
        start(search, tmp_path / "out", 2 * attempt)
    search.sink(tmp_path / "out", sold)
    search.check(tmp_path / "out")


def test_segments_that_do_not_fit_are_the_same_job(searches, tmp_path, start, monkeypatch):
    search = searches["itemsets per shop"]
    monkeypatch.setattr(identity, "CHUNK_ROWS", 50)
    start(search, tmp_path / "out")
    monkeypatch.setattr(loading, "result_budget", lambda: 50_000)
    search.sink(tmp_path / "out", search.frame.lazy().reverse())
    search.check(tmp_path / "out")
    with pytest.raises(pt.TensorError, match="other data"):
        search.sink(tmp_path / "out", search.frame.with_columns(pl.col("shop").replace(9, 10)))


def test_an_input_that_changes_under_the_job_is_mined_as_it_was(
    searches, tmp_path, monkeypatch, after_shard
):
    search = searches["itemsets per shop"]
    search.frame.write_parquet(tmp_path / "in.parquet")
    monkeypatch.setattr(identity, "CHUNK_ROWS", 50)
    after_shard(lambda plan: search.frame.head(1).write_parquet(tmp_path / "in.parquet"))
    search.sink(tmp_path / "out", pl.scan_parquet(tmp_path / "in.parquet"))
    search.check(tmp_path / "out")


def test_a_digest_stops_on_time(search):
    with pytest.raises(pt.SearchStopped, match="timeout"):
        identity.digest(search.frame, Control.of(1, False, 0).started())


def test_merged_segments_resume(searches, tmp_path, start, monkeypatch):
    search = searches["itemsets per shop"]
    monkeypatch.setattr(sharded, "merged", segments.merged)
    monkeypatch.setattr(segments, "_MERGED_ROWS", 40)
    assert manifest_of(start(search, tmp_path / "out", 3))["segments_done"] >= 2
    search.sink(tmp_path / "out")
    search.check(tmp_path / "out")

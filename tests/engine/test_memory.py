import gc
import subprocess
import sys
import weakref

import polars as pl
import pytest

import polars_tensor as pt
from polars_tensor.core import memory
from polars_tensor.core.system import room_in_cgroups
from polars_tensor.kernel.native import lib

V1 = ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_")
V2 = ("memory.max", "memory.current", "")


def machine(root, membership, mount, files, groups):
    (root / "proc/self").mkdir(parents=True)
    (root / "proc/self/cgroup").write_text(membership)
    for name, (limit, used, cached) in groups.items():
        folder = root / "sys/fs/cgroup" / mount / name
        folder.mkdir(parents=True, exist_ok=True)
        (folder / files[0]).write_text(f"{limit}\n")
        (folder / files[1]).write_text(f"{used}\n")
        (folder / "memory.stat").write_text(f"anon 5\n{files[2]}inactive_file {cached}\n")
    return root


def test_a_job_above_our_own_group_sets_the_limit(tmp_path):
    groups = {"slurm/job": (1000, 700, 50), "slurm/job/step": ("max", 100, 0)}
    root = machine(tmp_path, "0::/slurm/job/step/task\n", "", V2, groups)
    assert list(room_in_cgroups(root)) == [350]


def test_version_1_and_a_container_that_sees_only_its_own_group(tmp_path):
    root = machine(tmp_path, "5:cpu:/x\n4:memory:/docker/1\n", "memory", V1, {"": (900, 300, 10)})
    assert list(room_in_cgroups(root)) == [610]


def test_version_1_with_no_limit(tmp_path):
    groups = {"": (2**63 - 4096, 300, 10)}
    assert not list(room_in_cgroups(machine(tmp_path, "4:memory:/\n", "memory", V1, groups)))


@pytest.mark.parametrize(
    ("miner", "query"),
    [
        ("closed_patterns", {}),
        ("frequent_itemsets", {"item": "item", "min_count": 2}),
        ("association_rules", {"item": "item", "min_count": 2, "min_confidence": 0}),
    ],
)
def test_a_search_lets_go_of_its_input_with_no_garbage_collection(miner, query):
    frame = pl.DataFrame({"day": [1, 1, 2, 2, 3], "item": list("ababa"), "value": 1})
    gc.collect()
    gc.disable()
    try:
        live, held = lib.pt_live_allocations(), weakref.ref(frame)
        assert getattr(frame.tensor, miner)(**query).height
        del frame
        assert held() is None
        assert lib.pt_live_allocations() == live
    finally:
        gc.enable()


def test_no_control_groups(tmp_path):
    assert list(room_in_cgroups(tmp_path)) == []


def test_covered_rows_refuses_what_cannot_fit_and_the_counts_need_no_room(monkeypatch):
    cells = pl.DataFrame([(a, b) for a in range(100) for b in range(100)], ["a", "b"], orient="row")
    found = pl.DataFrame({"a": [range(100)] * 500, "b": [range(100)] * 500})
    monkeypatch.setattr(memory, "result_budget", lambda: 10**7)
    with pytest.raises(pt.TensorError, match="5,000,000"):
        cells.tensor.covered_rows(found)
    assert (
        cells.tensor.data_share(found, value=None, symmetric=False)["n_with_data"].sum()
        == 5_000_000
    )


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_collecting_an_endless_answer_stops_cleanly():
    script = """if True:
        import resource, polars as pl, polars_tensor as pt, psutil
        cells = pl.DataFrame([(i, j) for i in range(40) for j in range(40) if i != j], orient="row")
        plan = pt.closed_patterns(cells.lazy(), value=None, threads=2)
        pt.closed_patterns(cells.lazy().head(9), value=None, threads=2).collect()
        limit = psutil.Process().memory_info().vms + (1 << 30)
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        try:
            plan.collect()
        except pt.SearchStopped as stopped:
            print(stopped)
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "would not fit in memory" in done.stdout, done.stderr

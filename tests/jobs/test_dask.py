import logging
import os
import signal
import time

import polars as pl
import pytest

import polars_tensor as pt
from polars_tensor.cli import run
from polars_tensor.jobs import executors

distributed = pytest.importorskip("distributed")
dask = pytest.importorskip("dask")


def local_cluster(**options):
    return distributed.LocalCluster(
        host="127.0.0.1",
        protocol="tcp://",
        dashboard_address="127.0.0.1:0",
        threads_per_worker=1,
        silence_logs=logging.CRITICAL,
        **options,
    )


@pytest.fixture(scope="module")
def client():
    with local_cluster(n_workers=2) as cluster, distributed.Client(cluster) as client:
        yield client


@pytest.fixture
def resent(monkeypatch):
    """For each shard that the driver submits, whether the problem went along."""
    flags, crew = [], executors.Crew

    def recording(submit, size):
        return crew(lambda shard, send: flags.append(send) or submit(shard, send), size)

    monkeypatch.setattr(executors, "Crew", recording)
    return flags


@pytest.mark.parametrize("name", ["patterns", "top patterns", "skyline", "itemsets", "rules"])
def test_a_cluster_gives_the_answer_of_one_process(searches, name, tmp_path, client, resent):
    searches[name].sink(tmp_path / "out", executor=client.get_executor())
    searches[name].check(tmp_path / "out")
    assert len(resent) > 6
    assert not any(resent)


def test_workers_keep_nothing_after_a_job(search, tmp_path, client):
    def n_kept():
        from polars_tensor.jobs import workers

        return len(workers.delivered) + len(workers._opened)

    search.sink(tmp_path / "out.parquet", executor=client.get_executor())
    search.check(tmp_path / "out.parquet")
    assert set(client.run(n_kept).values()) == {0}


def test_a_stopped_job_leaves_the_cluster_no_work(tmp_path, client):
    endless = pl.DataFrame({"basket": 1, "item": range(60)})
    with pytest.raises(pt.SearchStopped, match="timeout"):
        endless.tensor.sink_itemsets(
            tmp_path / "out.csv",
            min_count=1,
            value=None,
            timeout=0.5,
            executor=client.get_executor(),
        )
    for _ in range(600):
        if not client.cluster.scheduler.tasks:
            break
        time.sleep(0.05)
    assert not client.cluster.scheduler.tasks


def test_the_command_line_takes_a_scheduler(search, tmp_path, client, resent):
    search.frame.write_parquet(tmp_path / "in.parquet")
    paths = [str(tmp_path / name) for name in ("in.parquet", "out")]
    flags = ["--min-count", "14", "--scheduler", client.scheduler.address]
    assert run(["itemsets", *paths, *flags]) == 0
    search.check(tmp_path / "out")
    assert resent


def test_a_worker_killed_in_mid_run_loses_nothing(searches, tmp_path, client, after_shard):
    def kill(plan):
        if plan.n_done == 4:
            pending.append(len(plan.queue))
            os.kill(victim, signal.SIGKILL)

    search = searches["patterns"]
    victim, pending = min(client.run(os.getpid).values()), []
    after_shard(kill)
    # Dask would try for 30 s to fetch an outcome from the dead worker.
    with dask.config.set({"distributed.comm.timeouts.connect": "3s"}):
        search.sink(tmp_path / "out", executor=client.get_executor(), timeout=120)
    search.check(tmp_path / "out")
    assert pending[0] > 2


def test_a_cluster_that_goes_away_stops_the_job_which_then_resumes(search, tmp_path, after_shard):
    with (
        local_cluster(n_workers=1, processes=False) as cluster,
        distributed.Client(cluster.scheduler_address, set_as_default=False, timeout=2) as client,
    ):
        after_shard(lambda plan: plan.n_done == 3 and cluster.close())
        with pytest.raises(pt.SearchStopped, match=r"executor.*resumes"):
            search.sink(tmp_path / "out", executor=client.get_executor(), timeout=30)
    search.sink(tmp_path / "out")
    search.check(tmp_path / "out")

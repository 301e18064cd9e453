"""The command as a scheduler sees it: a process that may be signalled, killed or out of space."""

import json
import os
import random
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import polars as pl
import psutil
import pytest
from polars.testing import assert_frame_equal

from polars_tensor.cli import run

ENDLESS = ["itemsets", "in.dat", "--min-count", "1"]
# So that a short search is cut and committed as often as a long one.
FINELY = """from polars_tensor.jobs import shards
from polars_tensor.publishing import drafts
shards.LEAST_BUDGET = shards.SHARD_COST = drafts.PART_BYTES = 1"""
SMALL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.dat").write_text(" ".join(map(str, range(60))))


@contextmanager
def started(arguments, setup="pass"):
    program = f"from polars_tensor.cli import main\n{setup}\nmain()"
    command = [sys.executable, "-B", "-c", program, *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.002)


@pytest.mark.posix
@pytest.mark.parametrize(
    ("number", "flags"), [(signal.SIGINT, []), (signal.SIGTERM, []), (signal.SIGTERM, ["--text"])]
)
def test_a_signal_leaves_the_old_file_and_no_litter(tmp_path, number, flags):
    (tmp_path / "out.parquet").write_text("old")
    heed = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    with started([*ENDLESS, "out.parquet", "--overwrite", *flags], heed) as process:
        wait_until((tmp_path / ".out.parquet.lock").exists, process)
        process.send_signal(number)
        assert process.communicate(timeout=60)[1].strip() == "polars-tensor: stopped: interrupted"
    assert process.returncode == 3
    assert sorted(os.listdir()) == ["in.dat", "out.parquet"]
    assert (tmp_path / "out.parquet").read_text() == "old"


@pytest.mark.posix
@pytest.mark.parametrize(("name", "left"), [("out.csv", []), ("out", [".out.partial"])])
def test_a_full_disk_gives_one_line_and_no_answer(name, left):
    with started([*ENDLESS, name], SMALL_DISK) as process:
        (said,) = process.communicate(timeout=60)[1].splitlines()
    assert process.returncode == 1
    assert "could not write" in said
    assert sorted(os.listdir()) == [*left, "in.dat"]


def test_repeated_kills_lose_and_repeat_nothing(tmp_path, capsys):
    def n_done():
        manifests = tmp_path.glob(".out.partial/job-*/_manifest.json")
        return sum(json.loads(file.read_text())["shards_done"] for file in manifests)

    basket, item = np.nonzero(np.random.default_rng(0).random((400, 26)) < 0.5)
    baskets = pl.DataFrame({"basket": basket, "item": item})
    baskets.write_parquet("in.parquet")
    command = ["itemsets", "in.parquet", "out", "--no-value", "--min-count", "12"]
    moments = random.Random(0)
    for _ in range(3):
        goal = n_done() + 3
        with started(command, FINELY) as process:
            wait_until(lambda goal=goal: n_done() >= goal, process)
            time.sleep(moments.uniform(0, 0.02))
            psutil.Process(process.pid).suspend()
            assert run(command) == 2
            assert "another job is writing" in capsys.readouterr().err
        assert process.returncode not in (0, 2, 3)
        assert not (tmp_path / "out").exists()
    assert run(command) == 0
    expected = baskets.tensor.frequent_itemsets(min_count=12, value=None)
    assert_frame_equal(pl.read_parquet("out"), expected, check_row_order=False)


@pytest.mark.posix
def test_a_signal_stops_the_reading_of_a_stream_that_has_stalled():
    heed = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    os.mkfifo("in.csv")
    with started(["patterns", "in.csv", "out.csv"], heed) as process, open("in.csv", "w") as pipe:
        pipe.write("a,b,value\n" + "x,y,1\n" * 100_000)
        pipe.flush()
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[1].strip() == "polars-tensor: stopped: interrupted"
    assert process.returncode == 3

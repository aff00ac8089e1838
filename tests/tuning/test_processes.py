"""Searches in real processes, some of which hang, crash or are killed."""

import os
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress

import pytest
from tuning.subjects import assert_same_bits, dense

import plait
from plait.tuning.sandbox import Failed, Lost, Sandbox

PATIENCE = 240


@pytest.mark.parametrize(
    ("limit", "call", "failure"),
    [
        (0.2, (time.sleep, PATIENCE), "too slow"),
        (PATIENCE, (signal.raise_signal, signal.SIGKILL), "crashed: Killed"),
        (PATIENCE, (int, "x"), "crashed: ValueError"),
    ],
)
def test_a_sandbox_outlives_what_goes_wrong_in_it(limit, call, failure):
    with closing(Sandbox()) as sandbox:
        with pytest.raises(Failed, match=failure):
            sandbox.call(limit, *call)
        assert sandbox.call(PATIENCE, os.getpid) != os.getpid()
    with pytest.raises(Lost):
        sandbox.call(PATIENCE, os.getpid)


def trials(path):
    with suppress(sqlite3.Error), closing(sqlite3.connect(f"file:{path}?mode=rw", uri=True)) as db:
        return db.execute("SELECT recipe, ratio FROM trials WHERE outcome = 'timed'").fetchall()
    return []


def wait_until(condition):
    end = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.05)


def test_a_killed_search_resumes_and_ctrl_c_writes_the_best_so_far(tmp_path):
    (tmp_path / "in.mlir").write_text(dense())
    records, output = tmp_path / "records", tmp_path / "out.mlir"
    main = "import sys; from plait.cli.main import main; sys.exit(main())"
    words = "tune in.mlir --budget 1h --records records -o out.mlir"

    def ended_by(number, count):
        command = [sys.executable, "-c", main, *words.split()]
        with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as search:
            try:
                wait_until(lambda: search.poll() is not None or len(trials(records)) >= count)
                finished = trials(records)
                search.send_signal(number)
                return finished, search.communicate(timeout=PATIENCE)[1], search.returncode
            finally:
                search.kill()

    first, _, status = ended_by(signal.SIGKILL, 2)
    assert status == -signal.SIGKILL and not output.exists()
    _, report, status = ended_by(signal.SIGINT, len(trials(records)) + 2)
    assert status == 130 and "from the records" in report and "interrupted" in report
    assert trials(records)[: len(first)] == first
    assert "sched.vectorize" in output.read_text()
    assert_same_bits(plait.compile(output), dense())


def test_a_cluster_that_loses_a_worker(tmp_path):
    distributed = pytest.importorskip("distributed")
    records, stop, marks = tmp_path / "records", threading.Event(), []
    options = {"n_workers": 0, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster:
        address = cluster.scheduler_address
        words = f"-m distributed.cli.dask_worker {address} --nthreads 1 --no-nanny --no-dashboard"
        command = [sys.executable, *words.split(), "--host", "127.0.0.1"]
        workers = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(2)]

        def progress(status):
            known = sorted(cluster.scheduler.workers.items())
            if status.trials >= 2 and not marks:
                # The first is the one that times.
                [victim] = [each for each in workers if each.pid == known[0][1].pid]
                victim.kill()
                marks.append(status.trials)
            elif marks and len(known) == 1 and status.trials >= marks[0] + 4:
                stop.set()

        try:
            wait_until(lambda: len(cluster.scheduler.workers) == 2)
            settings = {"records": records, "progress": progress, "stop": stop}
            tuned = plait.tune(dense(), budget=PATIENCE, cluster=address, **settings)
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert tuned.interrupted and len(trials(records)) >= 3
    assert "crashed" not in tuned.kernels[0].failures
    assert_same_bits(plait.compile(tuned), dense())


def test_a_cluster_that_cannot_be_reached(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("plait.tuning.cluster._CONNECTING_SECONDS", 0.3)
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        for address in f"tcp://127.0.0.1:{held.getsockname()[1]}", "nonsense://":
            with pytest.raises(plait.PlaitError, match=f"cannot reach the cluster at '{address}'"):
                plait.tune(dense(), cluster=address)


def test_a_cluster_with_no_workers(monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr("plait.tuning.cluster._JOINING_SECONDS", 0.1)
    options = {"n_workers": 0, "host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.LocalCluster(**options) as cluster,
        pytest.raises(plait.PlaitError, match="has no workers"),
    ):
        plait.tune(dense(), cluster=cluster.scheduler_address)

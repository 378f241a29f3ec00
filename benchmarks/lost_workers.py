"""Kills real workers during each kind of job: python -m benchmarks.lost_workers [ROUNDS]

The workers are processes that this script starts, on loopback, and Dask restarts each one that dies.
Every result must have the bits of one machine's.
"""

import os
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pandas as pd
import psutil
from distributed.utils import get_mp_context

import voisin as vs
from benchmarks.cluster import workers
from benchmarks.harness import print_table
from voisin import distributed

RNG = np.random.default_rng(0)
X = RNG.normal(size=(210_000, 4)).round(1)
Y = X[:, 0] * X[:, 1] + RNG.normal(size=len(X))
TABLE = pd.DataFrame(X, columns=[*"abcd"]).assign(y=Y)


def default_study(client, folder):
    return vs.study(TABLE[:5000], "y", test_size=3000, client=client).trial.outcome.predicted


def study_with_folds(client, folder):
    return vs.study(TABLE[:3000], "y", cv=3, client=client).scores.values


def sharded_prediction(client, folder):
    if client is None:
        return vs.KNeighborsRegressor().fit(X[:60_000], Y[:60_000]).predict(X[-3000:])
    rows = da.from_array(X[:60_000], chunks=(10_000, -1))
    return distributed.KNeighborsRegressor().fit(rows, Y[:60_000]).predict(X[-3000:])


def saved_folder(client, folder):
    """Saves a sharded model, and predicts from its files."""
    if not (folder / "first").exists():
        (folder / "rows").mkdir()
        for number in range(3):
            TABLE[number::3].to_parquet(folder / "rows" / f"{number}.parquet")
        vs.study(folder / "rows", "y", k=5, test_size=500, validation_size=500, save=folder / "first")
    with distributed.using(client):
        vs.save(vs.load(folder / "first"), folder / "again")
        assert len(list((folder / "again").iterdir())) == len(list((folder / "first").iterdir()))
        return vs.load(folder / "again").predict(TABLE[:500])


def kill(processes, killed):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
            killed.append(process)


def trial(client, job, folder, expected, rng):
    """Kills one worker or both, at a random moment. Gives how many died before the job ended."""
    start = time.perf_counter()
    np.testing.assert_array_equal(job(client, folder), expected)
    moment, killed = rng.uniform(0, time.perf_counter() - start), []
    # Only workers that have joined: Dask does not restart one that is killed as it starts.
    processes = [psutil.Process(pid) for pid in client.run(os.getpid, on_error="ignore").values()]
    timer = threading.Timer(moment, kill, (processes[: rng.integers(1, 3)], killed))
    timer.start()
    try:
        result, in_time = job(client, folder), len(killed)
    finally:
        timer.cancel()
        timer.join()
    np.testing.assert_array_equal(result, expected)
    client.wait_for_workers(2, timeout=60)
    return in_time


if __name__ == "__main__":
    rounds, rng, lines = int(sys.argv[1]) if sys.argv[1:] else 10, np.random.default_rng(1), []
    jobs = [default_study, study_with_folds, sharded_prediction, saved_folder]
    # A local cluster gives up a worker that is down 15 s after its death, even through another death.
    dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"})
    # So that a new worker need not import everything again.
    dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"})
    get_mp_context().set_forkserver_preload(["voisin.distributed.folder", "voisin.study.run"])
    with tempfile.TemporaryDirectory() as name:
        answers = [job(None, Path(name)) for job in jobs]
        with workers(2) as client:
            for job, expected in zip(jobs, answers, strict=True):
                deaths = [trial(client, job, Path(name), expected, rng) for _ in range(rounds)]
                lines.append([job.__name__, *(str(deaths.count(count)) for count in (1, 2))])
    print_table(["Job, with the results of one machine", "Runs that lost one worker", "Lost both"], lines)

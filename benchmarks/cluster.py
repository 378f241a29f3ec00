"""Work on Dask: python -m benchmarks.cluster [QUERIES ... folder default]

Starts worker processes on this machine, bound to loopback, each with one thread.
"""

import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import dask.array as da
import numpy as np
import polars as pl
import psutil
from distributed import Client, LocalCluster

import voisin as vs
from benchmarks.harness import best_time, machine, megabytes, print_table
from voisin import distributed

WORKER_LIMIT = 900_000_000
FILE_ROWS, COLUMNS = 500_000, 20
# The number of files, and whether the study is the classic one.
STUDIES = {"folder": (46, True), "default": (4, False)}


@contextmanager
def workers(count, memory=None):
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None, "silence_logs": 40}
    with LocalCluster(n_workers=count, memory_limit=memory, **options) as local, Client(local) as client:
        yield client


def traffic(client):
    """The bytes that workers have sent, to one another and to the client."""
    return sum(client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values())


def scaling(queries, rows=1_000_000, columns=32, k=10):
    asked = np.random.default_rng(0).standard_normal((queries, columns))
    X = da.random.default_rng(1).standard_normal((rows, columns), chunks=(rows // 8, -1))
    seconds, answers = [], []
    for count in (1, 2):
        with workers(count):
            knn = distributed.KNeighborsRegressor(k).fit(X, X[:, 0])
            knn.predict(asked[:2000])
            best, answer = best_time(lambda knn=knn: knn.predict(asked), 2, 12)
        seconds.append(best)
        answers.append(answer)
    np.testing.assert_array_equal(*answers)
    work = rows * columns * queries
    print_table(
        [
            f"{queries:,} queries, {rows:,} x {columns}",
            "Seconds",
            "Speed-up",
            "Products a second, per worker",
        ],
        [
            [f"{count} worker(s)", f"{time:.2f}", f"{seconds[0] / time:.2f}x", f"{work / time / count:.2g}"]
            for count, time in zip((1, 2), seconds, strict=True)
        ],
    )


def write_folder(folder, files):
    for number in range(files):
        rng = np.random.default_rng(number)
        X = rng.standard_normal((FILE_ROWS, COLUMNS))
        signal = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 3] + 0.5 * rng.standard_normal(FILE_ROWS)
        pl.DataFrame(X).with_columns(y=signal > 0).write_parquet(
            folder / f"{number:03}.parquet", compression="uncompressed"
        )
    return sum(path.stat().st_size for path in folder.iterdir())


def folder_study(files, classic):
    with tempfile.TemporaryDirectory() as folder, workers(2, WORKER_LIMIT) as client:
        size, peaks, done = write_folder(Path(folder), files), {}, threading.Event()
        processes = [
            psutil.Process(),
            *map(psutil.Process, client.run(lambda: psutil.Process().pid).values()),
        ]

        def watch():
            while not done.wait(0.05):
                for process in processes:
                    peaks[process] = max(peaks.get(process, 0), process.memory_info().rss)

        watcher, start = threading.Thread(target=watch), time.perf_counter()
        watcher.start()
        try:
            study = vs.study(folder, "y", classic=classic, client=client)
        finally:
            done.set()
            watcher.join()
        seconds, sent = time.perf_counter() - start, traffic(client)
        busy = sum(sum(process.cpu_times()[:2]) for process in processes[1:])
    print(
        f"{study.rows:,} x {COLUMNS}, {megabytes(size)} MB, "
        f"on two workers limited to {megabytes(WORKER_LIMIT)} MB each"
    )
    print(
        f"{seconds:.0f} s; peak MB of the client and the workers: {[megabytes(peaks[p]) for p in processes]}"
    )
    print(f"The workers computed for {busy:.0f} s together, and sent {megabytes(sent)} MB")
    print(f"Accuracy {study.test.accuracy:.4f}")


if __name__ == "__main__":
    print(machine())
    for name in sys.argv[1:] or ["20000", "100000", *STUDIES]:
        folder_study(*STUDIES[name]) if name in STUDIES else scaling(int(name))

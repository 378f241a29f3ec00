"""A worker in a process of its own, which has only what it can unpickle and import."""

import os

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster

import voisin as vs
from tests.study.tables import shop
from voisin import distributed as sharded
from voisin.model import model

RNG = np.random.default_rng(0)
X, Y = RNG.integers(0, 4, (90, 3)) / 10, RNG.normal(size=90)
TABLE = shop(rows=120)


def default_study(client):
    return vs.study(TABLE, "buys", drop="spend", client=client).trial.outcome.proba


def study_with_folds(client):
    return vs.study(TABLE, "buys", drop="spend", k="1,3", fill="neighbors", cv=2, client=client).scores.values


def sharded_prediction(client):
    if client is None:
        return vs.KNeighborsRegressor().fit(X, Y).predict(X)
    return sharded.KNeighborsRegressor().fit(da.from_array(X, chunks=(45, 3)), Y).predict(X)


def test_another_process_gives_the_same_results_and_errors(monkeypatch):
    monkeypatch.setattr(model, "_FEWEST_SENT", 10)
    # First, so that the worker finds the kernels in the cache.
    expected = {job: job(None) for job in (default_study, study_with_folds, sharded_prediction)}
    # With one thread in all, a prediction would stay in this process.
    options = {"threads_per_worker": 2, "host": "127.0.0.1", "memory_limit": None, "silence_logs": 50}
    options |= {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=1, processes=True, **options) as local, Client(local) as client:
        assert os.getpid() not in client.run(os.getpid).values()

        def tasks_run():
            return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

        for job, answer in expected.items():
            before = tasks_run()
            np.testing.assert_array_equal(job(client), answer)
            assert tasks_run() > before, job.__name__
        with pytest.raises(vs.VoisinError, match="y must be one column"):
            sharded.KNeighborsRegressor().fit(da.from_array(X), X)

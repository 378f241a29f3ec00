"""Workers that die, that join late or that differ, and a cluster that is lost."""

import socket
import sys

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest

import voisin as vs
from tests.distributed.mortal import MortalCluster
from tests.study.tables import shop
from voisin import distributed as sharded
from voisin import parallel
from voisin.cli import main
from voisin.distributed import cluster, tasks
from voisin.model import model

RNG = np.random.default_rng(0)
X, Y, QUERIES = RNG.integers(0, 4, (90, 3)) / 10, RNG.normal(size=90), RNG.random((20, 3))
TABLE = shop(rows=200)


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(cluster, "_POLL_SECONDS", 0.02)
    # So that even a small study sends its rows and its arrays.
    monkeypatch.setattr(model, "_FEWEST_SENT", 10)
    monkeypatch.setattr(cluster, "_LARGE_BYTES", 4000)
    # Dask may call a worker that has just died, and would keep trying for 30 s.
    with dask.config.set({"distributed.comm.timeouts.connect": "2s"}):
        yield


def default_study(client):
    study = vs.study(TABLE, "buys", drop="spend", client=client)
    return study.trial.outcome.proba


def sharded_prediction(client):
    if client is None:
        return vs.KNeighborsRegressor().fit(X, Y).predict(QUERIES)
    # The filter hides the sizes of the blocks, which must then be counted.
    rows = da.from_array(X, chunks=(30, 3))
    return sharded.KNeighborsRegressor().fit(rows[rows[:, 0] >= 0], Y).predict(QUERIES)


@pytest.mark.parametrize("job", [default_study, sharded_prediction])
def test_a_worker_lost_at_any_moment_changes_no_result(workers, client, job):
    expected, events, rng = job(None), workers.kill_at(()), np.random.default_rng(1)
    np.testing.assert_array_equal(job(client), expected)
    assert len(set(events)) == 4
    # Dask's choices vary a little between runs, so the last events are not sure to happen.
    moments = [(kind, rng.integers(1 + events.count(kind) // 2)) for kind in sorted(set(events))]
    for kind, moment in [*moments, (None, len(events) * 2 // 3)]:
        workers.restore(2)
        workers.kill_at({moment}, kind)
        np.testing.assert_array_equal(job(client), expected)
        assert len(client.nthreads()) == 1, (kind, moment)


def test_what_only_lost_workers_held_is_made_again_for_one_that_joins(workers, client, monkeypatch):
    table, nthreads = np.arange(1000.0), client.nthreads
    fitted = sharded.KNeighborsRegressor().fit(da.from_array(X, chunks=(30, 3)), Y)

    def one_joins_if_none_is_left():
        if not (found := nthreads()):
            monkeypatch.setattr(client, "nthreads", nthreads)
            workers.restore(1)
        return found

    with sharded.using(client):
        assert parallel.spread(lambda row: table[row], [1, 2]) == [1, 2]
        first = set(nthreads())
        monkeypatch.setattr(client, "nthreads", one_joins_if_none_is_left)
        workers.kill_at({0, 1}, "ExecuteSuccessEvent")
        assert parallel.spread(lambda row: table[row], [3, 4]) == [3, 4]
    assert not first & set(nthreads())
    np.testing.assert_array_equal(fitted.predict(QUERIES), sharded_prediction(None))


@pytest.mark.parametrize("job", [default_study, sharded_prediction])
def test_workers_gone_for_good_are_an_error_and_no_hang(workers, client, monkeypatch, job):
    monkeypatch.setattr(cluster, "_WORKER_SECONDS", 0.1)
    workers.kill_at({0, 1}, "get_data")
    with pytest.raises(vs.VoisinError, match="Every worker has stopped"):
        job(client)
    with pytest.raises(vs.VoisinError, match="has no worker"):
        job(client)


def test_a_task_that_kills_every_worker(workers, client, monkeypatch):
    # Dask does not blame every death on the task, so some workers are to spare.
    monkeypatch.setattr(client.cluster.scheduler, "allowed_failures", 1)
    workers.restore(5)
    workers.kill_at(range(5), "ExecuteSuccessEvent")
    with pytest.raises(vs.VoisinError, match="keep dying"):
        tasks.compute([tasks.task(int)])


def test_rows_that_the_user_scattered_cannot_be_made_again(workers, client):
    rows = da.from_delayed(client.scatter(X, hash=False), X.shape, float)
    fitted = sharded.KNeighborsRegressor().fit(rows, Y)
    workers.restore(3)
    holders = client.who_has()
    workers.kill({worker for held in holders.values() for worker in held})
    with pytest.raises(vs.VoisinError, match="cannot compute again"):
        fitted.predict(QUERIES)


def test_another_version_is_refused_at_the_start(client, monkeypatch):
    monkeypatch.setattr(cluster, "__version__", "9.9")
    with pytest.raises(vs.VoisinError, match=r"this machine has 9\.9"):
        default_study(client)


def test_another_version_is_refused_later_by_every_task(client, monkeypatch):
    fitted = sharded.KNeighborsRegressor().fit(da.from_array(X), Y)
    with sharded.using(client):
        monkeypatch.setattr(cluster, "__version__", "9.9")
        for call in (lambda: parallel.spread(abs, [1]), fitted.predict(da.from_array(QUERIES)).compute):
            with pytest.raises(vs.VoisinError, match=r"worker tcp://127.* has voisin 9\.9"):
                call()


def test_a_scheduler_lost_in_mid_call():
    own = MortalCluster(0)

    def stop_it():
        own.client.shutdown()

    with pytest.raises(vs.VoisinError, match="was lost"), cluster.working_on(own.client):
        cluster.gather(own.client, [own.client.submit(int)], stop_it)


def test_other_errors_are_not_blamed_on_the_cluster(client):
    with pytest.raises(FileNotFoundError), sharded.using(client):
        raise FileNotFoundError
    with pytest.raises(ZeroDivisionError), sharded.using(client):
        parallel.spread(lambda number: 1 / number, [1, 0])


def test_an_unreachable_scheduler(examples, capsys, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.1)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        assert (
            main(["study", str(examples / "titanic.csv"), "--target", "Survived", "--scheduler", address])
            == 2
        )
    assert "No Dask scheduler answers" in capsys.readouterr().err


def test_without_dask_a_small_folder_is_studied_and_the_rest_names_the_extra(tmp_path, monkeypatch):
    pd.DataFrame(TABLE).to_parquet(tmp_path / "0.parquet")
    for name in ("distributed", "dask", "voisin.distributed.tasks"):
        monkeypatch.setitem(sys.modules, name, None)
    assert vs.study(tmp_path, "buys", classic=True, k=3, cv=2).rows == len(pd.DataFrame(TABLE))
    monkeypatch.setattr("voisin.distributed.folder._GATHERED_ROWS", 10)
    monkeypatch.setattr("voisin.distributed.folder._SAMPLE_ROWS", 10)
    with pytest.raises(vs.VoisinError, match=r"pip install .*dask"):
        vs.study(tmp_path, "buys")
    with pytest.raises(vs.VoisinError, match=r"pip install .*dask"):
        vs.study(TABLE, "buys", client=object())
    (tmp_path / "shards.json").touch()
    with pytest.raises(vs.VoisinError, match=r"pip install .*dask"):
        vs.load(tmp_path)

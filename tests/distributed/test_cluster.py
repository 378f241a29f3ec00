"""On a cluster of two workers, on loopback. They are in this process, so kernels are compiled once."""

import gc
import json
import os
from dataclasses import replace

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import voisin as vs
from tests.study.tables import shop
from voisin import distributed as sharded
from voisin import parallel
from voisin.cli import main
from voisin.distributed import cluster, estimators, folder, saving
from voisin.distributed import tasks as graph
from voisin.table.read import parquet as folders
from voisin.table.write.files import Terminated

RNG = np.random.default_rng(0)
X = RNG.integers(0, 4, (300, 3)) / 10
QUERIES = RNG.integers(0, 8, (40, 3)) / 20
LABELS = RNG.choice(["a", "b", "c"], 300, p=[0.5, 0.3, 0.2])
NUMBERS = RNG.normal(size=300)
UNEVEN = (2, 0, 170, 1, 0, 127)


def shards(values, sizes=UNEVEN):
    return da.from_array(values, chunks=(sizes, *values.shape[1:]))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_neighbours_are_those_of_one_machine(client, metric):
    expected = vs.NearestNeighbors(n_neighbors=9, metric=metric).fit(X).kneighbors(QUERIES)
    fitted = sharded.NearestNeighbors(n_neighbors=9, metric=metric).fit(shards(X))
    np.testing.assert_array_equal(fitted.kneighbors(QUERIES), expected)
    lazy = fitted.kneighbors(shards(QUERIES, (15, 0, 25)))
    np.testing.assert_array_equal([side.compute() for side in lazy], expected)


@pytest.mark.parametrize(
    "options",
    [
        {"n_neighbors": 2},
        {"n_neighbors": 9, "weights": "distance", "class_weight": "balanced"},
        {"n_neighbors": 4, "ties": "all", "tied_vote": "c"},
    ],
)
def test_votes_have_the_bits_of_one_machine(client, options):
    local = vs.KNeighborsClassifier(**options).fit(X, LABELS)
    fitted = sharded.KNeighborsClassifier(**options).fit(shards(X), shards(LABELS, (100, 200)))
    np.testing.assert_array_equal(fitted.predict_proba(QUERIES), local.predict_proba(QUERIES))
    np.testing.assert_array_equal(fitted.predict(shards(QUERIES, (9, 31))).compute(), local.predict(QUERIES))


@pytest.mark.parametrize(
    "options",
    [
        {"metric": "haversine"},
        {"metric": "mahalanobis", "metric_params": {"VI": [[2, 1], [1, 3]]}},
        {"metric": "jaccard"},
        {"metric": lambda a, b: abs(a - b).max()},
    ],
)
def test_other_distances_and_sparse_queries_give_the_bits_of_one_machine(client, options):
    rows, y, queries = X[:60, :2], NUMBERS[:60], QUERIES[:10, :2]
    local = vs.KNeighborsRegressor(**options).fit(rows, y)
    fitted = sharded.KNeighborsRegressor(**options).fit(shards(rows, (2, 58)), y)
    np.testing.assert_array_equal(fitted.predict(sparse.csr_array(queries)), local.predict(queries))
    np.testing.assert_array_equal(fitted.kneighbors(queries), local.kneighbors(queries))


def test_many_shards_are_searched_in_waves(client):
    far = np.where(np.arange(300)[:, np.newaxis] >= 285, X + 50, X)
    fitted = sharded.KNeighborsRegressor(20).fit(shards(far, (2,) * 9 + (3,) * 94), shards(NUMBERS))
    np.testing.assert_array_equal(
        fitted.predict(QUERIES), vs.KNeighborsRegressor(20).fit(far, NUMBERS).predict(QUERIES)
    )


@pytest.mark.parametrize("aggregate", ["mean", "median"])
def test_a_dataframe_gives_the_numbers_of_one_machine(client, aggregate):
    frame, queries = (
        pd.DataFrame(X, columns=list("abc")).assign(y=NUMBERS),
        pd.DataFrame(QUERIES, columns=list("abc")),
    )
    spread, options = (
        dd.from_pandas(frame, npartitions=3),
        {"weights": "inverse_square", "aggregate": aggregate},
    )
    fitted = sharded.KNeighborsRegressor(**options).fit(spread[list("abc")], spread["y"])
    expected = vs.KNeighborsRegressor(**options).fit(X, NUMBERS).predict(QUERIES)
    np.testing.assert_array_equal(fitted.predict(queries), expected)


def test_queries_are_searched_in_blocks(client, monkeypatch):
    monkeypatch.setattr(estimators, "_FEWEST_QUERIES", 6)
    fitted, local = (
        sharded.KNeighborsClassifier().fit(shards(X), LABELS),
        vs.KNeighborsClassifier().fit(X, LABELS),
    )
    np.testing.assert_array_equal(fitted.predict_proba(QUERIES), local.predict_proba(QUERIES))
    np.testing.assert_array_equal(
        fitted.predict_proba(da.from_array(QUERIES)).compute(), local.predict_proba(QUERIES)
    )


@pytest.mark.parametrize("kind", ["Int64", "category", "boolean"])
def test_labels_of_pandas_types_and_a_lazy_result_that_outlives_its_estimator(client, kind):
    y = (NUMBERS > 0).astype(int)
    spread = dd.from_pandas(
        pd.DataFrame(X, columns=[*"abc"]).assign(y=pd.Series(y).astype(kind)), npartitions=2
    )
    lazy = sharded.KNeighborsClassifier().fit(spread[[*"abc"]], spread["y"]).predict(spread[[*"abc"]])
    gc.collect()
    # By the time this is back, the scheduler has heard of whatever was released.
    client.submit(int, pure=False).result()
    np.testing.assert_array_equal(lazy.compute(), vs.KNeighborsClassifier().fit(X, y).predict(X))


def test_shards_stay_where_they_are_up_to_each_workers_share():
    holders = [["a"], ["a"], ["a"], ["gone"], ["b"], ["a", "c"], [], ["c"]]
    assert graph.even_out(holders, {"a": 1, "b": 1, "c": 2}) == [*"aacbbccc"]


def test_inertia_and_least_squares_reduce_over_shards(client):
    weights = np.where(np.arange(300) < 2, 0, X[:, 0] + 1)
    ours, local = (
        sharded.inertia(shards(X + 1e9), shards(LABELS), shards(weights)),
        vs.inertia(X + 1e9, LABELS, weights),
    )
    assert (ours.classes, ours.n, len(ours.notices)) == (local.classes, 298, 1)
    np.testing.assert_allclose(
        [ours.total, ours.within, ours.between], [local.total, local.within, local.between]
    )
    line = sharded.LinearRegression().fit(shards(X), shards(NUMBERS), shards(weights))
    expected = vs.LinearRegression().fit(X, NUMBERS, weights).predict(QUERIES)
    np.testing.assert_allclose(line.predict(shards(QUERIES, (0, 40))).compute(), expected)


def test_mistakes_over_shards_are_named(client):
    with pytest.raises(vs.VoisinError, match="K is 301"):
        sharded.NearestNeighbors(n_neighbors=301).fit(shards(X)).kneighbors(QUERIES)
    for metric in ("gower", "nan_euclidean", "precomputed"):
        with pytest.raises(vs.VoisinError, match=f'"{metric}" is not available over shards'):
            sharded.NearestNeighbors(metric=metric).fit(shards(X))
    for estimator in (sharded.KNeighborsRegressor(), sharded.LinearRegression()):
        with pytest.raises(vs.VoisinError, match="Sparse matrices are not available"):
            estimator.fit(shards(X).map_blocks(sparse.csr_array), NUMBERS)
        filled = shards(X).map_blocks(sparse.csr_array).map_blocks(lambda block: block.toarray(), dtype=float)
        assert estimator.fit(filled, NUMBERS).n_features_in_ == 3
    with pytest.raises(vs.VoisinError, match="Pass X"):
        sharded.KNeighborsRegressor().fit(shards(X), NUMBERS).predict(None)
    for estimator in (sharded.KNeighborsRegressor(), sharded.KNeighborsClassifier()):
        with pytest.raises(vs.VoisinError, match="Remove sample_weight"):
            estimator.fit(shards(X), NUMBERS > 0, sample_weight=NUMBERS**2)
        with pytest.raises(vs.VoisinError, match="one estimator for each target"):
            estimator.fit(shards(X), shards(X > 0.1))
    with pytest.raises(ValueError, match="NaN"):
        sharded.NearestNeighbors().fit(shards(np.where(X > 0.2, np.nan, X)))


@pytest.mark.parametrize(
    "options",
    [{}, {"cv": 3}, {"k": 5, "cv": 2, "fill": "neighbors"}, {"classic": True, "scale": "none", "cv": "loo"}],
)
def test_a_study_on_the_cluster_equals_one_here(client, options):
    table = shop(rows=1400)
    ours, local = (
        vs.study(table, "buys", drop="spend", test_size=1100, client=one, **options) for one in (client, None)
    )
    assert json.dumps(ours.to_dict()) == json.dumps(local.to_dict())


def test_searches_and_forests_spread(client, monkeypatch):
    def results():
        search = vs.SweepSearchCV(vs.KNeighborsClassifier(), {"n_neighbors": [1, 5], "p": [1, 2]}).fit(
            X, LABELS
        )
        forest = vs.RandomForestClassifier(7, random_state=0).fit(X, LABELS)
        return search.cv_results_["mean_test_score"], forest.predict_proba(QUERIES)

    calls, send = [], cluster.Cluster.map
    monkeypatch.setattr(cluster.Cluster, "map", lambda *arguments: calls.append(1) or send(*arguments))
    with sharded.using(client):
        ours = results()
    np.testing.assert_equal(ours, results())
    assert len(calls) == 2


def test_a_table_is_sent_once_and_each_task_has_one_thread(client, monkeypatch):
    table, sent, send = np.arange(100_000.0), [], cluster.Cluster._send
    monkeypatch.setattr(cluster.Cluster, "_send", lambda self, data: sent.append(data) or send(self, data))
    with sharded.using(client):
        for _ in range(2):
            assert parallel.spread(lambda row: (table[row], parallel.threads()), [3, 4]) == [(3, 1), (4, 1)]
    assert sum(item is table for item in sent) == 1


def test_a_table_changed_in_place_is_sent_again_and_no_worker_keeps_it(client):
    table = np.zeros(100_000)
    with sharded.using(client):
        for value in (1, 2):
            table[:] = value
            assert parallel.spread(lambda row: table[row], [0]) == [value]
    assert not any(client.run(lambda: len(cluster._latest)).values())


class TestFolder:
    @pytest.fixture
    def table(self, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        sizes = {"_GATHERED_ROWS": 500, "_SAMPLE_ROWS": 200, "_VALIDATION_ROWS": 150, "_TEST_ROWS": 200}
        for name, size in sizes.items():
            monkeypatch.setattr(folder, name, size)
        monkeypatch.setattr(folders, "_CELLS_PER_PART", 5000)
        monkeypatch.setattr(estimators, "_FEWEST_QUERIES", 45)
        table = shop(rows=1500)
        table.loc[7, "buys"], table.loc[1400, "buys"] = None, "maybe"
        os.mkdir("shop")  # noqa: PTH102
        for number, part in enumerate((table[:1100], table[:0], table[1100:])):
            part.to_parquet(f"shop/{number}.parquet", index=False)
        return table

    @pytest.mark.filterwarnings("ignore::voisin.VoisinWarning")
    @pytest.mark.parametrize(("target", "drop"), [("buys", "spend"), ("spend", "buys")])
    def test_the_model_is_a_knn_on_every_training_row(self, client, table, target, drop):
        # A report searches the shards many times, so each kind of model writes one for one target.
        report = "report.md" if target == "spend" else None
        study = vs.study("shop", target, drop=drop, classic=True, client=client, save="model", report=report)
        model, tests = study.model, study.trial.row_numbers - 1
        train = table.drop(index=tests).dropna(subset=target)
        assert (study.rows, study.design.training_rows) == (1500, len(train))
        assert "recipe-sampled" in [notice.code for notice in study.notices]
        y = train[target].map(model.classes.index) if model.classes else train[target]
        local = study.best.learner.fit(model.recipe.matrix(model.read(train)), y)
        np.testing.assert_array_equal(study.trial.outcome.predicted[0], local.predict(study.trial.sample.X))
        np.testing.assert_array_equal(vs.load("model").predict(table[:50]), model.predict(table[:50]))

    @pytest.mark.filterwarnings("ignore::voisin.VoisinWarning")
    @pytest.mark.parametrize(("target", "drop"), [("buys", "spend"), ("spend", "buys")])
    def test_the_default_learns_on_the_sample_and_has_every_row_as_a_neighbour(
        self, client, table, target, drop
    ):
        options = {"drop": drop, "param": "n_neighbors=9", "save": "model", "derive": "old=age > 40"}
        report = "report.md" if target == "buys" else None
        study = vs.study("shop", target, client=client, report=report, **options)
        assert not report or {*list(study.importance)[:3]} == {"age", "size", "old"}
        model, learner = study.model, study.model.learner
        used = np.concatenate([study.trial.row_numbers, learner.sample_rows.row_numbers]) - 1
        others = table.drop(index=used).dropna(subset=target)
        assert study.design.training_rows == len(others) + len(study.training.y) > 1290
        assert {note.name: note.missing for note in study.columns}["age"] == table.dropna(subset=target)[
            "age"
        ].isna().sum()
        y = others[target].map(model.classes.index) if model.classes else others[target]
        whole = learner.on_sample.with_neighbours(model.recipe.matrix(model.read(others)), y.to_numpy())
        local, tested = replace(model, learner=whole), study.trial.sample.X
        with_all, with_sample = (
            one.predictions(tested, len(model.classes), True) for one in (whole, learner.on_sample)
        )
        figure = "proba" if model.classes else "values"
        assert (getattr(with_all, figure) != getattr(with_sample, figure)).mean() > 0.5
        for rows in (table[:100], table[5:6]):
            ours, theirs = (one.apply(one.read(rows), coverage=0.9) for one in (vs.load("model"), local))
            np.testing.assert_equal(vars(ours), vars(theirs))

    @pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), Terminated(143)])
    def test_a_save_that_fails_leaves_the_old_folder_or_none(self, client, table, monkeypatch, failure):
        model = vs.study("shop", "buys", drop="spend", classic=True, client=client, save="model").model
        before, compute = sorted(folders.Path("model").iterdir()), saving.compute

        def fail(tasks):
            compute(tasks)
            raise failure

        monkeypatch.setattr(saving, "compute", fail)
        for name in ("model", "new"):
            with pytest.raises(vs.VoisinError if isinstance(failure, OSError) else Terminated):
                vs.save(model, name)
        assert sorted(folders.Path("model").iterdir()) == before
        assert not folders.Path("new").exists()

    def test_a_save_stopped_after_its_manifest_keeps_the_new_model(self, client, table, monkeypatch):
        model = vs.study("shop", "buys", drop="spend", classic=True, client=client, save="model").model
        move = folders.Path.replace

        def move_and_stop(draft, target):
            move(draft, target)
            if target.suffix == ".json":
                raise KeyboardInterrupt

        monkeypatch.setattr(folders.Path, "replace", move_and_stop)
        with pytest.raises(KeyboardInterrupt):
            vs.save(model, "model")
        assert len(list(folders.Path("model").glob("*.voisin"))) == 1
        assert vs.load("model").learner.n_samples_fit_ == model.learner.n_samples_fit_

    def test_a_save_removes_the_draft_of_a_worker_that_died(self, client, table, monkeypatch):
        model, write = vs.study("shop", "buys", drop="spend", k=3, client=client).model, saving.compute

        def write_after_a_death(tasks):
            (head,) = folders.Path("model").glob("*.voisin")
            head.with_name(f".{head.name[:8]}-000000-1a2b3c4d.shard").touch()
            write(tasks)

        monkeypatch.setattr(saving, "compute", write_after_a_death)
        vs.save(model, "model")
        assert len(list(folders.Path("model").glob("*.shard"))) == len(model.learner.shards_)

    def test_the_commands(self, client, table, capsys):
        address = ["--scheduler", client.scheduler.address]
        assert (
            main(
                ["study", "shop", "--target", "buys", "--drop", "spend", "--classic", "--save", "m", *address]
            )
            == 0
        )
        assert "1,299 training rows" in capsys.readouterr().out
        assert main(["predict", "m", "shop", "-o", "out.parquet", *address]) == 0
        predicted = pd.read_parquet("out.parquet")
        assert len(predicted) == 1500
        assert (predicted["prediction"] == table["buys"]).mean() > 0.8

        assert main(["predict", "m", "shop", "--reasons", "2", *address]) == 2
        assert "cannot explain" in capsys.readouterr().err

        next(iter(folders.Path("m").glob("*1.shard"))).write_bytes(b"cut")
        assert main(["predict", "m", "shop", "-o", "out.parquet", *address]) == 2
        assert main(["study", "shop", "--target", "buys", "--cv", "5", *address]) == 2
        errors = capsys.readouterr().err
        assert ("is damaged" in errors, "Remove --cv" in errors) == (True, True)

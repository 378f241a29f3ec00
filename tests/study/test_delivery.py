"""A test table, the final fit, weights, the names of rows, and a competition's submission."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import voisin as vs
from tests.study.tables import buried, shop
from voisin.cli import main
from voisin.metrics.intervals import estimate
from voisin.metrics.outcome import Outcome
from voisin.metrics.scores import SCORES
from voisin.model.file import model_state

QUICK = {"drop": "spend", "k": 3}


def codes(study):
    return [notice.code for notice in study.notices]


def named(seed=0, rows=120):
    return shop(seed, rows).assign(name=[f"Person {seed}.{row}" for row in range(rows)])


def test_a_test_table_is_scored_whole_and_changes_nothing_fitted(tmp_path):
    new = shop(1, 60).replace("Nice", "Pau").assign(extra=1, age=lambda table: table.age + 0.5)
    new.iloc[:, ::-1].rename(columns=str.upper).to_csv(tmp_path / "t.csv", sep=";", decimal=",", index=False)
    study = vs.study(
        shop(), "buys", test=tmp_path / "t.csv", report=tmp_path / "r.md", show_rows=True, **QUICK
    )
    np.testing.assert_equal(
        model_state(study.model), model_state(vs.study(shop(), "buys", test_size=0, **QUICK).model)
    )
    with pytest.warns(vs.VoisinWarning):
        assert study.test.accuracy == np.mean(study.model.predict(new) == new.buys)
    assert (study.design.training_rows, study.test.n, study.rows) == (120, 60, 180)
    assert "unseen-level" in codes(study)
    assert "duplicate-rows" not in codes(study)


def test_the_faults_of_a_test_table_are_said_to_be_its_own():
    with pytest.raises(vs.VoisinError, match='Test table: The model needs the column "age"'):
        vs.study(shop(), "buys", test=shop(1).drop(columns="age"), **QUICK)
    study = vs.study(shop(), "buys", test=shop(1).assign(buys=lambda table: table.buys[2:]), **QUICK)
    assert 'Test table: 2 rows have no "buys" and are left out (rows 1, 2).' in map(str, study.notices)


def test_test_rows_that_are_also_in_training_are_scored_apart():
    study = vs.study(named(), "buys", test=pd.concat([named(1, 50), named()[:10]]), **QUICK)
    assert (len(study.design.test), study.novel.rows) == (60, 50)


@pytest.mark.parametrize("split", ["group", "time"])
def test_a_test_table_should_keep_groups_and_times_apart(split):
    def study(first):
        table, new = (
            shop(seed).assign(day=start + np.arange(120) // 4) for seed, start in enumerate((0, first))
        )
        return vs.study(table, "buys", test=new, **QUICK, **{split: "day"})

    overlapping = study(29)
    assert "test-overlaps" in codes(overlapping)
    assert (overlapping.latest or overlapping.new_groups).rows == 116
    assert not {"test-overlaps", "test-resized"} & set(codes(study(30)))


@pytest.mark.parametrize("option", ["save", "report"])
def test_no_output_replaces_the_test_table(option, tmp_path):
    path = tmp_path / "t.md"
    shop(1).to_csv(path)
    with pytest.raises(vs.VoisinError, match="input"):
        vs.study(shop(), "buys", test=path, **{option: path})


@pytest.mark.parametrize("test", [None, buried(40, 1)])
def test_a_refit_keeps_the_estimate_and_learns_from_every_row(test, tmp_path):
    tested, study = (
        vs.study(buried(200), "y", model="linear", test=test, refit=refit, report=tmp_path / "r.md")
        for refit in (False, True)
    )
    everyone = pd.concat([buried(200), test])
    whole = vs.study(everyone, "y", model="linear", test_size=0).model
    assert study.headline.to_dict() == tested.headline.to_dict()
    np.testing.assert_allclose(study.model.predict(everyone), whole.predict(everyone))
    assert f"fitted again on all {len(everyone)} rows" in " ".join(str(study).split())


@pytest.mark.parametrize("name", SCORES)
def test_a_weight_counts_in_a_score_as_that_many_copies(name):
    rng = np.random.default_rng(0)
    weights, proba = rng.integers(1, 5, 300), rng.dirichlet([1, 1], (2, 300)).round(1)
    outcome = Outcome(rng.integers(0, 2, 300), proba.argmax(axis=2), proba, 2, 1)
    if SCORES[name].task == "regression":
        outcome = Outcome(rng.random(300), rng.random((2, 300)))
    weighted = Outcome(**vars(outcome) | {"weights": weights / 7})
    copied = outcome.take(np.repeat(np.arange(300), weights))
    np.testing.assert_allclose(SCORES[name].measure(weighted), SCORES[name].measure(copied))


@pytest.mark.parametrize("name", ["accuracy", "rmse", "mae"])
def test_weighted_intervals_cover(name):
    rng, covered = np.random.default_rng(0), []
    for _ in range(100):
        weights, errors = rng.lognormal(0, 1, 200), rng.normal(size=(1, 200))
        outcome = Outcome(np.zeros(200), errors, weights=weights)
        if name == "accuracy":
            truth = rng.integers(0, 2, 200)
            outcome = Outcome(truth, truth ^ (errors > 1), None, 2, 1, weights)
        low, high = estimate(SCORES[name], outcome).interval or (0, np.inf)
        covered.append(low <= {"accuracy": 0.8413, "rmse": 1, "mae": 0.7979}[name] <= high)
    assert np.mean(covered) >= 0.9


def opposed(seed, rows=300):
    """Two kinds of rows follow opposite rules, and only their weights tell them apart."""
    rng = np.random.default_rng(seed)
    x, heavy = rng.uniform(-1, 1, rows), rng.random(rows) < 0.35
    y = np.where(heavy, x, -x)
    return pd.DataFrame({"x": x, "y": y, "up": y > 0, "weight": np.where(heavy, 500.0, 10.0)})


@pytest.mark.parametrize(
    ("target", "options"),
    [
        *(("up", {"model": family}) for family in ("knn", "tree", "logistic", "bayes")),
        *(("y", {"model": family}) for family in ("knn", "linear")),
        ("y", {"model": "linear", "cv": "loo"}),
        ("y", {"model": "forest", "param": "n_estimators=20", "cv": 2}),
        ("y", {"model": "boosting", "param": "max_iter=20,50", "cv": 2}),
    ],
)
def test_weights_shape_the_fit_the_validation_and_the_test(target, options, tmp_path):
    table, new = (opposed(seed)[["x", target, "weight"]] for seed in (0, 1))
    files = {"save": tmp_path / "m.voisin", "report": tmp_path / "r.md"}
    study = vs.study(
        table,
        target,
        row_weight="weight",
        test=new,
        score="r2" if target == "y" else None,
        **files,
        **options,
    )
    predicted = vs.load(files["save"]).predict(new[["x"]])
    measure = metrics.r2_score if target == "y" else metrics.accuracy_score
    expected = measure(new[target], predicted, sample_weight=new.weight)
    assert study.headline.value == pytest.approx(expected)
    assert getattr(study.test, study.score.name) == pytest.approx(expected)
    assert min(expected, study.validation_score) > 0.7


def test_the_baseline_is_weighted_and_a_weight_of_zero_leaves_a_row_out():
    table, new = opposed(0).assign(y=lambda rows: rows.y + rows.weight), opposed(1)
    table.loc[:9, "weight"] = 0
    study = vs.study(table, "y", model="linear", row_weight="weight", test=new)
    constant = np.full(len(new), np.average(table.y, weights=table.weight))
    assert study.baseline == pytest.approx(
        metrics.root_mean_squared_error(new.y, constant, sample_weight=new.weight)
    )
    assert study.design.training_rows == 290


@pytest.mark.parametrize("weights", [-1.0, 0.0, "heavy"])
def test_impossible_weights_are_refused(weights):
    with pytest.raises(vs.VoisinError, match='"weight"'):
        vs.study(opposed(0).assign(weight=weights), "y", row_weight="weight")


@pytest.mark.parametrize("options", [{}, {"id": "name", "k": 3}, {"test": named(1, 20), "refit": True}])
def test_an_identifier_names_rows_and_the_file_says_so(options, tmp_path):
    study = vs.study(named(), "buys", drop="spend", save=tmp_path / "m.voisin", **options)
    assert "name" not in study.model.columns
    assert 'names or text in "name"' in str(study.notices[codes(study).index("rows-in-model")])
    rows = options.get("test", named()[named().index.isin(study.design.train)])
    opening, *working = str(vs.explain(tmp_path / "m.voisin", rows)).splitlines()
    assert rows.name.iloc[0] in opening
    assert rows.name.iloc[0] in "\n".join(working)


@pytest.mark.parametrize(
    "options", [{"drop": "name"}, {"drop": "name", "id": "name"}, {"model": "tree", "id": "name"}]
)
def test_a_file_need_not_hold_the_names(options, tmp_path):
    vs.study(named(), "buys", save=tmp_path / "m.voisin", **options)
    assert b"Person" not in (tmp_path / "m.voisin").read_bytes()


@pytest.mark.parametrize("dropped", [["a", "b"], ["a,b", "-c"]])
def test_the_command_repeats_a_study_whatever_the_names(dropped, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    cells = np.random.default_rng(0).normal(size=(30, 5))
    pd.DataFrame(cells, columns=["a", "b", "a,b", "-c", "-y"]).to_csv("-t.csv", index=False)
    study = vs.study("-t.csv", target="-y", drop=dropped, k=3, cv="none")
    assert main([*shlex.split(study.command)[1:], "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["headline"] == json.loads(
        json.dumps(study.to_dict()["headline"])
    )


def test_two_commands_write_a_submission(examples, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    titanic = pd.read_csv(examples / "titanic.csv")
    titanic[:700].to_csv("train.csv", index=False)
    titanic[700:].drop(columns="Survived").to_csv("test.csv", index=False)
    assert main(["study", "train.csv", "--target", "Survived", "--refit", "--save", "m.voisin"]) == 0
    capsys.readouterr()

    def written(table, *options):
        assert main(["predict", "m.voisin", table, "--keep", *options]) == 0
        return capsys.readouterr()

    out, err = written("test.csv", "passengerid")
    header, *lines = out.splitlines()
    assert header == "PassengerId,Survived"
    assert all(
        line in (f"{number},0", f"{number},1") for number, line in zip(range(701, 892), lines, strict=True)
    )
    assert err.count("missing cell") == 1
    for arguments, header in [
        ("test.csv PassengerId,Survived", "PassengerId,Survived"),
        ("test.csv Sex,Age,probability_1", "Sex,Age,probability_1"),
        ("test.csv Sex --coverage 0.9", "Sex,Survived,prediction_set"),
        ("test.csv Sex,Survived --coverage 0.9", "Sex,Survived,prediction_set"),
        ("test.csv Sex,prediction_set --coverage 0.9", "Sex,prediction_set"),
        ("train.csv PassengerId", "PassengerId,Survived"),
        ("train.csv PassengerId,Survived", "PassengerId,Survived,prediction"),
    ]:
        assert written(*arguments.split()).out.splitlines()[0] == header
    assert json.loads(written("test.csv", "Sex", "--json").out)["predictions"][0]["kept"] == {"Sex": "female"}
    titanic[700:].to_csv("indexed.csv")
    assert written("indexed.csv", "rownames").out.startswith("rownames,Survived\n700,")
    written("test.csv", "Age", "-o", "kept.parquet")
    assert vs.read_table("kept.parquet").names == ("Age", "Survived")
    assert main(["predict", "m.voisin", "test.csv", "--keep", "Passenger"]) == 2
    assert "PassengerId" in capsys.readouterr().err


def test_the_weights_that_a_file_declares_are_used_unless_dropped():
    table = vs.read_table(shop().assign(poids=np.arange(120) % 3 + 1.0))
    asked = vs.study(table, "buys", model="tree", cv=3, row_weight="poids")
    table.weighted_by = "poids"
    assert vs.study(table, "buys", model="tree", cv=3).headline.value == asked.headline.value
    with pytest.raises(vs.VoisinError, match='--drop "poids"'):
        vs.study(table, "buys", classic=True)
    with pytest.raises(vs.VoisinError, match=r'Test table.*--drop "poids"'):
        vs.study(table, "buys", test=shop(1))
    assert vs.study(table, "buys", classic=True, drop="poids").options.row_weight is None


def test_a_declared_weight_that_is_missing_or_negative_leaves_its_row_out():
    table = vs.read_table(shop().assign(poids=[np.nan, -1, *range(1, 119)]))
    table.weighted_by = "poids"
    study = vs.study(table, "buys", model="tree", cv=3)
    assert len(study.problem.y) == 118 and "rows-left-out" in codes(study)


def test_intervals_cover_the_rows_that_count():
    rng = np.random.default_rng(0)
    x, heavy = rng.normal(size=1000), rng.random(1000) < 0.08
    table = {"x": x, "y": x + rng.normal(size=1000) * np.where(heavy, 10, 1), "w": np.where(heavy, 100, 1)}
    low, high = vs.study(table, "y", model="linear", row_weight="w").model.predict_interval(table, 0.9).T
    assert np.mean(((low <= table["y"]) & (table["y"] <= high))[heavy]) > 0.8

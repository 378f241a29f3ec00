import pickle
import shlex

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, KFold, LeaveOneOut, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import voisin as vs
from tests.study.tables import shop
from voisin.model.file import model_state
from voisin.model.steps import Conformal


def buys(table=None, **options):
    return vs.study(
        shop() if table is None else table, "buys", **{"drop": "spend", "classic": True} | options
    )


def codes(study):
    return [notice.code for notice in study.notices]


def test_the_main_job(examples):
    study = vs.study(examples / "titanic.csv", target="Survived")
    assert (study.test.n, study.positive) == (178, 1)
    assert study.baseline < study.headline.interval[0] < study.test.accuracy < study.headline.interval[1]
    assert [note.name for note in study.columns if not note.used] == [
        "PassengerId",
        "Name",
        "Ticket",
        "Cabin",
    ]
    assert "177 missing cells kept as missing" in str(study.to_dict()["columns"])


@pytest.mark.parametrize(
    "convert", [pl.from_pandas, pa.Table.from_pandas, lambda frame: frame.to_dict("list")]
)
def test_every_kind_of_frame_gives_the_same_study(convert):
    assert buys(convert(shop())).to_dict() == buys().to_dict()


@pytest.mark.parametrize("cv", [KFold(4), LeaveOneOut()])
@pytest.mark.parametrize(("scale", "scaler"), [("range", MinMaxScaler), ("standard", StandardScaler)])
def test_scores_equal_a_pipeline_refitted_on_each_split(cv, scale, scaler):
    table = shop(rows=32)[["age", "visits", "spend"]]
    study = vs.study(table, "spend", k=[1, 4], scale=scale, cv=cv, test_size=0, score="mae", classic=True)
    pipeline = make_pipeline(SimpleImputer(strategy="median"), scaler(), vs.KNeighborsRegressor())
    grid = GridSearchCV(
        pipeline, {"kneighborsregressor__n_neighbors": [1, 4]}, cv=cv, scoring="neg_mean_absolute_error"
    )
    expected = grid.fit(table[["age", "visits"]].to_numpy(), table["spend"]).cv_results_["mean_test_score"]
    np.testing.assert_allclose(study.scores.mean(), -expected)


@settings(max_examples=4)
@given(st.integers(0, 999))
def test_altering_the_test_rows_changes_nothing_fitted(seed):
    table = shop(seed)
    before = buys(table, cv=3)
    table.loc[before.design.test, ["age", "visits", "size", "town"]] = [1000.0, -7, "aaa", None]
    after = buys(table, cv=3)
    np.testing.assert_array_equal(after.scores.values, before.scores.values)
    np.testing.assert_equal(model_state(after.model), model_state(before.model))
    assert "unseen-level" in codes(after)


@settings(max_examples=5)
@given(st.integers(0, 999))
def test_the_order_of_columns_and_the_threads_change_no_score(seed):
    table = shop(seed)
    first, second = buys(table, jobs=1), buys(table[table.columns[::-1]], jobs=3)
    np.testing.assert_array_equal(first.scores.values, second.scores.values)
    assert first.test.to_dict() == second.test.to_dict()


def test_a_class_absent_from_a_fold_keeps_its_place():
    table = shop()
    table.loc[0, "buys"] = "maybe"
    study = buys(table, score="log_loss")
    assert study.test.counts.shape == (3, 3)
    assert study.classes == ("maybe", "no", "yes")
    assert np.isfinite(study.scores.by_split()).all()


def test_rows_without_a_target_or_a_required_cell_are_left_out_aloud():
    table = shop()
    table.loc[[2, 5], "buys"] = None
    study = buys(table, drop_missing="town")
    assert (
        len(study.design.train) + len(study.design.test) == table[["buys", "town"]].notna().all(axis=1).sum()
    )
    assert '2 rows have no "buys" and are left out (rows 3, 6).' in map(str, study.notices)
    assert codes(study).count("rows-left-out") == 2


def test_ordinal_and_categorical_columns():
    model = buys(ordinal="size=low,mid,high", categorical=["visits"], columns="size,visits").model
    row = model.recipe.matrix(model.read({"size": "mid", "visits": 2}))
    assert row.tolist() == [[0, 0, 1, 0, 0.5]]


def test_without_test_rows_no_score_is_called_the_performance():
    study = buys(test_size=0)
    assert (study.test, study.headline, study.to_dict()["test"]) == (None, None, None)
    assert "no-test" in codes(study)


def test_one_standard_error_chooses_a_larger_k():
    best, simplest = buys(), buys(choose="one-se")
    means, errors = best.scores.mean(), best.scores.se()
    assert means[best.choice] == pytest.approx(means.max())
    assert simplest.choice == np.flatnonzero(means >= means.max() - errors[means.argmax()])[-1] > best.choice


def test_repeated_holdouts_count_the_wins():
    scores = buys(cv="holdout", repeats=12, k="1:9:4").scores
    assert scores.by_split().shape == (3, 12)
    assert scores.wins().sum() == pytest.approx(12)
    assert [record["n_neighbors"] for record in scores] == [1, 5, 9]
    np.testing.assert_allclose(scores.sd(), scores.by_split().std(axis=1, ddof=1))


def test_a_default_grid_is_cut_to_fit():
    study = vs.study({"x": [1, 2, 3, 7, 8, 9], "y": list("aaabbb")}, "y", test_size=0, classic=True)
    assert len(study.scores) == 5
    assert {"grid-cut", "folds-cut"} <= set(codes(study))


@pytest.mark.parametrize(("column", "task"), [("visits", "classification"), ("spend", "regression")])
def test_the_task_follows_the_target(column, task):
    study = vs.study(shop(), column, classic=True)
    assert (study.task, "task-guessed" in codes(study)) == (task, task == "classification")


@pytest.mark.parametrize("metric", ["manhattan", "hamming", "gower", "minkowski"])
def test_other_distances(metric):
    assert buys(shop(rows=600), metric=metric, param={"p": 3}, k="3,7").test.accuracy > 0.7


def test_time_is_a_predictor_and_a_group_is_not():
    table = shop().assign(day=np.arange(120) // 3 + 5)
    assert "day" not in buys(table, group="day").model.columns
    assert "day" in vs.study(table, "buys", model="tree", time="day").model.columns
    assert "day" not in vs.study(table, "buys", model="tree", time="day", drop="day").model.columns
    assert "day" in vs.study(table.assign(day=range(120)), "buys", model="tree", time="day").model.columns
    assert "day" not in buys(table, time="day").model.columns
    assert buys(table, time="day").design.test.tolist() == list(range(96, 120))


@pytest.mark.parametrize(("size", "rows"), [("25%", 30), ("0,25", 30), ("30", 30), (0.003, 1)])
def test_a_size_is_read_as_users_type_it(size, rows):
    assert buys(test_size=size).test.n == rows


@pytest.mark.parametrize("options", [{"scale": "standard"}, {"model": "bayes"}])
def test_leave_one_out_with_a_fit_for_each_row_has_a_limit(options, monkeypatch):
    monkeypatch.setattr("voisin.learners.learner.MOST_FITS_LEFT_OUT", 20)
    assert buys(cv="loo").design.kind == "leave-one-out"
    with pytest.raises(vs.VoisinError, match="96 separate fits"):
        buys(cv="loo", **options)


def test_a_categorical_target_has_classes():
    table = shop().assign(level=np.arange(120) % 12)
    assert vs.study(table, "level", categorical="level", classic=True).task == "classification"


def test_levels_that_only_test_rows_have_do_not_count_against_the_limit(monkeypatch):
    monkeypatch.setattr("voisin.recipe.columns.MOST_LEVELS", 3)
    table = shop()
    table.loc[buys(table).design.test[0], "size"] = "huge"
    assert "size" in buys(table).model.columns


def test_the_command_repeats_the_study(tmp_path, monkeypatch, capsys):
    from voisin.cli import main

    monkeypatch.chdir(tmp_path)
    shop().to_csv("my shop.csv", index=False)
    study = buys("my shop.csv", k=range(1, 9, 2), ordinal={"size": ["low", "mid", "high"]}, seed=4)
    assert main([*shlex.split(study.command)[1:], "--json"]) == 0
    assert f'"validation_score": {study.validation_score}' in capsys.readouterr().out


def test_the_command_is_quoted_for_any_shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shop().rename(columns={"size": "a $b"}).assign(été=1).to_csv("my shop.csv", index=False)
    command = buys("my shop.csv", k=3, drop="été", categorical="a $b").command
    assert '"my shop.csv"' in command
    assert "--drop été --categorical 'a $b'" in command


def test_carets_names():
    study = buys(shop(), model="rf", param=["mtry=1,2", "ntree=5"], cv=3)
    assert {(row["max_features"], row["n_estimators"]) for row in study.scores} == {(1, 5), (2, 5)}
    with pytest.raises(vs.VoisinError, match="use --score"):
        buys(shop(), metric="ROC")


class TestModel:
    def test_columns_are_matched_by_name_and_labels_come_back(self):
        model, rows = buys().model, shop(1).dropna()
        shuffled = rows[rows.columns[::-1]].rename(columns=str.upper).assign(extra=1)
        assert model.predict(shuffled).tolist() == model.predict(rows).tolist()
        assert set(model.predict(rows)) == {"no", "yes"}
        assert (model.classes_[model.predict_proba(rows).argmax(axis=1)] == model.predict(rows)).all()

    def test_filled_cells_and_unseen_levels_are_announced(self):
        with pytest.warns(vs.VoisinWarning) as heard:
            buys().model.predict({"age": None, "visits": 1, "size": "huge", "town": "Lyon"})
        assert ["median" in str(heard[0].message), "huge" in str(heard[1].message)] == [True, True]

    def test_text_in_a_numeric_column_is_an_error(self):
        rows = {"age": [30, "a"], "visits": [1, 1], "size": ["low", "low"], "town": ["Nice", "Nice"]}
        with pytest.raises(vs.VoisinError, match=r'"age", row 2: "a"'):
            buys().model.predict(rows)

    def test_missing_columns_are_named(self):
        with pytest.raises(vs.VoisinError, match='columns "visits", "town"'):
            buys().model.predict({"age": 30, "size": "low"})

    def test_it_can_be_pickled(self):
        model, rows = buys().model, shop(1).dropna()
        assert (pickle.loads(pickle.dumps(model)).predict_proba(rows) == model.predict_proba(rows)).all()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"k": 90}, "K is 90, but the smallest training fold has 86 rows"),
        ({"k": "0:3"}, "K is 0"),
        ({"k": "5:1"}, "--k has no value"),
        ({"k": "1:999999999999"}, "the limit is 10,000"),
        ({"drop": "twon"}, 'Did you mean "town"'),
        ({"scale": "minmax"}, "range, standard, rank, none"),
        ({"model": "linear"}, "predicts numbers, not classes"),
        ({"param": "max_depth=3"}, 'has the parameter "max_depth"'),
        ({"param": "tied_vote=maybe"}, 'no class "maybe"'),
        ({"ordinal": "size=low,high"}, '"mid" has no place in the order'),
        ({"positive": "oops"}, 'no class "oops"'),
        ({"tset_size": 0.1}, 'Did you mean "test_size"'),
        ({"task": "regression"}, "is not a number"),
        ({"time": "size"}, "needs dates or numbers"),
        ({"group": "town"}, "is empty in row"),
        ({"columns": "buys"}, "No column is left"),
        ({"k": 3, "param": "n_neighbors=5"}, "given twice"),
        ({"param": ["p=1", "p=2"]}, "given twice"),
        ({"k": "1-25"}, "such as 1:25"),
        ({"validation_size": 0.9}, "108 rows, and 96 remain"),
        ({"jobs": "2"}, "number of jobs"),
        ({"group": ["town"]}, "name of a column"),
        ({"random_state": 1}, 'Did you mean "seed"'),
        ({"seed": -1}, "--seed"),
    ],
)
def test_mistakes_are_named(options, words):
    with pytest.raises(vs.VoisinError, match=words):
        buys(**options)


@pytest.mark.parametrize("size", ["100%", "1,000", 1.0, True])
def test_a_size_that_only_looks_like_one_row_is_refused(size):
    with pytest.raises(vs.VoisinError, match="--test-size"):
        buys(test_size=size)


def test_an_ordinal_target_keeps_its_order():
    table = shop()
    study = vs.study(table, "size", ordinal="size=LOW,mid,high,huge", classic=True, k=1, test_size=0)
    assert study.classes == ("low", "mid", "high")
    assert (np.array(study.classes)[study.training.y] == table["size"]).all()
    assert buys(ordinal="buys=yes,no").positive == "no"
    with pytest.raises(vs.VoisinError, match='"mid" has no place'):
        vs.study(table, "size", ordinal="size=low,high")


def test_repeats_do_not_count_as_more_rows_to_calibrate_on():
    study = buys(repeats=5)
    assert len(study.model.step(Conformal).misses) == len(study.design.train)


def test_the_command_names_a_positive_class_of_true(tmp_path):
    shop().assign(buys=lambda table: table["buys"] == "yes").to_csv(tmp_path / "shop.csv", index=False)
    assert "--positive True" in buys(tmp_path / "shop.csv", positive=True).command


@pytest.mark.parametrize("groups", [5, 30])
def test_the_confusion_matrix_does_not_take_grouped_rows_as_independent(groups, tmp_path):
    study = buys(shop().assign(g=np.arange(120) % groups), group="g", report=tmp_path / "study.md")
    assert study.test.accuracy_interval == study.headline.interval
    assert study.test.accuracy_p is study.test.mcnemar_p is None
    assert "95% interval" in str(study)


@pytest.mark.parametrize("options", [{"model": "lm"}, {"score": "RMSE"}])
def test_an_option_that_needs_a_number_settles_a_guessed_task(options):
    assert vs.study(shop(), "visits", classic=True, **options).task == "regression"


def test_a_time_splitter_is_not_followed_by_a_random_test():
    with pytest.raises(vs.VoisinError, match="drawn at random"):
        buys(cv=TimeSeriesSplit(3))
    assert len(buys(cv=TimeSeriesSplit(3), test_size=0).design.splits) == 3


def test_yes_and_no_may_come_back_as_one_and_zero():
    table = shop().dropna()
    model = vs.study(table, "spend", model="linear").model
    assert (model.predict(table.assign(buys=1 * (table["buys"] == "yes"))) == model.predict(table)).all()


@pytest.mark.parametrize(("low", "high"), [("-1", "+1"), ("2.0", "10.0"), ("5%", "10%"), ("9,5", "10,5")])
def test_classes_that_spell_numbers_are_in_the_order_of_their_values(low, high):
    table = shop().replace({"buys": {"no": low, "yes": high}})
    study = buys(table)
    assert study.classes == (low, high)
    assert study.test.counts.tolist() == buys().test.counts.tolist()
    assert vs.confusion(table["buys"], table["buys"]).labels == (low, high)


def test_where_case_tells_levels_apart_another_case_is_unseen(tmp_path):
    table = shop().replace({"size": {"low": "AA", "mid": "Aa", "high": "BB"}})
    buys(table, save=tmp_path / "model", columns="size")
    with pytest.warns(UserWarning, match=r"not seen in training \(aa\)"):
        vs.load(tmp_path / "model").predict({"size": ["AA", "aa"]})


def test_an_empty_list_of_columns_is_not_all_of_them():
    with pytest.raises(vs.VoisinError, match="No column is left"):
        buys(columns=[])


def test_drop_missing_reads_an_ordinal_column_as_levels():
    table = shop().assign(stars=["1", "2", "none", None] * 30)
    assert len(buys(table, ordinal="stars=none,1,2", drop_missing="stars").problem.y) == 90


def test_carets_names_for_boosting_may_hold_a_dot():
    study = buys(shop(), model="gbm", param=["n.trees=7", "shrinkage=0.2"], cv=3)
    assert (study.model.learner.max_iter, study.model.learner.learning_rate) == (7, 0.2)

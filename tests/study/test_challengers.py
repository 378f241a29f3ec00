import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import voisin as vs
from voisin import learners

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(240, 2)) * [1, 50]
RADIUS = np.hypot(X[:, 0], X[:, 1] / 50) + RANDOM.normal(0, 0.1, len(X))
FRAUD = (RADIUS > 2.2).astype(int)
TABLE = {"a": X[:, 0], "b": X[:, 1], "y": np.where(FRAUD, "fraud", "fair")}
FOLDS = {"cv": KFold(3), "test_size": 0}


def test_an_estimator_scores_as_in_scikit_learn_and_is_left_unfitted():
    models = [KNeighborsClassifier(3), KNeighborsClassifier(9), RidgeClassifier(class_weight={"fraud": 9})]
    study = vs.study(TABLE, "y", model=["bayes", *models], score="accuracy", **FOLDS)
    names = [record["model"] for record in study.scores]
    assert names[-3:] == ["KNeighborsClassifier", "KNeighborsClassifier 2", "RidgeClassifier"]
    for model, ours in zip(models, study.scores.by_split()[-3:], strict=True):
        theirs = cross_val_score(make_pipeline(StandardScaler(), model), X, TABLE["y"], cv=KFold(3))
        np.testing.assert_allclose(ours, theirs)
        assert not hasattr(model, "classes_")


def test_each_family_has_the_three_scores_of_a_ranking():
    models = {"ours": "logistic", "kernel": make_pipeline(SVC())}
    study = vs.study(TABLE, "y", model=models, param="kernel.svc__C=3", **FOLDS)
    rank, expected = round(FRAUD.sum() / 3), []
    for train, rows in KFold(3).split(X):
        margins = (
            make_pipeline(StandardScaler(), SVC(C=3)).fit(X[train], FRAUD[train]).decision_function(X[rows])
        )
        first = FRAUD[rows][np.argsort(-margins)[:rank]].mean()
        expected.append(
            [average_precision_score(FRAUD[rows], margins), roc_auc_score(FRAUD[rows], margins), first]
        )
    found = study.to_dict()["comparison"][0]
    names = ("average_precision", "roc_auc", f"precision_at_{rank}")
    assert [found[name] for name in names] == pytest.approx(np.mean(expected, axis=0))
    assert "not-probabilities" in {notice.code for notice in study.notices}


def test_too_wide_a_table_is_refused_before_any_family_is_fitted(monkeypatch):
    monkeypatch.setattr("voisin.learners.challengers.MOST_COLUMNS", 1)
    monkeypatch.delattr("voisin.tuning.validation.Validation.score")
    with pytest.raises(vs.VoisinError, match="has 2 columns"):
        vs.study(TABLE, "y", model="tree,svm", cv=2)


def test_svm_and_mlp_learn_a_rare_class_from_a_sample_that_keeps_it():
    study = vs.study(TABLE, "y", model="svm,mlp", param="max_rows=100", cv=2, test_size=0)
    assert min(standing.mean for standing in study.standings if standing.candidate) > 0.6
    assert [notice.code for notice in study.notices].count("challenger-sampled") == 2
    assert study.model.predict_proba(TABLE)[:, 1].mean() == pytest.approx(FRAUD.mean(), abs=0.04)
    assert study.best.family in str(vs.explain(study, TABLE)).lower().replace("svc", "svm")


def test_a_number_in_large_units_is_predicted():
    table = TABLE | {"y": 1e6 * RADIUS + 1e9}
    study = vs.study(table, "y", model=["svm", "mlp", Ridge()], score="r2", cv=2)
    means = {one.candidate.family: one.mean for one in study.standings if one.candidate}
    assert min(means["svm"], means["mlp"]) > 0.8 > means["Ridge"]


def test_a_forest_given_alone_is_one_model_seeded_by_the_study(tmp_path):
    first, second = (vs.study(TABLE, "y", model=ExtraTreesClassifier(3), cv=2) for _ in range(2))
    np.testing.assert_array_equal(first.model.predict_proba(TABLE), second.model.predict_proba(TABLE))
    with pytest.raises(vs.VoisinError, match="cannot be saved"):
        vs.save(first, tmp_path / "m.voisin")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("model", ["forest,svm", "mlp", SVC()])
def test_saving_is_refused_before_the_table_is_read(model, tmp_path):
    with pytest.raises(vs.VoisinError, match="cannot be saved"):
        vs.study(tmp_path / "absent.csv", "y", model=model, save=tmp_path / "m.voisin")
    assert not {"svm", "mlp"} & {*learners.available("classification"), *learners.available("regression")}


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"model": SVC}, "an estimator such as"),
        ({"model": "mlp", "repeats": 4_000}, "rows in all"),
        ({"model": Ridge()}, "The task is classification"),
        ({"model": "svm", "param": "kernel=round"}, "failed: The 'kernel'"),
        ({"model": KNeighborsClassifier(), "derive": "w=ABS(a)", "row_weight": "w"}, "takes no weights"),
    ],
)
def test_a_challenger_that_cannot_run_says_why(options, said):
    with pytest.raises(vs.VoisinError, match=said):
        vs.study(TABLE, "y", cv=2, **options)

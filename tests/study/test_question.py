"""The study answers the question that was meant: about the right class, from the right columns."""

import numpy as np
import pandas as pd
import pytest

import voisin as vs

ROWS = 400


def flat(result):
    return " ".join(result.text().split())


def loans(rare="bad", common="good", share=0.3):
    risk = np.random.default_rng(0).normal(size=(2, ROWS))
    return pd.DataFrame(
        {"debt": risk[0], "y": np.where(risk.sum(0) > np.quantile(risk.sum(0), 1 - share), rare, common)}
    )


@pytest.mark.parametrize(
    ("rare", "common", "positive"),
    [
        ("bad", "good", "bad"),
        ("malignant", "benign", "malignant"),
        (1, 2, 1),
        ("no", "Yes", "Yes"),
        ("Non", "Oui", "Oui"),
        (0, 1, 1),
        (False, True, True),
        ("-1", "+1", "+1"),
        ("not churn", "churn", "churn"),
        ("nonspam", "spam", "spam"),
    ],
)
def test_the_positive_class_is_the_affirmative_or_else_the_less_frequent(rare, common, positive):
    table = loans(rare, common)
    results = vs.study(table, "y", classic=True, cv=2), vs.confusion(table["y"], table["y"])
    scored = vs.evaluate(table.assign(prediction=table["y"]), "y", task="classification")
    assert [result.positive for result in (*results, scored)] == [positive] * 3


def test_the_seed_does_not_choose_between_equal_classes():
    table = loans(share=0.5)
    studies = (vs.study(table, "y", classic=True, cv=2, test_size=81, seed=seed) for seed in range(6))
    assert {study.positive for study in studies} == {"good"}


def test_a_rare_negative_class_is_still_found():
    study = vs.study(loans("no", "yes", 0.08), "y", classic=True, cv=3)
    assert (study.positive, study.score.name) == ("yes", "roc_auc") and study.test.specificity > 0.6


def test_costs_protect_the_less_frequent_class_and_are_restated():
    study = vs.study(loans(), "y", classic=True, costs="1,5")
    (found, false_alerts), (missed, _) = study.test.counts
    assert study.positive == "bad" and found > 3 * missed
    assert study.to_dict()["costs"] == {
        "model": false_alerts + 5 * missed,
        "alerting_everyone": 56,
        "alerting_no_one": 5 * 24,
    }
    assert 'each "bad" predicted as "good" (a miss) costs 5' in flat(study)
    assert "Alerting on every row would cost 56, and alerting on none 120." in flat(study)


def test_a_confusion_matrix_says_what_it_took_for_the_truth():
    guess, truth = pd.Series([0, 1, 1], name="guess"), [0, 1, 0]
    matrix = vs.confusion(guess, truth)
    assert 'True classes the first argument, "guess" Predictions the second argument' in flat(matrix)
    assert matrix.to_dict()["predicted_from"] == "the second argument"


@pytest.mark.parametrize("options", [{"model": "logistic"}, {"model": "bayes"}, {"classic": True}, {}])
@pytest.mark.parametrize("precision", [np.float64, np.float32])
def test_a_total_that_varies_only_by_rounding_is_constant(options, precision):
    a, b = np.random.default_rng(0).uniform(0, 0.5, (2, ROWS)).astype(precision)
    total = (1 - a - b) + b * 3 / 3 + a
    assert len(set(total)) > 1
    model = vs.study({"a": a, "b": b, "total": total, "y": a > b}, "y", cv=3, **options).model
    shares = model.predict_proba({"a": [0.3] * 3, "b": [0.29] * 3, "total": [1, 0.999, 1.001]})
    assert (shares == shares[0]).all()


@pytest.mark.parametrize("pair", [(1e-16, 3e-16), (1e15, 1e15 + 1), (1e6 + 0.25, 1e6 + 0.5), (1, 1 + 1e-12)])
def test_small_real_differences_count(pair):
    y = np.arange(ROWS) % 2
    assert vs.study({"x": np.take(pair, y), "y": y}, "y", classic=True, cv=2).test.accuracy == 1


def test_a_target_that_varies_only_by_rounding_is_refused():
    with pytest.raises(vs.VoisinError, match="single class or value"):
        vs.study({"x": range(30), "y": [0.1 + 0.2, 0.3, 0.3 + 1e-16] * 10}, "y", columns="x")


FIVE = {"age": [20, 25, 40, 50, 30], "income": [20, 25, 60, 50, 40], "y": [0, 0, 1, 1, 0]}
EXERCISE = {"classic": True, "scale": "none", "k": 3, "test_size": 0, "cv": "loo"}


def neighbours(model):
    explanation = vs.explain(model, {"age": 35, "income": 35})
    return flat(explanation).split("Vote ", 1)[1]


def test_the_labels_of_five_customers_name_the_neighbours_and_add_no_distance(tmp_path):
    study = vs.study({"who": ["P1", "P2", "P3", "P4", "P5"], **FIVE}, "y", **EXERCISE)
    vs.save(study.model, tmp_path / "m")
    text = neighbours(vs.load(tmp_path / "m"))
    assert all(row in text for row in ("P5 7.0711 50 ", "P2 14.142 200 ", "P1 21.213 450 ", "to row P5"))


def test_customers_that_are_numbered_add_no_distance():
    assert "5 7.0711 50 " in neighbours(vs.study({"client": range(1, 6), **FIVE}, "y", **EXERCISE).model)


def test_names_that_were_left_out_do_not_reach_the_model_file(tmp_path):
    table = loans().assign(name=[f"Person {row}" for row in range(ROWS)])[["name", "debt", "y"]]
    for rows, options in [(table, {}), (table[:20], {"drop": "name"})]:
        vs.save(vs.study(rows, "y", classic=True, cv=2, **options).model, tmp_path / "m")
        assert b"Person" not in (tmp_path / "m").read_bytes()


@pytest.mark.parametrize(
    "options",
    [
        {"model": "forest", "param": "n_estimators=20"},
        {"model": "logistic"},
        {"metric": "gower", "classic": True},
    ],
)
def test_column_shares_follow_the_model_and_not_the_units(options):
    table = loans(share=0.5).assign(noise=np.random.default_rng(1).normal(0, 1000, ROWS))
    shares = vs.study(table[["noise", "debt", "y"]], "y", cv=2, **options).column_shares
    assert list(shares) == ["debt", "noise"] and sum(shares.values()) == pytest.approx(1)


def test_one_candidate_gives_an_honest_validation_score():
    lone = {"classic": True, "k": 1, "test_size": 0, "cv": "holdout"}
    study = vs.study(loans(), "y", **lone)
    assert "an honest estimate" in flat(study) and "flatter" not in flat(study)
    for chooses in ({"k": "1,3"}, {"threshold": "f1", "score": "f1"}):
        assert "flatters it" in flat(vs.study(loans(), "y", **lone | chooses))


def test_the_groups_that_are_tested_do_not_choose_the_positive_class():
    table = loans(share=0.49).sort_values("y").assign(site=np.arange(ROWS) // 10)
    studies = (vs.study(table, "y", classic=True, cv=2, group="site", test_size=30, seed=n) for n in range(6))
    assert {study.positive for study in studies} == {"bad"}

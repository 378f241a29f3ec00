"""Numbers that stand for a missing cell, and those that only seem to."""

import numpy as np
import pandas as pd
import pytest

import voisin as vs

RNG = np.random.default_rng(0)
SMALL, AGES = RNG.uniform(0, 5, 200).round(2), RNG.integers(18, 90, 200)
INCOMES, SCALE = RNG.lognormal(9, 1, 200).round(), RNG.integers(1, 6, 200)


def read(measurements, extra, **options):
    table = vs.read_table({"x": np.append(measurements, extra)}, **options)
    return table.column("x").values[len(measurements) :], [notice.code for notice in table.notices]


@pytest.mark.parametrize(
    ("measurements", "codes"),
    [
        (SMALL, [-200] * 20),
        (SMALL, [999999, 999999]),
        (SMALL, [-999, 999.9]),
        (SMALL, [9.96921e36]),
        (AGES, [999]),
        (AGES, [-1, -1]),
        (INCOMES, [-9999] * 300),
        (SCALE, [98, 98, 99, 99]),
    ],
)
def test_codes_are_read_as_missing(measurements, codes):
    values, notices = read(measurements, codes)
    assert np.isnan(values).all() and notices == ["missing-code"]


@pytest.mark.parametrize(
    ("measurements", "real"),
    [
        (INCOMES + 50_000, [0] * 60),
        (SMALL, [48211, 48211]),
        (SMALL, [1000] * 5),
        (SMALL, [-200]),
        (AGES, [99, 99]),
        (SCALE - 1, [-1] * 40),
        (SCALE * 50 - 1, [999] * 10),
        (AGES - 18, [-3, -3]),
    ],
)
def test_spikes_and_outliers_stay(measurements, real):
    values, notices = read(measurements, real)
    assert (values.tolist(), notices) == (real, [])


def test_the_option_in_the_notice_keeps_the_value():
    assert read(SMALL, [-200, -200], not_missing="-200")[0].tolist() == [-200, -200]


def test_a_code_in_the_target_is_neither_learned_nor_scored():
    table = pd.DataFrame({"heat": 2 * SMALL + 1, "gas": np.where(np.arange(200) % 10, SMALL, -200)})
    study = vs.study(table, "gas", classic=True)
    assert study.test.rmse < 0.1 and len(study.design.train) + len(study.design.test) == 180
    assert vs.evaluate(table.assign(prediction=study.model.predict(table)), "gas").rmse < 0.1


@pytest.mark.parametrize("options", [{"classic": True}, {"model": "logistic"}])
def test_a_code_acts_as_an_empty_cell_in_the_study_and_in_the_saved_model(tmp_path, options):
    table = pd.DataFrame({"x": SMALL, "age": AGES, "y": SMALL > 2.5})
    coded, empty = (table.assign(x=table["x"].mask(table.index < 2, cell)) for cell in (999999, np.nan))
    study, clean = (vs.study(rows, "y", **options) for rows in (coded, empty))
    assert list(study.scores) == list(clean.scores)
    vs.save(study.model, tmp_path / "m")
    with pytest.warns(vs.VoisinWarning):
        found = vs.load(tmp_path / "m").predict_proba({"x": 999999, "age": 40})
        assert found.tolist() == clean.model.predict_proba({"x": None, "age": 40}).tolist()


def test_a_code_is_the_same_in_float32_and_float64():
    x = np.where(np.arange(200) % 20, SMALL, -999.9)
    for learned, given in [(np.float32, np.float64), (np.float64, np.float32)]:
        model = vs.study({"x": x.astype(learned), "y": SMALL > 2}, "y", model="bayes").model
        assert np.isnan(model.read({"x": x.astype(given)}).values).sum() == 10
    assert not np.isnan(
        vs.read_table({"x": x.astype(np.float32)}, not_missing="-999.9").column("x").values
    ).any()


def test_a_code_that_fills_most_of_a_predictor_still_predicts():
    never = np.arange(200) % 10 < 7
    study = vs.study({"days": np.where(never, 999, AGES), "x": SMALL, "y": never}, "y", model="logistic")
    assert study.test.accuracy == 1 and "frequent-code" in [notice.code for notice in study.notices]


def test_a_code_is_no_class_of_the_target():
    table = pd.DataFrame({"x": SMALL, "y": np.where(np.arange(200) % 10, SMALL > 2, 99)})
    study = vs.study(table, "y", classic=True)
    assert study.classes == (0, 1)
    assert vs.evaluate(table.assign(prediction=study.model.predict(table)), "y").n == 180


def test_a_prediction_is_never_taken_for_a_code():
    scored = vs.evaluate({"y": SMALL, "prediction": np.append(SMALL[1:], 9999)}, "y")
    assert (scored.n, scored.notices) == (200, [])

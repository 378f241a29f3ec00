"""A random split lets a model recognise a patient from their other visits."""

import numpy as np
import pandas as pd
import pytest

import voisin as vs


def visits(own_effect):
    """Height and weight tell patients apart, and say nothing else about the outcome."""
    rng = np.random.default_rng(0)
    patient = rng.permutation(np.repeat(np.arange(80), 8))
    height, weight, effect = rng.normal(size=(3, 80))[:, patient]
    dose, noise = rng.normal(size=(2, len(patient)))
    outcome = dose + own_effect * effect + 0.3 * noise
    return {
        "patient_id": [f"P{n}" for n in patient],
        "height": height,
        "weight": weight,
        "dose": dose,
        "y": outcome,
    }


@pytest.mark.parametrize("options", [{}, {"drop": "patient_id"}])
def test_the_conclusion_opens_with_the_score_on_new_patients(options):
    study = vs.study(visits(2), "y", **options)
    assert study.headline.value < 1 < 1.6 < study.new_groups.estimate.value
    assert study.to_dict()["new_groups"]["column"] == "patient_id"
    text = " ".join(str(study).split())
    assert 0 < text.index('rows whose "patient_id" it has never met') < text.index("drawn at random")


def test_no_second_fit_is_made_if_patients_do_not_matter_or_are_kept_together():
    assert vs.study(visits(0), "y").new_groups is None
    assert vs.study(visits(2), "y", group="patient_id").new_groups is None


def test_people_who_are_listed_in_equal_runs_are_found_under_any_name():
    table = pd.DataFrame(visits(2)).sort_values("patient_id")
    table = table.assign(nr=table.pop("patient_id").str[1:].astype(int))
    assert vs.study(table, "y").new_groups.column == "nr"
    by_dose = table.assign(nr=(table["dose"] * 10).round()).sort_values("nr")
    assert vs.study(by_dose, "y", model="linear").new_groups is None

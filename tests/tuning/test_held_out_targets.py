"""What validation predicts for a row does not depend on that row's own target."""

from dataclasses import replace

import numpy as np
import pytest

import voisin as vs
from voisin.tuning.validation import Validation


@pytest.mark.filterwarnings("ignore::voisin.VoisinWarning")
@pytest.mark.parametrize("cv", [3, "loo"])
def test_the_guide_of_a_split_never_sees_its_validation_targets(cv, monkeypatch):
    calls, score = [], Validation.score
    monkeypatch.setattr(Validation, "score", lambda *given: calls.append(given) or score(*given))
    # With continuous columns and weights by distance, any change of scale shows in the predictions.
    a, b, noise = np.random.default_rng(0).normal(size=(3, 60))
    table = {"a": a, "b": b, "y": a + b**2 + noise / 10}
    vs.study(table, "y", model="knn", scale="learned", k=3, weights="distance", cv=cv)
    validation, candidates = calls[0]
    split = validation.splits[0]
    held_out = split.validation[:1] if split.leave_out else split.validation

    def predictions(y):
        rows, made = replace(validation, y=y, _guides={}).predict(candidates, False)
        return made.values[:, np.isin(rows, held_out)]

    changed = validation.y.copy()
    changed[held_out] += 1_000 * np.ptp(changed)
    np.testing.assert_array_equal(predictions(changed), predictions(validation.y))

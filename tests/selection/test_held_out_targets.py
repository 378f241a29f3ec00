"""What validation predicts for a row does not depend on that row's own target."""

from dataclasses import replace

import numpy as np
import pytest

import voisin as vs
from tests.workflow.tables import shop
from voisin.selection.validation import Validation


@pytest.mark.filterwarnings("ignore::voisin.VoisinWarning")
@pytest.mark.parametrize("cv", [3, "loo"])
def test_the_guide_of_a_split_never_sees_its_validation_targets(cv, monkeypatch):
    calls, score = [], Validation.score
    monkeypatch.setattr(Validation, "score", lambda *given: calls.append(given) or score(*given))
    vs.study(shop(rows=40), "spend", model="knn", scale="learned", k=3, cv=cv)
    validation, candidates = calls[0]
    split = validation.splits[0]
    held_out = split.validation[:1] if split.leave_out else split.validation

    def predictions(y):
        rows, made = replace(validation, y=y, _guides={}).predict(candidates, False)
        return made.values[:, np.isin(rows, held_out)]

    changed = validation.y.copy()
    changed[held_out] += 1_000 * np.ptp(changed)
    np.testing.assert_array_equal(predictions(changed), predictions(validation.y))

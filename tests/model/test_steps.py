from dataclasses import replace

import numpy as np
import pytest

import voisin as vs
from tests.model.keep import KEPT, NEW_ROWS
from voisin.model.steps import Conformal, DecisionThreshold

pytestmark = pytest.mark.filterwarnings("ignore::voisin.notices.VoisinWarning")


@pytest.fixture
def model():
    return replace(vs.load(KEPT / "logistic-classification-3.voisin"), steps=())


def test_every_way_of_predicting_passes_through_the_threshold(model):
    assert set(model.predict(NEW_ROWS)) == set(model.classes)
    # In the wrong order on purpose. With no miss, a set holds the predicted class alone.
    eager = model.with_steps(Conformal(np.zeros(99)), DecisionThreshold(0.0, model.legend.positive))
    assert eager.predict(NEW_ROWS).tolist() == [model.positive] * 4
    assert eager.predict_set(NEW_ROWS) == [(model.positive,)] * 4
    assert [vs.explain(eager, NEW_ROWS, row).prediction for row in range(4)] == [model.positive] * 4
    np.testing.assert_array_equal(eager.predict_proba(NEW_ROWS), model.predict_proba(NEW_ROWS))


def test_a_step_replaces_the_one_of_its_class_and_is_saved(model, tmp_path):
    first, second = (DecisionThreshold(value, model.legend.positive) for value in (0.2, 0.7))
    vs.save(model.with_steps(first).with_steps(second), tmp_path / "m")
    loaded = vs.load(tmp_path / "m")
    assert (model.threshold, loaded.threshold, len(loaded.steps)) == (None, 0.7, 1)


def test_a_model_without_validation_rows_gives_no_sets(model):
    with pytest.raises(vs.VoisinError, match="met no validation row"):
        model.predict_set(NEW_ROWS)

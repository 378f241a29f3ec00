import pandas as pd

import voisin as vs
from tests.model.keep import KEPT, NEW_ROWS
from voisin import progress
from voisin.model import predict


def test_predicting_says_how_far_it_is(monkeypatch):
    monkeypatch.setattr(predict, "_CELLS_AT_ONCE", 1)
    model, told = vs.load(KEPT / "logistic-classification-3.voisin"), []
    with progress.listening(lambda task, steps, total: told.append((steps, total))):
        list(predict.Predicting(model, pd.DataFrame(NEW_ROWS)))
    assert [steps for steps, total in told if steps and total == 100] == [25, 50, 75, 100]

import numpy as np
import pandas as pd

import voisin as vs
from voisin.learners.neighbors.report import DrawnColumn

TABLE = pd.DataFrame({"x": np.arange(40.0) ** 2, "y": np.arange(40) + 0.5})


def test_a_row_that_votes_alone_is_explained_without_the_rows_that_have_no_vote():
    study = vs.study(TABLE, "y", k=9, weights="distance", classic=True)
    own = TABLE.iloc[study.design.train[:1]]
    text = str(vs.explain(study.model, own))
    assert "One row votes" in text
    assert "Over all the rows that vote" not in text
    assert "Without the rows at distance 0" in text
    assert "With another K" not in text


def test_a_model_without_some_rows_predicts_as_one_that_never_had_them():
    X, y = TABLE[["x"]].to_numpy(), TABLE["y"].to_numpy()
    knn = vs.KNeighborsRegressor(3, weights="distance").fit(X, y)
    others = knn.without(np.array([0, 1])).predict(X[:2])
    assert knn.predict(X[:2]).tolist() == [0.5, 1.5]
    assert others.tolist() == knn.fit(X[2:], y[2:]).predict(X[:2]).tolist()


def test_a_long_tail_is_cut_from_an_axis_under_rank_scaling():
    table = TABLE.assign(x=np.r_[np.arange(39.0), 5_000])
    model = vs.study(pd.concat([table] * 3), "y", k=1, scale="rank").model
    side = DrawnColumn.of(model.legend.features[0], model.learner._fit_X[:, 0])
    assert side.drawn[-1] < 50

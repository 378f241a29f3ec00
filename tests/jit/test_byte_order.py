"""A pickle from a machine of the other byte order predicts as it did there."""

import io
import pickle

import numpy as np
import pytest

import voisin as vs
from tests.study.tables import shop
from voisin import learners

X = np.random.default_rng(0).normal(size=(80, 3))
TARGETS = {"classification": (X[:, 0] > 0) + (X[:, 1] > 1).astype(int), "regression": X.sum(axis=1)}
LEARNERS = [(name, task) for task in TARGETS for name in learners.available(task)]


class Foreign(pickle.Pickler):
    """Writes each array as the other kind of machine would."""

    def __init__(self, file, protocol):
        super().__init__(file, protocol)
        self.protocol = protocol

    def reducer_override(self, value):
        if type(value) is np.ndarray and not value.dtype.hasobject:
            return value.astype(value.dtype.newbyteorder("S")).__reduce_ex__(self.protocol)
        return NotImplemented


# NumPy puts plain numbers right under protocol 4, but not records. Under 5, it puts nothing right.
@pytest.fixture(params=[4, 5])
def travel(request):
    def there_and_back(value):
        file = io.BytesIO()
        Foreign(file, request.param).dump(value)
        return pickle.loads(file.getvalue())

    return there_and_back


@pytest.mark.filterwarnings("ignore::voisin.VoisinWarning")
@pytest.mark.parametrize(("name", "task"), LEARNERS)
def test_every_family(travel, name, task):
    fitted = learners.create(name, task).fit(X, TARGETS[task])
    method = "predict_proba" if task == "classification" else "predict"
    expected = getattr(fitted, method)(X + 0.1)
    np.testing.assert_array_equal(getattr(travel(fitted), method)(X + 0.1), expected)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "gower"])
def test_a_search(travel, metric):
    fitted = vs.NearestNeighbors(metric=metric).fit(X)
    for queries in (X + 0.1, None):
        expected = fitted.kneighbors(queries)
        np.testing.assert_array_equal(travel(fitted).kneighbors(queries), expected)


def test_the_statistics_of_a_tree(travel):
    fitted = vs.DecisionTreeClassifier().fit(X, TARGETS["classification"])
    for arrived in (travel(fitted).tree_, travel(fitted.tree_)):
        for name in ("value", "impurity", "threshold", "n_node_samples", "weighted_n_node_samples"):
            np.testing.assert_array_equal(getattr(arrived, name), getattr(fitted.tree_, name))


def test_the_draws_of_a_forest(travel):
    fitted = vs.RandomForestRegressor(3).fit(X, TARGETS["regression"], sample_weight=1 + X[:, 0] ** 2)
    np.testing.assert_array_equal(travel(fitted).estimators_samples_, fitted.estimators_samples_)


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("knn", {"scale": "rank"}),
        ("knn", {"metric": "gower"}),
        ("tree", {}),
        ("logistic", {}),
        ("bayes", {}),
    ],
)
@pytest.mark.filterwarnings("ignore::voisin.VoisinWarning")
def test_a_model_with_its_recipe(travel, family, options):
    model = vs.study(shop(), "buys", model=family, cv=2, **options).model
    expected = model.predict_proba(shop())
    np.testing.assert_array_equal(travel(model).predict_proba(shop()), expected)

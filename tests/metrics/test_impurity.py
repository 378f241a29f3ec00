import numpy as np
import pandas as pd
import pytest

import voisin as vs

BY_SEX = {"female": {"died": 81, "survived": 233}, "male": {"survived": 109, "died": 468}}


@pytest.mark.parametrize(
    "counts",
    [[[81, 233], [468, 109]], np.array([[81, 233], [0, 0], [468, 109]]), BY_SEX, pd.DataFrame(BY_SEX).T],
)
def test_the_split_of_titanic_on_sex(counts):
    split = vs.impurity(counts)
    found = [split.gini, split.entropy, split.gini_gain, split.entropy_gain]
    assert found == pytest.approx([0.473013, 0.960708, 0.139648, 0.217660], abs=1e-6)
    assert "1 − (549/891)² − (342/891)²" in str(split)
    assert "0,473013 − 314/891" in split.text("fr")


def test_a_node_alone_gains_nothing_and_a_pure_one_has_no_impurity():
    node = vs.impurity(pd.Series({"a": 7, "b": 0}))
    assert (node.gini, node.entropy, node.gini_gain, node.labels) == (0, 0, None, ("a", "b"))
    assert vs.impurity([1] * 16).entropy == 4
    assert vs.impurity([[1, 2], [2, 4], [7, 14]]).entropy_gain == 0


@pytest.mark.parametrize(
    "counts", [[], 3, "12", [0, 0], [1, -1], [1, np.nan], ["a"], [[1, 2], [3]], [[1], 2]]
)
def test_wrong_counts_are_refused(counts):
    with pytest.raises(vs.VoisinError, match="The counts are"):
        vs.impurity(counts)

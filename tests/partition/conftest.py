import numpy as np
import pytest
from sklearn.datasets import load_wine


@pytest.fixture
def wine():
    """With its cultivars, and a guess at them from the order of the rows."""
    data = load_wine(as_frame=True)
    return data.data.assign(cultivar=data.target, guess=np.repeat(["A", "B", "C"], [50, 50, 78]))


@pytest.fixture(scope="session")
def blobs():
    """Four distinct classes of unequal sizes, in too many rows for anything quadratic."""
    # The same seed as the partitions', whose samples must not follow the draws that made the classes.
    random = np.random.default_rng(0)
    truth = random.choice(4, 12_000, p=[0.4, 0.3, 0.2, 0.1])
    X = 14 * np.eye(4)[truth] + random.standard_normal((len(truth), 4))
    return dict(zip("abcd", X.T, strict=True)), truth

import numpy as np
import pandas as pd
import pytest

import voisin as vs


@pytest.fixture(scope="session")
def known():
    """A table whose every effect is known. A Saturday adds 3, and the year as a whole 4."""
    rng, rows = np.random.default_rng(0), 1500
    days = rng.integers(0, 364, rows)
    frame = pd.DataFrame(
        {
            "noise": rng.normal(size=rows),
            "levels": [f"n{level}" for level in rng.integers(0, 120, rows)],
            "curved": rng.uniform(-3, 3, rows),
            "kind": rng.choice(["a", "b", "c"], rows),
            "date": pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D"),
        }
    )
    steps = frame["kind"].map({"a": 0, "b": 1, "c": -1.5}) + 3 * (days % 7 == 5) + 4 * days / 364
    return frame.assign(y=frame["curved"] ** 2 + steps + rng.normal(size=rows) / 2)


@pytest.fixture(scope="session")
def default(known):
    return vs.study(known, "y", target_scale="none")

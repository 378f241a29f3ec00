"""Small made-up tables, full of ties and missing cells."""

import numpy as np
import pandas as pd


def shop(seed=0, rows=120):
    rng = np.random.default_rng(seed)
    age = rng.integers(2, 8, rows) * 10.0
    size = rng.choice(["low", "mid", "high"], rows)
    spend = age + 30 * (size == "high") + rng.integers(0, 20, rows)
    return pd.DataFrame(
        {
            "age": np.where(rng.random(rows) < 0.1, np.nan, age),
            "visits": rng.integers(0, 4, rows),
            "size": size,
            "town": rng.choice(["Lyon", "Nice", None], rows),
            "spend": spend,
            "buys": np.where(spend > 62, "yes", "no"),
        }
    )


def rare_events(seed=0, rows=1200):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 2))
    fraud = rng.random(rows) < 1 / (1 + np.exp(4.2 - 1.6 * x[:, 0]))
    return pd.DataFrame({"amount": x[:, 0], "hour": x[:, 1], "kind": np.where(fraud, "fraud", "ok")})


def buried(rows=600, seed=0):
    """Two columns that matter, among ten that do not."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 12))).add_prefix("x")
    return table.assign(y=3 * (table["x0"] > 0.5) + table["x1"] + rng.normal(0, 0.3, rows))

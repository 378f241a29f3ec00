"""Adds a model file in the current format, for each family, to kept/, beside what it must always predict.

    python -m tests.model.keep

A file that is already there is left alone: it stands for the files that users have saved.
"""

import json
from pathlib import Path

import numpy as np

import voisin as vs
from voisin import learners
from voisin.model.file import FORMAT

KEPT = Path(__file__).parent / "kept"
NEW_ROWS = {
    "age": [25, None, 61, 40.5],
    "joined": ["2021-03-04", "2023-11-30", None, "2020-01-01"],
    "size": ["low", "high", "mid", "HIGH"],
    "town": ["Lyon", "Brest", None, "Nice"],
}
TARGETS = {"classification": "buys", "regression": "spend"}
# Keeps the files small, and covers both forms of KNN and every encoder.
OPTIONS = {"forest": {"param": "n_estimators=5"}}
VARIANTS = {
    "knn-classic": {"model": "knn", "classic": True},
    "tree-derived": {
        "model": "tree",
        "derive": ["late=joined >= '2022-01-01' AND age / 2 > 15", "south=IF(town = 'nice', 'yes', 'no')"],
        "relabel": "town:Lyon=Rhône",
    },
    "knn-text": {"text": "town"},
    "forest-levels": {"model": "forest", "categorical": "joined", "rows": 200, **OPTIONS["forest"]},
}


def customers(rows=60):
    random = np.random.default_rng(0)
    age, size = random.integers(18, 80, rows), random.integers(3, size=rows)
    town = random.choice(["Lyon", "Nice", "Metz", ""], rows)
    spend = (age + 30 * size + 20 * (town == "Nice") + random.normal(0, 8, rows)).round(2)
    return {
        "age": np.where(random.random(rows) < 0.1, np.nan, age),
        "joined": np.datetime64("2020-01-01") + random.integers(1500, size=rows),
        "size": np.array(["low", "mid", "high"])[size],
        "town": town,
        "spend": spend,
        "buys": np.where(spend > 85, "oui", "non"),
    }


def studies():
    """The name and the options of one study for each family and task."""
    for task, target in TARGETS.items():
        own = {name: {"model": name, **OPTIONS.get(name, {})} for name in learners.available(task)}
        for name, options in (own | VARIANTS).items():
            yield (
                f"{name}-{task}",
                {"target": target, "drop": list({*TARGETS.values()} - {target}), **options},
            )


def train(options):
    options = {
        "rows": 60,
        "target_scale": "log" if "text" in options and options["target"] == "spend" else "auto",
    } | options
    return vs.study(customers(options.pop("rows")), ordinal="size=low,mid,high", cv=3, **options).model


def answers(model, rows=NEW_ROWS):
    predicted = model.apply(model.read(rows), coverage=0.8)
    kept = {"values": predicted.values, "shares": predicted.proba, "region": predicted.region}
    return {name: None if value is None else value.tolist() for name, value in kept.items()}


if __name__ == "__main__":
    KEPT.mkdir(exist_ok=True)
    for name, options in studies():
        path = KEPT / f"{name}-{FORMAT}.voisin"
        if not path.exists():
            model = train(options)
            vs.save(model, path)
            path.with_suffix(".json").write_text(json.dumps(answers(model)) + "\n")

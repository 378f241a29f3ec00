"""The classic Titanic study: five columns, median filling, range scaling, and K from 1 to 25."""

from pathlib import Path

import polars as pl

import voisin as vs

passengers = pl.read_csv(Path(__file__).with_name("titanic.csv"))
passengers = passengers.with_columns(Family=pl.col("SibSp") + pl.col("Parch") > 0)
classic = {"columns": ["Pclass", "Sex", "Family", "Age", "Fare"], "classic": True, "test_size": 0.1}

print(vs.study(passengers, "Survived", cv="holdout", validation_size=0.1, **classic))
print(vs.study(passengers, "Survived", cv=10, **classic))

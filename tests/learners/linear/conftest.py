import pandas as pd
import pytest


@pytest.fixture(scope="session")
def passengers(examples):
    return pd.read_csv(examples / "titanic.csv").dropna(subset="Age")

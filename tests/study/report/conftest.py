import pytest

import voisin as vs


@pytest.fixture(scope="session")
def titanic(examples):
    return vs.study(examples / "titanic.csv", "Survived", classic=True)

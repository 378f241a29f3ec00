import pytest

from voisin.table import labels, table
from voisin.table.read import delimited


def take_long_paths(monkeypatch):
    monkeypatch.setattr(delimited, "SMALL_FILE", 0)
    monkeypatch.setattr(table, "_LONG", 1)
    monkeypatch.setattr(labels, "_FEW_CELLS", 2)


@pytest.fixture(params=["short", "long"])
def either_path(request, monkeypatch):
    """Read a small file as it is, and again by the paths that a large one takes."""
    if request.param == "long":
        take_long_paths(monkeypatch)

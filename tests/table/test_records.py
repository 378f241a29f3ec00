"""Records found by bit masks, against the csv module."""

import csv
import io
import random

import numpy as np
import pytest

from voisin.table.options import LONGEST_CELL
from voisin.table.read import records

CELLS = ["", "1", "word", '""', '"a,b"', '"say ""so"""', '"two\n\nlines"', '"' + "long,\n" * 30 + '"']


@pytest.fixture(params=[64, 192, 1 << 20], autouse=True)
def piece(request, monkeypatch):
    monkeypatch.setattr(records, "_PIECE", request.param)


def test_records_are_those_of_the_csv_module():
    for seed in range(60):
        chance = random.Random(seed)
        end = chance.choice(["\n", "\r\n"])
        lines = [",".join(chance.choices(CELLS, k=3)) * (chance.random() < 0.8) for _ in range(20)]
        text = end.join([*lines, "a,b,c"]) + chance.choice(["", end])
        rows = list(csv.reader(io.StringIO(text, newline="")))
        found = records.find_records(text.encode(), ",", 3)
        assert found.count == len(rows)
        assert np.concatenate(found.blank).tolist() == [n for n, row in enumerate(rows) if not row]
        continued = [n for n, row in enumerate(rows) for _ in range("".join(row).count("\n"))]
        assert np.concatenate(found.continued).tolist() == continued


@pytest.mark.parametrize("fault", ['a"b",c', '"a"b,c', 'a,"b', "a\rb,c", '"a\r\nb",c', "a", "a,b,c"])
def test_a_fault_is_seen_wherever_it_falls(fault):
    for length in range(130):
        above = "x" * length + ",y\n"
        assert records.find_records(f"{above}a,b\n".encode(), ",", 2)
        assert records.find_records(f"{above}{fault}\n".encode(), ",", 2) is None


def test_a_long_cell_is_suspected():
    assert not records.find_records(b"a,b\n" * 100, ",", 2).may_have_long_cell
    assert records.find_records(b"a,b\na," + b"x" * LONGEST_CELL + b"\n", ",", 2).may_have_long_cell


def test_runs_of_blanks_are_split_as_python_splits_them():
    for seed in range(50):
        text = "".join(random.Random(seed).choices(["a", "é", " ", " ", "\t", "\n", "\r\n"], k=40))
        spaced = records._single_spaced(text.encode()).decode().replace("\r", "")
        assert spaced.split("\n") == [" ".join(line.split()) for line in text.split("\n")]
    assert not records._single_spaced(b'1 "a  b"\n')
    assert not records._single_spaced("1\u00a02\n".encode())

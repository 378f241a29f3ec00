"""The records of a large block, against the csv module."""

import csv
import io
import random

import pytest

from voisin.table.read import records

CELLS = ["", "1", "word", '""', '"a,b"', '"say ""so"""', '"two\n\nlines"', '"' + "long,\n" * 30 + '"']


def test_records_are_those_of_the_csv_module():
    for seed in range(60):
        chance = random.Random(seed)
        end, cells = chance.choice(["\n", "\r\n"]), CELLS if seed % 3 else ["", '12"', 'say "so"']
        lines = [",".join(chance.choices(cells, k=3)) * (chance.random() < 0.8) for _ in range(20)]
        text = end.join([*lines, "a,b,c", ""])
        reader = csv.reader(io.StringIO(text, newline=""))
        rows = [(reader.line_num, bool(row)) for row in reader]
        found = records.find_records(text.encode() + b'a,"cut\n' * bool(seed % 3), ",", 3)
        assert list(zip(found.starts[1:], found.filled, strict=True)) == rows
        assert found.text == text.encode()


@pytest.mark.parametrize("fault", ['a"b","c"', '"a"b,c', 'a, "b"', "a\rb,c", '"a\r\nb",c', "a", "a,b,c"])
def test_a_fault_is_seen(fault):
    assert records.find_records(b"x,y\na,b\n", ",", 2)
    assert records.find_records(f"x,y\n{fault}\n".encode(), ",", 2) is None


def test_runs_of_blanks_are_split_as_python_splits_them():
    for seed in range(50):
        text = "".join(random.Random(seed).choices(["a", "é", " ", " ", "\t", "\n", "\r\n"], k=40))
        spaced = records._single_spaced(text.encode()).decode().replace("\r", "")
        assert spaced.split("\n") == [" ".join(line.split()) for line in text.split("\n")]
    assert not records._single_spaced(b'1 "a  b"\n')
    assert not records._single_spaced("1\u00a02\n".encode())

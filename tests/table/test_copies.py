"""What predict copies from its input reads back unchanged, in every output format."""

import datetime
import decimal
import json
import uuid

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import voisin as vs
from tests.table.forms import read, saved, text
from tests.table.random_tables import random_columns, read_cells
from voisin.cli import main
from voisin.table.write.tables import Extended, write_beside, write_parts

FORMATS = ["csv", "xlsx", "parquet"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path, x = tmp_path_factory.mktemp("model") / "m.voisin", np.linspace(0, 1, 30)
    vs.save(vs.study({"x": x, "y": x + np.sin(40 * x)}, target="y", model="linear", cv=2).model, path)
    return path


def predicted(model, source, suffix):
    out = source.with_name(f"out.{suffix}")
    assert main(["predict", str(model), str(source), "-o", str(out)]) == 0
    return out


@pytest.mark.parametrize("suffix", FORMATS)
def test_codes_that_look_like_numbers(model, tmp_path, suffix):
    codes = {"dotted": ["3.1", "3.10"], "alone": ["3.10", "3.10"], "long": ["0.12345678901234567891", "1.5"]}
    source = saved(tmp_path, text([["x", *codes], *zip(["1", "2"], *codes.values(), strict=True)]))
    found = read_cells(predicted(model, source, suffix))
    assert {name: found[name] for name in codes} == codes


def test_amounts_are_numbers_in_a_sheet(model, tmp_path):
    rows = [[f"{n},50", f"{n},{n % 3}0", f"{n},0"] for n in range(12)]
    out = predicted(model, saved(tmp_path, text([["x", "price", "size"], *rows], ";")), "xlsx")
    assert [cell.value for cell in openpyxl.load_workbook(out).active[3]][:3] == [1.5, 1.1, 1]


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
@pytest.mark.parametrize(
    ("cells", "values", "copied"),
    [
        (["1.5", "-999"], [1.5, np.nan], [1.5, -999]),
        (["12%", "3%"], [0.12, 0.03], ["12%", "3%"]),
        (["007", "010"], [7, 10], ["007", "010"]),
        (["1.234", "2.500"], [1234, 2500], ["1.234", "2.500"]),
        (["1" * 20, "2" * 20], [float("1" * 20), float("2" * 20)], ["1" * 20, "2" * 20]),
    ],
)
def test_a_column_that_the_model_read_keeps_its_cells(tmp_path, suffix, cells, values, copied):
    table = vs.read_table(saved(tmp_path, text([["x", "k"], *([cell, "a"] for cell in cells)])))
    write_parts([Extended(table, {}, {"x": np.array(values, float)})], tmp_path / f"out.{suffix}")
    assert read_cells(tmp_path / f"out.{suffix}")["x"] == copied


@pytest.fixture(scope="module")
def unusual(tmp_path_factory):
    path = tmp_path_factory.mktemp("unusual") / "in.parquet"
    columns = {
        "x": [1.5],
        "*": ["star"],
        "month": pa.array(pd.period_range("2024-01", periods=1, freq="M").array),
        "span": pa.array(pd.interval_range(0, 1).array),
        "key": pa.array([uuid.UUID(int=2**127).bytes], pa.uuid()),
        "json": pa.array(['{"a": 1}'], pa.json_()),
        "amount": [decimal.Decimal("123456789012345678.91")],
        "offset": pa.array([0], pa.timestamp("us", "+05:30")),
        "paris": pa.array([0], pa.timestamp("us", "Europe/Paris")),
        "fine": pa.array([1], pa.timestamp("ns")),
        "early": [datetime.date(1900, 1, 1)],
    }
    pq.write_table(pa.table(columns), path)
    return path


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_the_types_of_parquet_as_text(model, unusual, suffix):
    found = {
        name: cells[0] for name, cells in read_cells(predicted(model, unusual, suffix), header=1).items()
    }
    assert [found[name] for name in ("*", "month", "span", "key", "json", "amount", "offset", "early")] == [
        "star",
        "2024-01",
        "(0, 1]",
        str(uuid.UUID(int=2**127)),
        '{"a": 1}',
        "123456789012345678.91",
        "1970-01-01 05:30:00+05:30",
        "1900-01-01",
    ]
    assert datetime.datetime.fromisoformat(found["paris"]).isoformat() == "1970-01-01T01:00:00+01:00"
    assert found["fine"].endswith("00:00:00.000000001")


def test_the_types_of_parquet_are_kept_in_parquet(model, unusual, capsys):
    out = predicted(model, unusual, "parquet")
    before, after = pq.read_table(unusual), pq.read_table(out)
    # polars cannot mark a column as one of UUIDs, so other programs see its 16 bytes.
    same = [name for name in before.column_names if name not in ("key", "json")]
    assert after.select(same).to_pandas().equals(before.select(same).to_pandas())
    assert read_cells(unusual).items() <= read_cells(out).items()
    capsys.readouterr()
    assert main(["predict", str(model), str(unusual), "--keep", "month", "--json"]) == 0
    assert '"month": "2024-01"' in json.dumps(json.loads(capsys.readouterr().out))


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("seed", range(4))
def test_a_random_table_goes_through_any_two_formats(tmp_path, suffix, seed):
    columns = random_columns(seed)
    first, second = tmp_path / f"first.{FORMATS[seed % 3]}", tmp_path / f"second.{suffix}"
    write_beside(vs.read_table(columns), {}, first)
    write_beside(vs.read_table(first), {}, second)
    assert read(first)[0] == read(second)[0] == read(columns)[0]

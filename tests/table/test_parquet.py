"""Parquet as Spark, pandas and Dask write it."""

import datetime
import decimal
import os
import pickle
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import voisin as vs
from tests.table.forms import read, saved
from tests.table.random_tables import random_columns, read_cells
from voisin.table.read.parquet import numbered, parts_of, stacked
from voisin.table.write.tables import check_table_path


def whole(folder):
    """As a study gathers it from its workers."""
    frames = [pickle.loads(pickle.dumps(part.frame()[np.arange(part.rows)])) for part in parts_of(folder)]
    return numbered(stacked(frames), np.arange(sum(map(len, frames))), folder, None)


@pytest.mark.parametrize("start", ["PAR1", "PAR1_x", "$FL2", "BZh9", "@relationship", "HEADER RECORD", "X"])
def test_a_name_like_a_signature_is_a_name(tmp_path, start):
    assert vs.read_table(saved(tmp_path, f"{start},b\n" + "1,2\n" * 30)).names == (start, "b")


@pytest.mark.parametrize("schema_kept", [False, True])
def test_the_far_dates_of_spark(tmp_path, schema_kept):
    dates = [datetime.datetime(1500, 1, 1), None, datetime.datetime(9999, 12, 31, 23, 59, 59, 999_999)]
    table = pa.table({"until": dates, "near": pa.array([1, 2, 3], pa.timestamp("ns"))})
    pq.write_table(
        table, tmp_path / "a.parquet", use_deprecated_int96_timestamps=True, store_schema=schema_kept
    )
    for found in (vs.read_table(tmp_path / "a.parquet"), whole(tmp_path)):
        assert found.cells["until"].to_list() == dates
        assert found.cells["near"].series().to_physical().to_list() == [1, 2, 3]


@pytest.mark.parametrize(
    "frequency", ["Y", "Y-JUN", "Q", "Q-MAR", "M", "2M", "W", "W-WED", "D", "h", "min", "s", "ms"]
)
def test_periods_have_the_text_that_pandas_gives_them(tmp_path, frequency):
    periods = [pd.Period(day, frequency) for day in ("1969-02-14 10:20:30", "2024-12-31 23:59:59")]
    pd.DataFrame({"p": [*periods, None]}, dtype=pd.PeriodDtype(frequency)).to_parquet(tmp_path / "a.parquet")
    assert read_cells(tmp_path / "a.parquet") == {"p": [*map(str, periods), None]}


def test_other_types_have_their_usual_text(tmp_path):
    key, spans = uuid.UUID(int=77), pd.arrays.IntervalArray.from_tuples([(0.5, 1), None], closed="left")
    columns = {
        "key": pa.array([key.bytes, None], pa.uuid()),
        "json": pa.array(['{"a": 1}', None], pa.json_()),
        "span": pa.array(spans),
        "bytes": ["é".encode(), b"\xff\x00"],
        "at": pa.array([0, None], pa.timestamp("us", "-03:30")),
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    for table in (vs.read_table(tmp_path / "a.parquet"), whole(tmp_path)):
        assert read_cells(table) == {
            "key": [str(key), None],
            "json": ['{"a": 1}', None],
            "span": [str(spans[0]), None],
            "bytes": ["é", "0xff00"],
            "at": ["1969-12-31 20:30:00-03:30", None],
        }
        assert read(table)[0]["at"] == [0, None]


def test_a_decimal_of_fifty_digits_gives_the_true_cause(tmp_path):
    pq.write_table(
        pa.table({"d": pa.array([decimal.Decimal(1)], pa.decimal256(50, 2))}), tmp_path / "a.parquet"
    )
    with pytest.raises(vs.VoisinError, match=r"type that cannot be read .*got 50.* at most 38 digits"):
        vs.read_table(tmp_path / "a.parquet")
    with pytest.raises(vs.VoisinError, match="damaged"):
        vs.read_table(saved(tmp_path, (tmp_path / "a.parquet").read_bytes()[:-20]))


def test_the_parts_of_dask_come_in_their_order(tmp_path):
    for number in range(12):
        frame = pd.DataFrame({"n": [number]}, index=pd.Index([number], name="__null_dask_index__"))
        frame.to_parquet(tmp_path / f"part.{number}.parquet")
    assert read_cells(whole(tmp_path)) == {"n": list(range(12))}


def test_a_partitioned_folder(tmp_path):
    columns = {"n": [0, 1, 2, 3], "g": [0, 2, 10, 10], "town": ["Lyon", "a/b=é", "Nice", None]}
    pq.write_to_dataset(pa.table(columns), tmp_path, partition_cols=["g", "town"])
    (tmp_path / "_SUCCESS").touch()
    table = whole(tmp_path)
    assert read(table)[0] == {
        "n": [0, 1, 2, 3],
        "g": ["0", "2", "10", "10"],
        "town": ["lyon", "a/b=é", "nice", None],
    }
    assert parts_of(tmp_path)[1].table().column("g").levels == (2,)
    with pytest.raises(vs.VoisinError, match="read as input"):
        check_table_path(tmp_path / "g=0" / "out.parquet", tmp_path)


def test_names_that_polars_would_take_for_patterns(tmp_path):
    columns = {"*": list(range(400)), "^a.*$": ["u", "v"] * 200, "ab": [0.5] * 400}
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    pq.write_table(pa.table(columns).select([2, 1, 0]), tmp_path / "b.parquet")
    assert read(tmp_path / "a.parquet")[0] == {
        "*": columns["*"],
        "^a*$": columns["^a.*$"],
        "ab": columns["ab"],
    }
    assert read_cells(whole(tmp_path)) == {name: cells * 2 for name, cells in columns.items()}


def test_an_index_without_a_name_is_not_data(tmp_path):
    frame = pd.DataFrame({"n": [1, 2]}, index=pd.MultiIndex.from_arrays([[7, 8], ["a", "b"], [0, 1]]))
    frame.rename_axis([None, None, "named"]).to_parquet(tmp_path / "a.parquet")
    table = vs.read_table(tmp_path / "a.parquet")
    assert (table.names, table.row_names.to_list()) == (("n", "named"), ["7, a", "8, b"])


@pytest.mark.parametrize("seed", range(6))
def test_a_random_table_reads_back(tmp_path, seed):
    columns = random_columns(seed)
    table, options = (
        pa.table(columns),
        {"use_deprecated_int96_timestamps": seed % 2, "store_schema": seed % 3},
    )
    pq.write_table(table, tmp_path / "_all", **options)
    for number, start in enumerate(range(0, len(table), 2)):
        pq.write_table(table.slice(start, 2), tmp_path / f"part.{number}.parquet", **options)
    assert read_cells(tmp_path / "_all") == read_cells(whole(tmp_path)) == columns


def test_an_ordered_category_keeps_its_order(tmp_path):
    size = pd.Categorical(["mid", "high", None, "low"] * 3, ["low", "unused", "mid", "high"], ordered=True)
    pd.DataFrame({"size": size, "kind": size.as_unordered()}).to_parquet(tmp_path / "a", row_group_size=2)
    cells = vs.read_table(tmp_path / "a").cells
    assert (cells["size"].order, cells["kind"].order) == (("low", "unused", "mid", "high"), ())
    assert cells["size"].to_list()[:3] == ["mid", "high", None]


def test_the_environment_changes_only_for_a_zone_that_needs_it(tmp_path, monkeypatch):
    switch = "POLARS_IGNORE_TIMEZONE_PARSE_ERROR"
    monkeypatch.delenv(switch, raising=False)
    for zone in ("Europe/Paris", "+05:30"):
        assert switch not in os.environ
        pq.write_table(pa.table({"t": pa.array([0], pa.timestamp("us", zone))}), tmp_path / "[a].parquet")
        assert vs.read_table(tmp_path / "[a].parquet").column("t").values[0] == 0
    assert whole(tmp_path).column("t").values[0] == 0

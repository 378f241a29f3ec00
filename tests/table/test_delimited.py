"""The fast paths for long files against the plain ones, and all of them against damaged files."""

import gzip
import os
import random
from pathlib import Path

import polars as pl
import pytest

import voisin as vs
from tests.table.conftest import take_long_paths
from tests.table.forms import HEADER, ROWS, ods, ods_rows, read, saved, text, xlsx
from voisin.table.cells import ParsedCells
from voisin.table.column import ColumnType
from voisin.table.read import delimited
from voisin.table.read.tables import read_parts

# Set higher for a longer search.
ROUNDS = int(os.environ.get("VOISIN_MUTATIONS", 120))
PIECES = [*',;"\n\r \t.-%0e\0é', '""', "\r\n", "NA", "inf", "1,234", "1.234", "Total", "\n\n"]


def outcome(path):
    try:
        table = vs.read_table(path)
        return read(table), table.lines.tolist(), list(map(str, table.notices))
    except vs.VoisinError as error:
        return str(error)


def mutated_text(chance):
    rows = [HEADER, *ROWS * chance.choice([1, 4])]
    content = text(rows, chance.choice(",;\t"), chance.choice(["\n", "\r\n"]))
    content = content.replace(".", ",") if ";" in content and chance.random() < 0.7 else content
    for _ in range(chance.randint(1, 3)):
        start = chance.randrange(len(content))
        content = (
            content[:start] + chance.choice(["", *PIECES]) + content[start + chance.choice([0, 0, 1, 5]) :]
        )
    return content


def test_long_and_short_paths_agree_on_mutated_text(tmp_path, monkeypatch):
    paths = [saved(tmp_path, mutated_text(random.Random(seed)), f"{seed}.csv") for seed in range(ROUNDS)]
    expected = list(map(outcome, paths))
    assert 0.1 < sum(isinstance(result, str) for result in expected) / ROUNDS < 0.9
    take_long_paths(monkeypatch)
    monkeypatch.setattr(delimited, "HELD_BLOCK", 400)
    monkeypatch.setattr(delimited, "STREAMED_BLOCK", 100)
    for number, (path, plain) in enumerate(zip(paths, expected, strict=True)):
        monkeypatch.setattr(delimited, "HELD_ENDS", 150 if number % 2 else 10_000)
        found = outcome(path)
        assert found == plain, path.read_bytes()


@pytest.fixture
def many_blocks(monkeypatch):
    take_long_paths(monkeypatch)
    monkeypatch.setattr(delimited, "STREAMED_BLOCK", 100)
    monkeypatch.setattr(delimited, "HELD_BLOCK", 200)
    monkeypatch.setattr(delimited, "HELD_ENDS", 100)


@pytest.mark.parametrize("delimiter", ",;")
@pytest.mark.parametrize(
    "late", ["07", "", "NA", "nan", "inf", "2.5", "2,5", "1.234", "1,234", "1e10", "4" * 10, "x"]
)
def test_a_late_cell_that_belies_the_first_block(tmp_path, request, delimiter, late):
    rows = [["n", "who", "i"], *([late if n == 30 else str(n % 9), "J. Doe", str(n)] for n in range(50))]
    path = saved(tmp_path, text([*rows[:20], [], *rows[20:], ["", "Total", "1225"]], delimiter))
    expected, written = outcome(path), vs.read_table(path).cells["n"].to_list()
    request.getfixturevalue("many_blocks")
    assert outcome(path) == expected
    assert [cell or "" for cell in vs.read_table(path).cells["n"].to_list()] == written


@pytest.mark.usefixtures("many_blocks")
@pytest.mark.parametrize("pair", [["1,2,3,4", "1,2"], ["1,2", "1,2,3,"], ["1,2,3,", "1,2"]])
@pytest.mark.parametrize("word", ["5", "x"])
def test_a_long_row_does_not_hide_a_short_one(tmp_path, pair, word):
    for position in range(0, 60, 3):
        lines = [f"1,2,{word}"] * 57
        lines[position:position] = pair
        with pytest.raises(vs.VoisinError, match=f"Line {position + 2} .* cells"):
            vs.read_table(saved(tmp_path, "\n".join(["a,b,c", *lines])))


@pytest.mark.usefixtures("many_blocks")
def test_parsed_numbers_keep_their_text_once_the_file_is_gone(tmp_path):
    path = saved(tmp_path, text([list("abcd"), *([f"{n:02}"] * 4 for n in range(60))]))
    table = vs.read_table(path)
    path.unlink()
    assert all(isinstance(cells, ParsedCells) for cells in table.cells.values())
    some = table.take([41, 7, 22]).take([0, 1])
    assert [cells.to_list() for cells in some.cells.values()] == [["41", "07"]] * 4
    assert some.column("a").values.tolist() == [41, 7]
    assert table.column("d", ColumnType("category")).levels[:2] == ("00", "01")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_the_first_accent_may_come_anywhere(tmp_path, monkeypatch, encoding, pack):
    monkeypatch.setattr(delimited, "_SCANNED_PIECE", 16)
    for length in range(16):
        path = saved(tmp_path, pack(("a,b\n" + "1,x\n" * 100 + f"2,{'y' * length}é\n3,x\n").encode(encoding)))
        for table in (vs.read_table(path), *read_parts(path)):
            assert table.column("b").levels == ("x", "y" * length + "é")


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("odd", ["plain", '"two\nlines, ""quoted"""', "5'10\" é"])
def test_a_stream_is_the_whole_table_wherever_blocks_end(tmp_path, monkeypatch, end, odd):
    lines = ["Titre", "a,b,c", *(f"{n},{odd if n % 3 else 'x'},{n % 5 or ''}" for n in range(60)), "Total,,"]
    path = saved(tmp_path, end.join(lines).encode("utf-16" if end == "\r\n" else "utf-8"))
    whole = vs.read_table(path)
    take_long_paths(monkeypatch)
    monkeypatch.setattr(delimited, "_PIECE", 40)
    for size in (101, 150):
        monkeypatch.setattr(delimited, "STREAMED_BLOCK", size)
        parts = list(read_parts(path))
        shares = [part.share_read for part in parts]
        assert len(parts) > 2 and shares == sorted(shares) and 0 < shares[0] < shares[-1] == 1
        assert [n for part in parts for n in part.row_numbers] == list(range(1, 61))
        assert [line for part in parts for line in part.lines] == whole.lines.tolist()
        assert [cell for part in parts for cell in read(part)[0]["b"]] == read(whole)[0]["b"]


@pytest.mark.parametrize("kind", ["csv", "gzip", "xlsx", "xls", "ods", "parquet"])
def test_damaged_bytes_give_a_table_or_a_clean_error(tmp_path, kind):
    rows = [HEADER, *ROWS]
    pl.read_csv(text(rows).encode()).write_parquet(tmp_path / "table.parquet")
    original = {
        "csv": lambda: text(rows).encode("utf-16"),
        "gzip": lambda: gzip.compress(text(rows).encode(), mtime=0),
        "xlsx": lambda: xlsx(tmp_path, data=rows).read_bytes(),
        "xls": Path(__file__).with_name("table.xls").read_bytes,
        "ods": lambda: ods(tmp_path, ods_rows(rows)).read_bytes(),
        "parquet": (tmp_path / "table.parquet").read_bytes,
    }[kind]()
    refused = 0
    # Each xls file is read in a process of its own.
    for seed in range(ROUNDS // (15 if kind == "xls" else 2)):
        chance, data = random.Random(seed), bytearray(original)
        for _ in range(chance.randint(1, 3)):
            data[chance.randrange(len(data))] = chance.randrange(256)
        try:
            values, _ = read(saved(tmp_path, bytes(data[: len(data) - chance.choice([0, 0, 0, 9])])))
            assert len(set(map(len, values.values()))) == 1
        except vs.VoisinError:
            refused += 1
    assert refused


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize(("end", "lines"), [("\r", [2, 3, 4]), ("\r\n", [2, 3, 4]), ("\r\r\n", [3, 5, 7])])
def test_lines_are_counted_alike_in_a_large_file(tmp_path, end, lines):
    table = vs.read_table(saved(tmp_path, end.join(["a,b", "1,x", "2,y", "3,z", ""])))
    assert table.lines.tolist() == lines

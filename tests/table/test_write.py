from pathlib import Path

import pytest

import voisin as vs
from voisin.table.write.files import check_output, replacing


def refuse(*arguments):
    raise PermissionError(13, "Permission denied")


def test_a_file_that_a_spreadsheet_holds_is_refused_before_the_work(tmp_path, monkeypatch):
    (tmp_path / "out.csv").write_bytes(b"old")
    monkeypatch.setattr(Path, "open", refuse)
    with pytest.raises(vs.VoisinError, match="open in another program"):
        check_output(tmp_path / "out.csv")


def test_a_file_opened_during_the_work_is_left_whole(tmp_path, monkeypatch):
    (tmp_path / "out.csv").write_bytes(b"old")
    monkeypatch.setattr(Path, "replace", refuse)
    with (
        pytest.raises(vs.VoisinError, match="open in another program"),
        replacing(tmp_path / "out.csv") as draft,
    ):
        draft.write_bytes(b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_two_new_outputs_cannot_share_a_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    check_output("out.md", "other.md", "-")
    with pytest.raises(vs.VoisinError, match="would be overwritten"):
        check_output("out.md", tmp_path / "out.md")

"""Who may reach the app, what it accepts, and how it starts and stops."""

import http.client
import importlib.util
import io
import os
import re
import shlex
import shutil
import signal
import socket
import tempfile
import webbrowser
from importlib import resources
from urllib.parse import urlencode, urlsplit

import pandas as pd
import pytest
from pypdf import PdfReader

import voisin as vs
from voisin.app import LARGEST_UPLOAD, results
from voisin.app.pages import EXAMPLES
from voisin.cli import main


def ask(address, path="", headers=None, form=None):
    parts = urlsplit(address)
    connection = http.client.HTTPConnection(parts.netloc)
    headers = {"Content-Type": "application/x-www-form-urlencoded"} | (headers or {})
    whole = path if path.startswith("/") else parts.path + path
    connection.request("GET" if form is None else "POST", whole, form and urlencode(form), headers)
    response = connection.getresponse()
    return response, response.read().decode()


def ended(server, path, form):
    response, _ = ask(server.address, path, form=form)
    job = server.workspace.jobs[int(response.headers["Location"].split("/")[3])]
    job.ended.wait()
    return job


def test_a_page_sets_no_cookie_and_forbids_other_sources(server):
    response, _ = ask(server.address)
    assert server.address.startswith("http://127.0.0.1:") and response.status == 200
    assert "Set-Cookie" not in response.headers and response.headers["Referrer-Policy"] == "same-origin"
    assert "default-src 'none'; script-src 'self';" in response.headers["Content-Security-Policy"]


@pytest.mark.parametrize(
    ("path", "headers"),
    [
        ("/", {}),
        ("/wrong/en/open", {}),
        ("/%C3%A9/en/open", {}),
        ("open", {"Host": "other.example"}),
        ("open", {"Origin": "http://other.example"}),
        ("open", {"Origin": "http://127.0.0.1:1"}),
        ("open", {"Origin": "null"}),
        ("open", {"Sec-Fetch-Site": "same-site"}),
        ("open", {"Sec-Fetch-Site": "cross-site"}),
    ],
)
def test_a_request_from_elsewhere_is_refused_and_learns_no_secret(server, path, headers):
    before = len(server.workspace.jobs)
    response, text = ask(server.address, path, headers, {"example": "wine.csv"})
    assert response.status == 403 and len(server.workspace.jobs) == before
    assert "Copy the whole address" in text and server.address.split("/")[3] not in text


def test_a_large_upload_is_refused_before_it_is_read(server):
    headers = {"Content-Length": str(LARGEST_UPLOAD + 1), "Content-Type": "multipart/form-data; boundary=b"}
    response, text = ask(server.address, "open", headers, {})
    assert response.status == 413 and "larger than 500 MB" in text


@pytest.mark.parametrize("name", ["../../up.csv", "..", "C:\\x\\y.csv", "a\0b", "é" * 400 + ".csv", ""])
def test_any_name_stays_in_the_folder(server, name):
    path = server.workspace.keep(name, io.BytesIO(b"a"))
    assert path.resolve().parents[1] == server.workspace.folder.resolve() and path.read_bytes() == b"a"
    assert server.workspace.without_folder(f'"{path}"') == f'"{path.name}"'


def test_a_form_reaches_only_its_own_options(server, examples):
    assert ask(server.address, "open", form={"example": "../words.py"})[0].status == 400
    table = ended(server, "open", {"example": "wine.csv"})
    form = {"use0": "on", "use1": "on", "type1": "numeric", "clusters": "3"}
    groups = ended(
        server, f"{table.number}/partition", form | {"report": examples / "a.pdf", "type0": "save"}
    )
    assert groups.options == {
        "clusters": "3",
        "numeric": ["malic_acid"],
        "drop": [*table.result.table.names[2:]],
    }
    response, text = ask(server.address, f"{groups.number}/download/table")
    assert len(text.splitlines()) == 179 and text.splitlines()[0].endswith(",cluster")
    for path in ("999/", f"{table.number}/case", f"{table.number}/download/model"):
        response, text = ask(server.address, path)
        assert response.status == 404 and "There is no such page." in text


def opened(server, name, content, kind="describe", parent=None):
    job = server.workspace.start(kind, server.workspace.keep(name, io.BytesIO(content)), {}, parent, "en")
    job.ended.wait()
    return job


def test_the_type_chosen_for_the_target_decides_the_task(server):
    table = opened(
        server, "a.csv", b"day,y\n" + b"".join(b"2024-01-%02d,%d\n" % (i, i % 3) for i in range(1, 31))
    )
    form = {"target": "y", "use0": "on", "classic": "on", "k": "3", "cv": "none"}
    studies = [ended(server, f"{table.number}/study", form | {"type1": one}) for one in ("", "numeric")]
    assert [one.result.task for one in studies] == ["classification", "regression"]
    assert 'type="date"' in ask(server.address, f"{studies[0].number}/case")[1]


def test_another_sheet_is_one_click_away_and_costs_no_predictions(server):
    with pd.ExcelWriter(content := io.BytesIO()) as book:
        known = pd.DataFrame({"x": [i * 7 % 40 / 4 for i in range(40)], "y": ["a", "b"] * 20})
        known.to_excel(book, sheet_name="Known", index=False)
        known.rename(columns={"y": "z"})[:2].to_excel(book, sheet_name="New", index=False)
    table = opened(server, "a.xlsx", content.getvalue())
    study = ended(server, f"{table.number}/study", {"target": "y", "use0": "on", "k": "3", "cv": "none"})
    first = opened(server, "a.xlsx", content.getvalue(), "predict", study)
    assert ">Sheet: New</button>" in ask(server.address, f"{first.number}/")[1]
    second = ended(server, f"{first.number}/again", {"answer": "0.0"})
    assert [job.result.rows for job in server.workspace.listed(study)] == [40, 2]
    assert "Decimal mark" in ask(server.address, f"{second.number}/reading")[1]
    table.options["drop"] = ["y"]
    assert ended(server, f"{table.number}/again", {"answer": "0.0"}).result.table.names == ("x", "z")


def test_choosing_a_type_keeps_an_identifier(server):
    table = ended(server, "open", {"example": "titanic.csv"})
    form = {"use0": "on", "type0": "numeric", "use3": "on", "use5": "on", "row": "1"}
    found = ended(server, f"{table.number}/similar", form).result
    assert [note.name for note in found.columns if note.used] == ["PassengerId", "Age"]


@pytest.fixture(scope="module")
def tree(server):
    """A study of a model that has no neighbours of its own."""
    table = ended(server, "open", {"example": "titanic.csv"})
    form = {f"use{column}": "on" for column in range(12)} | {
        "target": "Survived",
        "model": "tree",
        "cv": "none",
    }
    return ended(server, f"{table.number}/study", form)


def test_a_case_of_a_tree_shows_the_training_rows_most_like_it(server, tree):
    row = tree.result.test_rows.take([0])
    nearest = vs.similar(tree.result.train_rows, to=row, model=tree.model).rows[0]
    page = ask(server.address, f"{tree.number}/case/explanation")[1].partition("Similar rows")[2]
    assert re.findall(r"Row (\d+)</th>", page) == list(map(str, nearest))


def test_the_pdf_names_controls_and_not_options(server, tree):
    path = urlsplit(server.address).path + f"{tree.number}/download/pdf"
    (connection := http.client.HTTPConnection(urlsplit(server.address).netloc)).request("GET", path)
    text = "".join(
        page.extract_text() for page in PdfReader(io.BytesIO(connection.getresponse().read())).pages
    )
    report, _, command = text.rpartition("Repeating the study")
    assert "PassengerId" in report and "--" not in report and "--target" in command


@pytest.mark.filterwarnings("ignore::voisin.VoisinWarning")
def test_the_code_of_similar_rows_and_of_predictions_repeats_them(
    server, tree, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    shutil.copy(tree.path, tmp_path)
    vs.save(tree.model, "titanic-study.voisin")
    similar = ended(server, f"{tree.parent.number}/similar", {"use4": "on", "use5": "on", "row": "3"})
    command, python = results.code(similar)
    exec(python, names := {})
    assert names["result"].rows.tolist() == similar.result.rows.tolist()
    assert main(shlex.split(command)[1:]) == 0 and "most like row 3" in capsys.readouterr().out

    predicted = server.workspace.start("predict", tree.path, {"reasons": 1, "missing": ["Q"]}, tree, "en")
    predicted.ended.wait()
    command, python = results.code(predicted)
    assert main(shlex.split(command)[1:]) == 0
    assert (tmp_path / predicted.output.name).read_bytes() == predicted.output.read_bytes()
    exec(python, names)
    assert names["model"].predict(names["rows"]).tolist() == pd.read_csv(predicted.output).prediction.tolist()
    assert "voisin predict" in ask(server.address, f"{predicted.number}/code")[1]


def test_the_python_of_similar_rows_finds_a_row_that_was_named_by_its_identifier(
    server, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "clients.csv"
    pd.DataFrame({"id": range(5001, 5101), "x": [row * row % 37 for row in range(100)]}).to_csv(
        path, index=False
    )
    (table := server.workspace.start("describe", path, {}, None, "en")).ended.wait()
    similar = ended(server, f"{table.number}/similar", {"use0": "on", "use1": "on", "row": "5010"})
    exec(results.code(similar)[1], names := {})
    assert names["result"].queries.tolist() == similar.result.queries.tolist() == [10]


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_examples_in_the_package_are_those_of_the_docs(examples, name):
    assert (resources.files("voisin.app") / "examples" / name).read_bytes() == (examples / name).read_bytes()


@pytest.mark.skipif(os.name == "nt", reason="Windows ends a process that is sent a signal")
@pytest.mark.usefixtures("interruptible")
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_the_command_opens_the_page_and_removes_its_files_on_a_signal(ending, tmp_path, monkeypatch, capsys):
    seen = []

    def visit(address):
        try:
            seen.extend([address, ask(address)[0].status, len(list(tmp_path.iterdir()))])
        finally:
            os.kill(os.getpid(), ending)

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(webbrowser, "open", visit)
    assert main(["app", "--lang", "fr"]) == 0
    out, err = capsys.readouterr()
    assert seen == [out.strip(), 200, 1] and out.endswith("/fr/\n") and "voisin est arrêté" in err
    assert list(tmp_path.iterdir()) == []


def test_a_port_that_is_taken_is_refused(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["app", "--port", str(taken.getsockname()[1])]) == 2
    assert "Leave out --port" in capsys.readouterr().err


def test_without_the_extra_the_error_gives_a_command(monkeypatch, capsys):
    find = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name, *more: None if name == "flask" else find(name)
    )
    assert main(["app"]) == 2
    assert capsys.readouterr().err.endswith(" flask\n")

import io
import json
import os
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import voisin as vs
from tests.model.keep import KEPT, NEW_ROWS, answers, studies, train
from voisin.cli import main
from voisin.model.file import read_archive, write_archive

STUDIES = dict(studies())


@pytest.fixture
def model():
    return vs.load(KEPT / "knn-classic-classification.voisin")


@pytest.mark.parametrize("name", STUDIES)
def test_a_loaded_model_gives_the_same_bits_alone_or_in_a_batch(tmp_path, name):
    model = train(STUDIES[name])
    notices = vs.save(model, tmp_path / "m")
    loaded = vs.load(tmp_path / "m")
    expected = answers(model)
    assert answers(loaded) == expected
    for row in range(4):
        alone = answers(loaded, {column: cells[row] for column, cells in NEW_ROWS.items()})
        assert alone == {key: values and values[row : row + 1] for key, values in expected.items()}
    assert [notice.code for notice in notices] == ["rows-in-model"] * name.startswith("knn") + [
        "text-in-model"
    ] * ("levels" in name)
    vs.save(model, tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "m").read_bytes()


def test_a_file_holds_the_training_rows_once(tmp_path):
    X = np.random.default_rng(0).normal(size=(1_000, 30))
    study = vs.study({f"x{i}": column for i, column in enumerate(X.T)}, "x0", classic=True, k=3, test_size=0)
    vs.save(study, tmp_path / "m")
    assert X.nbytes < (tmp_path / "m").stat().st_size < 1.2 * X.nbytes
    np.testing.assert_array_equal(vs.load(tmp_path / "m").learner.state()["X"], study.training.X)


@pytest.mark.parametrize(
    "path", [*sorted(KEPT.glob("*.voisin")), *sorted(KEPT.glob("sharded-*/"))], ids=lambda path: path.stem
)
def test_a_file_from_an_earlier_version_predicts_as_it_did(path):
    found = answers(vs.load(path))
    for key, expected in json.loads(path.with_suffix(".json").read_bytes()).items():
        if np.asarray(expected).dtype.kind == "f":
            np.testing.assert_allclose(found[key], expected, rtol=1e-9)
        else:
            assert found[key] == expected


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_failed_save_leaves_the_old_file_whole(tmp_path, monkeypatch, model, failure):
    def fail(*_, **__):
        raise failure

    path = tmp_path / "m.voisin"
    path.write_bytes(b"old")
    monkeypatch.setattr(np.lib.format, "write_array", fail)
    with pytest.raises((KeyboardInterrupt, vs.VoisinError)):
        vs.save(model, path)
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [("m.voisin", b"old")]


@pytest.mark.skipif(os.name == "nt", reason="needs links and POSIX permissions")
def test_saving_keeps_a_files_permissions_and_links(tmp_path, model):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    vs.save(model, tmp_path / "link")
    assert vs.load(tmp_path / "real").target == "buys"
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600


def test_any_key_and_any_float_survive(tmp_path):
    content = {
        "$array": "text",
        "$$": [float("inf"), np.float64(0.1)],
        "a": np.eye(2, 3, order="F", dtype=">f8"),
    }
    with (tmp_path / "a").open("w+b") as file:
        write_archive(file, content)
        found = read_archive(file, len)
    assert found.pop("a").tolist() == content.pop("a").tolist()
    assert found == content


def npy(header, data=b""):
    return b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header.encode() + data


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("model.json", lambda data: data.replace(b'"format": 1', b'"format": 9'), "format 9.*Upgrade"),
        ("model.json", lambda data: data.replace(b'"knn"', b'"os:system"'), 'no model "os:system"'),
        ("model.json", lambda data: data.replace(b"arrays/1.npy", b"arrays/0.npy"), "damaged"),
        ("model.json", lambda data: b"[" * 100_000, "damaged"),
        ("model.json", lambda data: data + b" " * 17_000_000, "past the limit"),
        (
            "arrays/0.npy",
            lambda _: npy("{'descr':'|O','fortran_order':False,'shape':(1,)}", bytes(8)),
            "type",
        ),
        (
            "arrays/0.npy",
            lambda _: npy("{'descr':'<f8','fortran_order':False,'shape':(9999999999,)}"),
            "shape",
        ),
        (
            "arrays/0.npy",
            lambda _: npy("{'descr':'<f8','fortran_order':False,'shape':(0,9999999999)}"),
            "shape",
        ),
    ],
)
def test_a_bad_file_is_refused(tmp_path, name, change, message):
    with (
        zipfile.ZipFile(KEPT / "knn-classic-classification.voisin") as old,
        zipfile.ZipFile(tmp_path / "m", "w", zipfile.ZIP_DEFLATED) as new,
    ):
        for entry in old.namelist():
            new.writestr(entry, change(old.read(entry)) if entry == name else old.read(entry))
    with pytest.raises(vs.VoisinError, match=message):
        vs.load(tmp_path / "m")


def test_what_is_no_model_is_named_as_such(examples, tmp_path):
    with pytest.raises(vs.VoisinError, match="not a voisin model"):
        vs.load(examples / "titanic.csv")
    with pytest.raises(vs.VoisinError, match=r"study\.model"):
        vs.save({}, tmp_path / "m")


@pytest.mark.filterwarnings("ignore::voisin.notices.VoisinWarning")
def test_a_model_remembers_which_words_are_missing(tmp_path, capsys):
    rows = [f"{i % 7},{['NA', 'FR', ''][i % 3]},{1 + i % 7 + 5 * (i % 3)}" for i in range(60)]
    file, saved = tmp_path / "rows.csv", tmp_path / "model.voisin"
    file.write_text("\n".join(["dose,country,effect", *rows]), "utf-8")
    study = vs.study(file, "effect", model="linear", missing="0", not_missing="NA", test_size=0, save=saved)
    fitted, model = study.model.learner.predict(study.training.X), vs.load(saved)
    for source in (file, vs.read_table(file)):
        assert (model.predict(source) == fitted).all()
    assert vs.explain(model, file).prediction == fitted[0]

    def first(*options):
        assert main(["predict", str(saved), str(file), "--json", *options]) == 0
        return json.loads(capsys.readouterr().out)["predictions"][0]["prediction"]

    assert first() == fitted[0] != first("--not-missing", "0")


def test_predicting_in_python_says_how_the_file_was_read(tmp_path):
    model = vs.study({"x": np.arange(30) / 2, "y": np.arange(30) % 15}, "y", model="linear").model
    (tmp_path / "new.csv").write_text("x,note\n1.5,a\nn.d.,b\n3,c\n", "utf-8")
    with pytest.warns(UserWarning, match="missing") as heard:
        model.predict(tmp_path / "new.csv")
    assert "n.d." in str(heard[0].message)


@pytest.mark.parametrize("path", sorted(KEPT.glob("*[a-z23].voisin")), ids=lambda path: path.stem)
def test_an_earlier_format_is_saved_again_as_the_current_one(tmp_path, path):
    old = vs.load(path)
    vs.save(old, tmp_path / "m")
    assert answers(vs.load(tmp_path / "m")) == answers(old)


def test_threads_take_turns_to_parse_a_header(monkeypatch):
    """Python 3.11 mixes up the depths of two threads that are in its parser at once."""
    file, parse = io.BytesIO(), np.lib.format.read_array_header_1_0
    write_archive(file, {"array": np.arange(3)})
    inside, most = [], []

    def slowly(entry):
        inside.append(entry)
        time.sleep(0.005)
        most.append(len(inside))
        inside.remove(entry)
        return parse(entry)

    monkeypatch.setattr(np.lib.format, "read_array_header_1_0", slowly)
    with ThreadPoolExecutor(4) as pool:
        read = pool.map(lambda _: read_archive(io.BytesIO(file.getvalue()), len), range(8))
        assert [content["array"].tolist() for content in read] == [[0, 1, 2]] * 8
    assert most == [1] * 8

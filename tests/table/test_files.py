"""A write that fails or is stopped gives a message, leaves nothing behind, and keeps the old file whole."""

import contextlib
import functools
import io
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import voisin as vs
from voisin.cli import main
from voisin.table.write.files import Terminated, replacing

resource = pytest.importorskip("resource", reason="Windows limits no file's size, and has no SIGTERM")

OUTPUTS = ["x.csv", "x.csv.gz", "x.xlsx", "x.parquet", "x.voisin", "x.html"]


@functools.cache
def studied():
    x = np.random.default_rng(0).normal(size=60)
    return vs.study({"x": x, "y": 2 * x + np.sin(9 * x)}, target="y", model="linear", cv=2)


@pytest.fixture
def write(tmp_path):
    """Writes one kind of output into the folder "out", and returns the exit status."""
    model, rows = tmp_path / "m.voisin", tmp_path / "rows.csv"
    vs.save(studied().model, model)
    rows.write_text("x\n" + "\n".join(map(str, np.random.default_rng(1).normal(size=500))))
    (tmp_path / "out").mkdir()

    def write(name, *options):
        path = tmp_path / "out" / name
        if path.suffix == ".voisin":
            vs.save(studied().model, path)
        elif path.suffix == ".html":
            vs.report(vs.confusion(["a", "b"], ["a", "b"]), path)
        else:
            return main(["predict", str(model), str(rows), "-o", str(path) if name != "-" else "-", *options])
        return 0

    return write


@contextlib.contextmanager
def files_limited_to(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("name", OUTPUTS)
def test_a_full_disk(write, name, tmp_path, capsys):
    write(name)
    before = contents(tmp_path / "out")
    try:
        with files_limited_to(300):
            assert write(name) == 2
        said = capsys.readouterr().err
    except vs.VoisinError as error:
        said = str(error)
    assert f'{name}" cannot be written: File too large.' in said
    assert contents(tmp_path / "out") == before


def test_a_markdown_report_and_its_charts_are_replaced_together_or_not_at_all(tmp_path, monkeypatch):
    def fail_second(path, data, write=Path.write_bytes):
        written.append(path)
        if len(written) == 2:
            raise OSError(28, "No space left on device")
        write(path, data)

    written, report = [], tmp_path / "x.md"
    report.write_text("old")
    monkeypatch.setattr(Path, "write_bytes", fail_second)
    with pytest.raises(vs.VoisinError, match="No space left"):
        vs.report(studied(), report)
    assert contents(tmp_path) == {"x.md": b"old"}


@pytest.mark.parametrize("options", [(), ("--json",)])
def test_a_full_disk_behind_standard_output(write, options, monkeypatch, capsys):
    class Full(io.RawIOBase):
        def writable(self):
            return True

        def write(self, data):
            raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", io.TextIOWrapper(io.BufferedWriter(Full())))
        assert write("-", *options) == 2
    assert "The output cannot be written: No space left on device." in capsys.readouterr().err


def terminate(*_):
    # Were no handler set, the signal would end the tests themselves.
    assert signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL
    signal.raise_signal(signal.SIGTERM)


@pytest.mark.parametrize("name", OUTPUTS)
def test_sigterm(write, name, tmp_path, monkeypatch, capsys):
    (tmp_path / "out" / name).write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", terminate)
    try:
        status = write(name)
        assert "Stopped by a signal" in capsys.readouterr().err
    except Terminated as stop:
        status = stop.code
    assert status == 143
    assert contents(tmp_path / "out") == {name: b"old"}
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL


def test_sigterm_still_ends_a_program(tmp_path):
    program = (
        "import sys, time; from voisin.table.write.files import replacing\n"
        "with replacing(sys.argv[1]): print(flush=True); time.sleep(60)"
    )
    with subprocess.Popen([sys.executable, "-c", program, tmp_path / "x"], stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        child.terminate()
    assert (child.returncode, contents(tmp_path)) == (143, {})


def test_a_signal_that_is_swallowed_still_stops_the_program_and_the_write(tmp_path):
    with pytest.raises(Terminated), replacing(tmp_path / "x"), contextlib.suppress(BaseException):
        terminate()
    assert contents(tmp_path) == {}


def test_a_program_keeps_its_own_handler(tmp_path):
    heard = []
    before = signal.signal(signal.SIGTERM, handler := lambda *_: heard.append(True))
    try:
        with replacing(tmp_path / "x"):
            terminate()
        assert signal.getsignal(signal.SIGTERM) is handler
    finally:
        signal.signal(signal.SIGTERM, before)
    assert (heard, contents(tmp_path)) == ([True], {"x": b""})


def test_another_thread_can_write(tmp_path):
    thread = threading.Thread(target=vs.save, args=(studied().model, tmp_path / "x"))
    thread.start()
    thread.join()
    assert list(contents(tmp_path)) == ["x"]

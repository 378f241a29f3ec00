"""The app's speed.

python -m benchmarks.app [FILE TARGET]
python -m benchmarks.app steps ROWS...

The first times a changed value, up to the new explanation on the screen, in Chromium, on Ames. The second
times the server's answer to each step of a visit, on a made-up table of eight columns.
"""

import io
import shutil
import sys
import tempfile
import time
from pathlib import Path
from urllib.request import Request, urlopen

import numpy as np
import polars as pl
from playwright.sync_api import sync_playwright
from werkzeug.datastructures import FileStorage
from werkzeug.test import encode_multipart

from benchmarks import datasets
from benchmarks.harness import machine, print_table
from voisin.app import serving

CHANGES = 12
# In the page, so that it counts the request, the server, the new markup and its painting.
TIMED = """async ([slider, count]) => {
    const control = document.querySelector(slider), times = [];
    const place = document.querySelector("#explanation");
    const painted = async watched => {
        await new Promise(done => new MutationObserver(done).observe(watched, {childList: true}));
        await new Promise(done => requestAnimationFrame(() => setTimeout(done)));
        return performance.now();
    };
    for (let change = 1; change <= count; change++) {
        // Near each end in turn, so that the value always changes.
        const share = change % 2 ? 1 - change / count / 3 : change / count / 3;
        control.value = +control.min + (control.max - control.min) * share;
        const regions = slider === "#k" ? painted(document.querySelector("#regions")) : 0;
        const start = performance.now();
        control.dispatchEvent(new Event("input", {bubbles: true}));
        const words = await painted(place);
        times.push([words - start, Math.max(words, await regions) - start]);
    }
    return times;
}"""
MEASURES = [
    ("Default", {}, "A value", ".pair [type=range]"),
    ("Classic", {"classic": True}, "A value", ".pair [type=range]"),
    ("Classic", {"classic": True}, "K", "#k"),
]
MODELS = {"Tree": {"model": "tree"}, "Classic": {"classic": "on"}, "Default": {}}


def changes(path=None, target="Sale_Price"):
    path, lines, jobs = Path(path or datasets.path("ames")), [], {}
    with serving() as server, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        for model, options, change, slider in MEASURES:
            if model not in jobs:
                table = server.workspace.start("describe", path, {}, None, "en")
                jobs[model] = server.workspace.start("study", path, {"target": target} | options, table, "en")
                jobs[model].ended.wait()
                assert jobs[model].done, jobs[model].failure
            page.goto(f"{server.address}{jobs[model].number}/case", wait_until="networkidle")
            words, charts = np.transpose(page.evaluate(TIMED, [slider, CHANGES]))
            lines.append(
                (model, change, *(f"{t:.0f}" for t in (np.median(words), max(words), np.median(charts))))
            )
    print(machine())
    print_table(["Model", "Change", "Median (ms)", "Slowest (ms)", "With the regions (ms)"], lines)


def write_table(path, rows):
    rng = np.random.default_rng(0)
    X, town = rng.normal(size=(rows, 6)).round(3), rng.integers(0, 12, rows)
    sold = X[:, 0] + X[:, 1] * X[:, 2] + town % 3 + rng.normal(size=rows) > 1
    pl.DataFrame(X).with_columns(town=np.char.add("town ", town.astype(str)), sold=sold).write_csv(path)


def visit(rows, server, path):
    """The seconds of each step."""
    write_table(path, rows)
    seconds = {}

    def step(name, address, form=None):
        boundary, body = encode_multipart(form or {})
        headers = {"Content-Type": f"multipart/form-data; boundary={boundary}"}
        start = time.perf_counter()
        reply = urlopen(Request(server.address + address, form and body, headers))
        job = server.workspace.jobs[max(server.workspace.jobs)]
        if b'id="progress"' in reply.read():
            job.ended.wait()
            urlopen(reply.url).read()
        assert job.done, (name, job.failure)
        seconds[name] = f"{time.perf_counter() - start:.2f}"
        return job.number

    upload = {"file": FileStorage(io.BytesIO(path.read_bytes()), path.name)}
    used = {f"use{column}": "on" for column in range(8)}
    table = step("Open the file", "open", form=upload)
    step("Next rows", f"{table}/?start=50")
    step("Description", f"{table}/description")
    step("Similar rows", f"{table}/similar", form=used | {"row": "3"})
    for name, options in MODELS.items():
        study = step(f"{name}: study and report", f"{table}/study", form=used | {"target": "sold"} | options)
        step(f"{name}: open a case", f"{study}/case")
        step(f"{name}: change a value", f"{study}/case/explanation?c0=1")
        if "classic" in options:
            step(f"{name}: regions for another K", f"{study}/case/regions?k=7")
    step("Download the PDF", f"{study}/download/pdf")
    step("Download the model", f"{study}/download/model")
    return seconds


def steps(*sizes):
    with serving() as server, tempfile.TemporaryDirectory() as folder:
        given = server, Path(folder) / "table.csv"
        # The first visit loads the kernels.
        _, *visits = (visit(int(rows), *given) for rows in (100, *sizes))
    print(machine())
    lines = [[name, *(seconds[name] for seconds in visits)] for name in visits[0]]
    print_table(["Seconds", *(f"{int(rows):,} rows" for rows in sizes)], lines)


if __name__ == "__main__":
    steps(*sys.argv[2:]) if sys.argv[1:2] == ["steps"] else changes(*sys.argv[1:])

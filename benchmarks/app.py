"""The time from a changed value to the new explanation on the screen, in Chromium, on Ames.

python -m benchmarks.app [FILE TARGET]
"""

import shutil
import sys
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks import datasets
from benchmarks.harness import machine, print_table
from voisin.app.server import serving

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
        const words = await painted(place), charts = place.matches(".stale") ? await painted(place) : words;
        times.push([words - start, Math.max(charts, await regions) - start]);
    }
    return times;
}"""
MEASURES = [
    ("Default", {}, "A value", ".pair [type=range]"),
    ("Classic", {"classic": True}, "A value", ".pair [type=range]"),
    ("Classic", {"classic": True}, "K", "#k"),
]


def main(path=None, target="Sale_Price"):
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
    print_table(["Model", "Change", "Median (ms)", "Slowest (ms)", "With the charts (ms)"], lines)


if __name__ == "__main__":
    main(*sys.argv[1:])

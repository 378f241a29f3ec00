import numpy as np
import pytest
from pypdf import PdfReader
from scipy.cluster.hierarchy import linkage

import voisin as vs
from voisin.document.charts import Segments
from voisin.document.terminal import as_text

COMPONENTS = "The rows on the first principal components"


@pytest.mark.parametrize(("suffix", "lang"), [("html", "en"), ("pdf", "fr"), ("md", "fr")])
def test_a_report_has_every_part(wine, tmp_path, suffix, lang):
    path = tmp_path / f"wine.{suffix}"
    vs.partition(wine.iloc[:, :3], clusters="2:3", method="ward", report=path, lang=lang)
    text = (
        " ".join(page.extract_text() for page in PdfReader(path).pages)
        if suffix == "pdf"
        else path.read_text("utf-8")
    )
    parts = {
        "en": ["Dendrogram", "principal components", "What sets each class apart", "Huygens", "531.000"],
        "fr": ["Dendrogramme", "composantes principales", "Ce qui distingue", "Huygens", "531,000"],
    }
    assert [part for part in parts[lang] if part not in text] == []


def test_the_decomposition_is_worked_with_the_numbers(wine):
    text = as_text(vs.partition(wine, "guess", drop="cultivar").full_document(), "en")
    for step in ("49 × 5.2671", "258.09 + 559.48 + 835.30", "1,652.86 + 648.14", "648.14 / 2,301.00"):
        assert step in text


def test_the_scatter_plot_is_on_the_principal_components(wine):
    result = vs.partition(wine, "guess", drop="cultivar")
    dots, centres = result.charts(show_rows=True)[COMPONENTS].layers
    variances = np.linalg.eigvalsh(wine.iloc[:, :13].corr())
    assert [np.var(dots.y, ddof=1), np.var(dots.x, ddof=1)] == pytest.approx(variances[-2:])
    assert centres.x[0] == pytest.approx(dots.x[:50].mean())


def test_chosen_columns_are_in_the_users_units_and_give_cells_away_only_if_asked(wine):
    result = vs.partition(wine, "guess", plot="proline,hue")
    dots, centres = result.charts(show_rows=True)["The rows by class"].layers
    assert np.array_equal(dots.x, wine.proline)
    assert centres.y == pytest.approx(wine.groupby("guess").hue.mean().to_numpy())
    blurred = result.charts()["The rows by class"].layers[0]
    assert blurred.x == pytest.approx(dots.x, abs=8) and not np.isin(blurred.x, wine.proline).all()
    shown = [
        "nearest to the centre" in as_text(result.full_document(show_rows=s), "en") for s in (False, True)
    ]
    assert shown == [False, True]


def reported(result, **options):
    """The report's text, and the numbers of its charts to one decimal."""
    marks = [mark for chart in result.charts(**options).values() for mark in chart.numbers()]
    numbers = [f"{value:.1f}" for mark in marks for value in mark.values() if isinstance(value, float)]
    return " ".join([*as_text(result.full_document(**options), "en").split(), *numbers])


@pytest.mark.parametrize("size", [1, 2])
def test_a_tiny_class_gives_its_rows_away_only_if_asked(size):
    rows = np.arange(40)
    table = {"g": np.where(rows < size, 2, rows % 2), "x": np.where(rows < size, 43.2, np.sin(rows))}
    results = vs.partition(table, "g", scale="none"), vs.inertia(table["x"], table["g"])
    for result in results:
        assert "43.2" not in reported(result) and "only with --show-rows" in reported(result)
        assert "43.2" in reported(result, show_rows=True)
    named = vs.partition(table | {"town": np.where(rows < size, "Rodez", "Paris")}, "g")
    assert "Rodez" in named.text() and "Rodez" not in named.section("The classes").text()


def test_an_exercise_is_worked_whole():
    result = vs.partition({"g": list("aabbc"), "x": [1.5, 2, 8, 9, 43.2]}, "g", scale="none")
    assert "43.2" in result.section("The centres").text() and "--show-rows" not in reported(result)


def test_a_report_of_pairs_has_no_profile():
    result = vs.partition({"g": np.arange(20) // 2, "x": np.sin(np.arange(20))}, "g")
    assert list(result.charts()) == ["The rows by class"]
    assert "only with --show-rows" in result.section("What sets each class apart").text()


def test_each_column_has_its_box_plot(wine):
    charts = vs.partition(wine, "cultivar", drop="guess").charts()
    assert len(charts) == 1 + 13
    assert (
        charts["proline (70%)"].layers[0].median.tolist()
        == wine.groupby("cultivar").proline.median().tolist()
    )


def test_the_dendrogram_has_the_heights_of_the_last_mergers(wine):
    result = vs.partition(wine.iloc[:, :13], clusters=3, method="ward")
    chart, heights = result.charts()["Dendrogram"], linkage(result.prepared.X, "ward")[:, 2]
    segments = [layer for layer in chart.layers if isinstance(layer, Segments)]
    level = np.concatenate([layer.y[layer.x != layer.x2] for layer in segments])
    assert np.sort(level) == pytest.approx(heights[-29:])
    assert heights[-3] < chart.layers[-1].y < heights[-2]


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"x": [1.5, 2, 8, 9, 4]}, {"clusters": "1:4", "method": "ward"}),
        ({"x": [3.5] * 5, "y": [1.5] * 5, "z": [0] * 5}, {}),
        ({"x": list("uuvvv")}, {}),
        ({"x": [1.5, 2, None, None, None], "y": [None, None, 1, 2.5, 3]}, {}),
        ({"x": [1e149, 2e149, 8e149, 9e149, 0], "y": [1e-200, 0, 0, 0, 0]}, {}),
        (
            {"x": ["2024-01-01", "2024-02-01", "2025-01-01", None, None], "y": list("llhhm")},
            {"ordinal": "y=l,m,h"},
        ),
    ],
)
def test_odd_tables_are_reported_without_a_warning(columns, options, tmp_path, recwarn):
    result = vs.partition({"g": list("aabbc"), **columns}, "g", **options)
    page = vs.report(result, tmp_path / "odd.html", show_rows=True).read_text("utf-8")
    assert "<svg" in page and not {"nan", "inf"} & set(as_text(result.full_document(), "en").lower().split())
    assert [str(warning.message) for warning in recwarn if warning.category is RuntimeWarning] == []


def test_many_classes_are_cut_to_the_largest_and_the_report_says_so():
    rows = np.arange(400)
    result = vs.partition({"g": rows % 45, "x": np.sin(rows)}, "g")
    assert "Only the 30 largest of the 45 classes" in result.text()
    assert {len(chart.groups) for chart in result.charts().values()} == {30}


def test_labels_stay_text(tmp_path):
    table = {"<i>g": ["<script>{0}", "\x1b[2J"] * 3, "x": [1.5, 5, 2, 6, 1, 7]}
    result = vs.partition(table, "<i>g", report=tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "&lt;script&gt;{0}" in page and "<script>{0}" not in page and "<i>g" not in page
    assert "\x1b" not in result.text()


def test_an_inertia_has_a_report_of_its_own(tmp_path):
    result = vs.inertia([0, 2, 10, 14], list("aabb"), [1, 3, 2, 2])
    text = vs.report(result, tmp_path / "inertia.md").read_text("utf-8")
    assert "3 × 1 + 3 × 5.3333" in text and "Weight" in text

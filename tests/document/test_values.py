"""What a reader of HTML can read off a chart, and the scales under it."""

from xml.etree import ElementTree

import numpy as np
import pytest

from voisin.document.blocks import Document
from voisin.document.charts import (
    Axis,
    Bars,
    Chart,
    Labels,
    Line,
    Panels,
    Points,
    Segments,
    Tiles,
    histogram,
    snapped,
)
from voisin.document.drawing.plot import Plot
from voisin.document.drawing.scales import Shades, on_one_scale
from voisin.document.formats import lay_out, page
from voisin.locale import Number, render


def chart(*layers, x=None, y=None, **options):
    return Chart("title", x or Axis("x"), y or Axis("y"), layers, **options)


def read(drawn, lang="en"):
    (picture,) = lay_out(Document("t", [drawn]), lang, readable=True)["nodes"][0]["pictures"]
    svg = ElementTree.fromstring(picture["svg"])
    tips, texts = (
        ["".join(node.itertext()) for node in svg.findall(f".//{{*}}{tag}")] for tag in ("title", "text")
    )
    return picture | {"tips": tips, "texts": texts}


def ticks(scale):
    return [render(label) for label in scale.ticks(65).values()]


def test_a_line_gives_its_values_on_hover_and_as_a_table():
    line = Line([1, 2, 3], [0.5, 0.81234, np.nan], [0.4, 0.7, 0], [0.6, 0.9, 0], group=0)
    drawn = chart(line, y=Axis("y", percent=True), groups=["<a>"], legend="g")
    found = read(drawn)
    assert found["tips"][1:] == ["g: <a>\nx: 2\ny: 81.23%\nFrom: 70.00%\nTo: 90.00%"]
    assert found["tables"][0]["rows"][0] == ["<a>", "1", "50.00%", "40.00%", "60.00%"]
    assert "y\xa0: 81,23\u202f%" in read(drawn, "fr")["tips"][1]


def test_bars_give_whole_names_and_bins_their_ends():
    name = "a name so long that the picture has to cut it " * 2
    assert read(chart(Bars([0], [2.5]), y=Axis(categories=[name])))["tables"][0]["rows"] == [[name, "2.5"]]
    rows = read(chart(histogram([0, 0.5, 0.6, 4], 2)))["tables"][0]["rows"]
    assert rows == [["0 to 2", "3"], ["2 to 4", "1"]]


def test_a_heat_map_is_a_cross_table_with_a_legend():
    names = Axis(categories=["a", "b"])
    tiles = Tiles([0, 1], [0, 1], [[0.25, 0.75], [np.nan, 1]], title="share", limits=(0, 1), percent=True)
    found = read(chart(tiles, Labels([1], [0], [Number(30)]), x=names, y=names))
    assert found["tables"][0]["rows"] == [["a", "25.00%", "30 (75.00%)"], ["b", "", "100.00%"]]
    assert {"share", "0%", "100%"} <= set(found["texts"])


def test_snapped_points_give_away_neither_cells_nor_the_order_of_rows():
    x, y = np.random.default_rng(0).uniform(1000, 9000, (2, 200)).round(3)
    dots = [snapped(values, values.min(), values.max()) for values in (x, y)]
    drawn = chart(Points(*dots), Segments([x.min()], [x.min()], [x.max()], [x.max()]))
    html = page(Document("t", [drawn]), "en")
    assert [cell for cell in [*x, *y] if f"{cell:.2f}"[:-1] in html] == []
    rows = [tuple(map(float, row)) for row in read(drawn)["tables"][0]["rows"]]
    assert rows == sorted({(round(a, -1), round(b, -1)) for a, b in zip(*dots, strict=True)})


def test_one_dot_for_each_category_keeps_its_digits():
    found = read(chart(Points([4081.25, 2345.67], [0, 1]), y=Axis(categories=["a", "b"])))
    assert found["tables"][0]["rows"] == [["a", "4081.25"], ["b", "2345.67"]]


def test_a_fine_surface_is_thinned_and_says_so():
    grid = np.arange(100)
    found = read(chart(Tiles(grid, grid, np.add.outer(1000 * grid, grid), title="z")))
    rows = [[int(cell.replace(",", "")) for cell in row] for row in found["tables"][0]["rows"]]
    assert 100 < len(rows) < 200 and all(z == 1000 * y + x for x, y, z in rows) and found["note"]


@pytest.mark.parametrize(
    ("values", "axis", "expected"),
    [
        ([1, 2], Axis(), ["1", "2"]),
        ([2019, 2022], Axis(), ["2019", "2020", "2021", "2022"]),
        ([0.9, 2.2], Axis(whole=True), ["1", "2"]),
        (
            [0.801, 0.804],
            Axis(percent=True),
            ["80.10%", "80.15%", "80.20%", "80.25%", "80.30%", "80.35%", "80.40%"],
        ),
        ([1.7e12, 1.7e12 + 2], Axis(), ["1700000000000", "1700000000001", "1700000000002"]),
        ([1, 1000], Axis(log=True), ["1", "10", "100", "1,000"]),
        ([17890, 18000], Axis(dates=True), ["2019-01", "2019-02", "2019-03", "2019-04"]),
        ([0, 1200], Axis(dates=True), ["1970", "1971", "1972", "1973"]),
    ],
)
def test_ticks_fit_the_data(values, axis, expected):
    assert ticks(Plot.of(chart(Line(values, [0, 1]), x=axis), "en").x) == expected


def test_a_log_axis_says_so():
    assert "C, log scale" in read(chart(Line([1, 100], [0, 1]), x=Axis("C", log=True)))["texts"]


def test_equal_axes_keep_a_circle_round():
    plot = Plot.of(chart(Line([-3, 3], [0, 1]), equal=True, size=(300, 200)), "en")
    assert plot.x.pixel(1) - plot.x.pixel(0) == pytest.approx(plot.y.pixel(0) - plot.y.pixel(1))


def test_heat_maps_side_by_side_share_one_scale_and_one_legend():
    maps = [chart(Tiles([0, 1], [0], [[1, most]], title="n")) for most in (2, 50)]
    assert {Shades.of(drawn.layers[0]) for drawn in on_one_scale(maps)} == {Shades(1, 50, "linear")}
    assert page(Document("t", [Panels([chart(Line([1], [1])), *maps])]), "en").count(">n</tspan>") == 1


def test_each_sign_of_a_correlation_has_its_colour():
    shades = Shades(-1, 1, "linear")
    (red, _, blue), (other_red, _, other_blue) = (bytes.fromhex(shades.colour(end)[1:]) for end in (0, 1))
    assert red > blue and other_red < other_blue

import re
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from tests.document.samples import AWKWARD, charts
from voisin import VoisinError
from voisin.document import charts as palette
from voisin.document.charts import Axis, Bars, Boxes, Chart, Labels, Line, Points, Tiles, spread
from voisin.document.drawing.plot import Plot, titled_picture
from voisin.document.text import plain


def chart(*layers, x=None, y=None, groups=()):
    return Chart("title", x or Axis("x"), y or Axis("y"), layers, groups)


def titled_svg(drawn, lang):
    return titled_picture(drawn, lang).svg


def outlines(*layers, x=(0, 100), y=None):
    """The paths of the marks alone, on axes whose unit is a pixel."""
    y = y or Axis(limits=(100, 0), hidden=True)
    drawn = Chart("", Axis(limits=x, hidden=True), y, layers, size=(100, 100))
    return re.findall(r'<path d="([^"]+)"', titled_svg(drawn, "en"))


def words(svg):
    return ["".join(node.itertext()) for node in ElementTree.fromstring(svg).findall(".//{*}text")]


def test_a_chart_gives_its_numbers():
    drawn = chart(Line([1, 2], [0.5, 0.75], group=0), Points([3], [4], [1]), groups=["a", "b"])
    assert drawn.numbers() == [
        {"layer": "line", "x": 1, "y": 0.5, "group": "a"},
        {"layer": "line", "x": 2, "y": 0.75, "group": "a"},
        {"layer": "points", "x": 3, "y": 4, "group": "b"},
    ]


def test_a_chart_is_saved_as_svg_or_png(tmp_path):
    drawn = chart(Line([1, 2], [0.5, 0.75]))
    drawn.save(tmp_path / "a.svg", lang="fr")
    drawn.save(tmp_path / "a.PNG")
    assert {"title", "0,60"} <= set(words((tmp_path / "a.svg").read_text("utf-8")))
    assert (tmp_path / "a.PNG").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(VoisinError, match=r"\.svg or \.png"):
        drawn.save(tmp_path / "a.gif")


@pytest.mark.parametrize("text", AWKWARD, ids=range(len(AWKWARD)))
def test_awkward_text_is_drawn_as_text(text):
    assert plain(text) in words(titled_svg(charts(text)[1], "en"))


def test_steps_hold_each_value_up_to_the_next_place():
    assert outlines(Line([5, 3, 1], [1, 2, 4], steps=True)) == ["M5,1L3,1L3,2L1,2L1,4"]


def test_a_missing_value_makes_a_gap_in_a_line():
    assert outlines(Line([1, 2, 3, 4, 5], [1, 2, np.nan, 4, 5])) == ["M1,1L2,2M4,4L5,5"]


@pytest.mark.parametrize(
    "drawn",
    [
        chart(Points([], [])),
        chart(Points([1, 1], [0, 0])),
        chart(Points([1, np.inf], [np.nan, 2])),
        chart(Line([0, 1, 10], [1e-30, 1e30, 1]), x=Axis(log=True)),
        chart(Line([0, 1, 2], [1e-190, 1e190, 1e308]), y=Axis(log=True)),
        chart(Line([0, 1], [-1e308, 1e308]), x=Axis(limits=(0, np.nan))),
        chart(Bars([0], [0]), y=Axis(categories=[""])),
        chart(Tiles([0], [0], [[3]], title="t")),
    ],
)
def test_degenerate_numbers_draw_a_sound_picture(drawn):
    svg = titled_svg(drawn, "en")
    assert "title" in words(svg) and not re.search("NaN|Infinity|undefined", svg)


def test_bars_lie_down_beside_names():
    assert outlines(Bars([0], [5], thickness=1), y=Axis(categories=["a"], hidden=True)) == ["M0,0H5V100H0Z"]


def test_like_tiles_merge():
    grid = np.arange(100)
    tiles = outlines(Tiles(grid, grid, np.tile(grid >= 30, (100, 1)), grouped=True))
    assert len(tiles) == 200 and tiles[:2] == ["M-0.5,-0.5H29.5V0.5H-0.5Z", "M29.5,-0.5H99.5V0.5H29.5Z"]


def test_outward_labels_keep_apart():
    svg = titled_svg(
        chart(Points([0], [0]), Labels([1, 1, 1], [1, 1, 0.99], list("abc"), side="outward")), "en"
    )
    texts = ElementTree.fromstring(svg).findall(".//{*}text")
    heights = {float(t.get("transform").strip(")").split(",")[1]) for t in texts if t[0].text in "abc"}
    assert np.diff(sorted(heights)) == pytest.approx([14, 14])


def test_labels_that_would_touch_are_thinned_evenly():
    names = [f"n{number}" for number in range(30)]
    drawn = Chart("", Axis(), Axis(categories=names), [Bars(range(30), [1] * 30)], size=(200, 150))
    assert [text for text in words(titled_svg(drawn, "en")) if text in names] == names[::3]


def test_whiskers_stop_short_of_an_outlier():
    boxes = Boxes.of([[1, 2, 3, 4, 100, np.nan]])
    assert (boxes.low[0], boxes.median[0], boxes.high[0]) == (1, 3, 4)


def test_whiskers_never_end_inside_their_box():
    for sample in ([0.3, 0.1 + 0.2], [0, 10, 10, 10], 1e9 + np.array([0, 2.4e-7])):
        boxes = Boxes.of([sample])
        assert boxes.low <= boxes.first_quartile <= boxes.third_quartile <= boxes.high


def test_a_sample_of_rows_is_bounded_and_seeded():
    assert len(set(spread(10**6, 500))) == 500 and (spread(10**6, 500) == spread(10**6, 500)).all()


def test_groups_differ_by_shape_as_well_as_colour():
    assert len({(palette.colour(group), palette.shape(group)) for group in range(26)}) == 26
    assert len({palette.shape(group) for group in range(7)}) == 7


# Machado, Oliveira and Fernandes (2009), on linear RGB.
VISION = {
    "usual": np.eye(3),
    "protanopia": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deuteranopia": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritanopia": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}
TO_XYZ = np.array([[0.4339, 0.3762, 0.1899], [0.2126, 0.7152, 0.0722], [0.0177, 0.1095, 0.8728]])


@pytest.mark.parametrize("vision", VISION)
@pytest.mark.parametrize(("paint", "groups"), [(palette.colour, 8), (palette.pale, 5)])
def test_colour_blind_readers_can_tell_the_colours_apart(paint, groups, vision):
    rgb = np.array([list(bytes.fromhex(paint(group)[1:])) for group in range(groups)]).T / 255
    x, y, z = np.cbrt(TO_XYZ @ np.clip(VISION[vision] @ ((rgb + 0.055) / 1.055) ** 2.4, 0, 1))
    # In CIELAB, a difference of about 2.3 is just noticeable.
    assert pdist(np.column_stack([116 * y, 500 * (x - y), 200 * (y - z)])).min() > 9


def test_long_names_stay_distinct_when_cut():
    names = [f"{'a' * 40} {middle} {'b' * 40}" for middle in "xy"]
    drawn = words(titled_svg(chart(Bars([0, 1], [1, 2]), y=Axis(categories=names)), "en"))
    assert len({text for text in drawn if "…" in text}) == 2


def test_names_in_capitals_take_no_more_room_than_others():
    def width(name):
        return titled_picture(chart(Bars([0], [1]), y=Axis(categories=[name * 30])), "en").width

    assert width("WM ") == pytest.approx(width("no "), abs=15)


@pytest.mark.parametrize(
    "drawn",
    [
        chart(Bars([0, 1], [1, 2]), x=Axis(categories=["1", "2"])),
        chart(Bars([0], [1]), y=Axis(categories=["MONTANT ANNUEL DU MÉNAGE " * 3])),
        Chart("", Axis("x"), Axis("y"), [Points([-1, 1], [-1, 1])], size=(360, 360), equal=True),
    ],
)
def test_a_chart_in_a_page_fits_a_phone(drawn):
    assert Plot.of(drawn, "en", phone=True).draw().picture().width <= 380

"""Reports as Chromium shows them."""

import base64

import pytest

import voisin as vs
from tests.document.samples import AWKWARD, charts, everything
from tests.study.report.tables import study, table

# For each picture: its marks, its smallest text in pixels, and the texts that stick out or collide.
INSPECT = """() => [...document.querySelectorAll('.panels svg')].map(svg => {
    const frame = svg.getBoundingClientRect(), scale = frame.width / svg.viewBox.baseVal.width;
    const texts = [...svg.querySelectorAll('text')].filter(
        t => t.textContent && t.getAttribute('opacity') !== '0' && !t.hasAttribute('stroke'));
    const box = t => t.getBoundingClientRect();
    const slanted = t => t.getAttribute('transform').includes('rotate(-40)');
    const meet = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
        && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 3;
    const collides = t => !slanted(t) && texts.some(u => u !== t && !slanted(u) && meet(box(t), box(u)));
    const out = a => 1 < Math.max(
        frame.left - a.left, a.right - frame.right, frame.top - a.top, a.bottom - frame.bottom);
    return {
        marks: [...svg.querySelectorAll('path')].filter(p => box(p).width + box(p).height > 0).length,
        smallest: scale * Math.min(...texts.map(t => parseFloat(t.getAttribute('font-size')))),
        faults: texts.filter(t => out(box(t)) || collides(t)).map(t => t.textContent),
    };
})"""
# For each table that scrolls: its first heading, and whether that stays in view at the far end.
SCROLLED = """() => [...document.querySelectorAll('.table')]
    .filter(t => t.scrollWidth > t.clientWidth).map(t => {
    t.scrollLeft = t.scrollWidth;
    const first = t.querySelector('th');
    return {heading: first.textContent, pinned: first.getBoundingClientRect().left >= 0};
})"""
# The median and greatest green of a PNG's pixels.
GREYS = """async png => {
    const picture = await createImageBitmap(new Blob([Uint8Array.from(atob(png), c => c.charCodeAt(0))]));
    const pen = new OffscreenCanvas(picture.width, picture.height).getContext('2d');
    pen.drawImage(picture, 0, 0);
    const pixels = pen.getImageData(0, 0, picture.width, picture.height).data;
    const greens = pixels.filter((_, i) => i % 4 == 1).sort();
    return [greens[greens.length >> 1], greens.at(-1)];
}"""


def opened(browser, path, width):
    page, events = browser.new_page(viewport={"width": width, "height": 800}), []
    for kind in ("console", "pageerror", "dialog"):
        page.on(kind, lambda event: events.append(event))
    page.on("request", lambda request: request.url == path.as_uri() or events.append(request.url))
    page.goto(path.as_uri())
    return page, events


@pytest.fixture(scope="module")
def long_labels():
    classes = [f"A class whose name goes on for a very long time, number {number}" for number in range(6)]
    data = table(classes=classes)
    return study(
        {f"A_column_whose_name_has_no_space_{'x' * 40}_{name}": data[name] for name in data if name != "y"}
        | {"y": data["y"]}
    )


@pytest.mark.parametrize(("width", "lang"), [(1200, "en"), (360, "fr")])
@pytest.mark.parametrize("name", ["titanic", "long_labels"])
def test_every_chart_is_drawn_legibly_with_no_error_and_no_request(
    browser, name, width, lang, request, tmp_path
):
    result = request.getfixturevalue(name)
    page, events = opened(browser, vs.report(result, tmp_path / "report.html", lang), width)
    pictures = page.evaluate(INSPECT)
    assert len(pictures) == len(result.charts()) > 5
    assert all(picture["marks"] > 0 and picture["smallest"] >= 7.5 for picture in pictures)
    assert name == "long_labels" or min(picture["smallest"] for picture in pictures[:4]) >= 10.5
    assert [fault for picture in pictures for fault in picture["faults"]] == []
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert events == []


def test_on_a_phone_only_tables_of_numbers_scroll(browser, long_labels, tmp_path):
    page, _ = opened(browser, vs.report(long_labels, tmp_path / "report.html", "fr"), 360)
    scrolling = page.evaluate(SCROLLED)
    assert scrolling == [{"heading": heading, "pinned": True} for heading in ("Classe", "y")]


def test_awkward_text_stays_text(browser, tmp_path):
    page, events = opened(browser, vs.report(everything(AWKWARD), tmp_path / "report.html"), 1200)
    assert page.title() == page.inner_text("h1") == AWKWARD[0]
    assert page.locator("script, img").count() == 0 and events == []


def test_a_chart_answers_the_pointer_and_the_keyboard(browser, tmp_path):
    page, _ = opened(browser, vs.report(charts("name")[2], tmp_path / "report.html"), 800)
    bar = page.locator('svg path[stroke="white"]').first.bounding_box()
    page.mouse.move(bar["x"] + bar["width"] / 2, bar["y"] + bar["height"] / 2)
    assert "name: 2.5" in page.locator(".hover :hover title").text_content()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert page.get_by_role("cell", name="2.5").is_visible()


@pytest.mark.parametrize("forced", ["none", "active"])
def test_a_chart_is_light_on_dark_in_dark_mode(browser, tmp_path, forced):
    page, _ = opened(browser, vs.report(charts("name")[0], tmp_path / "report.html"), 800)
    page.emulate_media(color_scheme="dark", forced_colors=forced)
    shot = base64.b64encode(page.locator("svg text", has_text="name").first.screenshot()).decode()
    middle, lightest = page.evaluate(GREYS, shot)
    assert middle < 80 and lightest > 150

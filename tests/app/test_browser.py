"""The app as a person uses it, in Chromium."""

import re
import shlex

import numpy as np
import openpyxl
import pypdf
import pytest

import voisin as vs
from voisin.app import serving
from voisin.app.jobs import Job
from voisin.cli import main

api = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
expect = api.expect
# A first study may have to compile its kernels.
PATIENCE = 180_000
MARKUP = "<img src=x onerror=alert(1)>"


def workbook(path, sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def homes(count, seed):
    """With numbers typed as French text, as they often are."""
    rng = np.random.default_rng(seed)
    rows = [["Surface", "Étage", "Quartier", "Vendu"]]
    for area, floor in zip(rng.uniform(20, 120, count), rng.integers(0, 9, count), strict=True):
        sold = "oui" if area + rng.normal(0, 12) < 65 else "non"
        rows.append([f"{area:.1f}".replace(".", ","), int(floor), ["Gare", MARKUP][floor % 2], sold])
    return rows


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("app")
    workbook(folder / "ventes été.xlsx", {"2023": homes(50, 0), "Année 2024": homes(80, 1)})
    workbook(folder / "à prédire.xlsx", {"Feuil1": [row[:3] for row in homes(12, 2)]})
    return folder


@pytest.fixture(scope="module")
def context(browser):
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
    context.set_default_timeout(PATIENCE)
    expect.set_options(timeout=PATIENCE)
    context.faults = []
    context.on("weberror", lambda event: context.faults.append(event.error))
    context.on("dialog", lambda dialog: (context.faults.append(dialog.message), dialog.dismiss()))
    context.on("console", lambda line: "Content Security" in line.text and context.faults.append(line.text))
    context.on("request", lambda sent: "//127.0.0.1:" in sent.url or context.faults.append(sent.url))
    yield context
    context.close()


@pytest.fixture(scope="module")
def tab(context):
    return context.new_page()


@pytest.fixture
def page(tab, context):
    yield tab
    assert context.faults == []


def english(address):
    return address.replace("/fr/", "/en/")


def click(page, name, role="link"):
    with page.expect_navigation():
        page.get_by_role(role, name=name).first.click()


def downloaded(page, name, folder):
    with page.expect_download() as waiting:
        page.get_by_role("link", name=name).click()
    waiting.value.save_as(path := folder / waiting.value.suggested_filename)
    return path


def upload(page, server, name, content):
    page.goto(server.address)
    page.set_input_files("[type=file]", {"name": name, "mimeType": "text/csv", "buffer": content})


@pytest.fixture(scope="module")
def studied(tab, server, folder):
    """The address of a classic study, made in French."""
    tab.goto(server.address)
    click(tab, "Français")
    tab.set_input_files("[type=file]", folder / "ventes été.xlsx")
    expect(tab.locator(".question")).to_contain_text("2023, Année 2024")
    assert "--" not in tab.inner_text("main")
    tab.get_by_role("button", name="Année 2024").click()
    tab.get_by_label("Variable à prédire").select_option("Vendu")
    for summary in tab.locator("summary").all():
        summary.click()
    tab.get_by_label("Méthode classique").check()
    tab.get_by_role("checkbox", name="Étage").uncheck()
    tab.get_by_role("button", name="Lancer l’étude").first.click()
    tab.wait_for_selector(".report")
    return tab.url


def test_from_a_french_workbook_to_the_pdf_and_the_predictions_of_the_command(
    page, studied, folder, monkeypatch
):
    monkeypatch.chdir(folder)
    page.goto(studied)
    conclusion = page.locator(".lead").first.inner_text()
    first = pypdf.PdfReader(downloaded(page, "Télécharger le PDF", folder)).pages[0].extract_text()
    assert "".join(conclusion.split()) in "".join(first.split()) and "Prédire" in first

    click(page, "Commande et Python")
    copied = []
    for _ in range(2):
        page.get_by_role("button", name="Copier").first.click()
        expect(page.get_by_role("button", name="Copié")).to_have_count(len(copied) + 1)
        copied.append(page.evaluate("navigator.clipboard.readText()"))
    assert "--drop Étage" in copied[0] and '--sheet "Année 2024"' in copied[0]
    assert main([*shlex.split(copied[0])[1:], "--save", "command.voisin"]) == 0
    assert main(["predict", "command.voisin", "à prédire.xlsx", "-o", "command.xlsx"]) == 0
    exec(copied[1], names := {})
    assert names["result"].command == copied[0]

    click(page, "Prédire un fichier")
    page.set_input_files("[type=file]", folder / "à prédire.xlsx")
    paths = downloaded(page, "Télécharger le tableau", folder), "command.xlsx"
    ours, theirs = (list(openpyxl.load_workbook(path).active.values) for path in paths)
    assert ours == theirs and {row[3] for row in ours} == {"prediction", "oui", "non"}


def test_a_case_follows_its_values_and_k_by_keyboard_and_survives_a_reload(page, studied, server):
    job = server.workspace.jobs[int(studied.split("/")[-2])]
    model, row = job.model, sorted(job.result.trial.row_numbers)[1]
    page.goto(english(studied) + "case")
    page.locator("#rows a").first.focus()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator("#case form h2")).to_have_text(f"Row {row}")
    verdict = page.locator("#verdict")
    assert verdict.inner_text() == str(vs.explain(model, job.result.table, row - 1).document().blocks[0].text)

    page.get_by_label("Quartier").select_option(MARKUP)
    for area, label in (("119", "non"), ("21.5", "oui")):
        page.get_by_role("textbox", name="Surface").fill(area)
        share = model.predict_proba({"Surface": [float(area)], "Quartier": [MARKUP]}).max()
        expect(verdict).to_have_text(
            f'The model predicts "{label}", with a share of the vote of {share:.1%}.'
        )

    expect(page.locator("#explanation figure").first).to_be_visible()
    regions = page.locator("#regions svg").inner_html()
    page.get_by_label("Number of neighbours").press("End")
    # With every training row as a neighbour, the vote is the share of the largest class.
    largest = np.bincount(job.result.training.y).max() / len(job.result.training.y)
    expect(verdict).to_contain_text(f"{largest:.1%}")
    page.wait_for_function("old => document.querySelector('#regions svg').innerHTML !== old", arg=regions)
    page.reload()
    expect(verdict).to_contain_text(f"{largest:.1%}")
    expect(page.get_by_role("textbox", name="Surface")).to_have_value("21.5")
    click(page, "Français")
    expect(page.get_by_role("textbox", name="Surface")).to_have_value("21,5")
    click(page, "English")
    expect(verdict).to_contain_text(f"{largest:.1%}")
    expect(page.get_by_role("textbox", name="Surface")).to_have_value("21.5")
    page.get_by_role("textbox", name="Surface").fill("vast")
    expect(verdict).to_contain_text('"vast" is not a number.')
    assert page.locator("img").count() == 0


def test_a_saved_model_opens_again(page, studied, server, folder):
    page.goto(english(studied) + "code")
    path = downloaded(page, "Download the model", folder)
    expect(page.locator(".caution")).to_be_visible()
    page.goto(server.address)
    page.set_input_files("[type=file]", path)
    page.get_by_role("textbox", name="Surface").fill("119")
    expect(page.locator("#verdict")).to_contain_text('predicts "non"')


@pytest.fixture
def endless(monkeypatch):
    """A study waits in its first step until it is told to stop."""
    advance = Job._advance

    def held(job, task, steps, total):
        advance(job, task, steps, total)
        if total:
            job.stop.wait()

    monkeypatch.setattr(Job, "_advance", held)


def test_a_cancelled_run_loses_nothing_and_a_second_tab_follows(
    page, context, studied, server, endless, monkeypatch
):
    other = context.new_page()
    other.goto(english(studied) + "compare")
    page.goto(english(studied) + "code")
    click(page, "Change the settings")
    expect(page.get_by_role("checkbox", name="Étage")).not_to_be_checked()
    page.get_by_label("Seed").fill("4")
    click(page, "Run the study", "button")
    page.reload()
    expect(page.locator("#task")).to_contain_text("Tuning")
    expect(other.locator("#list")).to_contain_text("under way")
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("form.alert")).to_contain_text("This run was cancelled.")
    assert server.workspace.jobs[max(server.workspace.jobs)].result is None

    monkeypatch.undo()
    page.get_by_role("button", name="Run it again").click()
    page.wait_for_selector(".report")
    other.reload()
    expect(other.locator(".compare tbody tr")).to_have_count(2)
    expect(other.locator(".compare")).to_contain_text("do not all have the same test rows")
    other.close()


def test_a_bad_file_gets_a_message_and_the_results_stay(page, studied, server):
    upload(page, server, f"{MARKUP}.xlsx", b"PK\x03\x04 cut short")
    expect(page.locator("form.alert")).to_contain_text(MARKUP[1:-1])
    assert str(server.workspace.folder) not in page.content() and "--" not in page.inner_text("main")
    expect(page.locator("#list")).to_contain_text("Study 1")


def test_a_dropped_file_asks_one_question_at_a_time(page, server):
    text = "day,price\n" + "".join(
        f"0{1 + i % 9}/02/2024,{'dunno' if i == 7 else i / 2}\n" for i in range(30)
    )
    page.goto(server.address)
    drop = "text => { const d = new DataTransfer(); d.items.add(new File([text], 'a.csv')); return d; }"
    page.dispatch_event("main", "drop", {"dataTransfer": page.evaluate_handle(drop, text)})
    page.get_by_role("button", name="the day comes first").click()
    page.get_by_role("button", name='Read "dunno" as a missing value').click()
    expect(page.locator("main")).to_contain_text("read as missing")
    last = server.workspace.jobs[max(server.workspace.jobs)]
    assert last.result.types == {"day": "date", "price": "number"} and page.locator(".question").count() == 0
    expect(page.get_by_role("link", name="a.csv")).to_have_count(1)

    click(page, "Similar rows")
    page.locator("#rows tbody tr").nth(2).click()
    nearest = vs.similar(last.path, row=2, **last.options).rows[0, 0]
    expect(page.locator(".similar .lead")).to_contain_text(f"Row {nearest} ")


def test_pages_fit_a_narrow_dark_window_and_name_their_controls(page, studied, server):
    page.set_viewport_size({"width": 375, "height": 700})
    page.emulate_media(color_scheme="dark")
    table = re.sub(r"\d+/$", f"{server.workspace.jobs[int(studied.split('/')[-2])].parent.number}/", studied)
    unnamed = "all => all.filter(c => c.type != 'hidden' && !c.labels.length && !c.ariaLabel).length"
    for address in (server.address, table, table + "reading", studied + "case", studied + "compare", studied):
        page.goto(address)
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        assert page.locator("input, select, textarea").evaluate_all(unnamed) == 0
    papers = page.locator("body, .voisin").evaluate_all("all => all.map(e => getComputedStyle(e).background)")
    assert len(papers) == 2 and all(paper.startswith("rgb(20, 20, 20)") for paper in papers)


def test_a_stopped_server_leaves_the_page_with_a_message(page):
    with serving() as server:
        page.goto(server.address)
        page.get_by_role("button", name="Wines").click()
        expect(page.get_by_label("Column to predict")).to_have_value("cultivar")
    page.get_by_role("link", name="Description").click()
    expect(page.locator("#banner")).to_contain_text("voisin has stopped")
    assert page.locator("#rows tbody tr").count() == 50 and not server.workspace.folder.exists()


def test_a_server_stopped_during_a_run_leaves_a_message(page, examples, endless):
    with serving() as server:
        table = server.workspace.start("describe", examples / "wine.csv", {}, None, "en")
        job = server.workspace.start(
            "study", table.path, {"target": "cultivar", "classic": True}, table, "en"
        )
        page.goto(f"{server.address}{job.number}/")
        expect(page.locator("#task")).to_contain_text("Tuning")
    expect(page.locator("#banner")).to_contain_text("voisin has stopped")
    expect(page.locator("#progress")).to_be_hidden()
    assert job.ended.wait() and job.cancelled

"""The addresses of the app. Each starts with the secret and the language."""

from __future__ import annotations

import time
import traceback
from pathlib import Path
from typing import Any
from urllib.parse import quote

from flask import Blueprint, abort, current_app, g, redirect, render_template, request, send_file, url_for
from flask.typing import ResponseReturnValue as Reply
from markupsafe import Markup
from werkzeug.exceptions import HTTPException

import voisin as vs
from voisin.app import controls, results
from voisin.app.case import TypedCase
from voisin.app.controls import answers, naming_controls, shown_document, shown_text
from voisin.app.jobs import FAULT, READING, AppWorkspace, Job, reading_of
from voisin.document.blocks import Block, Document, Paragraph
from voisin.document.sections import notices_section
from voisin.errors import VoisinError
from voisin.locale import Text, msg, plural
from voisin.model.file import contents_notices

blueprint = Blueprint("pages", __name__)

# By file: the column to predict, a name and a line.
EXAMPLES = {
    "titanic.csv": ("Survived", "Titanic", msg("891 passengers. Who survived?")),
    "wine.csv": ("cultivar", msg("Wines"), msg("178 chemical analyses. Which grape variety?")),
}
# By kind of job. The first opens by default.
_TABS = {
    "describe": ("study", "description", "similar", "partition", "reading"),
    "study": ("report", "case", "predict", "compare", "code"),
    "load": ("case", "predict"),
    "similar": ("report", "code"),
    "partition": ("report", "code"),
    "predict": ("predictions", "reading", "code"),
}
# A job that ends within so many seconds shows no progress page. A page that waits is told as often.
_MOMENT = 0.4
# The notices that are shown with buttons. The first is of a column that would stop a study.
_UNREADABLE, _OTHER_SHEETS = "unreadable-column", "sheet-chosen"


def _workspace() -> AppWorkspace:
    workspace: AppWorkspace = current_app.config["WORKSPACE"]
    return workspace


def _job(number: int, *kinds: str) -> Job:
    """With ``kinds``, it must be a finished one of those."""
    job = _workspace().jobs.get(number)
    return job if job and (not kinds or (job.done and job.kind in kinds)) else abort(404)


def _start(kind: str, path: Path, options: dict[str, Any], parent: Job | None = None) -> Job:
    return _workspace().start(kind, path, options, parent, g.lang)


def _go_to(job: Job, **query: Any) -> Reply:
    job.ended.wait(_MOMENT)
    return redirect(url_for("pages.show", number=job.number, **query), 303)


def _upload() -> Path:
    file = request.files["file"]
    return _workspace().keep(file.filename or "", file.stream)


def _questions(job: Job) -> list[tuple[str, list[dict[str, Any]], bool]]:
    """What stopped a job, or what its file leaves open: the text, the answers, and whether one is needed."""
    texts = [(job.failure, True)]
    if job.done and job.kind in ("describe", "predict"):
        notices = job.result.notices
        stopping = [one.message.values["reason"] for one in notices if one.code == _UNREADABLE]
        texts = [(one.message, False) for one in notices if one.code == _OTHER_SHEETS]
        texts += [(text, True) for text in sorted(stopping, key=lambda text: not answers(text))[:1]]
    return [
        (
            _said(text),
            [one for one in answers(text) if job.kind != "predict" or one.keys() <= {*READING}],
            needed,
        )
        for text, needed in texts
        if text
    ]


def _notices(job: Job) -> list[Block]:
    told = [one for one in job.result.notices if one.code not in (_UNREADABLE, _OTHER_SHEETS)]
    return notices_section(told).blocks


def _said(text: Text) -> str:
    return _workspace().without_folder(shown_text(text, g.lang))


@blueprint.url_value_preprocessor
def _take_language(_: str | None, values: dict[str, Any] | None) -> None:
    g.lang = (values or {}).pop("lang")


@blueprint.url_defaults
def _give_language(_: str, values: dict[str, Any]) -> None:
    values.setdefault("lang", g.lang)


@blueprint.context_processor
def _shared() -> dict[str, Any]:
    return {
        "workspace": _workspace(),
        "title": results.title,
        "controls": controls,
        "too_large": _too_large(),
    }


def _too_large() -> Text:
    return msg(
        "This file is larger than {limit} MB, the most that the page takes. Keep fewer rows or columns, or "
        "save it as Parquet.",
        limit=current_app.config["MAX_CONTENT_LENGTH"] // 1_000_000,
    )


@blueprint.errorhandler(Exception)
def _refuse(error: Exception) -> Reply:
    status = (isinstance(error, HTTPException) and error.code) or 500
    text: Text = FAULT
    if isinstance(error, VoisinError):
        status, text = 400, error.message
    elif status < 500:
        text = _too_large() if status == 413 else msg("There is no such page. Your results are in the list.")
    else:
        traceback.print_exception(error)
    return render_template("refusal.html", text=_said(text)), status


@blueprint.get("/")
def home() -> Reply:
    return render_template("home.html", examples=EXAMPLES)


@blueprint.post("/open")
def open_file() -> Reply:
    if (name := request.form.get("example")) in EXAMPLES:
        return _go_to(
            _start("describe", Path(__file__).parent / "examples" / name, {}), target=EXAMPLES[name][0]
        )
    path = _upload()
    return _go_to(_start("load" if path.suffix.lower() == ".voisin" else "describe", path, {}))


@blueprint.post("/<int:number>/<any(study,similar,partition):kind>")
def run(number: int, kind: str) -> Reply:
    table = _job(number, "describe")
    # The types are in the form. The rest of the reading may have been settled since the table was opened.
    reading = reading_of(_job(request.args.get("like", number, int)).options)
    reading.pop("numeric", None)
    return _go_to(
        _start(kind, table.path, controls.read_job(kind, request.form, table.result) | reading, table)
    )


@blueprint.post("/<int:number>/predict")
def predict(number: int) -> Reply:
    model = _job(number, "study", "load")
    return _go_to(_start("predict", _upload(), controls.read_form("predict", request.form), model))


@blueprint.post("/<int:number>/again")
def again(number: int) -> Reply:
    """The same job, with the answer to a question, or with the file read in another way."""
    job = _job(number)
    options = dict(job.options)
    if "answer" in request.form:
        offered = {
            f"{question}.{position}": one
            for question, (_, own, _) in enumerate(_questions(job))
            for position, one in enumerate(own)
        }
        for name, value in (offered.get(request.form["answer"]) or abort(400)).items():
            options[name] = [*options.get(name, ()), *value] if isinstance(value, list) else value
    elif "reading" in request.form:
        options = {name: value for name, value in options.items() if name not in controls.FORMS["reading"]}
        options |= controls.read_form("reading", request.form)
    if job.kind == "describe" and options.get("sheet") != job.options.get("sheet"):
        # Another sheet has other columns.
        options = {name: value for name, value in options.items() if name in controls.FORMS["reading"]}
    job.successor = _start(job.kind, job.path, options, job.parent)
    return _go_to(job.successor)


@blueprint.post("/<int:number>/cancel")
def cancel(number: int) -> Reply:
    job = _job(number)
    job.stop.set()
    return _go_to(job)


@blueprint.get("/status")
def status() -> Reply:
    """Every open page asks for it, and so learns of another tab's results, and that the server is there."""
    job = _workspace().jobs.get(request.args.get("job", 0, int))
    found: dict[str, Any] = {"list": render_template("list.html", job=job)}
    if job is not None and "wait" in request.args:
        ended, (task, done, total) = job.ended.wait(_MOMENT), job.step
        text = msg("Stopping") if job.stop.is_set() else task
        seconds = f"{time.monotonic() - job.started:.0f}\u00a0s"
        found |= {"ended": ended, "task": _said(text) + "…", "seconds": seconds, "done": done, "total": total}
    return found


@blueprint.get("/<int:number>/")
@blueprint.get("/<int:number>/<tab>")
def show(number: int, tab: str | None = None) -> Reply:
    job = _job(number)
    if not job.ended.is_set():
        return render_template("progress.html", job=job)
    shared: dict[str, Any] = {"job": job, "questions": _questions(job)}
    if not job.done:
        return render_template("failure.html", **shared)
    tabs, start = _TABS[job.kind], request.args.get("start", 0, int)
    tab = tab or tabs[0]
    if tab not in tabs:
        abort(404)
    if tab in ("study", "similar", "partition"):
        like = _job(request.args.get("like", number, int))
        earlier = [one.options["target"] for one in _workspace().listed(job) if "target" in one.options]
        values = {"target": request.args.get("target", earlier[-1] if earlier else "")} | like.options
        shared |= {"like": like, "values": values, "rows": results.rows_of(job, start)}
        shared["document"] = shown_document(Document("", _notices(job)), g.lang)
    elif tab in ("report", "description"):
        shared["document"] = job.report(g.lang)
    elif tab == "compare":
        studies = [one for one in list(_workspace().jobs.values()) if one.done and one.kind == "study"]
        shared["document"] = shown_document(results.comparison(studies, job), g.lang)
    elif tab == "predictions":
        count = Paragraph(plural("{n} row was predicted.", "{n} rows were predicted.", job.result.rows), True)
        document = Document("", [count, _notices(job)])
        shared |= {"document": shown_document(document, g.lang), "rows": results.rows_of(job, start)}
    elif tab == "case":
        case = TypedCase(job, request.args, g.lang)
        shared |= {"case": case, "rows": results.rows_of(job, start), "document": _explanation(case)}
    elif tab == "code":
        shared["command"], shared["python"] = results.code(job)
    if job.kind == "study":
        name = job.file(".voisin").name
        shared["cautions"] = contents_notices(job.model, name, len(job.model.training or ()))
    return render_template("job.html", tabs=tabs, tab=tab, subtitle=results.subtitle(job), **shared)


def _explanation(case: TypedCase) -> str:
    try:
        return shown_document(case.explanation(), g.lang)
    except VoisinError as error:
        return Markup('<p class="alert">{}</p>').format(_said(error.message))


@blueprint.get("/<int:number>/case/<any(explanation,regions):part>")
def case_part(number: int, part: str) -> Reply:
    case = TypedCase(_job(number, "study", "load"), request.args, g.lang)
    if part != "regions":
        return _explanation(case)
    return shown_document(case.regions(), g.lang) if case.k else abort(404)


@blueprint.get("/<int:number>/download/<any(pdf,model,table):what>")
def download(number: int, what: str) -> Reply:
    if what == "pdf":
        job = _job(number, "describe", "study", "partition")
        with naming_controls():
            path = vs.report(job.result, job.file(".pdf"), g.lang)
    elif what == "model":
        job = _job(number, "study")
        vs.save(job.model, path := job.file(".voisin"))
    else:
        path = _job(number, "predict", "similar", "partition").output
    reply = send_file(path, "application/octet-stream", as_attachment=True)
    # For the script, which would otherwise have to parse Content-Disposition.
    reply.headers["File-Name"] = quote(path.name)
    return reply

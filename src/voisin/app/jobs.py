"""All that the page does is a job: one call of a public function, on one file, with some options.

A job never changes once it has ended, and another choice makes another job. So a reload, the Back button
and a second tab all show the same thing, and no failure can cost a result.
"""

from __future__ import annotations

import itertools
import os
import re
import shutil
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import IO, Any, NamedTuple

import voisin as vs
from voisin import parallel, progress
from voisin.app.controls import shown_document
from voisin.document.blocks import Document
from voisin.errors import VoisinError
from voisin.locale import Language, Message, Text, msg, plural, speaking
from voisin.model.model import Model
from voisin.model.neighbors import RowSearch
from voisin.model.predict import PredictedPart, Predicting
from voisin.notices import Notice
from voisin.options import share
from voisin.table.options import Reading
from voisin.table.write.tables import Extended, write_parts

READING = tuple(member.name for member in fields(Reading))

# What this system does not allow in the name of a file. The rest stays, for the command to quote.
_UNFIT = re.compile(r'[<>:"/\\|?*\x00-\x1f]' if os.name == "nt" else r"[/\x00-\x1f]")
_NAME_BYTES = 160
_SECONDS_TO_STOP = 3
_CANCELLED = msg("This run was cancelled. The earlier results are still here.")
FAULT = msg("voisin has met a fault of its own. The details are in the window where it was started.")


@dataclass(eq=False)
class Job:
    number: int
    # A key of _CALLS.
    kind: str
    path: Path
    # The keywords of the function.
    options: dict[str, Any]
    # The table that it studies, or the model that it applies.
    parent: Job | None
    # For the files that it writes.
    folder: Path
    lang: Language
    # From 1, among the jobs of its kind.
    rank: int
    result: Any = None
    failure: Text | None = None
    # The same job, run again with other options.
    successor: Job | None = None
    # What is under way, with the steps done and the steps in all.
    step: tuple[Message, int, int | None] = (msg("Working"), 0, None)
    started: float = field(default_factory=time.monotonic)
    stop: threading.Event = field(default_factory=threading.Event)
    ended: threading.Event = field(default_factory=threading.Event)
    _reports: dict[Language, str] = field(default_factory=dict)

    @property
    def done(self) -> bool:
        return self.ended.is_set() and self.failure is None

    @property
    def replaced(self) -> bool:
        """A result is never replaced, and a table that was read well only by another."""
        if self.successor is None or not self.done:
            return self.successor is not None
        return self.kind == "describe" and (self.successor.done or self.successor.replaced)

    @property
    def cancelled(self) -> bool:
        return self.failure is _CANCELLED

    @property
    def model(self) -> Model:
        model: Model = getattr(self.result, "model", self.result)
        return model

    @property
    def output(self) -> Path:
        """The table that it writes: as text if it read text, and else for a spreadsheet."""
        textual = {".csv", ".tsv", ".txt"} & set(map(str.lower, self.path.suffixes))
        return self.file(".csv" if textual else ".xlsx")

    @cached_property
    def training_search(self) -> RowSearch:
        """Among a study's training rows, in the columns of its model."""
        search: RowSearch = vs.similar(self.result.train_rows, model=self.model).search
        return search

    def file(self, suffix: str) -> Path:
        return self.folder / f"{self.path.name.partition('.')[0]}-{self.kind}{suffix}"

    def report(self, lang: Language) -> str:
        if lang not in self._reports:
            document: Document = self.result.full_document(show_rows=True)
            self._reports[lang] = shown_document(replace(document, title=""), lang, numbered=True)
        return self._reports[lang]

    def run(self, threads: int) -> None:
        try:
            with (
                speaking(self.lang),
                parallel.budget(threads),
                parallel.stopped_by(self.stop),
                progress.listening(self._advance),
            ):
                self.result = _CALLS[self.kind](self)
                # A table is shown at once, and its description when that is asked for.
                if self.parent is not None and hasattr(self.result, "full_document"):
                    self.step = (msg("Writing the report"), 0, None)
                    self.report(self.lang)
        except VoisinError as error:
            self.failure = error.message
        except MemoryError:
            self.failure = msg("There is not enough memory. Use fewer rows or columns.")
        except BaseException:
            self.failure = _CANCELLED if self.stop.is_set() else FAULT
            if not self.cancelled:
                traceback.print_exc()
        finally:
            if self.failure is not None:
                self.result = None
            self.ended.set()

    def _advance(self, task: Message, steps: int, total: int | None) -> None:
        self.step = (task, self.step[1] + steps if steps and task == self.step[0] else steps, total)


class AppWorkspace:
    """The jobs since the app started, and the folder of their files."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._numbers, self._threads = folder, itertools.count(1), parallel.threads()
        self.jobs: dict[int, Job] = {}

    def keep(self, name: str, content: IO[bytes]) -> Path:
        """Under its own name, which messages and commands quote, in a folder of its own."""
        fit = _UNFIT.sub("_", name).encode(errors="replace")[-_NAME_BYTES:].decode(errors="ignore")
        path = Path(tempfile.mkdtemp(dir=self.folder)) / (fit.strip(". ") or "table")
        with path.open("wb") as file:
            shutil.copyfileobj(content, file)
        return path

    def start(
        self, kind: str, path: Path, options: dict[str, Any], parent: Job | None, lang: Language
    ) -> Job:
        number = next(self._numbers)
        rank = 1 + sum(other.kind == kind for other in list(self.jobs.values()))
        job = Job(number, kind, path, options, parent, self.folder / str(number), lang, rank)
        job.folder.mkdir()
        self.jobs[number] = job
        threading.Thread(target=job.run, args=[self._threads], daemon=True).start()
        return job

    def listed(self, parent: Job | None = None) -> list[Job]:
        own = [job for job in list(self.jobs.values()) if job.parent is parent]
        return [job for job in own if not job.replaced or self.listed(job)]

    def without_folder(self, text: str) -> str:
        return re.sub(re.escape(f"{self.folder}{os.sep}") + r"\w+[/\\]", "", text)

    def close(self) -> None:
        jobs, deadline = list(self.jobs.values()), time.monotonic() + _SECONDS_TO_STOP
        for job in jobs:
            job.stop.set()
        for job in jobs:
            job.ended.wait(max(0, deadline - time.monotonic()))


class WrittenPredictions(NamedTuple):
    first: PredictedPart
    rows: int
    notices: list[Notice]


def reading_of(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name in READING}


def _predict(job: Job) -> WrittenPredictions:
    assert job.parent is not None
    given, reading = job.options.get, Reading(**reading_of(job.options))
    run = Predicting(
        job.parent.model, job.path, reading, share(given("coverage")), None, given("reasons", 0), job.lang
    )
    parts = iter(run)
    first = next(parts)

    def extended(part: PredictedPart) -> Extended:
        if job.stop.is_set():
            raise CancelledError
        progress.advance(plural("{n} row", "{n} rows", run.rows))
        return part.extended()

    notices = write_parts(map(extended, itertools.chain([first], parts)), job.output)
    return WrittenPredictions(first, run.rows, run.notices() + notices)


_CALLS: dict[str, Callable[[Job], Any]] = {
    "describe": lambda job: vs.describe(job.path, **job.options),
    "study": lambda job: vs.study(job.path, **job.options),
    "similar": lambda job: vs.similar(job.path, output=job.output, **job.options),
    "partition": lambda job: vs.partition(job.path, output=job.output, **job.options),
    "load": lambda job: vs.load(job.path),
    "predict": _predict,
}

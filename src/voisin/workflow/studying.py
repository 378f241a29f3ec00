"""The main job: set test rows aside, tune on the rest, refit, and test once."""

from __future__ import annotations

import os
from typing import Any

from voisin import cluster, parallel
from voisin.errors import check_choice
from voisin.locale import LANGUAGES, Language
from voisin.model.state import check_savable
from voisin.table.options import Reading
from voisin.table.output import check_output
from voisin.table.read import read_table
from voisin.table.sources import is_folder
from voisin.workflow import keeping, publishing
from voisin.workflow.conducting import conduct, tested
from voisin.workflow.options import Options, check_name, sort_keywords
from voisin.workflow.problem import pose
from voisin.workflow.result import Study
from voisin.workflow.values import assignments, listed

Path = str | os.PathLike[str]


def study(
    data: Any,
    target: str,
    *,
    report: Path | None = None,
    title: str | None = None,
    author: str | None = None,
    show_rows: bool = False,
    save: Path | None = None,
    lang: Language = "en",
    jobs: int | None = None,
    client: Any = None,
    scheduler: str | None = None,
    **options: Any,
) -> Study:
    """Tune a model that predicts ``target``, and test it once on rows that took no part.

    ``data`` is a path, or a pandas, polars or Arrow frame. The keywords are the options of
    ``voisin study`` in snake case: ``model``, ``classic``, ``columns``, ``drop``, ``categorical``,
    ``ordinal``, ``drop_missing``, ``task``, ``positive``, ``score``, ``choose``, ``test_size``,
    ``cv``, ``validation_size``, ``repeats``, ``group``, ``time``, ``seed``, ``k``, ``weights``, ``metric``,
    ``scale``, ``param``, ``threshold``, ``costs``, and those of ``read_table``.

    With a Dask ``client``, or a ``scheduler``'s address, the work is spread over that cluster.
    """
    check_name("target", target)
    chosen, reading = sort_keywords(options, Options, Reading)
    check_choice("lang", lang, LANGUAGES)
    if save is not None:
        for name, values in [("weights", chosen.weights), *assignments(chosen.param, "--param").items()]:
            check_savable(name, listed(values))
    if report is not None:
        check_output(publishing.check_report_path(report), data)
    # A sharded model is a folder, which its writer checks.
    if save is not None and not (is_folder(data) and is_folder(save)):
        check_output(save, data, report)
    with parallel.budget(jobs), cluster.using(scheduler if client is None else client):
        with parallel.serial_blas:
            if is_folder(data):
                from voisin.workflow.folder_study import study_folder

                result = study_folder(data, target, chosen, reading)
            else:
                table = read_table(data, reading)
                result = tested(conduct(table, pose(table, target, chosen), chosen))
        if save is not None:
            result.remarks.extend(keeping.save(result.model, save))
        if report is not None:
            publishing.report(result, report, lang, title=title, author=author, show_rows=show_rows)
    return result.in_language(lang)

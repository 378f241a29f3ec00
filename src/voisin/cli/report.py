"""The options that ask for a report."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, Any

from cyclopts import Group, Parameter

from voisin.cli.common import Common
from voisin.locale import msg


@dataclass(frozen=True, kw_only=True)
class Report:
    """
    Parameters
    ----------
    report
        Write a report: FILE.html, FILE.pdf or FILE.md.
    title
        The report's title.
    author
        The report's author.
    """

    report: str | None = None
    title: str | None = None
    author: str | None = None

    def check(self, *inputs: str) -> None:
        if self.report is not None:
            from voisin.table.output import check_output
            from voisin.workflow.publishing import check_report_path

            check_output(check_report_path(self.report), *inputs)

    def write(self, result: Any, common: Common) -> None:
        if self.report is not None:
            from voisin.workflow import publishing

            publishing.report(result, self.report, common.lang, title=self.title, author=self.author)

    def confirm(self, common: Common) -> None:
        if self.report is not None:
            common.say(msg("Report written to {path}.", path=self.report))


_GROUP = Group("Report", sort_key=5)
ReportOptions = Annotated[Report, Parameter(name="*", group=_GROUP)]
ShowRows = Annotated[bool, Parameter(group=_GROUP, help="Let the report show rows of the table.")]
NO_REPORT = Report()

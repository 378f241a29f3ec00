"""Gives the parser the options of a study or a partition, and those for reading a table and for a report."""

from __future__ import annotations

from dataclasses import dataclass, make_dataclass
from typing import Annotated, Any

from cyclopts import Group, Parameter

from voisin.cli.common import Common
from voisin.cli.usage_errors import refuse_fractions
from voisin.locale import msg
from voisin.options import declared
from voisin.table.options import Reading

PARAMETERS = Group("Parameters", sort_key=0, validator=refuse_fractions)
_SECTIONS = {"Parameters": PARAMETERS} | {
    name: Group(name, sort_key=1 + position, validator=refuse_fractions)
    for position, name in enumerate(["Columns", "Model", "Validation"])
}
_READING_GROUP = Group("Reading the table", sort_key=100, validator=refuse_fractions)

# "-" is standard input.
Data = Annotated[str, Parameter(allow_leading_hyphen=True)]
ReadingOptions = Annotated[
    Reading | None, Parameter(name="*", group=_READING_GROUP, negative=(), show_default=False)
]


def parsed_options(kind: Any) -> Any:
    """The annotation that makes the parser take each option of a dataclass. One that is not given is None."""
    members = [
        (
            name,
            Annotated[
                bool if entry.typed is bool else entry.typed | None,
                Parameter(help=entry.help, group=_SECTIONS[entry.section], allow_leading_hyphen=entry.signed),
            ],
            False if entry.typed is bool else None,
        )
        for name, entry in declared(kind).items()
    ]
    # Without a module of ours, the parser would take it for a class of Python's own, and not look inside.
    parsed = make_dataclass(kind.__name__, members, kw_only=True, namespace={"__module__": __name__})
    return Annotated[parsed | None, Parameter(name="*")]


def keywords(options: Any) -> dict[str, Any]:
    """What the parser found for a group of options, as keywords of the Python function."""
    return {} if options is None else vars(options)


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
            from voisin.document.writing import check_report_path
            from voisin.table.write.files import check_output

            check_output(check_report_path(self.report), *inputs)

    def write(self, result: Any, common: Common) -> None:
        if self.report is not None:
            from voisin.document import writing

            writing.report(result, self.report, common.lang, title=self.title, author=self.author)

    def confirm(self, common: Common) -> None:
        if self.report is not None:
            common.say(msg("Report written to {path}.", path=self.report))


_REPORT_GROUP = Group("Report", sort_key=5)
ReportOptions = Annotated[Report, Parameter(name="*", group=_REPORT_GROUP)]
ShowRows = Annotated[bool, Parameter(group=_REPORT_GROUP, help="Let the report show rows of the table.")]
NO_REPORT = Report()

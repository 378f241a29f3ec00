"""Gives the parser the options of a study or a partition, and those for reading a table and for a report."""

from __future__ import annotations

from dataclasses import make_dataclass
from typing import Annotated, Any

from cyclopts import Group, Parameter

from voisin.cli.common import Common
from voisin.cli.usage_errors import refuse_fractions
from voisin.document.writing import Reporting
from voisin.locale import msg
from voisin.options import declared
from voisin.table.options import Reading

PARAMETERS = Group("Parameters", sort_key=0, validator=refuse_fractions)
_SECTIONS = {"Parameters": PARAMETERS} | {
    name: Group(name, sort_key=1 + position, validator=refuse_fractions)
    for position, name in enumerate(["Columns", "Model", "Validation", "Report"])
}
_READING_GROUP = Group("Reading the table", sort_key=100, validator=refuse_fractions)

# "-" is standard input.
Data = Annotated[str, Parameter(allow_leading_hyphen=True)]
ReadingOptions = Annotated[
    Reading | None, Parameter(name="*", group=_READING_GROUP, negative=(), show_default=False)
]


def parsed_options(kind: Any) -> Any:
    """The annotation that makes the parser take each option of a dataclass. One that is not given is None."""
    return Annotated[_parsed(kind) | None, Parameter(name="*")]


def _parsed(kind: Any, *bases: type) -> Any:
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
    return make_dataclass(
        kind.__name__, members, bases=bases, kw_only=True, namespace={"__module__": __name__}
    )


def keywords(options: Any) -> dict[str, Any]:
    """What the parser found for a group of options, as keywords of the Python function."""
    return {} if options is None else vars(options)


class _ReportActions:
    """What a command does with the options of ``Reporting`` that the parser found."""

    report: str | None

    def check(self, *inputs: str) -> None:
        Reporting(**vars(self)).check(*inputs)

    def write(self, result: Any, common: Common, show_rows: bool = False) -> None:
        Reporting(**vars(self)).write(result, common.lang, show_rows)

    def confirm(self, common: Common) -> None:
        if self.report is not None:
            common.say(msg("Report written to {path}.", path=self.report))


_Report = _parsed(Reporting, _ReportActions)
ReportOptions: Any = Annotated[_Report, Parameter(name="*")]
ShowRows = Annotated[
    bool, Parameter(group=_SECTIONS["Report"], help="Let the report show rows of the table.")
]
NO_REPORT = _Report()

"""Gives the parser the options that the library declares, and those that several commands share."""

from __future__ import annotations

from dataclasses import make_dataclass
from typing import Annotated, Any

from cyclopts import Group, Parameter

from voisin.cli.common import Common
from voisin.cli.wording import refuse_fractions
from voisin.document.writing import Reporting
from voisin.options import declared
from voisin.table.options import Reading

# In the order of the help.
_GROUPS = {
    name: Group(name, sort_key=position, validator=refuse_fractions)
    for position, name in enumerate(
        ["Parameters", "Columns", "Model", "Validation", "Report", "Output", "Reading the table"]
    )
}
PARAMETERS = _GROUPS["Parameters"]


def parsed_options(kind: Any) -> Any:
    """The annotation that makes the parser take each option of a dataclass. One that is not given is None."""
    members = [
        (
            name,
            Annotated[
                bool if entry.typed is bool else entry.typed | None,
                Parameter(help=entry.help, group=_GROUPS[entry.section], allow_leading_hyphen=entry.signed),
            ],
            False if entry.typed is bool else None,
        )
        for name, entry in declared(kind).items()
    ]
    # Without a module of ours, the parser would take it for a class of Python's own, and not look inside.
    parsed = make_dataclass(kind.__name__, members, kw_only=True, namespace={"__module__": __name__})
    return Annotated[parsed | None, Parameter(name="*")]


def keywords(*groups: Any, **others: Any) -> dict[str, Any]:
    """What the parser found for some groups of options, as keywords of the Python function."""
    return {name: value for group in filter(None, groups) for name, value in vars(group).items()} | others


# "-" is standard input.
Data = Annotated[str, Parameter(allow_leading_hyphen=True)]
Output = Annotated[str | None, Parameter(name=["--output", "-o"])]
ShowRows = Annotated[bool, Parameter(group=_GROUPS["Report"], help="Let the report show rows of the table.")]
ReportOptions: Any = parsed_options(Reporting)
ReadingOptions = Annotated[Reading | None, Parameter(name="*", group=_GROUPS["Reading the table"])]
CommonOptions = Annotated[Common, Parameter(name="*", group=_GROUPS["Output"])]
DEFAULTS = Common()

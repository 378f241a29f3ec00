"""Writes the tables of options in docs/reference.md, from their declarations.

python -m tests.reference
"""

import re
from pathlib import Path

from voisin.options import declared
from voisin.partition.options import PartitionOptions
from voisin.study.options import Options

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"


def current_page():
    page = PAGE.read_text("utf-8")
    for command, kind in {"study": Options, "partition": PartitionOptions}.items():
        rows = [
            f"| `--{name.replace('_', '-')}` | {entry.help} |\n" for name, entry in declared(kind).items()
        ]
        head = f"| Option of `{command}` | Meaning |\n| --- | --- |\n"
        page = re.sub(rf"{re.escape(head)}(\|.*\n)*", head + "".join(rows), page)
    return page


if __name__ == "__main__":
    PAGE.write_text(current_page(), "utf-8")

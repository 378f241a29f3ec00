"""Writes the tables of options in docs/reference.md, from their declarations.

python -m tests.reference
"""

import re
from pathlib import Path

from voisin.describe.options import DescribeOptions
from voisin.options import ColumnOptions, declared
from voisin.partition.options import PartitionOptions
from voisin.similar.options import SimilarOptions
from voisin.study.options import Options

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"


def current_page():
    page = PAGE.read_text("utf-8")
    shared = declared(ColumnOptions)
    commands = {
        "study": Options,
        "partition": PartitionOptions,
        "describe": DescribeOptions,
        "similar": SimilarOptions,
    }
    tables = {"all four": shared} | {
        f"`{command}`": {name: entry for name, entry in declared(kind).items() if shared.get(name) != entry}
        for command, kind in commands.items()
    }
    for title, options in tables.items():
        rows = [f"| `--{name.replace('_', '-')}` | {entry.help} |\n" for name, entry in options.items()]
        head = f"| Option of {title} | Meaning |\n| --- | --- |\n"
        page = re.sub(rf"{re.escape(head)}(\|.*\n)*", head + "".join(rows), page)
    return page


if __name__ == "__main__":
    PAGE.write_text(current_page(), "utf-8")

"""One small table, and the means to save it in other forms and to compare what is read."""

import math
import zipfile
from xml.sax.saxutils import escape

import xlsxwriter

import voisin as vs
from voisin.table.column import level_key, name_key

HEADER = ["nom", "âge", "prix", "date", "membre", "sexe", "y"]
ROWS = [
    ["Zoé, A", "22", "1234.5", "2024-01-15", "yes", "homme", "0"],
    ["Léa", "38", "71.25", "2024-02-01", "no", "femme", "1"],
    ['Bob "B"', "26", "12007.925", "2024-03-25", "yes", "femme", "1"],
    ["Al", "35", "53.1", "2023-12-04", "no", "homme", "0"],
    ["Ed", "", "8.05", "2024-05-06", "no", "homme", "0"],
    ["Jo", "54", "-51.8", "2024-07-30", "yes", "femme", "1"],
]
EXPECTED = {
    "nom": ["zoé, a", "léa", 'bob "b"', "al", "ed", "jo"],
    "âge": [22, 38, 26, 35, None, 54],
    "prix": [1234.5, 71.25, 12007.925, 53.1, 8.05, -51.8],
    "date": [19737, 19754, 19807, 19695, 19849, 19934],
    "membre": ["true", "false", "true", "false", "false", "true"],
    "sexe": ["homme", "femme", "femme", "homme", "homme", "femme"],
    "y": [0, 1, 1, 0, 0, 1],
}


def changed(name, change, rows=ROWS):
    column = HEADER.index(name)
    return [[change(cell) if n == column else cell for n, cell in enumerate(row)] for row in rows]


def text(rows, delimiter=",", end="\n", quote_all=False):
    def quoted(cell):
        needed = quote_all or any(mark in cell for mark in (delimiter, '"', "\n"))
        return '"' + cell.replace('"', '""') + '"' if needed else cell

    return "".join(delimiter.join(map(quoted, row)) + end for row in rows)


def saved(folder, content, name="table.csv"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def xlsx(folder, **sheets):
    path = folder / "table.xlsx"
    options = {"strings_to_numbers": True, "default_date_format": "dd/mm/yyyy", "in_memory": True}
    with xlsxwriter.Workbook(path, options) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return path


def ods(folder, body):
    path = folder / "table.ods"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        table = f'<office:spreadsheet><table:table table:name="S">{body}</table:table></office:spreadsheet>'
        archive.writestr("content.xml", f"<office:document-content>{table}</office:document-content>")
    return path


def ods_rows(rows):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    cells = ("".join(cell.format(escape(value)) for value in row) for row in rows)
    return "".join(f"<table:table-row>{row}</table:table-row>" for row in cells)


def cells_of(column):
    if column.type.kind == "category":
        return [None if math.isnan(code) else level_key(column.levels[int(code)]) for code in column.values]
    return [None if math.isnan(value) else value for value in column.values.tolist()]


def read(source, **options):
    """Every column's values, and the codes of the notices."""
    table = vs.read_table(source, **options)
    values = {name_key(column.name): cells_of(column) for column in table.columns(table.names)}
    return values, [notice.code for notice in table.notices]

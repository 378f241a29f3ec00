"""Makes a Table of the variables of a statistics file."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import sys
from collections import Counter
from typing import Any

import numpy as np
import polars as pl

from voisin import parallel
from voisin.errors import VoisinError, abridge, install_command
from voisin.locale import msg
from voisin.notices import Notice
from voisin.table.cells import Cells, PolarsCells
from voisin.table.codebook import Codebook, DeclaredCells, code_of
from voisin.table.column import Label
from voisin.table.options import Reading
from voisin.table.read.delimited import find_encoding
from voisin.table.read.isolation import isolated
from voisin.table.read.sources import InputFile, damaged
from voisin.table.read.statistics import Variable, wrong_encoding
from voisin.table.table import Table, from_cells

_PROGRAMS = {"sav": "SPSS", "por": "SPSS", "dta": "Stata", "sas7bdat": "SAS", "xport": "SAS", "r": "R"}
# SPSS marks many a column nominal by itself. With more values than this, it is believed only with labels.
_MOST_NOMINAL_VALUES = 24
# pyreadstat makes an object of each cell, so processes share the columns. Each holds a copy of the file.
_BYTES_A_SHARE, _MOST_SHARES = 5_000_000, 4


def statistics_table(source: InputFile, reading: Reading) -> Table:
    variables = _variables(source, reading)
    if not variables:
        raise VoisinError(msg('"{file}" is empty. Check that the export finished.', file=source.name))
    blanked: dict[str, list[Label]] = {}
    try:
        if len({len(variable.values) for variable in variables}) > 1:
            raise ValueError("its columns differ in length")
        columns = [_cells(variable, reading, blanked) for variable in variables]
    except (ValueError, TypeError, pl.exceptions.PolarsError) as error:
        raise damaged(source.name, error) from error
    table = from_cells([variable.name or "?" for variable in variables], columns, reading)
    table.source, table.path = source.name, source.path
    table.weighted_by = next((variable.name for variable in variables if variable.weighs), None)
    if blanked:
        codes = [f"{name} ({', '.join(map(str, abridge(found, 4)))})" for name, found in blanked.items()]
        message = msg(
            "The codes that the file declares as missing were read as missing cells: {codes}. "
            "To keep one as a value, name it under --not-missing.",
            codes=abridge(codes, 6),
        )
        table.notices.append(Notice("declared-missing", message))
    return table


def _variables(source: InputFile, reading: Reading) -> list[Variable]:
    if source.format == "arff":
        from voisin.table.read.statistics import arff

        try:
            text = source.read().decode(reading.encoding or find_encoding(source))
        except UnicodeError as error:
            raise wrong_encoding(source.name) from error
        return arff.read_variables(text, source.name)
    library = "rdata" if source.format == "r" else "pyreadstat"
    if importlib.util.find_spec(library) is None:
        raise VoisinError(
            msg(
                '"{file}" comes from {program}, and reading it needs the library {library}, from the extra '
                '"statistics". To install it, run: {command}',
                file=source.name,
                program=_PROGRAMS[source.format],
                library=library,
                command=install_command(library),
            )
        )
    data = source.read()
    if source.format == "r":
        return isolated("voisin.table.read.statistics.r:read_variables", data, source.name, reading)
    shares = min(parallel.threads(), _MOST_SHARES, 1 + len(data) // _BYTES_A_SHARE)
    reader = "voisin.table.read.statistics.readstat:read_variables"
    read = functools.partial(isolated, reader, data, source.name, source.format, reading, source.path, shares)
    return [variable for share in parallel.run(read, range(shares)) for variable in share]


def _cells(variable: Variable, reading: Reading, blanked: dict[str, list[Label]]) -> Cells:
    """``blanked`` gains the missing-value codes that the column holds."""
    values = _series(variable)
    if variable.levels is not None:
        levels = pl.Series(variable.levels, dtype=pl.String)
        declared = levels.drop_nulls().unique(maintain_order=True)
        cells = levels.gather(values.cast(pl.UInt32)).cast(pl.Enum(declared))
        return DeclaredCells(cells, ordered=variable.measure == "ordinal")
    nominal = variable.measure == "nominal" and values.dtype.is_integer()
    if not (variable.value_labels or variable.missing or nominal):
        return PolarsCells(values)
    codebook = Codebook(_labels(variable.value_labels), _ranges(variable.missing))
    found = values.drop_nulls().unique().sort().to_list()
    if absent := [code for code in found if codebook.is_missing(code, reading)]:
        blanked[variable.name] = list(map(code_of, absent))
        values, found = _whole(values.replace(absent, None)), sorted(set(found) - set(absent))
    # Labels on a few values, such as the two ends of a scale from 0 to 10, leave it a number.
    labelled = bool(codebook.labels) and (values.dtype == pl.String or codebook.by_code.keys() >= set(found))
    if not (labelled or (nominal and len(found) <= _MOST_NOMINAL_VALUES)):
        return DeclaredCells(values, codebook, values)
    known = (code for code, _ in codebook.labels if not codebook.is_missing(code, reading))
    codes = sorted({*found, *known}, key=lambda code: (isinstance(code, str), code))
    labels = pl.Enum(list(dict.fromkeys(map(codebook.label, codes))))
    cells = values.replace_strict(found, list(map(codebook.label, found)), default=None, return_dtype=labels)
    return DeclaredCells(cells, codebook, values, ordered=variable.measure == "ordinal")


def _series(variable: Variable) -> pl.Series:
    if not isinstance(variable.values, np.ndarray):
        series = pl.Series(variable.values)
        return series.replace("", None) if series.dtype == pl.String else series
    series = pl.Series(variable.values, nan_to_null=True)
    if series.dtype == pl.Float32:
        # As Stata shows and exports it: 0.1, and not 0.100000001490116.
        series = series.cast(pl.String).cast(pl.Float64)
    if variable.zone and series.dtype == pl.Datetime:
        series = series.dt.replace_time_zone("UTC")
        # R knows more names of zones. The instants are right in any.
        with contextlib.suppress(pl.exceptions.PolarsError):
            series = series.dt.convert_time_zone(variable.zone)
    return _whole(series)


def _whole(series: pl.Series) -> pl.Series:
    """These programs store 1 as 1.0, and show it as 1."""
    whole = series.dtype.is_float() and ((series % 1 == 0) & (series.abs() < 2**53)).all()
    return series.cast(pl.Int64) if whole else series


def _labels(labels: dict[Any, str]) -> tuple[tuple[Label, str], ...]:
    """Codes that share a label stay apart."""
    named = {code_of(code): label.strip() for code, label in labels.items() if label and label.strip()}
    uses = Counter(named.values())
    return tuple(
        (code, label if uses[label] == 1 else f"{label} ({code})")
        for code, label in named.items()
        if isinstance(code, str) or np.isfinite(float(code))
    )


def _ranges(missing: list[tuple[Any, Any]]) -> tuple[tuple[Label, Label], ...]:
    """A model file keeps them, and JSON has no infinity."""
    most = sys.float_info.max

    def end(value: Any) -> Label:
        return value if isinstance(value, str) else code_of(min(max(float(value), -most), most))

    return tuple((end(low), end(high)) for low, high in missing if low == low and high == high)

"""A cloud of rows on a plane: the axes along which it spreads most, and the dots that a report may draw."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from voisin.document.blocks import sentences
from voisin.document.charts import Axis, snapped
from voisin.locale import Text, msg
from voisin.metrics.outcome import Floats
from voisin.parallel import serial_blas

# The time to find every axis grows with the cube of their number, and is half a second for so many.
_MOST_FOR_A_DRAWING = 1_000


@dataclass(frozen=True, eq=False)
class PrincipalAxes:
    # The sum of the rows' squared coordinates along each axis, largest first.
    inertias: Floats
    # (columns, axes), each of length 1.
    vectors: Floats
    # The inertia of the whole cloud.
    total: float

    @classmethod
    def of(cls, centred: Floats, products: Floats | None = None, drawn: int | None = None) -> PrincipalAxes:
        """``products`` is ``centred.T @ centred``, if the caller has it. Equal rows have one null axis.

        If only so many axes are to be ``drawn``, those of a very wide table are found approximately.
        """
        rows, columns = centred.shape
        count = max(1, min(rows - 1, columns))
        with serial_blas:
            if drawn and count > _MOST_FOR_A_DRAWING:
                from sklearn.utils.extmath import randomized_svd

                _, singular, found = randomized_svd(centred, drawn, random_state=0)
                inertias, vectors = singular[::-1] ** 2, found.T
            elif rows < columns:
                # The products between rows have the same eigenvalues, and are fewer.
                inertias, mixes = np.linalg.eigh(centred @ centred.T)
                vectors = np.linalg.qr(centred.T @ mixes[:, ::-1][:, :count])[0]
            else:
                inertias, vectors = np.linalg.eigh(centred.T @ centred if products is None else products)
                vectors = vectors[:, ::-1][:, :count]
        # As in FactoMineR, an axis points to where its weights add up to more than 0. Ties go to the first.
        sums = np.linspace(1 + 1e-9, 1, columns) @ vectors
        total = float(np.einsum("ij,ij", centred, centred) if products is None else np.trace(products))
        return cls(np.maximum(inertias[::-1][:count], 0.0), vectors * np.where(sums < 0, -1, 1), total)

    @property
    def shares(self) -> Floats:
        with np.errstate(invalid="ignore"):
            return self.inertias / self.total

    def project(self, centred: Floats, count: int) -> Floats:
        """The rows' coordinates on the first axes."""
        with serial_blas:
            return (self.vectors[:, :count].T @ centred.T).T

    def chart_axis(self, position: int) -> Axis:
        share = float(self.shares[position])
        return Axis(msg("Component {number} ({share:.1%} of the inertia)", number=position + 1, share=share))


def dots(lines: Floats, rows: int, show_rows: bool, steps: int = 100) -> tuple[Floats, Text]:
    """Some of so many ``rows``, with a line for each axis, and their caption. Rounding hides their cells."""
    count = lines.shape[1]
    if blurred := not show_rows and count > 0:
        lines = np.array([snapped(line, line.min(), line.max(), steps) for line in lines])
    return lines, sentences(
        count < rows and msg("{count} of the {rows} rows are drawn.", count=count, rows=rows),
        blurred and msg("Positions are rounded, to hide the rows' exact values."),
    )

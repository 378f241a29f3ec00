"""The principal components of a cloud of rows: the axes along which it spreads most."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from voisin.document.charts import Axis
from voisin.locale import msg
from voisin.metrics.outcome import Floats
from voisin.parallel import serial_blas


@dataclass(frozen=True, eq=False)
class PrincipalAxes:
    # The sum of the rows' squared coordinates along each axis, largest first.
    inertias: Floats
    # (columns, axes), each of length 1.
    vectors: Floats

    @classmethod
    def of(cls, centred: Floats, products: Floats | None = None) -> PrincipalAxes:
        """``products`` is ``centred.T @ centred``, if the caller has it. Equal rows have one null axis."""
        rows, columns = centred.shape
        count = max(1, min(rows - 1, columns))
        with serial_blas:
            if rows < columns:
                # The products between rows have the same eigenvalues, and are fewer.
                inertias, mixes = np.linalg.eigh(centred @ centred.T)
                vectors = np.linalg.qr(centred.T @ mixes[:, ::-1][:, :count])[0]
            else:
                inertias, vectors = np.linalg.eigh(centred.T @ centred if products is None else products)
                vectors = vectors[:, ::-1][:, :count]
        # As in FactoMineR, an axis points to where its weights add up to more than 0. Ties go to the first.
        sums = np.linspace(1 + 1e-9, 1, columns) @ vectors
        return cls(np.maximum(inertias[::-1][:count], 0.0), vectors * np.where(sums < 0, -1, 1))

    @property
    def shares(self) -> Floats:
        with np.errstate(invalid="ignore"):
            return self.inertias / self.inertias.sum()

    def project(self, centred: Floats, count: int) -> Floats:
        """The rows' coordinates on the first axes."""
        with serial_blas:
            return (self.vectors[:, :count].T @ centred.T).T

    def chart_axis(self, position: int) -> Axis:
        share = float(self.shares[position])
        return Axis(msg("Component {number} ({share:.1%} of the inertia)", number=position + 1, share=share))

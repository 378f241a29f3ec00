"""What a family of models implements, so that studies, reports and model files can use it."""

from __future__ import annotations

import functools
import hashlib
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from voisin import parallel
from voisin.document.blocks import Document
from voisin.errors import VoisinError
from voisin.jit.byte_order import native
from voisin.learners.target_scale import TargetScale
from voisin.learners.units import Units
from voisin.locale import Message, Text, msg
from voisin.metrics.outcome import of_rows
from voisin.notices import Notice
from voisin.recipe.legend import Coding, Legend
from voisin.table.column import Label
from voisin.table.labels import class_number

Params = Mapping[str, Any]
Rows = NDArray[np.intp]
# JSON values, and arrays of numbers or booleans.
State = dict[str, Any]
Result = TypeVar("Result")

# Each fit reads every row, so their cost grows with the square of the rows.
MOST_FITS_LEFT_OUT = 10_000


@dataclass(frozen=True)
class Sample:
    """Prepared rows. With classes, ``y`` counts them from 0, and some may have no row here."""

    X: NDArray[np.float64]
    y: NDArray[Any]
    # 0 for a numeric target.
    n_classes: int = 0
    # The groups or the order in time that a learner's own splits must respect. None: rows are independent.
    units: Units | None = None
    # How much each row counts: finite and above 0. None: all count alike.
    weights: NDArray[np.float64] | None = None

    @classmethod
    def of(cls, X: NDArray[np.float64], units: Units, n_classes: int, scale: TargetScale | None) -> Sample:
        """As a study gives its rows to a learner."""
        return cls(X, units.y if scale is None else scale.forward(units.y), n_classes, units, units.weights)

    def take(self, rows: Rows) -> Sample:
        units = None if self.units is None else self.units.take(rows)
        return replace(self, X=self.X[rows], y=self.y[rows], units=units, weights=of_rows(self.weights, rows))


@dataclass(frozen=True)
class Split:
    """Row numbers. With ``leave_out``, each validation row is predicted from ``train`` less itself."""

    train: Rows
    validation: Rows
    leave_out: bool = False

    @property
    def n_train(self) -> int:
        return len(self.train) - self.leave_out

    def fits(self) -> Iterator[Split]:
        """The plain splits that this one stands for."""
        if not self.leave_out:
            yield self
            return
        check_fits(len(self.validation))
        for position, row in enumerate(self.validation):
            yield Split(self.train[self.train != row], self.validation[position : position + 1])


def check_fits(count: int) -> None:
    if count > MOST_FITS_LEFT_OUT:
        raise VoisinError(
            msg(
                "Leave-one-out would need {count} separate fits here, and the limit is {limit}. Use --cv 10.",
                count=count,
                limit=MOST_FITS_LEFT_OUT,
            )
        )


@dataclass(frozen=True)
class Predictions:
    """What several candidates predict for the same rows."""

    # (candidates, rows): class numbers, or numbers.
    values: NDArray[Any]
    # (candidates, rows, classes), when asked for.
    proba: NDArray[np.float64] | None = None
    # (candidates, rows), for numbers: the learner's own positive guess at the size of each error, if it has
    # one. Only its ratios between rows matter.
    spread: NDArray[np.float64] | None = None

    @classmethod
    def likeliest(cls, found: NDArray[np.float64], classes: Rows, n_classes: int, proba: bool) -> Predictions:
        """One candidate's, from its probabilities of the ``classes`` that it was trained on."""
        table = np.zeros((1, len(found), n_classes)) if proba else None
        if table is not None:
            table[0][:, classes] = found
        return cls(classes[found.argmax(axis=1)][np.newaxis], table)

    @classmethod
    def join(cls, parts: Sequence[Predictions], axis: int) -> Predictions:
        """Put together more candidates (axis 0) or more rows (axis 1)."""
        if len(parts) == 1:
            return parts[0]
        proba = [part.proba for part in parts if part.proba is not None]
        spread = [part.spread for part in parts if part.spread is not None]
        return cls(
            np.concatenate([part.values for part in parts], axis),
            np.concatenate(proba, axis) if proba else None,
            np.concatenate(spread, axis) if spread else None,
        )


class Parts(NamedTuple):
    """For each row, where its prediction starts, and (rows, columns) of what each column adds."""

    base: NDArray[np.float64]
    values: NDArray[np.float64]


@dataclass(frozen=True)
class Search:
    """The values to try for each parameter."""

    values: dict[str, list[Any]]
    notices: tuple[Notice, ...] = ()


@dataclass(frozen=True)
class Findings:
    """What a study's summary says about a fit, and the same figures as JSON values."""

    sentences: Sequence[Text] = ()
    figures: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Evidence:
    """What ``describe`` may draw on. No raw row may be shown unless ``show_rows`` is set."""

    legend: Legend
    # The rows that the learner was fitted on, in that order.
    train: Sample | None = None
    seed: int = 0
    show_rows: bool = False


@dataclass(frozen=True)
class Case:
    """One prepared row to explain."""

    legend: Legend
    x: NDArray[np.float64]
    # The name or number in the file, and the original cells by column, of the learner's training row i.
    # A Model gives it when the learner keeps its rows.
    training_row: Callable[[int], tuple[Text, Mapping[str, Text]]] | None = None
    # The row's own cells as they were written, if a Model prepared it.
    written: Mapping[str, Text] | None = None
    # If the learner met the target on another scale, which the legend names: that scale, and the target.
    scale: TargetScale | None = None
    unscaled_target: str | None = None

    @property
    def target(self) -> str:
        return self.unscaled_target or self.legend.target

    def cells(self) -> Mapping[str, Text]:
        """The row's value in each column of the table."""
        features = zip(self.legend.features, np.ravel(self.x), strict=True)
        return self.written or {feature.source: feature.show(value) for feature, value in features}


class MatrixEstimator(BaseEstimator):
    def __dask_tokenize__(self) -> str:
        """Dask names a dataclass by its fields alone, and would take two fits for one."""
        # It comes with Dask, and takes a parameter that is a lambda.
        import cloudpickle

        return hashlib.sha256(cloudpickle.dumps(self)).hexdigest()


class Learner(MatrixEstimator):
    """A scikit-learn estimator on matrices, with what voisin needs beyond ``fit`` and ``predict``."""

    title: ClassVar[Message]
    # What reports call the parameters. The first is the horizontal axis of the tuning chart.
    labels: ClassVar[Mapping[str, Message]] = {}
    # The parameters whose values one computation can answer together.
    swept: ClassVar[frozenset[str]] = frozenset()
    # Whether the fitted model holds the training rows themselves. Its state then has them as "X".
    keeps_rows: ClassVar[bool] = False
    # Whether those rows are on a cluster.
    sharded: ClassVar[bool] = False
    # Whether a fit tunes itself on splits of its own, and so can give ``held_out``.
    validates_itself: ClassVar[bool] = False
    # Whether a study should calibrate its probabilities, on validation predictions.
    calibrate: ClassVar[bool] = False
    # Whether its predictions follow a trend beyond the training rows.
    extrapolates: ClassVar[bool] = False
    # Whether ``predict_proba`` gives shares of a vote, which reports then do not call probabilities.
    gives_votes: ClassVar[bool] = False

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(native(state))

    def fit_sample(self, sample: Sample) -> Self:
        """The fit that a study makes. Override it to use ``sample.units``, and heed ``sample.weights``."""
        weighted = {} if sample.weights is None else {"sample_weight": sample.weights}
        fitted: Self = self.fit(sample.X, sample.y, **weighted)
        return fitted

    def predictions(self, X: NDArray[np.float64], n_classes: int, proba: bool) -> Predictions:
        """All that a Model asks about some rows, at least one, after ``fit_sample``. As one candidate's.

        Override it to give a ``spread`` from the same computation as the values.
        """
        if not (n_classes and proba):
            return Predictions(self.predict(X)[np.newaxis])
        table = self.class_proba(X, n_classes)
        return Predictions(table.argmax(axis=1)[np.newaxis], table[np.newaxis])

    def held_out(self) -> tuple[Rows, Predictions]:
        """After ``fit_sample``, if it ``validates_itself``: positions in the sample, and their predictions.

        Up to about 5,000 distinct rows, and on a tiny table perhaps none. Each is predicted without its own
        answer, its group or later rows. Probabilities are calibrated, with a column for each of the sample's
        ``n_classes``. There is a ``spread`` if ``predictions`` gives one. A model file need not keep them.
        """
        raise NotImplementedError

    def needs_calibration(self) -> bool:
        """Class weights and priors tilt the probabilities on purpose, which calibration would undo."""
        return self.calibrate and all(
            getattr(self, name, None) is None for name in ("class_weight", "priors")
        )

    def coding(self) -> Coding:
        return Coding()

    def adapt(self, legend: Legend) -> Self:
        """Before a fit, turn parameters given in the user's terms into the matrix's terms."""
        return self.number_classes(legend.classes)

    def number_classes(self, classes: Sequence[Label]) -> Self:
        """Replace class labels in the parameters by their positions in ``classes``."""
        weights = getattr(self, "class_weight", None)
        if isinstance(weights, Mapping):
            self.class_weight = {class_number(classes, label): w for label, w in weights.items()}
        return self

    def search(self, given: Mapping[str, list[Any]], rows: int, columns: int) -> Search:
        """Complete and check the user's grid, for training parts of at least ``rows`` rows."""
        return Search(dict(given))

    def gains_from_threads(self, cells: int) -> bool:
        """Whether a fit on so many numbers outlasts the Python around it, for which threads only queue."""
        return True

    def working_bytes(self, rows: int, columns: int, n_classes: int) -> int:
        """Roughly what one fit holds beyond its copies of the rows. It decides how many run at once."""
        return 0

    def complexity(self) -> tuple[float, ...]:
        """Smaller is simpler. Among candidates that score alike, the simplest is chosen."""
        return ()

    def sweep(
        self,
        candidates: Sequence[Params],
        sample: Sample,
        splits: Sequence[Split],
        proba: bool,
        collect: Callable[[int, Predictions], Result],
    ) -> list[Result]:
        """For each split, pass its position and its validation predictions to ``collect``.

        The candidates differ only in ``swept`` parameters. The law: the predictions are those of
        separate fits. Override ``sweep_split`` to share work between candidates, and this method
        to share it between splits. Neither override is called for rows with weights.
        """
        sweep_split = (type(self) if sample.weights is None else Learner).sweep_split

        def answer(position: int) -> Result:
            parts = [
                sweep_split(self, candidates, sample.take(fit.train), sample.X[fit.validation], proba)
                for fit in splits[position].fits()
            ]
            return collect(position, Predictions.join(parts, axis=1))

        return parallel.run_fits(answer, range(len(splits)))

    def sweep_split(
        self, candidates: Sequence[Params], train: Sample, queries: NDArray[np.float64], proba: bool
    ) -> Predictions:
        """Fit on ``train`` and predict ``queries``, for each candidate."""
        fits = (self.with_params(params).fit_sample(train) for params in candidates)
        return Predictions.join([fit.predictions(queries, train.n_classes, proba) for fit in fits], axis=0)

    def with_params(self, params: Params) -> Self:
        """An unfitted copy with other parameters."""
        # Several times cheaper than clone and set_params, which a small study calls hundreds of times.
        own = {name: getattr(self, name) for name in self.parameter_names()}
        return type(self)(**(own | dict(params)))

    @classmethod
    @functools.cache
    def parameter_names(cls) -> tuple[str, ...]:
        return tuple(inspect.signature(cls).parameters)

    def class_proba(self, X: NDArray[np.float64], n_classes: int) -> NDArray[np.float64]:
        """``predict_proba`` with a column for every class number, seen in training or not."""
        table = np.zeros((len(X), n_classes))
        table[:, self.classes_] = self.predict_proba(X)
        return table

    def notices(self, legend: Legend) -> list[Notice]:
        """What a user should know about this fit, such as columns that are collinear."""
        return []

    def findings(self, legend: Legend) -> Findings:
        """A few plain sentences about this fit, for the summary of a study."""
        return Findings()

    def describe(self, evidence: Evidence) -> Document:
        """The fitted model's own section of a report."""
        raise NotImplementedError

    def explain(self, case: Case) -> Document:
        """One prediction worked through, with the numbers that ``predict`` used."""
        raise NotImplementedError

    def contributions(self, X: NDArray[np.float64], sources: Rows, chosen: Rows | None) -> Parts:
        """Split each row's number, or its probability of the ``chosen`` position in ``classes_``.

        ``sources`` numbers, in order, the table column of each matrix column. Only neighbours leave a rest.
        """
        raise VoisinError(
            msg("This model ({title}) gives no reasons by column. Use the default model.", title=self.title)
        )

    def row_distance(self) -> Any:
        """If it ``keeps_rows``: the RowDistance by which it finds them. Else None."""
        return None

    def state(self) -> State:
        """All that ``fit`` learned, for a learner fitted on a Sample. Parameters are saved apart."""
        raise NotImplementedError

    def restore(self, state: State) -> Self:
        """Take back ``state``, which comes from a file: check every type, shape and index range.

        Raises ValueError, TypeError or KeyError for a state that ``fit`` could not have produced.
        """
        raise NotImplementedError

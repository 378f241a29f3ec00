"""What the KNN classifier and regressor share: the vote, and their part in a study."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from voisin import parallel
from voisin.document.display import written_by
from voisin.errors import VoisinError
from voisin.learners.learner import (
    Exploration,
    Learner,
    Params,
    Predictions,
    Result,
    Rows,
    Sample,
    Search,
    Split,
    State,
)
from voisin.learners.neighbors.graph import Graph, depth_for
from voisin.learners.neighbors.kernels.voters import Electorate, Floats
from voisin.learners.neighbors.nearest import NeighborSearch
from voisin.learners.neighbors.voting import Election, Method, Tally, Weighting, hold, methods, take_tally
from voisin.locale import Message, msg
from voisin.notices import Notice
from voisin.recipe.legend import Coding, Legend

_CLASSIC_K = 25
_LARGEST_FIRST_K = 50
# Neighbouring values of a large K predict almost alike, so the steps grow.
_KS = sorted({*range(1, 16), *range(17, 26, 2), *(round(25 * 1.2**step) for step in range(21))})
_CLASSIC = {
    "weights": "uniform",
    "metric": "euclidean",
    "scale": "range",
    "column_weights": "equal",
    "trend": 0,
}
# The changes that help most often come first, since each builds on those before.
_STAGES: tuple[tuple[str, list[Any]], ...] = (
    ("weights", ["distance", "inverse_square"]),
    ("scale", ["standard"]),
    ("column_weights", ["learned"]),
    ("metric", ["manhattan"]),
    ("scale", ["learned", "rank"]),
    ("trend", [1, 3]),
    ("column_weights", ["learned", "strong"]),
    ("metric", ["euclidean", "manhattan"]),
)
_RESCALING = {"column_weights", "trend"}
_UNSCALED_METRICS = {"hamming", "gower"}

_FEW_CELLS = 8_000


def complete_grid(given: Mapping[str, list[Any]], rows: int) -> Search:
    if "n_neighbors" in given:
        largest = max((k for k in given["n_neighbors"] if isinstance(k, int)), default=0)
        if largest > rows:
            raise VoisinError(
                msg(
                    "K is {k}, but the smallest training fold has {rows} rows. "
                    "Use K up to {rows}, or more folds.",
                    k=largest,
                    rows=rows,
                )
            )
        return Search(dict(given))
    values = {"n_neighbors": list(range(1, min(rows, _CLASSIC_K) + 1)), **given}
    if rows >= _CLASSIC_K:
        return Search(values)
    cut = msg("K stops at {rows}, the size of the smallest training fold.", rows=rows)
    return Search(values, (Notice("grid-cut", cut),))


def explore(given: Mapping[str, list[Any]], rows: int) -> Exploration:
    """From the classic recipe. What the user gave is not searched, and neither is what would undo it."""
    settled = set(given)
    if "scale" in given:
        settled |= _RESCALING
    if "p" in given or "metric_params" in given:
        settled |= {"metric", *(_RESCALING if "metric_params" in given else ())}
    if _UNSCALED_METRICS.intersection(map(str, given.get("metric", ()))):
        settled |= {"scale", *_RESCALING}
    ks = [k for k in _KS if k <= rows]
    first = [k for k in ks if k <= min(_LARGEST_FIRST_K, max(_CLASSIC_K, math.sqrt(rows)))]
    start = {"n_neighbors": first} | {
        name: [value] for name, value in _CLASSIC.items() if name not in settled
    }
    stages = tuple(stage for stage in _STAGES if stage[0] not in settled)
    ladder = (
        None if "n_neighbors" in given else ("n_neighbors", [k for k in ks[len(first) :] if k <= rows / 2])
    )
    return Exploration(start | dict(given), stages, ladder)


class NeighborLearner(NeighborSearch, Learner):
    title = msg("k nearest neighbours")
    labels: ClassVar[Mapping[str, Message]] = {
        "n_neighbors": msg("K"),
        "weights": msg("vote weights"),
        "metric": msg("distance"),
        "p": msg("power"),
        "ties": msg("distance ties"),
        "tied_vote": msg("tied votes"),
        "aggregate": msg("aggregate"),
    }
    swept = frozenset({"n_neighbors", "weights", "ties", "tied_vote"})
    keeps_rows = True
    _fitted_mark = "_electorates"

    weights: Weighting
    ties: str
    # One for each column of the target.
    _electorates: list[Electorate]
    _present: int
    _places: float

    def _enrol(self, y: NDArray[Any], n_classes: int, weights: Floats | None) -> Electorate:
        """The indexed rows as voters, for one column of class numbers or targets."""
        raise NotImplementedError

    def _weigh_classes(self, voters: Electorate) -> Electorate:
        return voters

    def _favourite(self, tied_vote: Any) -> int:
        """The class number that wins tied votes, or -1."""
        return -1

    def _count_voters(self, weights: Floats | None) -> None:
        self._present = self.n_samples_fit_ if weights is None else int(np.count_nonzero(weights))
        self._places = self._present if weights is None else np.maximum(weights, weights > 0).sum()

    def _methods(self, candidates: Sequence[Params], places: float) -> list[Method]:
        tied_vote = getattr(self, "tied_vote", None)
        options = [
            (
                self._check_k(params.get("n_neighbors", self.n_neighbors), places),
                params.get("weights", self.weights),
                params.get("ties", self.ties),
                self._favourite(params.get("tied_vote", tied_vote)),
            )
            for params in candidates
        ]
        return methods(tuple(options))

    def _depth(self, k: int) -> int:
        """Rows of weight 0 fill no place, so the search goes past as many as it can expect to meet."""
        return k if self._present == self.n_samples_fit_ else 2 + 2 * k * self.n_samples_fit_ // self._present

    def _own_methods(self) -> list[Method]:
        return self._methods([{}], self._places)

    def _elect(self, X: Any, proba: bool, candidates: Sequence[Params] = ({},)) -> list[Predictions]:
        if X is None:
            return self._elect_left_out(proba)
        with parallel.budget(self.n_jobs):
            queries = self._check_queries(X)
            chosen = self._methods(candidates, self._places)
            elections = [Election(voters, chosen, len(queries), proba) for voters in self._electorates]
            hold(elections, self._index, queries, None, self._depth(elections[0].largest_k))
        return [election.predictions() for election in elections]

    def _elect_left_out(self, proba: bool) -> list[Predictions]:
        """Each training row, predicted from all the others."""
        self._check_fitted()
        everyone, weights = np.arange(self.n_samples_fit_), self._electorates[0].weights
        chosen = self._methods([{}], self._places - max(1, weights.max()))
        split = Split(everyone, everyone, leave_out=True)
        depth = chosen[0].largest_k + 1 + len(everyone) - self._present
        with parallel.budget(self.n_jobs):
            graph = Graph.build(self._index, self._fit_X, [split], depth)
            if graph is None:
                raise VoisinError(msg("There are too many neighbours to hold at once. Pass X, in parts."))
            # Leaving out alters an electorate for a moment, and another thread may be predicting.
            copies = (voters.reweighed(voters.weights.copy()) for voters in self._electorates)
            return [graph.predict(split, voters, chosen, proba) for voters in copies]

    def predict_by_k(self, X: Any, ks: Sequence[int]) -> Predictions:
        """What each K would predict, from one search. Classes are positions in ``classes_``."""
        return self._elect(X, True, [{"n_neighbors": k} for k in ks])[0]

    def tally(self, x: Any) -> Tally:
        """The neighbours, weights and sums behind the prediction for one row."""
        query = self._check_queries(x if np.ndim(x) == 2 else np.reshape(x, (1, -1)))[:1]
        election = Election(self._electorates[0], self._own_methods(), 1, proba=True)
        return take_tally(election, self._index, query, self._depth(election.largest_k))

    def without(self, rows: Rows) -> Self:
        """A fitted copy in which these training rows do not vote."""
        weights, other = self._electorates[0].weights.copy(), copy.copy(self)
        weights[rows] = 0
        other._count_voters(weights)
        other._electorates = [voters.reweighed(weights) for voters in self._electorates]
        return other

    def coding(self) -> Coding:
        # Gower has its own rules for categories, ranges and missing cells.
        return Coding("codes", fill=False, scale="none") if self.metric == "gower" else Coding()

    def adapt(self, legend: Legend) -> Self:
        if self.metric == "gower":
            coded = [position for position, feature in enumerate(legend.features) if feature.kind == "codes"]
            self.metric_params = {**(self.metric_params or {}), "categorical": coded}
        return super().adapt(legend)

    def search(self, given: Mapping[str, list[Any]], rows: int, columns: int) -> Search:
        return complete_grid(given, rows)

    def exploration(self, given: Mapping[str, list[Any]], rows: int) -> Exploration:
        return explore(given, rows)

    def gains_from_threads(self, cells: int) -> bool:
        return cells > _FEW_CELLS

    def complexity(self) -> tuple[float, ...]:
        return (-self.n_neighbors, self.weights != "uniform")

    def sweep(
        self,
        candidates: Sequence[Params],
        sample: Sample,
        splits: Sequence[Split],
        proba: bool,
        collect: Callable[[int, Predictions], Result],
    ) -> list[Result]:
        fewest = min(split.n_train for split in splits)
        k = max(self._check_k(params.get("n_neighbors", self.n_neighbors), fewest) for params in candidates)
        depth = depth_for(splits, len(sample.X), k)
        graph = None
        if depth is not None and self._can_share(splits):
            fitted = self._fitted_on(sample)
            graph = Graph.build(fitted._index, sample.X, splits, depth)
        if graph is None:
            return super().sweep(candidates, sample, splits, proba, collect)
        chosen = fitted._methods(candidates, fewest)

        def answer(position: int) -> Result:
            # A row drawn twice, as in a bootstrap, counts as a row of weight 2.
            copies = np.bincount(splits[position].train, minlength=len(sample.X)).astype(np.float64)
            voters = fitted._weigh_classes(fitted._electorates[0].reweighed(copies))
            return collect(position, graph.predict(splits[position], voters, chosen, proba))

        return parallel.run_fits(answer, range(len(splits)))

    def _can_share(self, splits: Sequence[Split]) -> bool:
        """Whether nothing but the voters depends on which rows train."""
        balanced = getattr(self, "class_weight", None) == "balanced"
        return self.metric != "gower" and not (balanced and splits[0].leave_out)

    def sweep_split(
        self, candidates: Sequence[Params], train: Sample, queries: Floats, proba: bool
    ) -> Predictions:
        return self._fitted_on(train)._elect(queries, proba, candidates)[0]

    def sweep_among(
        self,
        candidates: Sequence[Params],
        found: Sample,
        class_sizes: Floats | None,
        queries: Floats,
        proba: bool,
    ) -> Predictions:
        """Predict from a part of the training rows that holds every neighbour of the queries."""
        fitted = self._fitted_on(found)
        if class_sizes is not None:
            fitted._electorates = [
                fitted._weigh_classes(fitted._electorates[0]._replace(class_sizes=class_sizes))
            ]
        return fitted._elect(queries, proba, candidates)[0]

    def _fitted_on(self, sample: Sample) -> Self:
        """A fitted copy that knows every class of the sample, even one with no row."""
        fitted = self.with_params({})
        fitted._fit_index(sample.X)
        if sample.n_classes:
            fitted.classes_ = np.arange(sample.n_classes)
        fitted._count_voters(None)
        fitted._electorates = [fitted._enrol(sample.y, sample.n_classes, None)]
        return fitted

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        # joblib may map the arrays read-only, which to Numba is another type.
        for position, voters in enumerate(state.get("_electorates", [])):
            arrays = (np.require(array, requirements=["W", "E"]) for array in voters[1:])
            self._electorates[position] = Electorate(voters.kind, *arrays)

    describe = written_by("voisin.learners.neighbors.report:describe")
    explain = written_by("voisin.learners.neighbors.explanation:explain")

    def training_targets(self) -> NDArray[Any]:
        """What ``fit`` was given as ``y``."""
        raise NotImplementedError

    def state(self) -> State:
        return {"X": np.asarray(self._fit_X), "y": self.training_targets()}

    def restore(self, state: State) -> Self:
        X, y = state["X"], state["y"]
        if not (isinstance(X, np.ndarray) and isinstance(y, np.ndarray) and y.ndim == 1):
            raise TypeError("the training rows and their targets must be arrays")
        self.fit(X, y)
        self._own_methods()
        return self

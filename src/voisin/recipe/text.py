"""The encoder of free text: a few dozen coordinates, by latent semantic analysis.

A text is counted as the short runs of characters in its words, so it needs no dictionary and no spaces,
and a misspelt or unseen word still shares most of its runs with known ones. The counts are weighed by
TF-IDF, and projected on their main axes.
"""

from __future__ import annotations

import itertools
import threading
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from voisin import parallel
from voisin.locale import Message, msg, plural
from voisin.recipe.encoder import CONSTANT, Encoder, TrainingPart, Writer
from voisin.recipe.inputs import Floats, Inputs, Rows, Source
from voisin.recipe.legend import Coding, Feature
from voisin.recipe.state import expect, finite
from voisin.table.column import Label, level_key

# Model files depend on these three. Single characters are the words of Chinese.
_RUN_LENGTHS, _HASHES, _LONGEST_TEXT = (1, 4), 1 << 20, 5_000
# The commonest runs are kept: with all the axes, 1.3 MB of a model file.
_MOST_RUNS, _MOST_AXES = 8_000, 40
_TEXTS_PER_AXIS = 8
# The axes are learned on at most so many different texts.
_MOST_TEXTS = 5_000
# Texts that are all alike must not have their rounding magnified.
_LEAST_DEVIATION = 0.01
# The splits of a study share the counts of a column up to this size. A character takes some 10 bytes there.
_MOST_CHARACTERS_SHARED, _TEXTS_PER_BLOCK = 20_000_000, 2_000
# For each column, the axes of so many splits are kept, at up to 2.7 MB each.
_MOST_SPLITS_KEPT = 30

# The runs, their weights, the axes, and the deviation of the texts along those.
_Axes = tuple[Rows, Floats, Floats, float]

# By column: the counts of each level and last of a missing cell, and the axes by training texts. They go when
# the inputs do.
_shared: WeakKeyDictionary[Inputs, dict[int, tuple[Any, dict[bytes, _Axes]]]] = WeakKeyDictionary()
_sharing = threading.Lock()


@dataclass(frozen=True, eq=False)
class TextEncoder(Encoder):
    title = msg("free text")

    # The hashes of the runs that are kept, ascending. Each has a weight, and a line of ``axes``.
    runs: Rows
    weights: Floats
    axes: Floats

    @classmethod
    def learn(cls, part: TrainingPart, column: int) -> Self:
        source, levels = part.inputs.sources[column], part.inputs.levels[column]
        codes = np.setdiff1d(part.inputs.codes(column, part.rows), len(levels))
        codes = np.random.default_rng(0).permutation(codes)[:_MOST_TEXTS]
        find = _main_axes if part.final else _shared_axes
        runs, weights, axes, deviation = find(part.inputs, column, codes)
        # In a distance, the whole text counts as a few numbers do.
        axes = axes * (2 * part.coding.spread / max(deviation, _LEAST_DEVIATION))
        return cls(source, part.coding, runs, weights, axes.astype(np.float32).astype(np.float64, order="C"))

    def key(self) -> Hashable:
        return self.runs.tobytes(), self.weights.tobytes(), self.axes.tobytes()

    @property
    def width(self) -> int:
        return int(self.axes.shape[1])

    def apply(self, inputs: Inputs, column: int, start: int) -> Writer:
        def write(rows: Rows, out: Floats) -> None:
            codes, back = np.unique(inputs.codes(column, rows), return_inverse=True)
            counts = _level_counts(inputs, column, codes)
            # Unlike BLAS, a sparse product rounds alike in every batch.
            out[:, start : start + self.width] = (_weighed(counts, self.runs, self.weights) @ self.axes)[back]

        return write

    def features(self) -> list[Feature]:
        name = self.source.name
        return [Feature(f"{name} ({axis + 1})", name, "effect") for axis in range(self.width)]

    def describe(self) -> list[Message]:
        said = plural("its words become {n} coordinate", "its words become {n} coordinates", self.width)
        return [said if self.axes.any() else CONSTANT]

    def describe_missing(self, count: int) -> Message:
        return plural("{n} missing cell as an empty text", "{n} missing cells as empty texts", count)

    def state(self) -> dict[str, Any]:
        return {"runs": self.runs, "weights": self.weights, "axes": self.axes.astype(np.float32)}

    @classmethod
    def restore(cls, source: Source, coding: Coding, state: dict[str, Any]) -> Self:
        runs, weights = state["runs"], finite(state["weights"], (None,))
        axes = finite(state["axes"], (len(weights), None))
        expect(isinstance(runs, np.ndarray) and runs.dtype.kind == "i", "the words")
        expect(
            runs.shape == weights.shape and (np.diff(runs) > 0).all() and (weights >= 1).all(), "the words"
        )
        expect(((runs >= 0) & (runs < _HASHES)).all() and 0 < axes.shape[1] <= _MOST_AXES, "the words")
        return cls(source, coding, runs, weights, axes)


def _main_axes(inputs: Inputs, column: int, codes: Rows) -> _Axes:
    from sklearn.utils.extmath import randomized_svd

    counts = _level_counts(inputs, column, codes)
    texts = np.bincount(counts.indices)
    hashes = np.flatnonzero(texts)
    texts = texts[hashes]
    common = np.sort(np.argsort(-texts, kind="stable")[: min(_MOST_RUNS, np.count_nonzero(texts > 1))])
    runs, weights = hashes[common], np.log(counts.shape[0] / texts[common]) + 1
    if counts.shape[0] < 2 or not len(runs):
        return runs, weights, np.zeros((len(runs), 1)), 0.0
    weighed = _weighed(counts, runs, weights)
    width = min(_MOST_AXES, len(runs), max(2, counts.shape[0] // _TEXTS_PER_AXIS))
    axes = randomized_svd(weighed, width, n_iter=3, random_state=0)[2].T
    return runs, weights, axes, np.sqrt((weighed @ axes).var(axis=0).sum())


def _shared_axes(inputs: Inputs, column: int, codes: Rows) -> _Axes:
    """A study comes back to a split for each family, and a text has the same counts in every split."""
    with _sharing:
        by_column, texts = _shared.setdefault(inputs, {}), (*inputs.levels[column], "")
        if column not in by_column:
            fits = sum(min(len(str(text)), _LONGEST_TEXT) for text in texts) <= _MOST_CHARACTERS_SHARED
            blocks = (
                _counts(texts[start:stop]) for start, stop in parallel.blocks(len(texts), _TEXTS_PER_BLOCK)
            )
            by_column[column] = sparse.vstack(list(blocks), format="csr") if fits else None, {}
    known, key = by_column[column][1], codes.tobytes()
    found = known.get(key) or _main_axes(inputs, column, codes)
    if len(known) < _MOST_SPLITS_KEPT:
        known[key] = found
    return found


def _level_counts(inputs: Inputs, column: int, codes: Rows) -> Any:
    levels, (shared, _) = inputs.levels[column], _shared.get(inputs, {}).get(column, (None, None))
    if shared is not None:
        return shared[codes]
    return _counts([levels[code] if code < len(levels) else "" for code in codes.tolist()])


@cache
def _hasher() -> Any:
    from sklearn.feature_extraction.text import HashingVectorizer

    return HashingVectorizer(
        analyzer="char_wb", ngram_range=_RUN_LENGTHS, n_features=_HASHES, alternate_sign=False, norm=None
    )


def _counts(texts: Sequence[Label]) -> Any:
    """How often each text has each run. A word is cut into runs once, however many texts have it."""
    # Which spelling of a level the reader keeps depends on the batch, but its key does not.
    words = [level_key(text)[:_LONGEST_TEXT].encode(errors="replace").decode().split() for text in texts]
    numbers = {"": 0}
    found = [numbers.setdefault(word, len(numbers)) for word in itertools.chain.from_iterable(words)]
    starts = np.cumsum([0, *map(len, words)])
    uses = sparse.csr_array(
        (np.ones(len(found)), np.array(found, np.intp), starts), (len(words), len(numbers))
    )
    by_word = sparse.csr_array(_hasher().transform(numbers))
    # A product takes time for each of its columns, so those that no word has are left out of it.
    hashes, places = np.unique(by_word.indices, return_inverse=True)
    counts = uses @ sparse.csr_array((by_word.data, places, by_word.indptr), (len(numbers), len(hashes)))
    counts.sort_indices()
    compact = counts.data.astype(np.float32), hashes[counts.indices], counts.indptr.astype(hashes.dtype)
    return sparse.csr_array(compact, (len(words), _HASHES))


def _weighed(counts: Any, runs: Rows, weights: Floats) -> Any:
    """TF-IDF of the kept runs, with a length of 1 for each text that has any."""
    place_of = np.full(_HASHES, -1, np.int32)
    place_of[runs] = np.arange(len(runs))
    places = place_of[counts.indices]
    kept = places >= 0
    starts = np.append(0, np.cumsum(kept))[counts.indptr]
    texts = np.repeat(np.arange(counts.shape[0]), np.diff(starts))
    # A root damps repeats as a logarithm would, and is the same on every machine.
    values = np.sqrt(counts.data[kept], dtype=np.float64) * weights[places[kept]]
    values /= np.sqrt(np.bincount(texts, values**2))[texts]
    return sparse.csr_array((values, places[kept], starts), (counts.shape[0], len(runs)))

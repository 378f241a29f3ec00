"""Whatever is done to a model file, it is refused cleanly or gives a valid prediction."""

import os
import random

import numpy as np
import pytest

import voisin as vs
from tests.model.keep import KEPT, NEW_ROWS
from voisin.model.file import read_archive, write_archive

# Set higher for a longer search.
ROUNDS = int(os.environ.get("VOISIN_MUTATIONS", 60))
FILES = sorted(KEPT.glob("*.voisin"))
VALUES = [
    None,
    True,
    -1,
    0,
    1,
    2,
    3,
    2**31,
    10**30,
    0.5,
    -1e308,
    np.nan,
    np.inf,
    "",
    "x",
    [],
    [1],
    {},
    np.zeros(1),
]


def places(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        # Arrays are what kernels index with.
        yield from [(value, key)] * (6 if isinstance(value[key], np.ndarray) else 1)
        yield from places(value[key])


def mutated_array(array, chance):
    if chance.random() < 0.3 or not array.size:
        kind = chance.choice([np.int8, np.uint64, np.float32, bool])
        return chance.choice([array[:-1], array[:0], array[::-1], array.T, array[None], array.astype(kind)])
    odd = [-1, 0, 1, 2, len(array), 2**31 - 1, -(2**31), chance.choice(array.ravel())]
    odd += [np.nan, np.inf, 1e308, -1e308, 0.5] * (array.dtype.kind == "f")
    array.flat[chance.randrange(array.size)] = np.array(chance.choice(odd)).astype(array.dtype)
    return array


def survives(path):
    try:
        model = vs.load(path)
        predicted = model.apply(model.read(NEW_ROWS), coverage=0.5)
    except vs.VoisinError:
        return False
    assert predicted.values.shape == (4,)
    if model.classes:
        assert set(predicted.values.tolist()) <= set(model.classes)
        np.testing.assert_allclose(predicted.proba.sum(axis=1), 1)
    else:
        assert np.isfinite(predicted.values).all()
    return True


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_changed_value_under_a_good_checksum(tmp_path, path):
    outcomes = set()
    for seed in range(ROUNDS):
        chance = random.Random(seed)
        with path.open("rb") as file:
            content = read_archive(file, len)
        holder, key = chance.choice(list(places(content["model"])))
        if isinstance(holder[key], np.ndarray) and chance.random() < 0.9:
            holder[key] = mutated_array(holder[key], chance)
        elif chance.random() < 0.1:
            del holder[key]
        else:
            holder[key] = chance.choice(VALUES)
        with (tmp_path / "m").open("wb") as file:
            write_archive(file, content)
        outcomes.add(survives(tmp_path / "m"))
    assert outcomes == {True, False}


def test_damaged_bytes(tmp_path):
    outcomes = []
    for seed in range(3 * ROUNDS):
        chance = random.Random(seed)
        data = bytearray(chance.choice(FILES).read_bytes())
        # The zip's directory, at the end, is not covered by its checksums.
        data[chance.randrange(chance.choice([0, len(data) - 800]), len(data))] = chance.randrange(256)
        (tmp_path / "m").write_bytes(data[: len(data) - chance.choice([0, 0, 0, 30])])
        outcomes.append(survives(tmp_path / "m"))
    assert outcomes.count(False) > ROUNDS

import datetime
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import calinski_harabasz_score

import voisin as vs
from tests.partition import twin
from voisin.metrics import kernels
from voisin.metrics.inertia import Inertia
from voisin.metrics.kernels import Moments

X = np.array([[0.0, 7], [2, 7], [10, 7], [14, 7], [4, 7]])


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(kernels, "_CELLS_PER_BLOCK", 300)


def parts(result):
    return result.total, result.within, result.between


def test_inertia_of_wine(wine):
    columns = wine.iloc[:, :13]
    standard = (columns - columns.mean()) / columns.std(ddof=1)
    result = vs.inertia(standard, wine.guess)
    assert parts(result) == pytest.approx((2301, 1652.864661, 648.135339), abs=1e-6)
    assert result.within_by_class == pytest.approx([258.088838, 559.477967, 835.297856], abs=1e-6)
    assert result.explained == pytest.approx(0.28167551, abs=1e-8)
    assert (result.classes, result.sizes.tolist()) == (("A", "B", "C"), [50, 50, 78])
    assert result.centres == pytest.approx(standard.groupby(wine.guess).mean().to_numpy())
    assert result.variances == pytest.approx(standard.groupby(wine.guess).var().to_numpy())
    assert result.calinski_harabasz == pytest.approx(calinski_harabasz_score(standard, wine.guess))


@given(
    seed=st.integers(0, 10_000),
    rows=st.integers(2, 70),
    width=st.sampled_from([1, 3, 8, 9]),
    classes=st.integers(1, 6),
    offset=st.sampled_from([0, 1e9, -1e9]),
    weighted=st.booleans(),
    order=st.sampled_from("CF"),
)
def test_total_is_within_plus_between(seed, rows, width, classes, offset, weighted, order):
    random = np.random.default_rng(seed)
    matrix = np.asarray(random.standard_normal((rows, width)) + offset, order=order)
    labels = random.integers(classes, size=rows)
    weights = random.lognormal(0, 3, rows) if weighted else np.ones(rows)
    result = vs.inertia(matrix, labels, weights if weighted else None)
    assert result.within + result.between == pytest.approx(result.total, rel=1e-12)
    assert parts(result) == pytest.approx(twin.exact_inertia(matrix, labels, weights), rel=1e-11)


def test_a_light_outlier_in_the_first_row_costs_no_accuracy():
    matrix = np.append(1e9, np.random.default_rng(0).standard_normal(50))[:, None]
    labels, weights = np.arange(51) % 2, np.append(1e-20, np.ones(50))
    expected = twin.exact_inertia(matrix, labels, weights)
    assert parts(vs.inertia(matrix, labels, weights)) == pytest.approx(expected, rel=1e-12)


def test_blocks_merge_alike_for_any_threads_and_layout(small_blocks):
    random = np.random.default_rng(1)
    matrix, weights = random.standard_normal((900, 3)) + 1e9, random.random(900)
    labels = np.sort(random.integers(4, size=900))
    result = vs.inertia(matrix, labels, weights, jobs=1)
    assert parts(result) == pytest.approx(twin.exact_inertia(matrix, labels, weights), rel=1e-12)
    columns = {f"x{j}": matrix[:, j].copy() for j in range(3)}
    frames = pd.DataFrame(matrix, columns=list(columns)), pd.DataFrame(columns), pl.DataFrame(columns)
    for same in (matrix, np.asfortranarray(matrix), columns, *frames):
        assert vs.inertia(same, labels, weights, jobs=3).to_dict() == result.to_dict()


def test_columns_of_a_frame_may_be_in_any_order():
    frame = pd.DataFrame(np.random.default_rng(0).random((20, 4)), columns=list("abcd"))
    for names in ("dcba", "ac", "bad"):
        result = vs.inertia(frame[list(names)][::2], np.arange(10) % 2)
        assert result.columns == tuple(names)
        assert result.centre == pytest.approx(frame[list(names)][::2].mean().to_numpy())


def test_shards_merge_though_some_lack_a_class_or_any_row():
    matrix, codes = np.random.default_rng(2).standard_normal((60, 2)) + 1e9, np.repeat([0, 1, 3], 20)
    shards = [Moments.of(matrix[a:b], codes[a:b], 4) for a, b in ((0, 0), (0, 25), (25, 26), (26, 60))]
    merged = Inertia.of(Moments.merge([Moments.merge(shards[:2]), *shards[2:]]), "abcd", "xy")
    assert merged.classes == ("a", "b", "d")
    assert parts(merged) == pytest.approx(twin.exact_inertia(matrix, codes, np.ones(60)), rel=1e-12)


def test_a_weight_counts_as_repeated_rows():
    labels, weights = np.array([0, 0, 1, 1, 2]), [3, 1, 2, 2, 0]
    weighted = vs.inertia(X, labels, weights)
    repeated = vs.inertia(np.repeat(X, weights, axis=0), np.repeat(labels, weights))
    assert parts(weighted) == pytest.approx(parts(repeated))
    assert weighted.variances == pytest.approx(repeated.variances)
    assert [str(notice) for notice in weighted.notices] == ["1 row weighs 0 and is left out."]


def test_a_lone_row_has_no_variance_and_a_constant_column_no_share():
    record = json.loads(json.dumps(vs.inertia(X * [1, 0.1], list("aabbc")).to_dict(), allow_nan=False))
    assert [entry["variances"] for entry in record["classes"]] == [[2, 0], [8, 0], [None, None]]
    assert [entry["explained"] for entry in record["columns"]] == [pytest.approx(126 / 136), None]


def test_equal_rows_leave_the_share_undefined(small_blocks):
    result = vs.inertia(np.full((500, 2), 0.1), np.arange(500) % 3, np.linspace(1, 2, 500))
    assert (*parts(result), result.explained) == (0, 0, 0, None)
    assert "no inertia to explain" in result.text()


@pytest.mark.parametrize(
    "labels",
    [
        ["a", "a", "b", "b", None],
        ["a", "a", "b", "b", np.nan],
        np.array([1, 1, 2, 2, np.nan]),
        np.array(["a", "a", "b", "b", ""]),
        np.array([1, 1, "b", "b", pd.NA], object),
        np.ma.array([1, 1, 2, 2, 3], mask=[0, 0, 0, 0, 1]),
        np.array(["2024", "2024", "2025", "2025", "NaT"], "M8[D]"),
        pd.Series([-5, -5, 2**60, 2**60, None], dtype="Int64"),
        pd.Series(["a", "a", "b", "b", None], dtype="category"),
        pd.Series(["a", "a", "b", "b", None]),
        pl.Series([False, False, True, True, None]),
    ],
)
def test_rows_with_no_label_are_left_out_with_a_notice(labels):
    result = vs.inertia(np.vstack([X[:4], [np.nan, 1]]), labels)
    assert (result.n, result.centres[:, 0].tolist(), result.within) == (4, [1, 12], 10)
    assert [notice.code for notice in result.notices] == ["rows-left-out"]


@pytest.mark.parametrize("dtype", ["i2", "i8", "f2", "f8", "U3", "S3", "T", "O", "?", "M8[D]"])
def test_labels_of_any_type_make_the_classes_of_a_sort(dtype):
    random = np.random.default_rng(0)
    labels, values = random.integers(-20, 300, 3_000).astype(dtype)[::2], random.random(1_500)
    distinct, codes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    result = vs.inertia(values, labels)
    assert len(result.classes) == len(distinct)
    assert sorted(result.centres[:, 0]) == pytest.approx(sorted(np.bincount(codes, values) / counts))


def test_equal_labels_are_one_class_and_classes_are_sorted():
    result = vs.inertia(X, ["".join("ab"), 0.0, "".join("ab"), -0.0, -3])
    assert (result.classes, result.centres[:, 0].tolist()) == ((-3, 0, "ab"), [4, 8, 5])


@pytest.mark.parametrize("dtype", [np.int8, np.int64, ">i4"])
def test_a_negative_label_is_a_class(dtype):
    assert vs.inertia(X, np.array([-1, -1, 5, 5, 5], dtype)).classes == (-1, 5)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((X, [0, 1]), r"5 rows, but labels has shape \(2,\)"),
        ((X, "guess"), r"labels has shape \(\)"),
        ((X, []), r"labels has shape \(0,\)"),
        ((X, [0] * 5, [1, 1, -2, 1, 1]), "row 3 is -2"),
        ((X, [0] * 5, [1, np.nan, 1, 1, 1]), "row 2 is nan"),
        ((X, [0] * 5, [0] * 5), "No row has both"),
        ((X, [None] * 5), "No row has both"),
        ((pd.DataFrame({"a": [1, 2], "b": [1, None]}), [0, 1]), 'Column "b", row 2: nan'),
        ((pd.DataFrame({"a": [1, 2], "b": ["x", "y"]}), [0, 1]), '"b" must be an array of numbers'),
        (("wine.csv", "guess"), "use vs.partition"),
        ((np.empty((0, 2)), []), "one row and one column"),
        (([1e200, -1e200], [0, 1]), "too large"),
    ],
)
def test_bad_input_is_named(arguments, words):
    with pytest.raises(vs.VoisinError, match=words):
        vs.inertia(*arguments)


def test_dates_serve_as_labels_even_beside_text():
    day = datetime.date(2020, 1, 2)
    result = vs.inertia([1, 2, 3, 4], ["none", day, 7, day])
    assert [record["label"] for record in result.to_dict()["classes"]] == [7, "2020-01-02", "none"]

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from voisin.table.labels import factorise, number_labels

WORDS = ["", None, "é", "north", "northern", "northern coast, east", "northern coast, west"] * 200


@pytest.mark.parametrize("kind", [bool, np.uint8, np.int64, np.float32, "U3", object, "M8[D]"])
@given(st.lists(st.integers(0, 255), max_size=20))
def test_an_array_is_numbered_as_numpy_numbers_it(kind, numbers):
    values = np.array(numbers, int).astype(kind)
    for found, expected in zip(factorise(values), np.unique(values, return_inverse=True), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize(
    "labels",
    [
        WORDS,
        pd.Series(WORDS, dtype="string[pyarrow]"),
        pd.Series(WORDS, dtype="string[python]"),
        pd.Series(WORDS, dtype=pd.ArrowDtype(pa.string())),
        pd.Series(WORDS, dtype="category"),
        pd.Series(["a", "b", *WORDS], dtype="string[pyarrow]")[2:],
        pd.concat([pd.Series(WORDS[:700], dtype="string[pyarrow]")] * 2),
        pl.Series(WORDS),
        np.array([word or "" for word in WORDS]),
    ],
)
def test_text_is_numbered_alike_in_any_container(labels):
    classes, codes = number_labels(labels)
    assert [classes[code] if code >= 0 else None for code in codes] == [word or None for word in WORDS]
    assert len(classes) == 5

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from voisin.table.hashing import distinct_strings
from voisin.table.labels import number_labels

WORDS = ["", None, "é", "north", "northern", "northern coast, east", "northern coast, west"] * 200


@given(st.lists(st.lists(st.sampled_from([0, 255]), max_size=3).map(bytes)), st.integers(0, 17))
def test_strings_are_numbered_as_a_dict_numbers_them(endings, shared):
    strings, number = [b"x" * shared * (len(ending) > 0) + ending for ending in endings], {}
    expected = [number.setdefault(string, len(number)) for string in strings]
    ends = np.cumsum([0, *map(len, strings)], dtype=np.int64)
    firsts, codes = distinct_strings(np.frombuffer(b"".join(strings), np.uint8), ends)
    assert (codes.tolist(), firsts.tolist()) == (expected, [*map(strings.index, number)])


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

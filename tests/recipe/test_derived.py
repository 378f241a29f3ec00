import datetime
import math
from dataclasses import asdict, replace

import numpy as np
import polars as pl
import pytest

import voisin as vs
from voisin.cli import main
from voisin.distributed import folder
from voisin.options import ColumnOptions
from voisin.recipe.derived import Derive, derive, repeat, restore_steps
from voisin.table.column import ColumnType

CELLS = {
    "a": [7, -7, None, 0],
    "Prix payé": ["1,5", "2,25", "n/a", "4"],
    "Sepal.Length": [2, 2, 2, 0],
    "sex": ["male", "Female ", None, "MALE"],
    "name": ["Roy, Mr. Jean", "Li, Dr. Mei", "O'Neil, Ms. Ada", None],
    "day": ["31/01/2024", "01/02/2024", "", "01/03/2025"],
    "smokes": ["oui", "non", "oui", None],
}


def derived(expression):
    return derive(vs.read_table(CELLS), ColumnOptions(derive={"x": expression}))


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("a / 2 + 1/2", [4, -3, None, 0.5]),
        ("a // 2", [3, -4, None, 0]),
        ("a % 2", [1, 1, None, 0]),
        ("SI(a > 5; 1; 0)", [1, 0, None, 0]),
        ("-a^2 + 2 * 3", [-43, -43, None, 6]),
        ("a + Sepal.Length > 0", [1, 0, None, 0]),
        ('"prix payé" * 2', [3, 4.5, None, 8]),
        ("a / sepal_length", [3.5, -3.5, None, None]),
        ("LN(a) > 0", [1, None, None, None]),
        ("(a > 0) + (a >= 0) * 0.5", [1.5, 0, None, 0.5]),
        ("a > 0 OR smokes", [1, 0, 1, None]),
        ("NOT a BETWEEN -1 AND 7 AND a IS NOT NULL", [0, 1, 0, 0]),
        ("sex = 'male'", [1, 0, None, 1]),
        ("a NOT IN (0, 7)", [0, 1, None, 0]),
        ("COALESCE(a, 1) + LEAST(a, 3)", [10, -14, None, 0]),
        ("CASE WHEN a > 0 THEN 'up' WHEN a > -1 THEN 'flat' ELSE 'down' END", ["up", "down", None, "flat"]),
        ("CASE WHEN a > 0 THEN 1 WHEN a IS NULL THEN 2 WHEN a > 5 THEN 4 ELSE 3 END", [1, 3, 2, 3]),
        ("CASE sex WHEN 'male' THEN a END", [7, None, None, 0]),
        ("IF(a > 0, 'yes', NULLIF(a, 0))", ["yes", "-7", None, None]),
        ("TRIM(SPLIT_PART(SPLIT_PART(name, ',', 2), '.', 1))", ["Mr", "Dr", "Ms", None]),
        ("name LIKE 'O''%. _da' OR name ILIKE '%dr.%'", [0, 1, 1, None]),
        ("REPLACE(LEFT(name, 2), 'o', 'e') || a", ["Re7", "Li-7", None, None]),
        ("ROUND(a / 3, 1) + CAST(a / 2 AS INT) + '1,5'::float", [6.8, -3.8, None, 1.5]),
        ("day - DATE '2024-01-01'", [30, 31, None, 425]),
        ("YEAR(day) * 100 + EXTRACT(month FROM day + 1)", [202402, 202402, None, 202503]),
        ("day >= '2024-02-01'", [0, 1, None, 1]),
        ("IF(a = 7, day + 1, NULL)", [datetime.datetime(2024, 2, 1), None, None, None]),
    ],
)
def test_an_expression_gives_what_a_student_would_work_out(expression, expected):
    cells = derived(expression).cells["x"].to_list()
    assert [round(cell, 9) if isinstance(cell, float) else cell for cell in cells] == expected


@pytest.mark.parametrize(
    ("expression", "said"),
    [
        ("a - AVG(a)", "only its own row"),
        ("a + random()", "only its own row"),
        ("abs(a) OVER ()", '"OVER" is not expected'),
        ("a IN (SELECT a FROM t)", '"SELECT" is not expected'),
        ("read_csv('table.csv')", "no function READ_CSV"),
        ("lpad(sex, 1000000000)", "no function LPAD"),
        ("a; a", '";" is not expected'),
        ("a -- a", '"--" is not expected'),
        ("LEAST(a; 2,5)", "decimals with a point"),
        ("a * 0,5", "decimals with a point"),
        ("Prix payé", "double quotes"),
        ('sex = "male"', "single quotes"),
        ("'a'", "uses no column"),
        ("sex + 1", '"sex" is a text, where a number'),
        ("day > 2024", "where a date is needed"),
        ("day > '01/02/2024'", "where a date is needed"),
        ("a AND smokes", '"a" is a number, where a condition'),
        ("0 < a < 5", "cannot be chained"),
        ("a = NULL", "IS NULL"),
        ("log(a)", "LN"),
        ("sqrt(a, 2)", "arguments of SQRT"),
        ("sqrt(a", r'lacks a "\)"'),
        ("a +", "ends too soon"),
        ("(" * 99 + "a" + ")" * 99, "nested"),
        ("a" + "+a" * 2000, "characters"),
        ("replace(" * 9 + "sex" + f", 'a', '{'a' * 99}')" * 9, "far more text"),
    ],
    ids=lambda text: text[:20],
)
def test_a_refusal_names_its_cause(expression, said):
    with pytest.raises(vs.VoisinError, match=f'Derived column "x": .*{said}'):
        derived(expression)


def test_texts_cannot_double_from_one_derived_column_to_the_next():
    chain = {"t0": "name"} | {f"t{i + 1}": f"t{i} || t{i}" for i in range(60)}
    with pytest.raises(vs.VoisinError, match="far more text"):
        derive(vs.read_table(CELLS), ColumnOptions(derive=chain))


def test_one_long_text_is_held_once_for_all_its_rows():
    table, long = vs.read_table({"a": np.zeros(2_000, int)}), "x" * 1_900
    table = derive(table, ColumnOptions(relabel=f"a:0={long}", derive="b=a || a"))
    assert table.column("b").levels == (long * 2,)


def test_the_parts_of_a_date_are_the_calendars():
    start = datetime.datetime(1968, 12, 20)
    dates = [start + datetime.timedelta(minutes=9973 * step) for step in range(800)]
    codes = {"year": "Y", "month": "m", "week": "V", "day": "d", "doy": "j", "dow": "w", "isodow": "u"}
    codes |= {"hour": "H", "minute": "M"}
    table = derive(vs.read_table({"t": dates}), ColumnOptions(derive={part: f"{part}(t)" for part in codes}))
    for part, code in codes.items():
        assert table.cells[part].to_list() == [int(date.strftime(f"%{code}")) for date in dates]


def test_an_hour_is_local_and_a_duration_crosses_zones():
    flight = vs.read_table({"left": ["2024-02-01 00:30+01:00"], "landed": ["2024-02-01 02:30-05:00"]})
    steps = {"hour": 'HOUR("left")', "hours": 'ROUND(24 * (landed - "left"))', "day": 'DAY("left" + 1)'}
    table = derive(flight, ColumnOptions(derive=steps))
    assert [table.cells[name].to_list() for name in steps] == [[0], [8], [2]]


def test_a_derived_time_keeps_its_zone():
    flights = {
        "out": ["2024-02-01 00:30+01:00"] * 3,
        "back": ["2024-02-01 02:30-03:30", None, "2024-02-01 02:30"],
    }
    steps = {"later": "back + 1", "hours": "24 * (later - out)", "hour": "HOUR(later)"}
    table = derive(vs.read_table(flights), ColumnOptions(derive=steps))
    assert table.cells["hours"].to_list() == [30.5, None, 26]
    assert table.cells["hour"].to_list() == [2, None, 2]


def test_a_gap_of_whole_hours_is_whole():
    times = np.datetime64("2024-01-01T00:00") + 37 * np.arange(100)
    table = vs.read_table({"a": times.astype(str).tolist(), "b": (times + 120).astype(str).tolist()})
    table = derive(table, ColumnOptions(derive={"x": "FLOOR(24 * (b - a))", "y": "a + 1 / 12 = b"}))
    assert (table.cells["x"].to_list(), table.cells["y"].to_list()) == ([2] * 100, [1] * 100)


def test_a_saved_remainder_keeps_its_sign():
    saved = asdict(derived("a % 2").derived[0])
    earlier = {key: value for key, value in saved.items() if key != "floored"}
    for state, expected in ((saved, 1), (earlier, -1)):
        table = repeat(restore_steps([state]), vs.read_table({"a": [-7]}), ["x"])
        assert table.cells["x"].to_list() == [expected]


def test_a_local_time_equals_the_same_time_without_its_zone():
    times = (np.datetime64("2024-01-01T00:00") + 37 * np.arange(500)).astype(str).tolist()
    table = vs.read_table({"a": times, "b": [f"{time}+05:30" for time in times]})
    assert set(derive(table, ColumnOptions(derive="same=a = b")).cells["same"].to_list()) == {1}


def test_likely_slips_and_cells_without_a_result_are_noticed():
    said = [str(notice) for one in ("sex = 'homme'", "a > 99", "1 / a") for notice in derived(one).notices]
    for expected in ('no row has "homme"', "does not vary", "1 row has no result"):
        assert sum(expected in text for text in said) == 1


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"derive": "a=a + 1"}, "already a column"),
        ({"derive": "a>=1"}, "Write it as"),
        ({"relabel": "sex:man=M"}, 'no row has "man"'),
        ({"relabel": "sex:male=M,MALE=N"}, "two new labels"),
        ({"relabel": "sx:male=M"}, 'Did you mean "sex"'),
        ({"relabel": "sex:male"}, "Write it as"),
    ],
)
def test_bad_options_are_refused(options, said):
    with pytest.raises(vs.VoisinError, match=said):
        derive(vs.read_table(CELLS), ColumnOptions(**options))


def test_labels_may_hold_signs_become_numbers_and_rename_a_derived_column():
    table = vs.read_table({"pay": ["<=50K", ">50K", "?!"]})
    options = ColumnOptions(relabel=["pay:<=50K=1,>50K=10,?!=", "rich:0=no,1=yes"], derive="rich=pay > 5")
    table = derive(table, options)
    np.testing.assert_array_equal(table.column("pay").values, [1, 10, math.nan])
    assert table.cells["rich"].to_list() == ["no", "yes", None]


def people(rows=60, seed=0):
    random = np.random.default_rng(seed)
    a, b, town = random.integers(3, size=rows), random.normal(size=rows), random.integers(1, 3, rows)
    return {"a": a, "b": b.round(3), "town": town, "y": (a + b + random.normal(size=rows) > 0.5) + 1}


# Relabelling twice would merge these levels.
STEPS = {"derive": "big=a + b > 1", "relabel": ["y:1=2,2=3", "town:1=2,2=Nice"], "drop": "a"}
FIT = {"k": 3, "cv": 2}


@pytest.fixture(scope="module")
def study():
    return vs.study(people(), "y", **STEPS, **FIT)


def by_hand(raw):
    town = np.where(raw["town"] == 1, "2", "Nice")
    return {"b": raw["b"], "town": town, "big": (raw["a"] + raw["b"] > 1) * 1, "y": raw["y"] + 1}


def test_a_saved_model_repeats_the_steps_on_raw_rows(study, tmp_path):
    vs.save(study, tmp_path / "m.voisin")
    model, new = vs.load(tmp_path / "m.voisin"), people(seed=1)
    expected = vs.study(by_hand(people()), "y", **FIT).model.predict_proba(by_hand(new))
    np.testing.assert_array_equal(model.predict_proba(new), expected)
    np.testing.assert_array_equal(model.predict_proba(study.table), model.predict_proba(people()))
    with pytest.raises(vs.VoisinError, match='needs the column "a"'):
        model.predict({"b": 1, "town": 1})


def test_a_test_table_and_a_partition_take_the_steps():
    tested = vs.study(people(), "y", test=people(seed=1), **STEPS, **FIT)
    expected = vs.study(by_hand(people()), "y", test=by_hand(people(seed=1)), **FIT)
    np.testing.assert_array_equal(tested.test.counts, expected.test.counts)
    divided = vs.partition(people(), "big", derive="big=a > 1", relabel="big:0=small,1=large")
    assert set(divided.partitions[0].classes) == {"small", "large"}


def test_a_large_folder_takes_the_steps(tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "_GATHERED_ROWS", 50)
    monkeypatch.setattr(folder, "_SAMPLE_ROWS", 50)
    counts = []
    for name, change, options in (("raw", dict, STEPS), ("made", by_hand, {})):
        (tmp_path / name).mkdir()
        for part in range(2):
            pl.DataFrame(change(people(seed=part))).write_parquet(tmp_path / name / f"{part}.parquet")
        counts.append(vs.study(tmp_path / name, "y", k=3, **options).test.counts)
    np.testing.assert_array_equal(*counts)


def test_a_model_file_with_another_expression_does_not_open(study, tmp_path):
    step = Derive("big", "a - avg(a)", (("a", ColumnType("number")),))
    vs.save(replace(study.model, derived=(step,)), tmp_path / "m.voisin")
    with pytest.raises(vs.VoisinError, match=r"damaged.*no function AVG"):
        vs.load(tmp_path / "m.voisin")


def test_new_labels_change_neither_the_splits_nor_the_positive_class():
    table = people() | {"y": people()["y"] - 1}
    plain, named = (vs.study(table, "y", relabel=one, **FIT) for one in (None, "y:0=z,1=a"))
    assert (named.classes, named.positive, plain.positive) == (("z", "a"), "a", 1)
    np.testing.assert_array_equal(named.test.counts, plain.test.counts)


def test_nothing_that_gives_the_target_away_is_a_predictor():
    steps = ["z=a + b", "square=b * b", "high=z > 1", "echo=high + town"]
    study = vs.study(people(), "high", derive=steps, **FIT)
    assert study.model.columns == ("town", "y")
    assert len([notice for notice in study.notices if notice.code == "column-left-out"]) == 3
    assert study.model.predict({"town": 1, "y": 1}).shape == (1,)
    assert vs.study(people(), "high", derive=steps, columns="a,y", **FIT).model.columns == ("a", "y")
    with pytest.raises(vs.VoisinError, match="computed from the target"):
        vs.study(people(), "high", derive=steps, columns="echo,y", **FIT)


def test_prepare_names_the_columns_that_the_learner_meets(study):
    prepared = study.model.prepare(people())
    np.testing.assert_array_equal(np.asarray(prepared)[study.design.train], study.training.X)
    np.testing.assert_array_equal(prepared.to_pandas()["big"], by_hand(people())["big"])
    assert prepared["b"][study.design.train].max() == 1
    assert "60 rows and 3 columns" in str(prepared) and "big" in prepared._repr_html_()


def test_a_test_row_does_not_decide_what_is_a_missing_value_code():
    table = people() | {"b": np.append(-999, people()["b"][1:])}
    first = vs.study(table, "y", derive="c=2 * b", columns="c", **FIT)
    assert 0 in first.design.train
    # Beside this value, -999 would be an ordinary measurement.
    table["b"][first.design.test[0]] = -990
    second = vs.study(table, "y", derive="c=2 * b", columns="c", **FIT)
    assert second.model.derived == first.model.derived
    np.testing.assert_array_equal(second.training.X, first.training.X)


def test_predict_explain_and_evaluate_follow_the_labels(study, tmp_path):
    model, rows, out = (str(tmp_path / name) for name in ("m.voisin", "rows.csv", "out.csv"))
    vs.save(study, model)
    new = people(seed=1)
    pl.DataFrame(new).write_csv(rows)
    assert not main(["predict", model, rows, "-o", out])
    assert pl.read_csv(out)["town"].to_list() == new["town"].tolist()
    right = (study.model.predict(new) == new["y"] + 1).mean()
    assert vs.evaluate(out, "y").to_dict()["accuracy"] == pytest.approx(right)
    assert vs.explain(study, new).truth == str(new["y"][0] + 1)


def test_parts_with_different_labels_make_one_parquet_file(tmp_path):
    model, parts, out = (tmp_path / name for name in ("m.voisin", "parts", "out.parquet"))
    vs.study(people(), "y", relabel="y:1=low,2=high", save=model, **FIT)
    parts.mkdir()
    for y in (1, 2):
        pl.DataFrame(people(3) | {"y": [y] * 3}).write_parquet(parts / f"{y}.parquet")
    assert not main(["predict", str(model), str(parts), "-o", str(out)])
    assert pl.read_parquet(out)["y"].to_list() == ["low"] * 3 + ["high"] * 3

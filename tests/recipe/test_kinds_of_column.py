"""Dates, times, free text and categories of many levels, as a study meets them."""

import datetime

import numpy as np
import pandas as pd
import pytest

import voisin as vs
from voisin.recipe import text
from voisin.recipe.dates import CYCLES

pytestmark = pytest.mark.filterwarnings("ignore::voisin.VoisinWarning")

FORMS = [{}, {"k": 5}, {"model": "logistic"}, {"model": "bayes"}, {"model": "tree"}]
each_form = pytest.mark.parametrize("form", FORMS, ids=str)
LANGUAGES = {
    "English": ("delicious", "horrible", "the soup was and we came with friends on a day of rain", " "),
    "Chinese": ("非常好吃", "令人失望", "我们 今天 朋友 一起 餐厅 晚上 下雨 服务 这家 面条 米饭 周末", ""),
    "Arabic": ("لذيذ", "سيء", "كان الطعام في المطعم مع الأصدقاء يوم أمس عند المساء هذا الحساء", " "),
}


def fit(rows, **options):
    return vs.study(rows, "y", **{"test_size": 0, "cv": "none"} | options)


def names(study):
    return [feature.name for feature in study.model.recipe.features]


def said(study, code):
    return [str(notice) for notice in study.notices if notice.code == code]


def reviews(language="English", size=300):
    good, bad, others, space = LANGUAGES[language]
    rng = np.random.default_rng(0)
    y = rng.random(size) < 0.5
    words = ([*rng.choice(others.split(), 6), good if liked else bad] for liked in y)
    texts = [space.join(rng.permutation(one)) for one in words]
    return pd.DataFrame({"review": texts, "x": rng.normal(size=size), "y": np.where(y, "good", "bad")})


def shops(levels, size, signal=3):
    rng = np.random.default_rng(0)
    codes = rng.integers(levels, size=size)
    y = signal * rng.normal(size=levels)[codes] + rng.normal(size=size) > 0
    return pd.DataFrame({"shop": [f"s{code}" for code in codes], "x": rng.normal(size=size), "y": y})


def test_places_in_the_cycles_are_the_calendars():
    minutes = np.random.default_rng(0).integers(-(10**8), 10**8, 500)
    dates = [datetime.datetime(1970, 1, 1) + datetime.timedelta(minutes=int(m)) for m in minutes]
    found = np.array([cycle.numbers[cycle.place(minutes / 1440)] for cycle in CYCLES.values()]).T
    expected = [[d.hour + d.minute / 60, d.isoweekday(), d.day, d.timetuple().tm_yday] for d in dates]
    np.testing.assert_allclose(found, expected)


@pytest.mark.parametrize(
    ("step", "count", "parts"),
    [
        ("h", 100, ["hour"]),
        ("D", 20, []),
        ("D", 40, ["weekday"]),
        ("D", 400, ["weekday", "day of month", "day of year"]),
        ("ME", 48, ["day of year"]),
        ("YS", 40, []),
    ],
)
def test_a_date_gives_only_the_parts_that_its_span_supports(step, count, parts):
    rows = {"when": pd.date_range("1980-01-01", periods=count, freq=step), "y": np.arange(count) / 3}
    assert names(fit(rows, model="tree")) == ["when", *(f"when ({part})" for part in parts)]
    assert names(fit(rows, model="tree", classic=True)) == ["when"]


@each_form
def test_every_family_learns_the_weekend(form):
    days = pd.date_range("2024-01-01", periods=240)
    rows = pd.DataFrame({"when": days, "y": days.day_of_week >= 5})
    model = fit(rows[:210], time="when", **form).model
    assert (model.predict(rows[210:]) == rows.y[210:]).mean() > 0.95


def test_midnight_is_near_the_evening_for_plain_neighbours():
    hours = pd.date_range("2024-01-01", periods=240, freq="h")
    model = fit({"when": hours, "y": np.cos(hours.hour / 24 * 2 * np.pi)}, k=3).model
    late, midnight, early = model.recipe.matrix(model.read({"when": hours[23:26]}))
    assert np.linalg.norm(late - midnight) == pytest.approx(np.linalg.norm(early - midnight), rel=1e-4)


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["08:30", "8h15", "2:45 PM", "12:00 am", "100:00:36", "-0:30"], [8.5, 8.25, 14.75, 0, 100.01, -0.5]),
        (["9h", "10 h", "11h", "9\u00a0h\u00a030"], [9, 10, 11, 9.5]),
        (["2 pm", "2:30\u202fPM"], [14, 14.5]),
        ([datetime.time(8, 30), None], [8.5, np.nan]),
        (["1 day, 2:00:00", "0:30:00"], [26, 0.5]),
        (["2 days 06:00:00", "-1 days +12:00:00"], [2.25, -0.5]),
    ],
)
def test_times_and_durations_are_numbers(cells, numbers):
    column = vs.read_table({"t": cells}).column("t")
    np.testing.assert_allclose(column.values, numbers)
    assert vs.read_table({"t": cells[0]}).column("t", column.type).values == column.values[0]


@pytest.mark.parametrize("cell", [datetime.timedelta(hours=12), "0 days 12:00:00", 0.5])
@pytest.mark.parametrize("count", [1, 2])
def test_days_are_never_taken_for_hours(cell, count):
    known = vs.read_table({"t": ["8:30", "12:00"]}).column("t").type
    with pytest.raises(vs.VoisinError, match="may count hours or days"):
        vs.read_table({"t": [cell] * count}).column("t", known)


def test_a_stock_answer_does_not_hide_the_other_texts():
    rows = pd.concat([reviews(), reviews().assign(review="No comment"), reviews().assign(review="Nothing")])
    assert said(fit(rows, model="logistic"), "text-used")


def test_a_text_that_was_not_tried_is_not_called_unhelpful():
    study = fit(reviews()[:40].assign(x=np.arange(40) % 7), model="logistic")
    assert "too few rows to try it): review. To keep it, name it in --text" in " ".join(
        map(str, study.notices)
    )


def test_the_last_instant_of_9999_is_explained():
    rows = {"end": ["2024-01-31", "2024-03-01", "9999-12-31 23:59:59.997"] * 4, "y": np.arange(12) / 3}
    assert "9999-12-31 23:59:59" in vs.explain(fit(rows, k=1).model, {"end": rows["end"][2]}).text()


def test_times_are_levels_in_the_textbook():
    study = fit({"t": ["8:30", "9:15", "12:00"] * 10, "y": np.arange(30) / 3}, model="linear", classic=True)
    assert names(study) == ["t=8:30", "t=9:15"] and not said(study, "unit-removed")


@pytest.mark.parametrize("form", [{}, {"k": 3}], ids=str)
def test_loading_does_not_read_the_training_texts_again(form, monkeypatch, tmp_path):
    rows = reviews(size=60)
    model = fit(rows, text="review", save=tmp_path / "m", **form).model
    with monkeypatch.context() as patch:
        patch.delattr(text, "_counts")
        loaded = vs.load(tmp_path / "m")
    np.testing.assert_array_equal(loaded.predict_proba(rows), model.predict_proba(rows))


def test_splits_share_the_counts_of_texts_and_score_the_same(monkeypatch):
    counted, count = [], text._counts
    monkeypatch.setattr(text, "_counts", lambda texts: counted.append(len(texts)) or count(texts))

    def run():
        counted.clear()
        study = vs.study(reviews().assign(y=np.arange(300) / 7), "y", model="linear", text="review", cv=10)
        return study.text(), sum(counted)

    shared, few = run()
    monkeypatch.setattr(text, "_MOST_CHARACTERS_SHARED", 0)
    apart, many = run()
    assert shared == apart and 3 * few < many


def test_the_axes_of_a_split_are_learned_once_and_predict_the_same(monkeypatch):
    calls, find, rows = [], text._main_axes, reviews(size=100)
    monkeypatch.setattr(text, "_main_axes", lambda *given: calls.append(1) or find(*given))

    def studied():
        calls.clear()
        study = vs.study(rows, "y", model="bayes,logistic", text="review", cv=3)
        return study.text(), study.model.predict_proba(rows).tolist(), len(calls)

    *kept, few = studied()
    monkeypatch.setattr(text, "_MOST_SPLITS_KEPT", 0)
    *afresh, many = studied()
    assert kept == afresh and (few, many) == (4, 10)


def test_an_explanation_speaks_of_the_columns_as_they_were_written():
    rows = reviews().assign(when=pd.date_range("2024-01-01", periods=300), wait=["0:45", "2:05"] * 150)
    told = vs.explain(fit(rows, model="logistic").model, rows[1:2]).text()
    assert "2:05" in told and "when: its 7 terms together" in told and "new level" not in told


def test_ratios_are_not_times():
    assert vs.read_table({"t": ["1:10", "1:100", "16:9"]}).column("t").type.kind == "category"


@pytest.mark.parametrize("cell", ["a", " é ", "NA", "", "12", "012", "None", np.int64(3), 2.5, None, True])
@pytest.mark.parametrize("known", [["x", "y"], [1.5, 2.5]])
def test_one_row_is_typed_as_two_are(cell, known):
    def typed(count):
        table = vs.read_table({"c": [cell] * count})
        try:
            column = table.column("c", vs.read_table({"c": known}).column("c").type)
        except vs.VoisinError as error:
            return str(error)
        return column.type, column.levels, str(column.values[0]), [notice.code for notice in table.notices]

    assert typed(1) == typed(2)


@pytest.mark.parametrize("language", LANGUAGES)
def test_text_that_helps_is_used_in_any_language(language):
    rows = reviews(language)
    study = fit(rows[:240], model="logistic")
    assert "review" in study.model.columns and said(study, "text-used")
    assert (study.model.predict(rows[240:]) == rows.y[240:]).mean() > 0.95


@each_form
def test_misspelt_words_still_predict_from_a_saved_model(form, tmp_path):
    rows = reviews()
    study = fit(rows[:240], **form)
    vs.save(study, tmp_path / "m")
    model, new = vs.load(tmp_path / "m"), rows[240:]
    new = new.assign(
        review=new.review.str.replace("delicious", "DELICIUS").str.replace("horrible", "horible")
    )
    np.testing.assert_array_equal(model.predict_proba(new), study.model.predict_proba(new))
    np.testing.assert_array_equal(model.predict_proba(new[:1]), model.predict_proba(new)[:1])
    assert (model.predict(new) == new.y).mean() > 0.8
    assert "review" in vs.explain(model, new[:1]).text()


def test_useless_text_is_left_out_until_it_is_asked_for():
    rows = reviews()
    rows["y"] = rows.x > 0
    study = fit(rows, model="tree")
    assert study.model.columns == ("x",) and "name it in --text" in said(study, "column-left-out")[0]
    assert fit(rows, model="tree", text="review").model.columns == ("review", "x")


def test_names_and_classic_studies_keep_text_out():
    rows = reviews()
    assert fit(rows, model="tree", classic=True).model.columns == ("x",)
    assert fit(rows.rename(columns={"review": "Full name"}), model="tree").model.columns == ("x",)
    assert fit(rows, model="tree", drop="review").model.columns == ("x",)


@each_form
def test_many_levels_are_used_without_indicators(form, tmp_path):
    rows = shops(1_100, 5_500)
    study = fit(rows[:5_000], **form)
    vs.save(study, tmp_path / "m")
    made = vs.load(tmp_path / "m").predict_proba(rows[5_000:])
    np.testing.assert_array_equal(made, study.model.predict_proba(rows[5_000:]))
    assert study.model.recipe.width == 2 and ((made[:, 1] > 0.5) == rows.y[5_000:]).mean() > 0.72


@pytest.mark.parametrize("form", [{}, {"k": 15}, {"model": "logistic"}], ids=str)
def test_levels_that_tell_nothing_do_not_flatter_validation(form):
    study = vs.study(shops(600, 1_800, signal=0), "y", **form)
    assert "shop" in study.model.columns and study.scores.values[..., 0].mean() < 0.55


def test_a_test_table_is_not_taken_for_the_training_rows_of_the_same_numbers():
    rows = shops(200, 1_500)
    study = vs.study(rows[:1_000], "y", test=rows[1_000:], k=9, cv="none")
    right = study.model.predict(rows[1_000:]) == rows.y[1_000:]
    assert study.to_dict()["test"]["accuracy"] == pytest.approx(right.mean())


def test_new_rows_give_one_notice_of_each_kind():
    model = fit({name: ["u", "v"] * 5 for name in "abc"} | {"y": [0, 1] * 5}, model="tree").model
    with pytest.warns(vs.VoisinWarning) as caught:
        model.predict({name: ["w", None] for name in "abc"})
    assert [str(warning.message).partition(": ")[2] for warning in caught] == [
        "a (1), b (1), c (1).",
        "a (w), b (w), c (w).",
    ]


def test_reading_many_columns_gives_one_notice_of_each_kind():
    read = vs.read_table(dict.fromkeys("abcd", ("1 €", "?", "2 €")) | {"e": ("1", "n/a", "2")})
    read.columns(read.names)
    units, missing = map(str, read.notices)
    assert units.startswith('Column "a"') and units.endswith("3 other columns: b, c, d.")
    assert missing == "In 5 columns (a, b, c, d, e), these cells were read as missing: ?, n/a."


def table(size=60, **columns):
    x = np.random.default_rng(0).normal(size=size)
    return {"x": x, "y": x > 0} | columns


CODES = [f"A{number}" for number in range(1_200)]
LEVELS = ["low", "mid", "top"] * 20
# The rows and options that bring a message, its remedy, and the options that follow it.
REMEDIES = [
    (table(1_200, c=CODES), {}, "list it in --columns", {"columns": "x,c"}),
    (table(1_200, c=CODES), {"k": 3}, "list it in --columns", {"columns": "x,c"}),
    (table(c=CODES[:60]), {"classic": True}, "list it in --columns", {"columns": "x,c"}),
    (table(c=range(60)), {}, "list it in --columns", {"columns": "x,c"}),
    (table(c=range(60)), {"classic": True, "time": "c"}, "list it in --columns", {"columns": "x,c"}),
    (table(c=CODES[:60]), {"drop": "x"}, "name it in --columns", {"columns": "c"}),
    (table(c=reviews().review[60:120]), {"drop": "x"}, "name it in --columns", {"columns": "c"}),
    (table(1_200, c=CODES), {"classic": True, "categorical": "c"}, "leave it out with --drop", {"drop": "c"}),
    (table(c=LEVELS), {"ordinal": "c=low,mid"}, "add the level to --ordinal", {"ordinal": "c=low,mid,top"}),
    (table(c=LEVELS), {"ordinal": "c=low"}, "two levels or more", {"ordinal": "c=low,mid,top"}),
    (table(c=LEVELS), {"categorical": "c", "text": "c"}, "Take it out of --text", {"text": None}),
    (table(y=[1, 2, 3] * 20), {}, "use --task regression", {"task": "regression"}),
    (table(), {"drop": "x"}, "Check --columns, --drop", {"drop": None}),
]


def heard(rows, options):
    try:
        return " ".join(map(str, fit(rows, **options).notices))
    except vs.VoisinError as error:
        return f"Error: {error}"


@pytest.mark.parametrize(("rows", "options", "remedy", "followed"), REMEDIES, ids=[r[2] for r in REMEDIES])
def test_a_remedy_works_when_it_is_followed(rows, options, remedy, followed):
    options = options if "k" in options else options | {"model": "tree"}
    assert remedy in heard(rows, options)
    after = heard(rows, options | followed)
    assert remedy not in after and not after.startswith("Error")


NUMBERS, MERGED = np.arange(60) / 7, [code[:2] for code in CODES]
# As above, with the columns as the remedy would have them.
CORRECTIONS = [
    (table(x=NUMBERS * 1e200), {}, "Use a larger unit", {"x": NUMBERS}),
    (table(x=[1e200, *NUMBERS[1:]]), {}, "empty the cell", {"x": [None, *NUMBERS[1:]]}),
    (table(y=NUMBERS * 1e200), {}, "Use a larger unit", {"y": NUMBERS}),
    (
        table(y=pd.date_range("2024-01-01", periods=60)),
        {},
        "Predict a duration",
        {"y": pd.to_timedelta(NUMBERS, "D")},
    ),
    (table(c=["mdi", *LEVELS[1:]]), {"ordinal": "c=low,mid,top"}, "Correct the cell", {"c": LEVELS}),
    (table(1_200, c=CODES), {"classic": True, "columns": "c"}, "Merge its rare levels", {"c": MERGED}),
    (table(1_200, c=CODES), {"classic": True, "drop": "x"}, "Merge the rare ones", {"c": MERGED}),
]


@pytest.mark.parametrize(
    ("rows", "options", "remedy", "columns"), CORRECTIONS, ids=[c[2] for c in CORRECTIONS]
)
def test_a_correction_of_the_table_works(rows, options, remedy, columns):
    assert remedy in heard(rows, options | {"model": "tree"})
    assert not heard(rows | columns, options | {"model": "tree"}).startswith("Error")


def test_dropping_a_column_cures_a_matrix_that_is_too_large(monkeypatch):
    monkeypatch.setattr("voisin.recipe.recipe.MOST_CELLS", 100)
    assert "with --drop" in heard(table(c=LEVELS), {"k": 3})
    assert "Error" not in heard(table(c=LEVELS), {"k": 3, "drop": "c"})


@pytest.mark.parametrize(
    ("cells", "options"),
    [([None] * 1_200, {}), (CODES, {"classic": True}), (CODES, {"classic": True, "drop": "x"})],
)
def test_no_remedy_is_offered_where_none_would_work(cells, options):
    text = heard(table(1_200, c=cells), options | {"model": "tree"})
    assert ": c" in text and "--columns" not in text


def hour_met(training, new):
    """The hour that a model meets for a new time, and what it says of the zone."""
    moments = (np.datetime64("2024-01-01T00:00") + 420 * np.arange(60)).astype(str)
    times = [moment + training[row % len(training)] for row, moment in enumerate(moments)]
    prepared = fit({"t": times, "y": np.arange(60) / 7}, model="tree").model.prepare(
        {"t": f"2024-01-09T{new}"}
    )
    return prepared["t (hour)"][0], "".join(str(one) for one in prepared.notices if one.code == "time-zone")


@pytest.mark.parametrize(
    ("training", "new", "hour", "notice"),
    [
        (["+01:00", "+02:00"], "09:00+02:00", 9, ""),
        (["+01:00", "+02:00"], "09:00", 9, "taken as they are written"),
        (["+02:00"], "09:00Z", 11, "converted to UTC+2"),
        (["Z"], "09:00+02:00", 7, "converted to UTC,"),
        (["Z"], "09:00", 9, "training (UTC)"),
        ([""], "09:00-05:00", 9, "training (no zone)"),
        ([""], "09:00", 9, ""),
    ],
)
def test_an_hour_is_local_and_is_never_shifted_in_silence(training, new, hour, notice):
    met, text = hour_met(training, new)
    assert met == hour and notice in text and bool(text) == bool(notice)


def test_utc_is_refused_where_it_could_be_either_of_two_hours():
    with pytest.raises(vs.VoisinError, match=r"several zones \(UTC\+1, UTC\+2\)"):
        hour_met(["+01:00", "+02:00"], "09:00Z")


def test_row_weights_count_in_the_means_of_levels_and_in_the_median():
    rows = np.arange(2400)
    shop, heavy = rows % 120, rows // 120 % 4 == 0
    # The many light rows of each shop say the opposite of its heavy ones.
    y = np.where(heavy, 1, -1) * (shop % 2 - 0.5) + rows / 1e4
    table = {"shop": [f"s{n}" for n in shop], "x": heavy + 0.5, "w": np.where(heavy, 50, 1), "y": y}
    new = {"shop": ["s0", "s1"], "x": [None, None]}
    plain, weighted = (
        fit(table, model="linear", **one).model for one in ({"drop": "w"}, {"row_weight": "w"})
    )
    assert np.diff(plain.prepare(new)["shop (mean)"]) < 0 < np.diff(weighted.prepare(new)["shop (mean)"])
    assert (plain.prepare(new)["x"][0], weighted.prepare(new)["x"][0]) == (0.5, 1.5)

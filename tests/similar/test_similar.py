"""voisin similar and model.neighbors, against a plain computation of their distances."""

import json

import numpy as np
import pandas as pd
import pytest

import voisin as vs
from tests.model.keep import KEPT, NEW_ROWS
from voisin.cli import main
from voisin.document.terminal import as_text

NUMBERS, LEVELS = ["height", "weight", "income", "children", "joined"], ["town", "plan"]


def customers(rows, seed):
    random = np.random.default_rng(seed)
    height = random.normal(170, 10, rows).round()
    frame = pd.DataFrame(
        {
            "customer": [f"C{seed}-{row}" for row in range(rows)],
            "height": height,
            "weight": (height - 100 + random.normal(0, 2, rows)).round(),
            "income": random.lognormal(7, 0.5, rows).round(),
            "children": random.poisson(1, rows),
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 900, rows), "D"),
            "town": random.choice([f"t{town}" for town in range(130 + 20 * seed)], rows),
            "plan": random.choice(["a", "b", "c", None], rows),
            "spend": np.round(height + random.normal(0, 1, rows), 2),
        }
    )
    frame.loc[random.random(rows) < 0.1, "income"] = np.nan
    return frame


@pytest.fixture(scope="module")
def pool():
    return customers(400, 0)


@pytest.fixture(scope="module")
def asked():
    return customers(30, 1)


@pytest.fixture(scope="module")
def default(pool):
    return vs.study(pool.drop(columns="town"), "spend").model


def plain_distances(pool, asked):
    """The rule of docs/exploring.md, for every pair of rows."""
    gaps = [asked[[name]].fillna("").to_numpy() != pool[name].fillna("").to_numpy() for name in LEVELS]
    for name in NUMBERS:
        origin = pool[name].min()
        ours, theirs = ((one[name] - origin) / (pool[name].max() - origin) for one in (pool, asked))
        middle = ours.median()
        off = (ours - middle).abs()
        spread = max(ours.quantile(0.75) - ours.quantile(0.25), off[off > 0].median())

        def score(values, middle=middle, spread=spread):
            z = (values.fillna(middle).to_numpy() - middle) / spread
            doublings = np.floor(np.log2(np.maximum(abs(z), 4)))
            return np.where(abs(z) <= 4, z, np.sign(z) * 2 * (doublings + abs(z) / 2**doublings - 1))

        gaps.append(abs(score(theirs)[:, np.newaxis] - score(ours)))
    return np.mean(gaps, axis=0)


def test_matches_are_those_of_the_plain_rule_whatever_the_order_or_the_threads(pool, asked):
    asked = asked.assign(income=np.where(asked.index == 3, 1e7, asked["income"]))
    found, every = vs.similar(pool, to=asked, target="spend"), plain_distances(pool, asked)
    assert found.rows.tolist() == (np.argsort(every, axis=1)[:, :5] + 1).tolist()
    np.testing.assert_allclose(found.distances, np.sort(every)[:, :5], rtol=1e-9)
    assert found.ids.tolist() == pool["customer"].to_numpy()[found.rows - 1].tolist()
    shuffled = pool.sample(frac=1, random_state=0)[pool.columns[::-1]]
    assert (vs.similar(shuffled, to=asked, target="spend", jobs=1).ids == found.ids).all()


def test_a_row_is_not_its_own_match_and_ties_go_to_the_first_rows():
    # Once scaled, 0.2 and 0.4 are not quite equally far from 0.3.
    for values in ([0.2, 0.4, 0.3, 0.4, 0.2, 7.0], [0.4, 0.2, 0.3, 0.2, 0.4, 7.0]):
        found = vs.similar({"x": values}, row=2, k=3)
        assert (found.rows.tolist(), found.ids.tolist()) == ([[1, 2, 4]], [["1", "2", "4"]])
        assert found.tied.all() and "as near as the last" in str(found)
    copies = {"x": [1.0] * 4 + [2.0]}
    assert vs.similar(copies, to=copies, k=2).rows.tolist() == [[2, 3], [1, 3], [1, 2], [1, 2], [1, 2]]


def test_an_outlier_does_not_squash_its_column(pool):
    wild = pool.assign(height=np.where(pool.index == pool["height"].idxmax(), 1e9, pool["height"]))
    for scale, unchanged in (("robust", True), ("range", False)):
        before, after = (vs.similar(table, row=range(10), scale=scale).rows for table in (pool, wild))
        assert (before == after).all() == unchanged


def test_texts_with_the_same_words_are_near():
    random = np.random.default_rng(0)
    topics = ["parcel late delivery courier damaged box", "invoice wrong amount refund billing charge"]
    notes = [" ".join(random.choice(topics[row % 2].split(), 5)) for row in range(80)]
    found = vs.similar({"size": np.arange(80) % 5, "note": notes}, row=[0, 1], k=4)
    assert (found.rows % 2).tolist() == [[1] * 4, [0] * 4]


def test_unusual_rows_come_with_their_columns(pool, tmp_path):
    table = pool.drop(columns="spend").fillna({"income": 1_000})
    table.loc[10, "income"] = 5e6
    table.loc[20, ["height", "weight"]] = table["height"].max(), table["weight"].min()
    found = vs.similar(table, unusual=True, top=2, output=tmp_path / "out.parquet")
    assert list(found.unusual) == [11, 21] and found.unusual[11] == ("income",)
    assert found.unusual[21][0] in ("height", "weight")
    every = plain_distances(table, table)
    np.testing.assert_allclose(found.scores, np.sort(every)[:, 1:6].mean(axis=1), rtol=1e-9)
    written = pd.read_parquet(tmp_path / "out.parquet")
    assert written.loc[10, ["unusual_rank", "unusual_columns"]].tolist() == [1, "income"]
    assert "income = 5000000 (" in str(found) and found.to_dict()["queries"] == [11, 21]


def test_a_missing_number_makes_no_row_unusual_even_beside_a_typing_error():
    height = np.linspace(150, 190, 300)
    data = pd.DataFrame({"height": height, "weight": height - 100, "reach": height + 5})
    data.loc[[10, 279], "weight"], data.loc[280, "weight"], data.loc[150, "reach"] = np.nan, 8_700, 185
    found = vs.similar(data, unusual=True, top=2)
    assert found.unusual == {281: ("weight",), 151: ("reach",)}
    assert "2 missing cells filled with the mean of the 5 nearest rows" in " ".join(str(found).split())
    assert found.scores[10] < 2 * np.median(found.scores)


def test_a_level_that_few_rows_lack_is_that_of_the_nearest_row():
    data = pd.DataFrame({"size": np.arange(60) / 8, "kind": np.repeat(["small", "large"], 30)})
    data.loc[[5, 50], "kind"], data.loc[20, "kind"] = None, "large"
    found = vs.similar(data, unusual=True, top=1)
    assert list(found.unusual) == [21] and found.scores[5] == pytest.approx(found.scores[6])
    assert "2 missing cells filled with the level of the nearest row" in " ".join(str(found).split())


def test_an_unusual_cell_is_set_beside_a_known_one():
    data = {"age": [900, None, None, None, 30, 31, 29, 33], "kind": list("aaaaabbb")}
    assert "age = 900 (30)" in str(vs.similar(data, unusual=True, k=4, top=1))


def test_two_files_that_are_read_alike_give_each_notice_once():
    found = vs.similar({"price": ["1 €", "2 €", "5 €"]}, to={"price": ["3 €", "4 €"]})
    assert [notice.code for notice in found.notices] == ["unit-removed"]


def test_the_default_model_lists_the_neighbours_that_it_predicts_from(default, pool, asked, tmp_path):
    found = default.neighbors(asked, k=4)
    predicted = default.learner._predictor.neighbours(default.recipe.matrix(default.read(asked)))
    np.testing.assert_array_equal(found.distances, predicted.distances[:, :4])
    assert (found.ids == pool["customer"].to_numpy()[found.rows - 1]).all()
    vs.save(default, tmp_path / "m.voisin")
    training = pool.iloc[default.training.row_numbers - 1]
    again = vs.similar(training, to=asked, k=4, model=tmp_path / "m.voisin")
    assert type(again) is type(found) and (again.ids == found.ids).all()
    assert str(pool["spend"][found.rows[0, 0] - 1]) in default.neighbors(asked[:1])._repr_html_()
    # It learned that only the build matters.
    reasons = vs.similar(pool, unusual=True, top=3, model=default).unusual
    assert {names[0] for names in reasons.values()} <= {"height", "weight"}


@pytest.mark.parametrize("seen", [False, True])
def test_a_typing_error_stands_out_under_the_default_model(default, pool, seen):
    # A tall row, which would be among its like if it counted as the end of the range.
    row = (pool["height"] + pool["weight"]).nlargest(3).index[-1]
    wrong = pool.assign(height=pool["height"].mask(pool.index == row, pool["height"] * 10))
    model = vs.study(wrong.drop(columns="town"), "spend", refit=True).model if seen else default
    found = vs.similar(wrong, unusual=True, top=1, model=model)
    assert found.unusual == {row + 1: ("height",)}
    assert found.scores[row] > 5 * np.sort(found.scores)[-2]


@pytest.mark.parametrize("metric", ["manhattan", "gower"])
def test_plain_knn_keeps_its_distance_on_another_table(pool, asked, metric):
    model = vs.study(pool, "spend", classic=True, k=3, metric=metric, cv="none", drop="town").model
    distances, _ = model.learner.kneighbors(model.recipe.matrix(model.read(asked)), 3)
    found = model.neighbors(asked, 3)
    np.testing.assert_allclose(found.distances, distances, rtol=1e-9)
    few = vs.similar(pool.iloc[found.rows[0] - 1], to=asked[:1], k=3, model=model)
    np.testing.assert_allclose(few.distances, distances[:1], rtol=1e-9)


def test_a_model_with_no_distance_lends_its_columns(pool):
    model = vs.study(pool, "spend", model="linear", columns="height,plan", cv="none").model
    found = vs.similar(pool, row=3, model=model)
    assert (found.rows == vs.similar(pool, row=3, columns="height,plan").rows).all()
    assert "no-model-distance" in [notice.code for notice in found.notices]
    with pytest.raises(vs.VoisinError, match=r"no training rows.*vs\.similar"):
        model.neighbors(pool)


@pytest.mark.parametrize("name", ["knn-regression", "knn-classification-3", "knn-text-classification-4"])
def test_older_files_list_their_neighbours(name):
    found = vs.load(KEPT / f"{name}.voisin").neighbors(NEW_ROWS, 2)
    assert (np.diff(found.distances) >= 0).all() and "Match 2" in str(found)


def test_the_command_matches_a_french_file_that_lacks_the_target(pool, asked, tmp_path, capsys):
    data, other, out = (str(tmp_path / name) for name in ("data.csv", "other.csv", "out.csv"))
    pool.to_csv(data, index=False)
    asked.drop(columns=["spend", "plan"]).to_csv(other, index=False, sep=";", decimal=",")
    options = ["--target", "spend", "--derive", "bmi=weight/height", "--k", "2"]
    assert main(["similar", data, "--to", other, *options, "-o", out, "--json", "--lang", "fr"]) == 0
    printed, written = capsys.readouterr(), pd.read_csv(out, sep=";", decimal=",")
    result = json.loads(printed.out)
    assert "plan manque" in printed.err
    assert [note["name"] for note in result["columns"] if note["used"]][-1] == "bmi"
    assert written[["match_1", "match_2"]].to_numpy().tolist() == result["rows"]
    nearest = pool.iloc[written["match_1"] - 1]
    assert written["match_1_spend"].tolist() == nearest["spend"].tolist()
    assert written["match_1_customer"].tolist() == nearest["customer"].tolist()
    for row in ("8", "C0-7"):
        assert main(["similar", data, "--row", row, "-o", out]) == 0
        assert pd.read_csv(out)["row"].tolist() == [8, *vs.similar(pool, row=7).rows[0]]
    for wrong in ([], ["--row", "0"], ["--row", "1", "--unusual"], ["--unusual", "-o", data]):
        assert main(["similar", data, *wrong]) == 2


def test_a_small_table_gives_all_its_rows_and_their_names_to_a_row_with_none():
    table = {"name": ["Ann", "Bob", "Eve"], "age": [20, 31, 45]}
    found = vs.similar(table, to={"age": 40})
    assert found.ids.tolist() == [["Eve", "Bob", "Ann"]] and not found.notices


def test_a_model_derives_its_columns_in_both_tables(pool, asked):
    options = {"derive": "bmi=weight/height", "columns": "bmi", "classic": True, "k": 1, "cv": "none"}
    model = vs.study(pool, "spend", **options).model
    found = vs.similar(pool, to=asked[:1], model=model)
    gaps = (pool["weight"] / pool["height"] - asked["weight"][0] / asked["height"][0]).abs()
    assert found.rows[0, 0] == gaps.argmin() + 1
    assert [note.name for note in found.columns if note.used] == ["bmi"]


def test_dropped_rows_keep_their_numbers(pool):
    found = vs.similar(pool, row=int(pool["income"].last_valid_index()), k=30, drop_missing="income")
    assert pool["income"].iloc[found.rows[0] - 1].notna().all()


@pytest.mark.parametrize("question", ["row", "to", "unusual"])
def test_a_report_shows_values_only_on_request(pool, asked, question):
    found = vs.similar(pool, **{question: {"row": 0, "to": asked, "unusual": True}[question]})
    assert "C0-" not in as_text(found.full_document(), "fr") and len(found.charts()) == 1
    assert "C0-" in as_text(found.full_document(show_rows=True), "fr")


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"row": 400}, "from 0 to 399"),
        ({"row": "nobody"}, "0 rows are named"),
        ({"k": 400}, "399 rows to choose from"),
        ({"to": {"size": [1]}}, "no column in common"),
        ({"k": 0}, "--k"),
        ({"model": "m.voisin", "drop": "plan"}, "either --drop or --model"),
        ({"to": {"height": [170]}, "columns": "height,plan"}, 'lacks "plan"'),
    ],
)
def test_mistakes_are_explained(pool, options, error):
    with pytest.raises(vs.VoisinError, match=error):
        vs.similar(pool, **options)

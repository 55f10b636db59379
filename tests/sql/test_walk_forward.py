import datetime as dt

import numpy as np
import polars as pl
import pytest
from every_model import MODELS, examples, in_sql, small, small_options, target_of
from sklearn import linear_model, naive_bayes
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import splaydb
from splaydb.ml import Ridge, split_rows, walk_forward

PREDICTING = [kind for kind in MODELS if hasattr(MODELS[kind], "predict")]


def by_loop(model, X, y, train, every, gap, expanding=False, method="predict"):
    out = [None] * len(y)
    for t in range(train + gap - 1, len(y), every):
        rows = np.arange(0 if expanding else t - gap + 1 - train, t - gap + 1)
        rows = rows[y[rows] == y[rows]]
        out[t : t + every] = getattr(model.fit(X[rows], y[rows]), method)(X[t : t + every]).tolist()
    return out


@pytest.fixture
def features(db):
    rng = np.random.default_rng(0)
    a, b, noise = rng.normal(size=(3, 400))
    y = np.where(np.arange(400) % 37 == 5, np.nan, a - b / 2 + noise)
    rows = {"sym": ["A"] * 170 + ["B"] * 220 + ["C"] * 10, "a": a, "b": 100 * b, "y": y}
    # Equal times, which have to keep their order.
    frame = pl.DataFrame(rows, nan_to_null=True).with_row_index("id")
    frame = frame.with_columns(date=pl.date(2020, 1, 1) + pl.duration(days=pl.col("id") // 3))
    db.write("features", frame, time="date", by="sym", partition="month")
    return frame


@pytest.mark.parametrize(
    "options",
    [
        {"train": 50, "every": 21, "gap": 1},
        {"train": 30, "every": 1, "gap": 5},
        {"train": 40, "every": 7, "gap": 2, "expanding": True},
    ],
)
def test_it_agrees_with_a_loop_of_scikit_learn(db, features, options):
    theirs = make_pipeline(StandardScaler(), linear_model.Ridge(3))
    if options["every"] == 1:
        theirs = Ridge(alpha=3)
    parts = [
        (p.select("a", "b").to_numpy(), p["y"].to_numpy()) for p in features.partition_by("sym")
    ]
    expected = [x for X, y in parts for x in by_loop(theirs, X, y, **options)]
    query = f"""SELECT walk_forward(struct_pack(a, b), y, model := 'ridge', alpha := 3
        {in_sql(options)}) OVER (PARTITION BY sym ORDER BY date) FROM features ORDER BY id"""
    assert db.sql(query).to_series().to_list() == pytest.approx(expected)
    in_python = walk_forward(*parts[0], model=Ridge(alpha=3), **options)
    assert in_python.to_list() == pytest.approx(expected[:170])


@pytest.mark.parametrize(
    "call",
    [
        "walk_forward([a, b], y, {}) OVER w",
        "walk_forward(struct_pack(*COLUMNS('^[ab]$')), y, {}) OVER w",
        "walk_forward((a, b), y, {}) OVER (PARTITION BY sym ORDER BY lpad(id::TEXT, 3, '0'))",
    ],
)
def test_other_ways_to_write_it(db, features, call):
    def run(call):
        call = call.format("model := $m, train := $n, every := 9")
        query = (
            f"SELECT {call} FROM features WINDOW w AS (PARTITION BY sym ORDER BY id) ORDER BY id"
        )
        return db.sql(query, {"m": "ridge", "n": 20}).to_series().to_list()

    assert run(call) == pytest.approx(run("walk_forward(struct_pack(a, b), y, {}) OVER w"))


def test_a_classifier_gives_the_type_of_its_target_or_a_probability(db, features):
    query = """SELECT walk_forward([a, b], day, model := 'naive_bayes', every := 40) OVER w,
            walk_forward([a, b], day, model := 'naive_bayes', every := 40,
                         probability_of := DATE '2020-01-02') OVER w
        FROM (SELECT *, DATE '2020-01-01' + coalesce(y > 0, false)::INT AS day FROM features)
        WINDOW w AS (ORDER BY id) ORDER BY id"""
    classes, chances = db.sql(query)
    given = naive_bayes.GaussianNB(), features.select("a", "b").to_numpy()
    given += features["y"].to_numpy() > 0, 40, 40, 1, True
    days = {None: None, False: dt.date(2020, 1, 1), True: dt.date(2020, 1, 2)}
    assert classes.to_list() == [days[x] for x in by_loop(*given)]
    expected = [x and x[1] for x in by_loop(*given, "predict_proba")]
    assert chances.to_list() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("kind", PREDICTING)
def test_changing_later_rows_changes_no_earlier_prediction(db, kind):
    rows, later = examples(), pl.col("t") >= 65
    changed = rows.with_columns(
        pl.when(later).then(pl.col("a", "b") * 1000).otherwise(pl.col("a", "b")),
        # A category and a class that sort first, and targets that are not known until row 65.
        c=pl.when(later).then(pl.lit("a")).otherwise("c"),
        y=pl.when(pl.col("t") >= 62).then(1e6).otherwise("y"),
        label=pl.when(pl.col("t") >= 62).then(pl.lit("a")).otherwise("label"),
    )
    target, options = target_of(kind), {"train": 40, "every": 11, "gap": 3}
    given = ", ".join(filter(None, ["struct_pack(a, b, c)", target, f"model := '{kind}'"]))
    call = f"walk_forward({given}{in_sql(small_options(kind) | options)}) OVER (ORDER BY t)"
    before, after = (
        db.sql(f"SELECT {call} FROM r ORDER BY t", tables={"r": r}).to_series().to_list()
        for r in (rows, changed)
    )
    assert before[:65] == after[:65]
    assert before[:42] == [None] * 42 and None not in before[42:65]
    # Row 69 has no target, and its fit is that of row 64.
    X = rows.select("a", "b", "c")
    model = small(kind).fit(X[22:62], target and rows[target][22:62])
    assert before[64:69] == pytest.approx(model.predict(X[64:69]).tolist())
    in_python = walk_forward(X, target and rows[target], model=small(kind), **options)
    assert in_python.to_list() == pytest.approx(before)


def test_a_fit_knows_only_the_categories_and_classes_of_its_own_rows():
    texts, y = list("bcbc" + "ab" + "ac"), [1, 2, 1, 2, 0, 1, None, None]
    options = {"train": 4, "every": 2}
    found = walk_forward({"s": texts}, y, model="ridge", alpha=0, **options)
    assert found.to_list() == pytest.approx([None] * 5 + [1, 0, 2], abs=1e-9)
    chances = walk_forward({"s": texts}, y, model="naive_bayes", probability_of=0, **options)
    assert chances.to_list() == pytest.approx([None] * 5 + [0, 1, 0], abs=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("walk_forward([a], y, model := 'ridge')", "gives a value for each row"),
        ("walk_forward([a], y) OVER w", "needs the option model"),
        ("walk_forward([a], y, model := 'rigde') OVER w", "Did you mean 'ridge'"),
        ("walk_forward([a], y, model := 'scaler') OVER w", "predicts nothing"),
        ("walk_forward([a], model := 'ridge') OVER w", "takes features, target"),
        ("walk_forward([a], y, model := 'ridge', evry := 2) OVER w", "Did you mean 'every'"),
        ("walk_forward([a], y, model := 'ridge', alpha := -1) OVER w", "alpha must be"),
        ("walk_forward([a], y, model := 'ridge', alpha := b) OVER w", "alpha must be a constant"),
        ("walk_forward([a], y, model := 'ridge', probability_of := 1) OVER w", "no probabilities"),
        (
            "walk_forward([a], sym, model := 'naive_bayes', probability_of := 1) OVER w",
            "a class of",
        ),
        ("walk_forward([a, y], y, model := 'ridge') OVER w", "also among the features"),
        ("walk_forward(f, y, model := 'ridge') OVER w", "also among the features"),
        ("walk_forward([a], y, model := 'ridge') OVER (w ROWS 5 PRECEDING)", "takes no frame"),
        ("walk_forward(if(a > 0, [a], NULL), y, model := 'ridge') OVER w", "no list can be NULL"),
        ("split_rows(train := 1) OVER w", "two or more parts"),
        ("split_rows(train := 1, test := -1) OVER w", "test: weight must be"),
    ],
)
def test_mistakes_are_named(db, features, call, message):
    with pytest.raises(splaydb.Error, match=message):
        db.sql(f"SELECT {call} FROM features f WINDOW w AS (ORDER BY date)")


def test_a_split_cuts_at_the_floor_of_each_cumulative_share():
    parts = split_rows(10, train=0.7, validation=0.1, test=0.2)
    assert [part.tolist() for part in parts.values()] == [[0, 1, 2, 3, 4, 5, 6], [7], [8, 9]]
    classes = np.repeat(["x", "y", "z"], 50)
    train, test = split_rows(classes, classes, train=3, test=1, shuffle=True).values()
    assert (train.tolist(), len(test)) == (np.repeat(["x", "y", "z"], 37).tolist(), 39)
    first, same, other = (split_rows(99, a=1, b=2, shuffle=True, seed=s)["a"] for s in (1, 1, 2))
    assert first.tolist() == same.tolist() != other.tolist()


@pytest.mark.parametrize(("strata", "shuffle"), [("", False), ("", True), ("sym", True)])
def test_a_split_is_the_same_in_sql(db, features, strata, shuffle):
    given = f"{strata and 'sym, '}train := 0.6, test := 0.3, rest := 0.1, shuffle := {shuffle}"
    found = db.sql(f"SELECT id, split_rows({given}) OVER (ORDER BY date) AS part FROM features")
    weights = {"train": 0.6, "test": 0.3, "rest": 0.1}
    for frame in (features, features.to_pandas(), features.to_arrow()):
        parts = split_rows(frame, features[strata] if strata else None, **weights, shuffle=shuffle)
        for name, part in parts.items():
            assert sorted(found.filter(part=name)["id"]) == np.asarray(part["id"]).tolist()

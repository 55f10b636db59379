import numpy as np
import polars as pl
import pytest

import splaydb
from splaydb.engine import parallel
from splaydb.engine.ml.predictors import Predictor
from splaydb.engine.ml.symbolic import formulas
from splaydb.ml import SymbolicRegressor, from_value, to_value

X = np.random.default_rng(0).uniform(0.5, 3, (3000, 4)) * [1, -1, 1, 1]
a, b, c, _ = X.T


@pytest.mark.parametrize(
    ("y", "operations"),
    [
        (a * a - b * b + b - 1, ("add", "sub", "mul", "div")),
        (6.674e-11 * a * b / (c * c), ("add", "sub", "mul", "div")),
        (1.75e9 + 100 * (a * b + c), ("add", "sub", "mul", "div")),
        (np.sin(a) * b + np.sqrt(c), ("add", "mul", "sin", "cos", "sqrt")),
    ],
)
def test_it_finds_the_law_behind_the_rows(y, operations):
    model = SymbolicRegressor(operations=operations).fit(X[:2500], y[:2500])
    np.testing.assert_allclose(model.predict(X[2500:]), y[2500:], rtol=0, atol=1e-7 * y.std())
    assert to_value(model)["r2"] == pytest.approx(1)


def test_a_formula_is_plain_and_noise_does_not_lengthen_it():
    rows = {"a": a, "b": b, "c": c}
    assert SymbolicRegressor().fit(rows, 2 * a + 0.5).formula() == '2 * "a"::DOUBLE + 0.5'
    assert SymbolicRegressor().fit(rows, 0 * a + 0.1).formula() == "(0.1)::DOUBLE"
    noisy = SymbolicRegressor().fit(rows, a * b + np.random.default_rng(1).normal(0, 1, len(a)))
    assert np.abs(noisy.predict(rows) - a * b).max() < 0.2
    assert noisy.formula().count("DOUBLE") == 2


def test_it_depends_on_its_seed_and_not_on_threads_or_the_order_of_rows(monkeypatch):
    def formula(rows, seed):
        target = np.exp(rows[:, 0]) + np.abs(rows[:, 1:]).max(axis=1)
        return SymbolicRegressor(200, 8, seed=seed).fit(rows, target).formula()

    first = formula(X, 1)
    monkeypatch.setattr(parallel, "_WORTH_A_THREAD", 10**15)
    assert formula(X[::-1], 1) == first != formula(X, 2)


def random_formula(rng, depth):
    if not depth or rng.random() < 0.15:
        constant = rng.choice([0, 1, -2.5, 1 / 3, 1e-20, 123456789.12345679])
        return [
            [formulas.CONSTANT, constant] if rng.random() < 0.3 else [formulas.FEATURE, depth % 3]
        ]
    code = rng.integers(4 if rng.random() < 0.5 else formulas.FEATURE)
    parts = [random_formula(rng, rng.integers(depth)) for _ in range(formulas.arity(int(code)))]
    return [[code, 0], *(node for part in parts for node in part)]


def test_the_sql_of_any_formula_gives_its_numbers(db):
    rng = np.random.default_rng(0)
    rows = rng.choice([0, 1, -1, 2.5, -0.3, 700], (200, 3))
    trees = [np.array(random_formula(rng, 12), float) for _ in range(300)]
    texts = [formulas.as_sql(formulas.simplified(nodes), "abc") for nodes in trees]
    t = pl.from_numpy(rows, list("abc")).extend(pl.DataFrame({name: [None] for name in "abc"}))
    found = db.sql(f"SELECT {', '.join(texts)} FROM t", tables={"t": t})
    for nodes, text, column in zip(trees, texts, found, strict=True):
        expected = Predictor(formulas.predict, [nodes, len(nodes)])(rows)[:, 0]
        np.testing.assert_allclose(column[:-1], expected, rtol=1e-12, err_msg=text)
        assert (column[-1] is None) == (not text.endswith("::DOUBLE"))


def test_the_formula_of_a_fit_in_sql_gives_what_predict_does(db):
    rng = np.random.default_rng(0)
    n, d = rng.integers(-(10**6), 10**6, 400), rng.integers(-2, 3, 400)
    kind = rng.choice(["it's", "{b}"], 400)
    y = np.where(d == 0, 1, n / np.where(d == 0, 1, d)) * (kind == "it's")
    names = ['n"; --', "select", "a kind"]
    db.write("t", pl.DataFrame(dict(zip(names, [n, d, kind], strict=True)) | {"y": y, "g": n % 2}))
    features = 'struct_pack("n""; --", "select", "a kind")'
    fits = db.sql(
        f"""SELECT g, fit_symbolic_regressor({features}, y) AS m, model_formula(m)
        FROM t GROUP BY g"""
    )
    for g, model, text in fits.rows():
        assert "nullif" in text and from_value(model).describe().endswith(text)
        found = db.sql(f"SELECT {text}, predict($m, t) p, y FROM t WHERE g = {g}", {"m": model})
        assert found.to_series().equals(found["p"])
        np.testing.assert_allclose(found["p"], found["y"], atol=1e-3)


def test_features_without_names_are_a_list(db):
    text = SymbolicRegressor(200, 10).fit(X, a * c).formula()
    assert db.sql(f"SELECT {text} FROM (SELECT [2, 3, 5, 7] AS x)").item() == 10


@pytest.mark.parametrize("operations", [(), ("add", "tan")])
def test_bad_operations_are_named(operations):
    with pytest.raises(splaydb.OptionError, match="operations"):
        SymbolicRegressor(operations=operations).fit(X, a)

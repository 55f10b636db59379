"""A large model is decoded once, and serves only the values that have its very bytes."""

import numpy as np
import pytest

import splaydb
from splaydb import ml
from splaydb.sql.native import decoded

X = np.random.default_rng(0).normal(size=(6000, 2))
QUERY = "SELECT predict(model, [a, b]) FROM rows, models"


def neighbours(y):
    return ml.KNNRegressor(k=1).fit(X, y)


@pytest.fixture
def db():
    with splaydb.connect() as db:
        db.write("rows", {"a": X[:9, 0], "b": X[:9, 1]})
        yield db


def store(db, value):
    db.sql("DROP TABLE IF EXISTS models")
    db.write("models", {"model": [value]})


@pytest.fixture
def decodings(monkeypatch):
    sizes = []

    def counted(blob):
        sizes.append(len(blob))
        return ml.from_value(blob)

    monkeypatch.setattr(decoded, "from_value", counted)
    return sizes


def test_each_stored_value_is_decoded_once(db, decodings):
    for count, y in enumerate(X.T, 1):
        store(db, ml.to_value(neighbours(y)))
        for kernels in (True, False, True):
            assert db.sql(QUERY, kernels=kernels).to_series().to_list() == y[:9].tolist()
        assert len(decodings) == count


@pytest.mark.parametrize("kernels", [True, False])
def test_damage_after_the_hash_is_found(db, kernels):
    store(db, value := ml.to_value(neighbours(X[:, 0])))
    db.sql(QUERY, kernels=kernels)
    blob = bytearray(value["data"])
    blob[-99] ^= 1
    store(db, value | {"data": bytes(blob)})
    with pytest.raises(splaydb.Error, match="damaged"):
        db.sql(QUERY, kernels=kernels)


def test_a_predictor_follows_its_options(db):
    store(db, ml.to_value(ml.NearestRows().fit(X, np.arange(len(X)))))
    for k, kernels in [(1, True), (2, True), (3, False), (2, False)]:
        found = db.sql(
            QUERY.replace("predict", "nearest_rows").replace("])", f"], k := {k})"), kernels=kernels
        )
        assert found.to_series().list.len().to_list() == [k] * 9


def test_models_are_kept_within_a_bound_and_until_closing(decodings, monkeypatch):
    blob = ml.to_value(neighbours(X[:, 0]))["data"]
    with splaydb.connect() as db:
        db.sql("SELECT 1")
        assert decoded.model_in(blob) is decoded.model_in(blob)
    monkeypatch.setattr(decoded.kept_models, "_most_bytes", len(blob))
    assert decoded.model_in(blob) is not decoded.model_in(blob)
    assert len(decodings) == 3

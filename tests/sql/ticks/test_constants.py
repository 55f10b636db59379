"""The planner works out a constant once, so it must not take chance for one."""

import numpy as np
import pytest

from splaydb import Error
from splaydb.series import ema

ROWS = 200
COIN = "(random() < 0.5)::INT"


@pytest.fixture(autouse=True)
def table(db):
    db.write("x", {"t": np.arange(ROWS), "v": np.arange(ROWS) * 1.0}, time="t")
    db.sql("CREATE TEMP MACRO chance() AS random()")


@pytest.mark.parametrize("kernels", [True, False])
def test_an_option_cannot_differ_from_row_to_row(db, kernels):
    for call in (
        "ema(v, alpha := random()) OVER (ORDER BY t)",
        "ema(v, alpha := chance()) OVER (ORDER BY t)",
        f"acf(v, lags := 1 + {COIN} ORDER BY t)",
        f"lagged(v, n := 1 + {COIN}) OVER (ORDER BY t)",
        "fit_ridge([v], t, alpha := random())",
    ):
        with pytest.raises(Error, match=r"\b(alpha|lags|n) (must be|is not) a constant") as raised:
            db.sql(f"SELECT {call} FROM x", kernels=kernels)
        assert "quantile" not in str(raised.value)


def test_each_row_draws_its_own_offset_and_frame(db):
    lags = f"v - lag(v, {COIN}) OVER (ORDER BY t)"
    frames = f"count(*) OVER (ORDER BY t ROWS {COIN} PRECEDING) - 1"
    for column in db.sql(f"SELECT {lags}, {frames} FROM x"):
        assert set(column[1:]) == {0, 1}


def test_the_clock_is_a_constant(db):
    query = "SELECT ema(v, alpha := 0.5 + 0 * year(now())) OVER (ORDER BY t) FROM x"
    assert "kernel: window ema" in db.explain(query)
    assert db.sql(query).to_series().to_list() == ema(np.arange(ROWS), alpha=0.5).tolist()

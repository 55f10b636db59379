import os
import pickle
import subprocess
import sys
import threading

import naive_patterns as naive
import numpy as np
import pytest
from frames import daily_prices
from hypothesis import given
from hypothesis import strategies as st
from naive_patterns import walk

import splaydb
from splaydb.engine import parallel
from splaydb.series import anomalies, matrix_profile, motifs, similar_windows


def assert_is_the_profile(x, length, exclusion, atol=1e-9):
    pairs = naive.pair_distances(x, length, exclusion)
    found = matrix_profile(x, length=length, exclusion=exclusion)
    np.testing.assert_allclose(found["distance"].fill_null(np.inf), pairs.min(axis=1), atol=atol)
    rows, nearest, distance = (
        found.drop_nulls()[name] for name in ("start_row", "nearest_start_row", "distance")
    )
    np.testing.assert_allclose(pairs[rows, nearest], distance, atol=1e-11)


@given(st.integers(0, 200), st.integers(4, 30), st.integers(0, 40), st.booleans(), st.booleans())
def test_the_profile_is_the_least_of_all_pairs(seed, length, exclusion, has_nulls, has_flats):
    x = walk(180 + seed, seed)
    if has_flats:
        x[20:55], x[150 : 150 + seed] = 0.1, 1 / 3
    if has_nulls:
        x[[0, 70, 72, -1]], x[10] = np.nan, -np.inf
    assert_is_the_profile(x, length, exclusion)


def test_a_series_of_many_bands_and_sums():
    x = walk(4700)
    x[[600, 4100]] = np.nan
    assert_is_the_profile(x, 8, 2)


@pytest.mark.parametrize("spike", [1e3, 1e6, -1e15, 1e250])
def test_a_spike_or_a_jump_leaves_later_windows_exact(spike):
    x = walk(1200)
    x[[30, 700]] = spike
    x[1000:] += min(abs(spike), 1e9)
    # The windows that hold a spike at the same place are all but equal.
    assert_is_the_profile(x, 16, 4, atol=2e-5)
    found, pairs = matrix_profile(x, length=16), naive.pair_distances(x, 16, 4)
    assert np.allclose(found["distance"][31:680], pairs.min(axis=1)[31:680], rtol=0, atol=1e-11)


def test_a_series_that_dies_away_stays_exact():
    assert_is_the_profile(np.diff(walk(901)) * 0.7 ** np.arange(900), 12, 3)


@pytest.mark.parametrize("function", [matrix_profile, motifs, anomalies])
@pytest.mark.parametrize(("shift", "scale"), [(1e9, 1), (0, 1e-200), (0, 1e200)])
def test_level_and_scale_change_nothing(function, shift, scale):
    x = np.round(walk(1500) * 1024) / 1024
    moved = function(x * scale + shift, length=24)
    np.testing.assert_allclose(moved, function(x, length=24), rtol=1e-11)


@pytest.mark.parametrize("seed", range(4))
def test_motifs_and_anomalies_are_the_ends_of_the_profile(seed):
    x = walk(700, seed)
    x[300] = np.nan
    pairs = naive.pair_distances(x, 20, 19)
    profile, nearest = pairs.min(axis=1), pairs.argmin(axis=1)
    found = anomalies(x, length=20, k=100)
    assert found["start_row"].to_list() == naive.lowest(-profile, 100, 19)
    expected = []
    for row in np.argsort(profile)[: np.isfinite(profile).sum()]:
        pair = tuple(sorted([row, nearest[row]]))
        if (abs(np.ravel(expected)[:, None] - pair) >= 20).all():
            expected.append(pair)
    assert motifs(x, length=20, k=100).select("start_row", "nearest_start_row").rows() == expected


def test_a_planted_repeat_and_a_planted_fault_are_found():
    x = walk(5000)
    x[4000:4050] = 3 * x[1000:1050] - 20
    assert motifs(x, length=50, k=1, time=np.arange(5000) * 10).row(0) == pytest.approx(
        (10_000, 10_490, 1000, 0, 40_000, 40_490, 4000), abs=1e-12
    )
    wave = np.sin(np.arange(5000) / 8) + np.diff(walk(5001)) / 50
    wave[3000:3010] = 0
    assert 2950 < anomalies(wave, length=50)["start_row"][0] < 3010


def test_ties_do_not_depend_on_threads_or_on_other_series(monkeypatch):
    x = np.random.default_rng(0).integers(0, 3, 6000)
    found = matrix_profile(x, length=5)
    assert matrix_profile.each([walk(77), [], x], length=5)[2].equals(found)
    monkeypatch.setattr(parallel, "_WORTH_A_THREAD", 2**62)
    assert matrix_profile(x, length=5).equals(found)


@pytest.mark.parametrize("function", [matrix_profile, motifs, anomalies])
def test_series_that_are_too_short_or_too_long(function):
    for x in ([], walk(5), walk(11), [None] * 50):
        with pytest.raises(splaydb.DataError, match="does not hold two windows"):
            function(x, length=10)
    with pytest.raises(splaydb.DataError, match="up to 4,000,000 rows, not 4,000,001"):
        function(np.zeros(4_000_001), length=10)


def test_the_longest_lag_fits_beside_its_score():
    x = walk(4_000_000)
    x[-50:] = 2 * x[7:57]
    found = motifs(x, length=50, k=1, exclusion=3_999_000)
    assert found.select("start_row", "nearest_start_row").rows() == [(7, 3_999_950)]


def test_a_long_search_can_be_stopped():
    motifs(walk(99), length=5)
    stop = parallel.new_stop_flag()
    token = parallel.STOP.set(stop)
    threading.Timer(0.2, stop.fill, [True]).start()
    try:
        with pytest.raises(splaydb.Error, match="interrupted"):
            motifs(walk(1_000_000), length=50)
    finally:
        parallel.STOP.reset(token)


_STUMPY = """
import pickle, sys, numpy as np, stumpy
results = []
for x, short in pickle.load(sys.stdin.buffer):
    matches = stumpy.match(x[100:120], x, max_distance=np.inf, max_matches=10)
    results.append((matches.astype(float), short is None or stumpy.stump(short, 20).P_))
pickle.dump(results, sys.stdout.buffer)
"""


def test_agreement_with_stumpy_on_real_prices_flat_windows_and_nulls(data):
    """It runs uncompiled, since compiling it takes half a minute. So its profiles are short."""
    flats, one_flat = walk(200), walk(130, 1)
    flats[95:130], flats[170:195], flats[160], flats[20] = 5, 7, np.nan, np.inf
    one_flat[30:52] = 1
    prices = list(daily_prices(data).values())
    cases = [(flats, flats), (one_flat, one_flat), (prices[0], prices[0][-200:])]
    cases += [(x, None) for x in prices[1::10]]
    answer = subprocess.run(
        [sys.executable, "-c", _STUMPY],
        input=pickle.dumps(cases),
        env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
        stdout=subprocess.PIPE,
        check=True,
    )
    for (x, short), (matches, profile) in zip(cases, pickle.loads(answer.stdout), strict=True):
        found = similar_windows(x, pattern=x[100:120], exclusion=5)
        np.testing.assert_allclose(found.select("distance", "start_row"), matches, atol=1e-4)
        if short is not None:
            ours = matrix_profile(short, length=20)["distance"].fill_null(np.inf)
            np.testing.assert_allclose(ours, profile, atol=1e-6)
    assert_is_the_profile(prices[1], 20, 5)

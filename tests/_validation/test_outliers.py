"""Every regressor names the same outliers, and none names an effect or a long tail."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import skewlearn as sl
from skewlearn._validation.diagnostics import describe_outliers

KINDS = [getattr(sl, name) for name in sl.__all__ if name.endswith(("Regressor", "CV", "Booster"))]


def prices(rng, n_rows=120):
    X = rng.integers(2, size=(n_rows, 6))
    return X, 100 + 40 * X[:, 0] + 20 * X[:, 1] + rng.normal(0, 5, n_rows)


@pytest.mark.parametrize("kind", KINDS)
def test_a_total_is_named_by_position_and_label(kind, rng):
    X, y = prices(rng)
    y[-1] = y[:-1].sum()
    with pytest.warns(UserWarning, match=rf"y is {y[-1]:g} in row 119 \(label 'Total'\).*") as seen:
        kind().fit(X, pd.Series(y, [*range(119), "Total"]))
    assert [warning.filename for warning in seen] == [__file__]


@pytest.mark.parametrize("kind", KINDS)
def test_a_block_of_codes_for_missing_is_named(kind, rng):
    X, y = prices(rng, 1000)
    rows = np.sort(rng.choice(1000, 10, replace=False))
    y[rows] = -999
    with pytest.warns(UserWarning, match=", ".join(f"-999 in row {row}" for row in rows)):
        kind().fit(X, y)


@pytest.mark.parametrize("kind", KINDS)
def test_a_rare_effect_is_no_mistake(kind, rng, recwarn):
    X, y = prices(rng)
    X[:, 5] = np.arange(120) < 5
    kind().fit(X, y + 1e4 * X[:, 5])
    assert not [warning for warning in recwarn if "outliers" in str(warning.message)]


@pytest.mark.parametrize("kind", [sl.DSSRegressor, sl.MultiscaleBoostRegressor])
def test_outliers_on_dask_are_named_by_label(kind, rng):
    X, y = prices(rng)
    y[100] = -999
    table = dd.from_pandas(pd.DataFrame(X).add_prefix("x").assign(y=y), 2)
    with pytest.warns(UserWarning, match=r"in row 40 \(label 100\).*start of its chunk"):
        sl.distributed.fit(kind(), table, "y")


def test_codes_are_named_though_x_predicts_them_and_only_the_first_are_listed(rng):
    time, y = np.arange(1000.0), rng.normal(size=1000)
    y[500:650] = 99
    assert "99 in row 509, and as far out in 140 more" in describe_outliers([time], y, None)


def test_rows_of_little_or_no_weight_are_not_named(rng):
    y, weights = rng.normal(size=100), np.r_[0, 1e-8, np.ones(98)]
    y[:3] = -999
    assert describe_outliers([np.zeros(100)], y, weights).startswith("y is -999 in row 2. ")


@pytest.mark.parametrize(
    "draw",
    [
        lambda r: r.lognormal(0, 1.5, 1000),
        lambda r: r.standard_t(3, 1000),
        lambda r: r.poisson(0.05, 1000),
        lambda r: r.normal(size=25),
        lambda r: 5.0 * (r.random(1000) < 0.01),
        lambda r: r.lognormal(size=1000) * (r.random(1000) < 0.1),
    ],
)
def test_long_tails_and_rare_events_are_seldom_named(draw, rng):
    named = [describe_outliers([np.zeros(len(y := draw(rng)))], y, None) for _ in range(200)]
    assert sum(map(bool, named)) <= 4

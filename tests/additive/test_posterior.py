"""The posterior against least squares and known truths: resolution, bands, categories and pairs."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import skewlearn as sl
from skewlearn import MultiscaleBoostClassifier as Classifier
from skewlearn import MultiscaleBoostRegressor as Regressor
from tests.additive.test_effects import judge, seeds
from tests.storage.examples import NEW_X
from tests.storage.test_versions import SAVED


@pytest.mark.parametrize("as_dates", [False, True])
def test_a_year_of_hourly_rows_shows_its_daily_cycle(as_dates, rng):
    hours = np.arange(8760)
    x = pd.Timestamp("2025") + pd.to_timedelta(hours, "h") if as_dates else hours
    X, f = pd.DataFrame({"time": x, "idle": rng.random(8760)}), np.sin(2 * np.pi * hours / 24)
    model = Regressor().fit(X, rng.normal(f, 0.3))
    mean, stderr = model.predict(X, return_std=True)
    assert np.var(mean - f) < 0.05 * f.var()
    assert np.mean(np.abs(mean - f) < 1.96 * stderr) > 0.9
    assert len(model.effect_table("idle")) <= 256


@pytest.mark.parametrize("size", [0, 1e3, 1e5, 1e9])
def test_a_steep_line_does_its_neighbour_no_harm_and_seldom_makes_a_pair(size):
    errors, n_pairs = [], []
    for rng in seeds(8):
        X = rng.random((2000, 3))
        f = size * X[:, 0] + np.sin(6 * X[:, 1])
        model = Regressor().fit(X, rng.normal(f, 0.1))
        errors.append(np.std(model.predict(X) - f))
        n_pairs.append(len(model.terms_) - 3)
    assert np.median(errors) < 0.01 and max(errors) < 0.06 and np.count_nonzero(n_pairs) <= 2


def test_nor_does_a_steep_curve(rng):
    X = rng.random((2000, 2))
    truth = np.c_[1e3 * X[:, 0] ** 2, np.sin(6 * X[:, 1])]
    assert judge(Regressor().fit(X, rng.normal(truth.sum(axis=1), 0.1)), X, truth)[0][1] < 0.015


@pytest.mark.parametrize("n_rows", [200, 2000])
def test_the_band_widens_across_a_gap(n_rows):
    covers, grid = [], np.linspace(3, 9, 25)
    for rng in seeds(5):
        x = rng.uniform(0, 3, n_rows) + 9 * rng.integers(2, size=n_rows)
        model = Regressor().fit(x[:, None], rng.normal(np.sin(x), 0.2))
        mean, stderr = model.predict(np.r_[grid, 1.5][:, None], return_std=True)
        assert stderr[len(grid) // 2] > 8 * stderr[-1]
        covers.append(np.abs(mean[:-1] - np.sin(grid)) < 1.96 * stderr[:-1])
    assert np.mean(covers) > 0.85


@pytest.mark.parametrize("are_precisions", [True, False])
def test_the_standard_error_is_the_real_error_under_relative_weights(are_precisions):
    found = []
    for rng in seeds(10):
        x, s = rng.random((2000, 1)), rng.lognormal(0, 1 if are_precisions else 0.5, 2000)
        f = np.sin(6 * x[:, 0])
        model = Regressor().fit(x, rng.normal(f, s if are_precisions else 1), 1 / s**2)
        mean, stderr = model.predict(x, return_std=True)
        found.append([np.mean((mean - f) ** 2), np.mean(stderr**2)])
    error, stderr = np.sqrt(np.mean(found, axis=0))
    assert 0.9 < stderr / error < 1.6


@pytest.mark.parametrize("kind", ["squared_error", "huber", "poisson", "classes"])
def test_a_category_is_a_random_effect(kind, rng):
    """With information I, a level of variance v has the posterior variance 1 / (I + 1 / v)."""
    effects, level = rng.normal(0, 0.8, 200), rng.integers(200, size=10_000)
    X, f = pd.DataFrame({"site": np.char.add("s", level.astype(str))}), effects[level]
    if kind == "classes":
        model, information = Classifier().fit(X, rng.random(10_000) < expit(f - 4.5)), 0.75
    elif kind == "poisson":
        model, information = Regressor(loss=kind).fit(X, rng.poisson(np.exp(f - 4.5))), 0.75
    else:
        model, information = Regressor(loss=kind).fit(X, rng.normal(f, 8)), 50 / 64
    rmse, cover, stderr = judge(model, X, f[:, None])
    assert rmse < 0.9 * effects.std() and cover > 0.85
    assert stderr == pytest.approx((information + 1 / 0.64) ** -0.5, rel=0.3)


def trial(rng, slope_of_arm=1):
    subject, time = np.divmod(np.arange(400), 10)
    y = time * (1 + slope_of_arm * (subject % 2) + rng.normal(size=40)[subject])
    X = pd.DataFrame({"time": time, "arm": np.where(subject % 2, "drug", "control")})
    return X, rng.normal(y, 0.5), subject


def test_a_trials_pair_is_found_about_as_often_as_a_t_test_finds_it():
    found = []
    for rng in seeds(20):
        X, y, subject = trial(rng)
        slopes = np.polyfit(np.arange(10), y.reshape(40, 10).T, 1)[0]
        is_significant = stats.ttest_ind(slopes[::2], slopes[1::2]).pvalue < 0.05
        found.append([(0, 1) in Regressor().fit(X, y, groups=subject).terms_, is_significant])
    ours, of_test = np.sum(found, axis=0)
    assert ours >= of_test - 3 > 10


@pytest.mark.parametrize("slope_of_arm", [0, 1])
def test_a_named_pair_is_kept_and_compares_the_arms_as_a_t_test_does(slope_of_arm, rng):
    X, y, subject = trial(rng, slope_of_arm)
    model = Regressor(n_pairs=0, pairs=[("arm", "time")]).fit(X, y, groups=subject)
    table = model.effect_table(("time", "arm"), baseline={"arm": "control"})
    assert not table.query("arm == 'control'")[["effect", "lower", "upper"]].any(axis=None)
    drug = table.query("arm == 'drug'").set_index("time")
    at_end = y.reshape(20, 2, 10)[..., -1]
    low, high = stats.ttest_ind(at_end[:, 1], at_end[:, 0]).confidence_interval()
    assert_allclose(
        drug.loc[9, ["lower", "upper"]].astype(float), [low, high], atol=(high - low) / 5
    )
    assert abs(drug.effect[0]) < 0.5
    both = [
        model.predict(pd.DataFrame({"time": drug.index, "arm": a})) for a in ("drug", "control")
    ]
    assert_allclose(drug.effect, np.subtract(*both), atol=1e-9)


def test_a_difference_and_a_prediction_have_the_errors_of_least_squares(rng):
    """The two features are so correlated that their errors largely cancel in a prediction."""
    is_treated = rng.random(2000) < 0.5
    is_old = is_treated ^ (rng.random(2000) < 0.05)
    X = pd.DataFrame({"arm": np.where(is_treated, "drug", "control"), "old": is_old})
    y = rng.normal(2 * is_treated + 3 * is_old)
    design = np.c_[np.ones(2000), is_treated, is_old]
    covariance = np.linalg.inv(design.T @ design)
    model = Regressor(n_pairs=0).fit(X, y)
    row = model.effect_table("arm", baseline=" control").set_index("arm").loc["drug"]
    assert row.effect == pytest.approx((covariance @ design.T @ y)[1], abs=0.03)
    assert row.upper - row.effect == pytest.approx(1.96 * covariance[1, 1] ** 0.5, rel=0.15)
    stderr = model.predict(X, return_std=True)[1]
    assert_allclose(stderr, np.sqrt(np.sum(design @ covariance * design, axis=1)), rtol=0.15)


def test_a_baseline_may_be_any_value_of_a_number_or_a_date(rng):
    days = rng.integers(100, size=1000)
    X = pd.DataFrame(
        {"x": rng.random(1000), "day": pd.Timestamp("2026") + pd.to_timedelta(days, "D")}
    )
    model = Classifier().fit(X, np.digitize(rng.normal(3 * X.x + days / 50), [2, 3]))
    for t, value in enumerate([0.4321, "2026-02-01"]):
        plain, table = (
            model.effect_table(t, label=2),
            model.effect_table(t, baseline=value, label=2),
        )
        at_baseline = model.contributions(X[:1].assign(**{X.columns[t]: value}))[0, t, 2]
        assert_allclose(table.effect, plain.effect - at_baseline, atol=1e-9)
        widths = table.upper - table.lower
        assert widths[table.effect.abs().argmin()] < 0.7 * widths.max()


def test_the_error_of_a_count_is_on_the_scale_of_the_count(rng):
    x, offset = np.zeros((2000, 1)), np.log(np.full(2000, 50))
    model = Regressor(loss="poisson").fit(
        np.c_[x, range(2000)], rng.poisson(100, 2000), offset=offset
    )
    mean, stderr = model.predict([[0, 1000]] * 2, return_std=True, offset=np.log([50, 500]))
    assert_allclose(stderr / mean, stderr[0] / mean[0])
    assert 0.9 < stderr[0] / np.sqrt(100 / 2000) < 2.5


@pytest.mark.parametrize(("n_rows", "n_features"), [(300, 10), (1000, 30)])
def test_pairs_found_by_default_do_no_harm_to_an_additive_truth(n_rows, n_features):
    errors = []
    for rng in seeds(4):
        X = rng.normal(size=(n_rows + 2000, n_features))
        y = rng.normal(np.sin(1.3 * X[:, :4]).sum(axis=1))
        fits = (Regressor(n_pairs=n).fit(X[:n_rows], y[:n_rows]) for n in ("auto", 0))
        errors.append([np.std(fit.predict(X[n_rows:]) - y[n_rows:]) for fit in fits])
    assert np.divide(*np.mean(errors, axis=0)) < 1.005


def test_levels_that_only_the_groups_share_leave_the_curve_smooth(rng):
    group = np.repeat(np.arange(600), rng.integers(1, 30, 600))
    x, level = rng.random(600)[group], rng.normal(0, 0.7, 600)[group]
    model = Regressor(loss="poisson").fit(x[:, None], rng.poisson(np.exp(x + level)), groups=group)
    assert model.effect_table(0).effect.diff().abs().sum() < 1.6


@pytest.mark.parametrize("pairs", [[(0, 0)], [(0, 1, 2)], (0, 1), "ab", [("time", "dose")], 3])
def test_a_bad_pair_is_named(pairs, rng):
    with pytest.raises(ValueError, match="pairs (has|names).*Use"):
        Regressor(pairs=pairs).fit(trial(rng)[0].assign(age=1), np.arange(400))


@pytest.mark.parametrize(
    ("term", "baseline"),
    [
        ("arm", "placebo"),
        ("time", np.nan),
        ("time", {"arm": "drug"}),
        ((0, 1), "drug"),
        (0, [1, 2]),
    ],
)
def test_a_bad_baseline_is_named(term, baseline, rng):
    model = Regressor(pairs=[(0, 1)]).fit(*trial(rng)[:2])
    with pytest.raises(ValueError, match="baseline=.*Use"):
        model.effect_table(term, baseline=baseline)


def test_the_covariance_is_saved_and_an_old_file_says_that_it_has_none(tmp_path, rng):
    X, y, subject = trial(rng)
    model = Regressor(pairs=[(0, 1)]).fit(X, y, groups=subject)
    sl.save(model, tmp_path / "model")
    again = sl.load(tmp_path / "model")
    assert_allclose(again.predict(X, return_std=True), model.predict(X, return_std=True))
    assert again.effect_table(1, baseline="drug").equals(model.effect_table(1, baseline="drug"))

    old = sl.load(SAVED / "v2-0.1.0" / "squared_error.model")
    for ask in (lambda: old.predict(NEW_X[6:], True), lambda: old.effect_table("x", baseline=0)):
        with pytest.raises(ValueError, match="no covariance. Fit it again"):
            ask()

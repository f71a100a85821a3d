import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skewlearn import ScaleSpaceBooster, datasets, plot
from skewlearn.papers import scale_space as bumps

SCHEDULES = ["scale-space", "static", "random", "exhaustive"]


def fit(X, y, sample_weight=None, **options):
    options = {"n_rounds": 15, "window": 9, "random_state": 0} | options
    return ScaleSpaceBooster(**options).fit(X, y, sample_weight)


def sample(n_rows=60):
    """A continuous column, one with ties, and a bit."""
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=n_rows), rng.poisson(3, n_rows), rng.random(n_rows) < 0.3]
    return X, np.sin(3 * X[:, 0]) + X[:, 1] / 2 + X[:, 2] + rng.normal(0, 0.2, n_rows)


def assert_same_rounds(one, other):
    for name in ("features_", "centres_", "widths_", "amplitudes_", "windows_"):
        assert_allclose(getattr(one, name), getattr(other, name), rtol=1e-8)


def every_bump(X, r, window):
    """(squared error, feature, centre, width, amplitude, window), by plain loops over all rows."""
    for feature, x in enumerate(X.T):
        ordered = np.sort(x)
        for centre in sorted({*ordered[:: max(window // 8, 1)], ordered[-1]}):
            middle = int(np.flatnonzero(ordered == centre).mean())
            inside = ordered[max(middle - window // 2, 0) : middle + window // 2 + 1]
            width = max(np.ptp(inside), np.abs(x[x != centre] - centre).min()) / 2
            g = np.exp(-0.5 * ((x - centre) / width) ** 2)
            amplitude = g @ r / (g @ g)
            yield np.sum((r - amplitude * g) ** 2), feature, centre, width, amplitude, window


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_every_round_is_the_brute_force_choice(schedule):
    X, y = sample()
    model = fit(X, y, schedule=schedule)
    r, last = y - y.mean(), len(y)
    for t, prediction in enumerate(model.staged_predict(X)):
        windows = {
            "scale-space": [max(last // 2, 2), last],
            "static": [9],
            "random": [model.windows_[t]],
            "exhaustive": [2, 3, 7, 15, 30, 60],
        }[schedule]
        options = [option for window in windows for option in every_bump(X, r, window)]
        _, j, centre, width, amplitude, last = min(options, key=lambda option: option[0])
        assert (model.features_[t], model.centres_[t], model.windows_[t]) == (j, centre, last)
        assert_allclose([model.widths_[t], model.amplitudes_[t]], [width, amplitude], rtol=1e-10)
        r = r - amplitude * np.exp(-0.5 * ((X[:, j] - centre) / width) ** 2)
        assert_allclose(prediction, y - r, atol=1e-10)
    assert_array_equal(prediction, model.predict(X))


@pytest.mark.parametrize("window", [1, 5, 40, 300])
def test_compiled_gains_equal_numpy(window):
    rng = np.random.default_rng(1)
    values, r = np.sort(rng.standard_cauchy(300)), rng.normal(size=300)
    tried = bumps.slide(values, np.ones(300), window)
    g = bumps.bump(values[:, None], values[tried.centre], tried.width)
    gains = bumps._gains(values, np.ones(300), r, tried)
    assert_allclose(gains, (r @ g) ** 2 / (g**2).sum(axis=0), rtol=1e-11, atol=1e-11)


@pytest.mark.parametrize("centre", [0.02, 0.98])
def test_a_narrow_bump_is_found_anywhere_among_many_rows(centre, rng):
    X = rng.random((60_000, 2))  # Enough for the search to be split among threads.
    y = np.exp(-0.5 * ((X[:, 1] - centre) / 0.002) ** 2)
    model = fit(X, y, n_rounds=1, schedule="static", window=240)
    assert model.features_ == [1] and model.centres_ == pytest.approx([centre], abs=5e-4)
    assert model.score(X, y) > 0.95


@pytest.mark.parametrize("window", [2, 100, 10_000])
def test_a_search_costs_a_fixed_number_of_heights_for_each_row(window):
    values = np.sort(np.random.default_rng(0).lognormal(size=100_000))
    tried = bumps.slide(values, np.ones(len(values)), window)
    assert np.sum(tried.stop - tried.first) < 80 * len(values)


@pytest.mark.parametrize("name", datasets.NAMES[:5])
def test_error_never_rises_and_the_window_stays_or_halves(name):
    X, y = datasets.load(name, return_X_y=True)
    model = ScaleSpaceBooster().fit(X, y)
    errors = [y.std(), *(np.sqrt(np.mean((y - F) ** 2)) for F in model.staged_predict(X))]
    assert len(errors) == 51 and (np.diff(errors) <= 0).all()
    assert errors[-1] <= {"gauss3": 2.3, "thurber": 12.4}.get(name, 0.7 * y.std())
    before = np.append(len(y), model.windows_[:-1])
    assert ((model.windows_ == before) | (model.windows_ == np.maximum(before // 2, 2))).all()


def test_window_limits_and_seeds():
    X, y = sample()
    assert fit(X, y, min_window=10, n_rounds=40).windows_.min() == 10
    assert set(fit(X, y, min_window=1000).windows_) == {60}
    assert set(fit(X, y, schedule="static", window=1000).windows_) == {60}
    first, second = (fit(X, y, schedule="random", n_rounds=60, random_state=s) for s in (0, 1))
    assert set(first.windows_) == {2, 3, 7, 15, 30, 60}
    assert (first.windows_ != second.windows_).any()


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_weights_are_repeated_rows(schedule):
    X, y = sample()
    repeats = np.random.default_rng(2).integers(0, 4, len(y))
    repeated = fit(X.repeat(repeats, axis=0), y.repeat(repeats), schedule=schedule)
    assert_same_rounds(fit(X, y, repeats, schedule=schedule), repeated)


def test_a_row_of_weight_zero_is_absent():
    X, y = sample()
    padded = fit(np.r_[X, [[1e6] * 3]], np.r_[y, 1e6], np.r_[np.ones(len(y)), 0])
    assert_same_rounds(padded, fit(X, y))


def test_tiny_and_huge_weights():
    X, y = sample()
    for weight in (1 / 60, 1e-300):
        assert_same_rounds(fit(X, y, np.full(60, weight)), fit(X, y))
    for weight in (1e9, 1e308):
        assert fit(X, y, np.full(60, weight)).score(X, y) > 0.8


@pytest.mark.parametrize(
    ("x_unit", "y_unit", "offset"), [(1e-200, 1e-150, 0), (1e300, 1e150, 0), (1, 1, 1e9)]
)
def test_units_do_not_matter(x_unit, y_unit, offset):
    X, y = sample()
    prediction = fit(X * x_unit, y * y_unit + offset).predict(X * x_unit)
    assert_allclose((prediction - offset) / y_unit, fit(X, y).predict(X), atol=1e-5)


def test_containers_types_and_row_order_do_not_matter():
    X, y = sample()
    X, y = (X * 10 + 50).round(), (y * 20 + 100).round()
    X.flags.writeable = y.flags.writeable = False
    expected = fit(X, y).predict(X)
    forms = [X.tolist(), X.astype(np.uint8), X.astype(np.float32), X.astype(object)]
    forms += [np.asfortranarray(X), sparse.coo_array(X), pd.DataFrame(X).astype("Int64")]
    for form in forms:
        assert_allclose(fit(form, y.astype(np.uint8)).predict(form), expected)
    assert_allclose(fit(X[np.argsort(y)], np.sort(y)).predict(X), expected)


def test_twin_and_constant_columns_are_never_chosen():
    X, y = sample()
    model = fit(np.c_[np.ones(60), X, X], y)
    assert_array_equal(model.features_, fit(X, y).features_ + 1)


def test_nothing_to_learn_gives_the_mean():
    new = [[-1], [5], [1e6]]
    assert_allclose(fit([[5], [5], [5]], [1, 2, 6]).predict(new), 3)
    assert_allclose(fit([[1], [2], [3]], [1, 2, 6], n_rounds=0).predict(new), 3)
    assert_allclose(fit([[1], [2], [3]], [3, 3, 3]).predict(new), 3)
    assert_allclose(fit([[1]], [3]).predict(new), 3)


def test_far_from_the_data_it_predicts_the_mean():
    x = np.arange(101.0)
    assert_allclose(fit(x[:, None], 2 * x).predict([[1000], [-1e308]]), 100)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([1, np.nan, 2], "'b' contains NaN"),
        (pd.array([1, None, 2], dtype="Int64"), "'b' contains NaN"),
        ([1, np.inf, 2], "'b' contains infinity"),
        (["1,5", "2,75", "3"], "'b' should hold numbers"),
        (["a", "b", "c"], "'b' contains labels"),
    ],
)
def test_a_bad_column_is_named(column, message):
    with pytest.raises(ValueError, match=message):
        fit(pd.DataFrame({"a": [1, 2, 3], "b": column}), [1, 2, 3])


@pytest.mark.parametrize(
    "options",
    [{"schedule": "fast"}, {"n_rounds": -1}, {"min_window": 0}, {"window": None}, {"window": 0.5}],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))}=.* Use"):
        fit(*sample(), **{"schedule": "static"} | options)


def test_a_huge_sparse_table_is_refused():
    with pytest.raises(ValueError, match="too large"):
        fit(sparse.csr_array((10**5, 10**5)), np.zeros(10**5))


def test_columns_go_by_name_and_a_failed_fit_changes_nothing():
    X, y = datasets.load("diabetes43", return_X_y=True, as_frame=True)
    model = fit(X, y)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="same order"):
        model.predict(X.iloc[:, ::-1])
    with pytest.raises(ValueError, match="43 rows but y has 42"):
        model.fit(X.iloc[:, :1], y[1:])
    assert pickle.dumps(model) == before


def test_grid_search_in_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), ScaleSpaceBooster())
    search = GridSearchCV(pipeline, {"scalespacebooster__n_rounds": [0, 8]}, cv=3).fit(*sample())
    assert search.best_estimator_[-1].n_rounds == 8


def test_progress_shows_only_when_asked(capsys):
    fit(*sample())
    assert not capsys.readouterr().err
    fit(*sample(), verbose=True)
    assert "15/15" in capsys.readouterr().err


@pytest.mark.parametrize("n_rounds", [0, 4, None])
def test_plotted_rows_miss_the_curve_by_their_residuals(n_rounds):
    X, y = sample()
    X = pd.DataFrame(X, columns=["$x_1$", "<b>", "=A1"])
    model, ax = fit(X, y), Figure().subplots()
    assert plot.booster(model, X, y, feature="$x_1$", n_rounds=n_rounds, ax=ax) is ax
    (x, partial), curve = ax.lines[0].get_data(), ax.lines[-1].get_data()
    residual = y - fit(X, y, n_rounds=15 if n_rounds is None else n_rounds).predict(X)
    assert_allclose(partial - np.interp(x, *curve), residual, atol=0.01)
    assert ax.get_xlabel() == r"\$x_1\$"


def test_plot_needs_no_data_and_refuses_an_unknown_feature():
    X, y = datasets.load("thurber", return_X_y=True)
    model = fit(X, y)
    x, curve = plot.booster(model, ax=Figure().subplots()).lines[-1].get_data()
    assert_allclose(curve, model.predict(x[:, None]))
    with pytest.raises(ValueError, match="feature=1 is unknown"):
        plot.booster(model, feature=1)

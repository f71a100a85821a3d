"""Effects against a known truth: their scales, their bands, and the table that lists them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from skewlearn import MultiscaleBoostClassifier as Classifier
from skewlearn import MultiscaleBoostRegressor as Regressor
from skewlearn import datasets


def chirp(u):
    return 3 * np.sqrt(u * (1 - u)) * np.sin(2.2 * np.pi / (u + 0.1))


def judge(model, X, truth):
    """Each effect's RMSE, the coverage of its band, and its mean standard error."""
    effects, stderr = (a[:, : truth.shape[1]] for a in model.contributions(X, return_std=True))
    misses = effects - effects.mean(axis=0) - (truth - truth.mean(axis=0))
    covered = np.abs(misses) <= 1.96 * stderr
    return np.sqrt(np.mean(misses**2, axis=0)), covered.mean(axis=0), stderr.mean(axis=0)


def seeds(n):
    return map(np.random.default_rng, range(n))


@pytest.mark.parametrize("draw", ["random", "exponential"])
def test_beside_a_chirp_a_line_is_straight_and_a_null_feature_flat(draw):
    bends, unused = [], []
    for rng in seeds(7):
        X = np.c_[rng.random(3000), getattr(rng, draw)(size=(3000, 2))]
        effects = Regressor().fit(X, rng.normal(chirp(X[:, 0]) + X[:, 1])).contributions(X)
        line = np.polyval(np.polyfit(X[:, 1], effects[:, 1], 1), X[:, 1])
        bends.append(np.abs(effects[:, 1] - line).max())
        unused.append(effects[:, 2].std())
    assert np.median(bends) < 0.03  # The line's own standard error at its ends.
    assert min(unused) < 1e-6 and np.mean(unused) < 0.025


def test_a_smooth_effect_turns_no_more_than_the_truth_and_a_step_stays_sharp():
    turns, rises = [], []
    for rng in seeds(5):
        X = rng.random((5000, 2))
        model = Regressor().fit(X, rng.normal(np.sin(2 * np.pi * X[:, 0]) + 2 * (X[:, 1] > 0.4)))
        turns.append(np.count_nonzero(np.diff(np.sign(np.diff(model.effect_table(0)["effect"])))))
        rises.append(np.diff(model.contributions([[0, 0.385], [0, 0.415]])[:, 1]))
    assert np.median(turns) == 2 and np.mean(rises) > 1.7


def test_curves_of_a_real_table_are_smooth_beside_its_pairs():
    X, y = datasets.load("abalone", return_X_y=True)
    model = Regressor().fit(X, y)
    slopes = [np.diff(model.effect_table(j)["effect"]) for j in range(1, 8)]
    assert len(model.terms_) > 8
    assert np.median([np.count_nonzero(np.diff(np.sign(one))) for one in slopes]) <= 3


def test_a_plain_pair_and_a_chequerboard_are_found_and_no_other():
    misses, unused = [], []
    for rng in seeds(5):
        X = rng.uniform(-1, 1, (6000, 6))
        board = np.sign(np.sin(9 * X[:, 2]) * np.sin(9 * X[:, 3]))
        model = Regressor().fit(X, rng.normal(X[:, 0] * X[:, 1] + board, 0.5))
        parts = dict(zip(model.terms_, model.contributions(X).T, strict=True))
        assert np.corrcoef(parts.pop((2, 3)), board)[0, 1] > 0.84
        misses.append(np.std(parts.pop((0, 1)) - X[:, 0] * X[:, 1]))
        unused.append(np.std(sum(part for term, part in parts.items() if len(term) == 2)))
    assert np.mean(misses) < 0.1 and np.mean(unused) < 0.02


@pytest.mark.parametrize(("n_rows", "n_features"), [(5000, 2), (5000, 5), (2000, 3)])
def test_a_pair_leaves_the_main_effects_right_in_the_tails(n_rows, n_features, rng):
    X, grid = rng.normal(size=(n_rows, n_features)), np.linspace(-3, 3, 61)
    model = Regressor().fit(X, rng.normal(X[:, 0] + X[:, 0] * X[:, 1], 0.1))
    effects = model.contributions(np.tile(grid, (n_features, 1)).T)
    assert_allclose(effects[:, :2], np.c_[grid, 0 * grid], atol=0.3)
    table = model.effect_table(0)  # The mean of x1 over the rows is itself uncertain.
    assert (table["upper"] - table["effect"]).max() > 1.96 * 3 / np.sqrt(n_rows)


KINDS = {
    "normal": lambda f, X, rng: Regressor().fit(X, rng.normal(f)),
    "uneven noise": lambda f, X, rng: Regressor().fit(X, rng.normal(f, 0.1 + 2 * X[:, 0])),
    "uneven weights": lambda f, X, rng: Regressor().fit(X, rng.normal(f), rng.lognormal(size=2000)),
    "huber": lambda f, X, rng: Regressor(loss="huber").fit(X, f + rng.standard_t(2, len(f))),
    "poisson": lambda f, X, rng: Regressor(loss="poisson").fit(X, rng.poisson(np.exp(f))),
    "overdispersed": lambda f, X, rng: Regressor(loss="poisson").fit(
        X, rng.poisson(5 * np.exp(f) * rng.gamma(2, 0.5, len(f)))
    ),
    "two classes": lambda f, X, rng: Classifier().fit(X, rng.random(len(f)) < expit(f - 1)),
}


@pytest.mark.parametrize("kind", KINDS)
def test_bands_cover_the_truth_and_are_no_wider_than_they_need_be(kind):
    found = []
    for rng in seeds(8):
        X = rng.random((2000, 2))
        truth = np.c_[np.sin(6 * X[:, 0]), 4 * (X[:, 1] - 0.3) ** 2]
        found.append(judge(KINDS[kind](truth.sum(axis=1), X, rng), X, truth))
    rmse, cover, stderr = np.mean(found, axis=0)
    assert (cover > 0.86).all() and (stderr < 2.5 * rmse).all()


def test_with_few_events_a_wave_that_was_missed_is_still_in_the_band():
    covers = []
    for rng in seeds(20):
        X = rng.random((500, 3))
        wave = np.sin(2 * np.pi * X[:, :1])
        model = Classifier(n_pairs=0).fit(X, rng.random(500) < expit(wave[:, 0] - 3))
        covers.append(judge(model, X, wave)[1])
    assert np.mean(covers) > 0.8


def test_bands_of_three_classes_cover_the_log_odds_between_them():
    covers = []
    for rng in seeds(8):
        X = rng.uniform(-1, 1, (3000, 1))
        scores = np.c_[2 * X, 2 * X**2, -2 * X]
        model = Classifier().fit(X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1))
        effects, stderr = (a[:, 0] for a in model.contributions(X, return_std=True))
        misses = np.diff(effects - (scores - scores.mean(axis=0)))
        covers.append(np.abs(misses) < 1.96 * np.hypot(stderr[:, 1:], stderr[:, :-1]))
    assert np.mean(covers) > 0.9 and stderr.mean() < 0.2


def test_a_pairs_band_covers_it_and_widens_away_from_the_rows():
    covers, widths = [], []
    for rng in seeds(5):
        X = rng.uniform(-1, 1, (4000, 2))
        X = X[np.abs(X).min(axis=1) < 0.6]  # A cross, with four empty corners.
        pair = np.sin(2 * X[:, 0]) * X[:, 1]
        model = Regressor().fit(X, rng.normal(pair, 0.5))
        covers.append(judge(model, X, np.c_[0 * X, pair])[1])
        widths.append(model.contributions([[0.95, 0.95], [0.3, 0.3]], return_std=True)[1][:, 2])
    assert (np.mean(covers, axis=0) > 0.85).all()
    assert np.mean(widths, axis=0)[0] > 4 * np.mean(widths, axis=0)[1]


def test_bands_widen_for_features_that_move_together(rng):
    x, other, noise = rng.normal(size=(3, 3000))
    widths = []
    for twin in (other, 0.98 * x + 0.2 * other):
        X = np.c_[x, twin]
        widths.append(judge(Regressor(n_pairs=0).fit(X, x + twin + noise), X, X)[2])
    of_least_squares = np.abs(x).mean() / (0.2 * np.sqrt(3000))
    assert_allclose(widths[1], of_least_squares, rtol=0.3)
    assert (widths[1] > 1.8 * widths[0]).all()


def test_the_bands_keep_narrowing_on_a_very_long_table(rng):
    X = rng.random((640_000, 2))
    truth = np.sin(5 * X)
    y = rng.normal(truth.sum(axis=1))
    few, every = (judge(Regressor().fit(X[:n], y[:n]), X, truth) for n in (40_000, None))
    assert_allclose(every[2] / few[2], 1 / 4, rtol=0.4)
    assert every[1].mean() > 0.8


def test_a_fit_that_is_cut_short_has_bands_that_say_so(rng):
    X = rng.random((2000, 1))
    rmse, cover, _ = judge(Regressor(max_rounds=2).fit(X, rng.normal(3 * X[:, 0])), X, 3 * X)
    assert rmse > 0.3 and cover > 0.95


@pytest.mark.parametrize("spread", [0, 1])
@pytest.mark.parametrize("model", [Regressor(), Regressor(loss="poisson"), Classifier()])
def test_a_category_of_five_rows_looks_uncertain(model, spread, rng):
    X = pd.DataFrame({"town": np.repeat([*"abcd"], [700, 700, 700, 5])})
    f = spread * X["town"].map({"a": -1, "b": 0, "c": 1, "d": 0})
    model.fit(X, rng.poisson(np.exp(f)).clip(0, 1 if isinstance(model, Classifier) else None))
    table = model.effect_table("town").set_index("town")
    widths = table["upper"] - table["lower"]
    assert widths["d"] > 3 * widths["b"] > 0
    _, unseen = model.contributions(pd.DataFrame({"town": [*"aaad", "new"]}), return_std=True)
    assert unseen[-1] > 0.95 * unseen[-2]


@pytest.fixture(scope="module")
def mixed():
    rng = np.random.default_rng(0)
    x, size, days = rng.random(1500), rng.integers(3, size=1500), rng.integers(40, size=1500)
    X = pd.DataFrame(
        {
            "share": np.where(x < 0.1, np.nan, x),
            "size": pd.Categorical.from_codes(size, ["S", "M", "L"], ordered=True),
            "day": pd.Timestamp("2026-03-01 08:30") + pd.to_timedelta(days, "D"),
            "wait": pd.to_timedelta(days % 7, "min"),
        }
    )
    return X, rng.normal(3 * x * size + days / 20)


def test_a_table_lists_what_contributions_gives_at_its_values(mixed):
    X, y = mixed
    model = Regressor(n_pairs=1).fit(X, y)
    assert model.term_names_[-1] == "share × size"
    for t, term in enumerate(model.terms_):
        table = model.effect_table(model.term_names_[t])
        assert list(table)[len(term) :] == ["effect", "lower", "upper", "share"]
        rows = X.iloc[[0] * len(table)].reset_index(drop=True)
        for place, j in enumerate(term):
            rows[X.columns[j]] = table.iloc[:, place]
        effects, stderr = (a[:, t] for a in model.contributions(rows, return_std=True))
        assert_allclose(table["effect"], effects, atol=1e-6)
        assert_allclose(table["upper"] - effects, 1.959964 * stderr, atol=1e-6)
        assert_allclose(table["upper"] + table["lower"], 2 * effects, atol=1e-6)
        assert table["share"].sum() == pytest.approx(1)
        assert table["share"] @ table["effect"] == pytest.approx(0, abs=1e-9)
    assert model.effect_table("size")["size"].tolist() == ["S", "M", "L"]
    assert model.effect_table("day")["day"].tolist() == sorted(set(X["day"]))
    assert model.effect_table(0)["share (value)"].isna().tolist()[-2:] == [False, True]
    with pytest.raises(ValueError, match="no term 'age'.*term_names_"):
        model.effect_table("age")


def test_a_table_of_several_classes_has_a_block_for_each(mixed):
    X, y = mixed
    model = Classifier(n_pairs=0).fit(X, np.array([*"cab"])[np.digitize(y, [1, 3])])
    table, one = model.effect_table("size"), model.effect_table("size", label="b")
    assert "".join(table["class"]) == "aaabbbccc"
    assert table[3:6].drop(columns="class").reset_index(drop=True).equals(one)

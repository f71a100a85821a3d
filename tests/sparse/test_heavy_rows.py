"""A few heavy or much repeated rows may neither invent terms nor hide the true ones."""

from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

from skewlearn import SparseFourierRegressor, Spectrum, datasets

TRUTH = Spectrum({(): 3, (0,): 0.5, (1, 2): 0.5, (3, 4): -0.5}, 30)
N_ROWS = 1000


def rows(truth, noise=1.0):
    """The first row is empty, and its y is just what the truth gives."""
    X, y = datasets.make_skewed(truth, N_ROWS, 0.15, noise=noise, random_state=0)
    X[0] = 0
    y[0] = truth.predict(X[:1])[0]
    return X, y


def weights_with(heavy, weight):
    weights = np.ones(N_ROWS)
    weights[heavy] = weight
    return weights


HEAVY = {
    "half the table is empty rows": weights_with(0, N_ROWS),
    "one heavy relative weight": weights_with(0, N_ROWS + 0.5),
    "a row pasted in": weights_with(1, 100),
    "twenty rows pasted in": weights_with(slice(20), 10),
}


@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize("kind", HEAVY)
def test_true_terms_are_found_and_fitted_by_the_weights_given(kind, noise):
    X, y = rows(TRUTH, noise)
    found = SparseFourierRegressor(weight_type="relative").fit(X, y, HEAVY[kind]).spectrum_
    assert list(found) == list(TRUTH)
    signs = np.transpose([Spectrum({term: 1}, 30).predict(X) for term in TRUTH])
    root = np.sqrt(HEAVY[kind])
    expected = np.linalg.lstsq(root[:, None] * signs, root * y)[0]
    assert list(found.values()) == pytest.approx(expected)


@pytest.mark.parametrize("kind", HEAVY)
def test_noise_yields_no_term(kind):
    X, y = rows(Spectrum({}, 30))
    assert list(SparseFourierRegressor().fit(X, y, HEAVY[kind]).spectrum_) == [()]


def test_many_heavy_rows_keep_their_say():
    X, y = rows(TRUTH, noise=0.5)
    y[600:] = 3 + 2.0 * X[600:, 9]
    found = SparseFourierRegressor().fit(X, y, weights_with(slice(600), 10_000)).spectrum_
    assert list(found) == list(TRUTH)


def test_baskets_of_milk_alone_do_not_hide_the_other_items():
    # With milk as y, those baskets are one empty row, repeated, whose y is always 1.
    path = Path(__file__).parents[2] / "book" / "data" / "groceries.npz"
    X, y = sparse.load_npz(path), np.load(path)["y"]
    model = SparseFourierRegressor(max_order=1).fit(X[::2], y[::2])
    assert model.score(X[1::2], y[1::2]) > 0.08

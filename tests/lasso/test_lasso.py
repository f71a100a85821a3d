from itertools import islice

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import ElasticNet
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from skewlearn import FourierLassoCV, datasets
from skewlearn._shared.folds import held_out
from skewlearn.lasso import descent, estimator, path, screening
from skewlearn.walsh.terms import Terms
from tests.oracles import assert_same, cube, random_rows, random_spectrum, terms_up_to


def expand(X, order):
    columns = {term: X[:, list(term)].prod(axis=1) for term in terms_up_to(X.shape[1], order)[1:]}
    return {term: x for term, x in columns.items() if len(term) == 1 or x.sum() >= 2}


@pytest.mark.parametrize("order", [1, 2, 4])
def test_screening_finds_every_product_over_the_threshold(order, monkeypatch):
    monkeypatch.setattr(screening, "JOB_CHILDREN", 18)
    X = random_rows(300, 9, 0.35)[0]
    residuals, bits = np.random.default_rng(0).normal(size=(300, 3)), sparse.csr_array(X)
    sums = {term: np.abs(x @ residuals).max() / 5 for term, x in expand(X, order).items()}
    expected = sorted((item for item in sums.items() if item[1] > 1), key=lambda item: -item[1])
    for limit in (999, 3):
        found = screening.screen(bits, bits.tocsc(), np.ones(300), residuals, 5, order, limit)
        assert_same(
            dict(zip(Terms(found.terms), found.excess, strict=True)), dict(expected[:limit])
        )


def test_a_product_of_several_bits_must_be_seen_twice():
    bits, residuals = sparse.csr_array([[1, 1, 0], [0, 1, 1]]), np.full((2, 1), 9.0)
    found = screening.screen(bits, bits.tocsc(), np.array([1.0, 2]), residuals, 1, 2, 99)
    assert set(Terms(found.terms)) == {(0,), (1,), (2,), (1, 2)}


@pytest.mark.parametrize("order", [2, 3])
def test_it_solves_the_problem_on_the_expanded_matrix(order):
    X, y = random_rows(1500, 12, 0.25)
    model = FourierLassoCV(max_order=order).fit(X, y)
    design = np.column_stack(list(expand(X, order).values()))
    exact = ElasticNet(model.alpha_, l1_ratio=model.l1_ratio_, tol=1e-10).fit(design, y / y.std())
    assert model.l1_ratio_ == 1
    assert np.std(model.predict(X) / y.std() - exact.predict(design)) < 0.01


def test_columns_that_are_mostly_ones_are_treated_alike():
    X, y = random_rows(500, 6, 0.2)
    flipped = X ^ [1, 0, 0, 1, 0, 1]
    ours, theirs = (FourierLassoCV().fit(A, y).predict(A) for A in (X, flipped))
    assert np.std(ours - theirs) < 0.1


def test_y_without_noise_is_fitted_closely_from_many_repeats():
    f, X = random_spectrum(4, 2, 6, 0), random_rows(800, 4, 0.3)[0]
    model = FourierLassoCV().fit(X, f.predict(X))
    np.testing.assert_allclose(model.predict(cube(4)), f.to_table(), atol=0.02)


def test_many_weak_single_bits_choose_the_near_ridge():
    rng = np.random.default_rng(0)
    X = rng.random((400, 300)) < 0.05
    assert (
        FourierLassoCV().fit(X, X @ rng.choice([-1, 1], 300) + rng.normal(0, 3, 400)).l1_ratio_ < 1
    )


@pytest.mark.parametrize("l1_ratio", [1, 0.3])
def test_each_point_of_a_path_is_the_elastic_net_with_its_held_out_error(l1_ratio, monkeypatch):
    monkeypatch.setattr(descent, "TOLERANCE", 1e-9)
    monkeypatch.setattr(path, "MIN_JOINING", 2)  # So that each penalty takes several scans.
    monkeypatch.setattr(path, "GROWTH", 1)
    X, y = random_rows(300, 6, 0.3)
    y, weights, folds = (y - y.mean()) / y.std(), 1.0 + np.arange(300) % 2, np.arange(300) % 3
    design = np.column_stack(list(expand(X, 2).values()))
    fits = path.Path(sparse.csr_array(X), y, weights, held_out(folds, weights, 3), 2, l1_ratio)
    first, *rest = islice(fits, 7)
    assert len(first.terms) == 1 < len(rest[0].terms)
    for step, fit in enumerate(rest, 1):
        assert fit.alpha == pytest.approx(first.alpha * 0.6**step)
        exact = ElasticNet(fit.alpha, l1_ratio=l1_ratio, tol=1e-10)
        held = cross_val_predict(
            exact, design, y, cv=PredefinedSplit(folds), params={"sample_weight": weights}
        )
        assert fit.error == pytest.approx(np.average((y - held) ** 2, weights=weights), rel=2e-3)
        exact.fit(design, y, weights)
        expected = dict(zip([(), *expand(X, 2)], [exact.intercept_, *exact.coef_], strict=True))
        assert_same(dict(zip(Terms(fit.terms), fit.values, strict=True)), expected, 5e-3)


@pytest.mark.parametrize(
    ("errors", "has_turned"),
    [
        ([1, 1.1, 1.2], False),
        ([1, 0.9, 0.8, 0.804], True),
        ([1, 0.9, 0.8, 0.802], False),
        ([1] * 6, False),
        ([1] * 5 + [0.9996, 0.9992], True),
        ([1] * 5 + [0.9988, 0.9988], False),
        ([1] * 4 + [4e-9, 2e-9, 1e-9], True),
    ],
)
def test_a_path_ends_when_its_error_rises_or_levels_out(errors, has_turned):
    assert path.has_turned(errors) == has_turned


@pytest.mark.parametrize("noise", [0.3, 3])
def test_the_folds_score_is_the_r2_on_new_rows(noise):
    f = random_spectrum(8, 2, 6, 0)
    X, y = datasets.make_skewed(f, 8000, 0.3, noise=noise, random_state=0)
    model = FourierLassoCV().fit(X[:4000], y[:4000])
    expected = model.score(X[4000:], y[4000:])
    assert abs(expected - 0.5) > 0.1  # So that the error, 1 - R^2, could not pass for it.
    assert model.cv_score_ == pytest.approx(expected, abs=0.04)


def test_copies_of_a_row_do_not_vouch_for_each_other():
    rng = np.random.default_rng(0)
    X, y = rng.random((150, 40)) < 0.3, rng.normal(size=150)
    model = FourierLassoCV().fit(np.tile(X, (5, 1)), np.tile(y, 5))
    assert model.cv_score_ < 0.2  # With copies in different folds it is over 0.9.


def test_copies_that_chance_explains_are_evidence():
    X = np.repeat([[0], [0], [1], [1]], [900, 100, 200, 800], axis=0)
    y = np.repeat([0, 1, 0, 1], [900, 100, 200, 800])
    np.testing.assert_allclose(FourierLassoCV().fit(X, y).predict([[0], [1]]), [0.1, 0.8], 0, 0.02)


def test_nothing_to_learn_gives_the_mean_and_a_score_of_0():
    X, y = random_rows(50, 3, 0.3)
    for model in (FourierLassoCV(max_order=0).fit(X, y), FourierLassoCV().fit(0 * X, y)):
        assert_same(model.spectrum_, {(): y.mean()})
        assert (model.cv_score_, model.alpha_) == (0, np.inf)


def test_the_seed_deals_the_folds():
    X, y = random_rows(100, 5, 0.3)
    one, same, other = (FourierLassoCV(random_state=s).fit(X, y).cv_score_ for s in (1, 1, 2))
    assert one == same != other


def test_the_limits_say_so(monkeypatch):
    X, y = random_rows(300, 8, 0.3)
    monkeypatch.setattr(path, "MAX_WORKING", 3)
    with pytest.warns(UserWarning, match="stopped at 3 terms"):
        FourierLassoCV().fit(X, y)
    monkeypatch.setattr(estimator, "MAX_VISITS", 100)
    with pytest.raises(ValueError, match="Too many products"):
        FourierLassoCV().fit(X, y)
    with pytest.raises(ValueError, match="bits in one term: 13"):
        FourierLassoCV(max_order=13).fit(*random_rows(50, 40, 0.4))

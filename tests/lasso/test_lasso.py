from itertools import islice

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import ElasticNet
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from skewlearn import FourierLassoCV, datasets
from skewlearn.lasso import path, screening
from skewlearn.walsh.terms import Terms
from tests.oracles import assert_same, cube, random_rows, random_spectrum, terms_up_to


def held_out(folds, weights, n_folds):
    return np.eye(n_folds + 1)[folds + 1] * weights[:, None]


def expand(X, order):
    columns = {term: X[:, list(term)].prod(axis=1) for term in terms_up_to(X.shape[1], order)[1:]}
    shortest = {x.tobytes(): term for term, x in reversed(columns.items())}
    distinct = {term for term in shortest.values() if columns[term].sum() >= 2}
    return {term: x for term, x in columns.items() if len(term) == 1 or term in distinct}


@pytest.mark.parametrize("order", [1, 2, 4])
def test_screening_finds_every_product_over_the_threshold(order):
    X = random_rows(300, 9, 0.35)[0]
    residuals, bits = np.random.default_rng(0).normal(size=(300, 3)), sparse.csr_array(X)
    sums = {term: np.abs(x @ residuals).max() / 5 for term, x in expand(X, order).items()}
    expected = sorted((item for item in sums.items() if item[1] > 1), key=lambda item: -item[1])
    for limit in (999, 3):
        found = screening.screen(bits, bits.tocsc(), np.ones(300), residuals, 5, order, limit)
        assert_same(
            dict(zip(Terms(found.terms), found.excess, strict=True)), dict(expected[:limit])
        )


def test_screening_finds_the_highest_of_millions_of_pairs(rng):
    X = datasets.skewed_bits(400, 2500, 0.1, random_state=0).astype(float)
    residuals, bits = rng.normal(size=400), sparse.csr_array(X)
    sums = np.triu(abs(X.T * residuals @ X))  # The diagonal holds the single bits.
    expected = {tuple(sorted({a, b})): sums[a, b] / 10 for a, b in np.argwhere(sums > 10).tolist()}
    found = screening.screen(bits, bits.tocsc(), np.ones(400), residuals, 10, 2, 9999)
    assert max(min(term) for term in expected if len(term) == 2) > 2000
    assert_same(dict(zip(Terms(found.terms), found.excess, strict=True)), expected)


def test_screening_can_score_each_sum_against_the_root_of_its_weight(rng):
    X = random_rows(300, 7, 0.35)[0]
    weights, residuals, bits = 1 + rng.random(300), rng.normal(size=300), sparse.csr_array(X)
    scores = {term: abs(x @ residuals) / np.sqrt(x @ weights) for term, x in expand(X, 3).items()}
    found = screening.screen(bits, bits.tocsc(), weights, residuals, 1, 3, 999, per_root=True)
    expected = {term: score for term, score in scores.items() if score > 1}
    assert_same(dict(zip(Terms(found.terms), found.excess, strict=True)), expected)


def test_of_the_products_with_the_same_rows_only_single_bits_repeat():
    bits = sparse.csr_array([[1, 1, 1], [1, 1, 1], [1, 1, 0], [0, 0, 1]])
    found = screening.screen(bits, bits.tocsc(), np.ones(4), np.full((4, 1), 9.0), 1, 3, 99)
    assert set(Terms(found.terms)) == {(0,), (1,), (2,), (0, 2)}


def test_a_product_of_several_bits_must_be_seen_twice():
    bits = sparse.csr_array([[1, 1, 0], [0, 1, 1], [1, 0, 0], [0, 0, 1]])
    weights, residuals = np.array([1.0, 2, 1, 1]), np.full((4, 1), 9.0)
    found = screening.screen(bits, bits.tocsc(), weights, residuals, 1, 2, 99)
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


def dense_rows(rng, threshold):
    """Correlated bits, and a y that is simple in their products as they are given."""
    X = (rng.normal(size=(1500, 1)) + rng.normal(size=(1500, 12)) > threshold).astype(int)
    return X, (X[:, :6] * X[:, 6:]) @ [1, -1, 1, -1, 1, -1] + rng.normal(0, 0.7, 1500)


@pytest.mark.parametrize("threshold", [-0.05, -0.7])
def test_the_folds_can_choose_the_products_of_the_bits_as_given(threshold, rng):
    X, y = dense_rows(rng, threshold)
    model = FourierLassoCV().fit(X, y)
    design = np.column_stack(list(expand(X, 2).values()))
    exact = ElasticNet(model.alpha_, l1_ratio=1, tol=1e-10).fit(design, y / y.std())
    assert np.std(model.predict(X) / y.std() - exact.predict(design)) < 0.005


def test_bits_that_are_nearly_all_ones_are_fitted_well(rng):
    X = rng.random((3000, 60)) < 0.98
    truth = 2.0 * X[:, 0] * X[:, 1] - X[:, 2]
    model = FourierLassoCV().fit(X, rng.normal(truth, 0.1))
    assert np.std(model.predict(X) - truth) < 0.1 * truth.std()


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
def test_each_point_of_a_path_is_the_elastic_net_with_its_held_out_error(l1_ratio):
    X, y = random_rows(300, 6, 0.3)
    y, weights, folds = (y - y.mean()) / y.std(), 1.0 + np.arange(300) % 2, np.arange(300) % 3
    design = np.column_stack(list(expand(X, 2).values()))
    held = held_out(folds, weights, 3)
    fits = path.Path(sparse.csr_array(X), y, weights, held, 2, l1_ratio, weights)
    first, *rest = islice(fits, 7)
    assert len(first.terms) == 1 < len(rest[0].terms)
    assert (np.diff([first.alpha, *(fit.alpha for fit in rest)]) < 0).all()
    for fit in rest:
        exact = ElasticNet(fit.alpha, l1_ratio=l1_ratio, tol=1e-10)
        held = cross_val_predict(
            exact, design, y, cv=PredefinedSplit(folds), params={"sample_weight": weights}
        )
        assert fit.error == pytest.approx(np.average((y - held) ** 2, weights=weights), rel=5e-3)
        exact.fit(design, y, weights)
        expected = dict(zip([(), *expand(X, 2)], [exact.intercept_, *exact.coef_], strict=True))
        assert_same(dict(zip(Terms(fit.terms), fit.values, strict=True)), expected, 0.02)


def test_a_path_with_more_terms_than_one_scan_adds_is_still_the_lasso(rng):
    X = (rng.random((3000, 45)) < 0.3).astype(int)
    design = np.column_stack(list(expand(X, 2).values()))
    y = design @ rng.normal(size=design.shape[1]) + rng.normal(size=3000)
    model = FourierLassoCV().fit(X, y)
    exact = ElasticNet(model.alpha_, l1_ratio=1, tol=1e-8, precompute=True, max_iter=10**5)
    assert np.count_nonzero(exact.fit(design, y / y.std()).coef_) > 900
    assert np.std(model.predict(X) / y.std() - exact.predict(design)) < 0.002


def effects(model, *terms):
    products = model.spectrum_.to_basis("products")
    return [products.get(term, 0) for term in terms]


@pytest.mark.parametrize("size", [1e6, -1e10])
@pytest.mark.parametrize("term", [[0], [0, 5]])
def test_a_huge_effect_hides_no_other(term, size, rng):
    X = rng.random((2000, 12)) < 0.2
    y = size * X[:, term].all(axis=1) + X[:, 1] - X[:, 2] * X[:, 3] + rng.normal(0, 0.3, 2000)
    model = FourierLassoCV().fit(X, y)
    np.testing.assert_allclose(effects(model, tuple(term), (1,), (2, 3)), [size, 1, -1], 0, 0.15)


@pytest.mark.parametrize("probabilities", [[0.001], [0.03, 0.03]])
def test_a_rare_clear_effect_is_found_after_the_error_has_levelled(probabilities, rng):
    X = rng.random((40_000, 1 + len(probabilities))) < [0.5, *probabilities]
    y = 2 * X[:, 0] + 1.5 * X[:, 1:].all(axis=1) + rng.normal(size=len(X))  # A z-score of 9.
    none, all_rare = (
        FourierLassoCV().fit(X, y).predict([[0] * X.shape[1], [0] + [1] * len(probabilities)])
    )
    assert all_rare - none > 1


@pytest.mark.parametrize(("scale", "offset"), [(1e-200, 0), (1e200, 0), (1, 1e9), (1e-6, -1)])
def test_the_scale_and_offset_of_y_do_not_matter(scale, offset):
    X, y = random_rows(500, 8, 0.3)
    plain, moved = (FourierLassoCV().fit(X, z).predict(X) for z in (y, y * scale + offset))
    np.testing.assert_allclose((moved - offset) / scale, plain, atol=1e-4)


def test_the_order_of_rows_and_columns_does_not_matter(rng):
    X = rng.normal(size=(500, 1)) + rng.normal(size=(500, 15)) > 0
    y = X[:, 0] + 2.0 * X[:, 1] * X[:, 2] + rng.normal(size=500)
    rows, shuffled = rng.permutation(500), X[:, rng.permutation(15)]
    expected = FourierLassoCV().fit(X, y).predict(X)
    found = FourierLassoCV().fit(shuffled[rows], y[rows]).predict(shuffled)
    np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize("kind", ["copied", "nested"])
def test_products_with_the_same_rows_do_not_fill_the_working_set(kind, rng):
    if kind == "copied":  # Either kind has 64,000 products, which is more than the limit.
        X = np.tile(rng.random((1000, 3)) < 0.3, 120)
    else:
        X = rng.random((1000, 1)) < np.linspace(0.1, 0.9, 360)
    truth = X[:, 61] + 2.0 * X[:, 122] * X[:, 180]
    model = FourierLassoCV().fit(X, truth + rng.normal(0, 0.3, 1000))
    assert np.std(model.predict(X) - truth) < 0.06


@pytest.mark.parametrize("noise", [0.3, 3])
def test_the_folds_score_is_the_r2_on_new_rows(noise):
    f = random_spectrum(8, 2, 6, 0)
    X, y = datasets.make_skewed(f, 8000, 0.3, noise=noise, random_state=0)
    model = FourierLassoCV().fit(X[:4000], y[:4000])
    expected = model.score(X[4000:], y[4000:])
    assert abs(expected - 0.5) > 0.1  # So that the error, 1 - R^2, could not pass for it.
    assert model.cv_score_ == pytest.approx(expected, abs=0.04)


def test_copies_of_a_row_stay_in_one_fold():
    rng = np.random.default_rng(0)
    X, y = rng.random((150, 40)) < 0.3, rng.normal(size=150)
    model = FourierLassoCV().fit(np.tile(X, (5, 1)), np.tile(y, 5))
    assert model.cv_score_ < 0.2  # With copies in different folds it is over 0.9.


def test_copies_that_are_independent_all_count():
    X = np.repeat([[0], [0], [1], [1]], [900, 100, 200, 800], axis=0)
    y = np.repeat([0, 1, 0, 1], [900, 100, 200, 800])
    np.testing.assert_allclose(FourierLassoCV().fit(X, y).predict([[0], [1]]), [0.1, 0.8], 0, 0.02)


def test_nothing_to_learn_gives_the_mean_and_a_score_of_0():
    X, y = random_rows(50, 3, 0.3)
    for model in (FourierLassoCV(max_order=0).fit(X, y), FourierLassoCV().fit(0 * X, y)):
        assert_same(model.spectrum_, {(): y.mean()})
        assert (model.cv_score_, model.alpha_) == (0, np.inf)


def test_the_seed_sets_the_folds():
    X, y = random_rows(100, 5, 0.3)
    one, same, other = (FourierLassoCV(random_state=s).fit(X, y).cv_score_ for s in (1, 1, 2))
    assert one == same != other


def test_the_working_set_stops_at_its_limit_with_a_warning(rng):
    X = sparse.random_array((70_000, 60_000), density=4e-5, random_state=rng, format="csr") != 0
    with pytest.warns(UserWarning, match="stopped at 50,000 terms"):
        FourierLassoCV(max_order=1).fit(X, X @ rng.normal(size=60_000))


def test_too_many_or_too_long_products_are_refused():
    with pytest.raises(ValueError, match=f"Too many products.*limit is {10**11:,}"):
        FourierLassoCV(max_order=6).fit(*random_rows(300, 400, 0.4))
    with pytest.raises(ValueError, match="bits in one term: 13"):
        FourierLassoCV(max_order=13).fit(*random_rows(50, 40, 0.4))


@pytest.mark.filterwarnings("ignore:y is .* outliers")
@pytest.mark.parametrize("n_huge", [1, 3])
def test_a_huge_effect_that_no_fold_can_predict_hides_no_other(n_huge, rng):
    X = np.c_[np.eye(1000, n_huge), rng.random((1000, 20)) < 0.2]
    y = 1e6 * X[:, :n_huge].sum(axis=1) + X[:, -1] + rng.normal(0, 0.3, 1000)
    model = FourierLassoCV().fit(X, y)
    effects = model.spectrum_.to_basis("products")
    assert effects[(0,)] == pytest.approx(1e6, rel=1e-3)
    assert effects[(n_huge + 19,)] == pytest.approx(1, abs=0.15)
    assert model.cv_score_ < 0.01  # The score still counts those rows in full.

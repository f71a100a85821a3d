from itertools import islice

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import ElasticNet
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from skewlearn import FourierLassoCV, datasets
from skewlearn.lasso import coding, descent, estimator, path, screening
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


def test_the_bits_as_given_are_left_alone_if_their_scan_is_too_dear(rng, monkeypatch):
    X, y = dense_rows(rng, -0.7)
    both = FourierLassoCV().fit(X, y).cv_score_
    monkeypatch.setattr(coding, "MAX_EXTRA_WORK", 2)
    assert FourierLassoCV().fit(X, y).cv_score_ < both


def test_only_a_product_with_a_flipped_bit_depends_on_the_coding():
    terms = np.array([[-1, -1, -1], [3, -1, -1], [0, 1, -1]])
    verdicts = [coding.depends_on_coding(terms, flipped) for flipped in np.eye(4, dtype=bool)]
    assert verdicts == [True, True, False, False]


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
    held = held_out(folds, weights, 3)
    fits = path.Path(sparse.csr_array(X), y, weights, held, 2, l1_ratio, weights)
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
    ("errors", "has_turned", "has_levelled"),
    [
        ([1, 1.1, 1.2], False, False),
        ([1, 0.9, 0.8, 0.804], True, False),
        ([1, 0.9, 0.8, 0.802], False, False),
        ([1] * 6, False, False),
        ([1] * 5 + [0.9996, 0.9992], False, True),
        ([1] * 5 + [0.9988, 0.9988], False, False),
        ([1] * 4 + [4e-19, 2e-19, 1e-19], False, False),
    ],
)
def test_a_path_knows_when_its_error_rises_or_levels_out(errors, has_turned, has_levelled):
    assert (path.has_turned(errors), path.has_levelled(errors)) == (has_turned, has_levelled)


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


@pytest.mark.parametrize("chances", [[0.001], [0.03, 0.03]])
def test_a_rare_clear_effect_is_found_after_the_error_has_levelled(chances, rng):
    X = rng.random((40_000, 1 + len(chances))) < [0.5, *chances]
    y = 2 * X[:, 0] + 1.5 * X[:, 1:].all(axis=1) + rng.normal(size=len(X))  # A z-score of 9.
    none, all_rare = (
        FourierLassoCV().fit(X, y).predict([[0] * X.shape[1], [0] + [1] * len(chances)])
    )
    assert all_rare - none > 1


def test_a_level_path_ends_once_no_clear_effect_is_left(rng):
    X = sparse.csr_array(rng.random((5000, 3)) < 0.3)
    y, weights = X @ np.ones(3) + rng.normal(size=5000), np.ones(5000)
    held = held_out(np.arange(5000) % 5, weights, 5)
    fits = path.Path(X, (y - y.mean()) / y.std(), weights, held, 2, 1.0, weights)
    verdicts = [fits.is_finished([fit.error] * 7) for fit in islice(fits, 8)]
    assert not verdicts[0] and verdicts[-1]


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
def test_products_with_the_same_rows_do_not_fill_the_working_set(kind, rng, monkeypatch):
    monkeypatch.setattr(path, "MAX_WORKING", 100)  # There are 1,830 products.
    if kind == "copied":
        X = np.tile(rng.random((1000, 3)) < 0.3, 20)
    else:
        X = rng.random((1000, 1)) < np.linspace(0.1, 0.9, 60)
    truth = X[:, 10] + 2.0 * X[:, 20] * X[:, 30]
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

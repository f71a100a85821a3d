from itertools import combinations

import numpy as np
import pytest
from scipy import sparse, stats

from skewlearn import SparseFourierRegressor, Spectrum, datasets
from skewlearn.sparse.criterion import Problem, bonferroni_penalties
from skewlearn.sparse.scores import score_all, score_extensions
from skewlearn.sparse.stepwise import Pool
from tests.oracles import assert_same, psi, random_rows, terms_up_to


def least_squares(X, y, w, terms):
    design = np.column_stack([psi(X, term) for term in [(), *terms]]) * np.sqrt(w)[:, None]
    values, error = np.linalg.lstsq(design, y * np.sqrt(w))[:2]
    return values, error[0], np.linalg.inv(design.T @ design).diagonal()


def is_seen_whole(X, term):
    return X[:, list(term)].toarray().all(axis=1).any()


def as_problem(X, y, max_order, max_terms=20):
    y = y - y.mean()
    penalties = bonferroni_penalties(X.shape[1], max_order)
    ones = np.ones(len(y))
    return Problem(sparse.csr_array(X), y / np.sqrt(y @ y), ones, ones, penalties, max_terms)


@pytest.mark.parametrize("p", [0.05, 0.5, 0.9])
@pytest.mark.parametrize("noise", [0, 0.3])
def test_planted_terms_are_found(p, noise):
    f = Spectrum({(): 5, (3, 70): 1, (41, 99): 1, (8, 12): -1, (20,): 1}, 100)
    X, y = datasets.make_skewed(f, 1500, p, noise=noise, random_state=0)
    model = SparseFourierRegressor().fit(X, y)
    assert list(model.spectrum_) == list(f)
    assert_same(model.spectrum_, f, noise + 1e-8)
    assert model.exhaustive_


def test_coefficients_and_errors_are_those_of_least_squares():
    X, y = random_rows(500, 6, [0.2, 0.8, 0.5, 0.3, 0.1, 0.7])
    w = np.random.default_rng(0).integers(1, 4, 500)
    f = SparseFourierRegressor(weight_type="counts").fit(X, y, w).spectrum_
    values, error, variances = least_squares(X, y, w, list(f)[1:])
    np.testing.assert_allclose(list(f.values()), values)
    np.testing.assert_allclose(
        list(f.stderr.values()), np.sqrt(variances * error / (w.sum() - len(f)))
    )


def test_scores_and_moves_equal_brute_force():
    X, y = random_rows(200, 5, 0.4)
    w, bits, terms = np.linspace(1, 2, 200), sparse.csr_array(X), terms_up_to(5, 2)[1:]
    y -= np.average(y, weights=w)
    y /= np.sqrt(w @ y**2)

    def error(terms):
        return least_squares(X, y, w, terms)[1]

    for marginal, conditional in (
        score_all(bits, y, w, 2),
        score_extensions(bits, y, w, [(0,), (3,)]),
    ):
        for a, b in [(0, 4), (1, 3)]:
            assert marginal[a, b] == pytest.approx(1 - error([(a, b)]))
            assert conditional[a, b] == pytest.approx(
                error([(a,), (b,)]) - error([(a,), (b,), (a, b)])
            )
    pool = Pool(Problem(bits, y, w, np.ones(200), np.ones(3), 9), terms).choose(terms[3:7])
    moves = np.vstack([pool.single_moves(drop=True, add=True), [[3, 5, 0, 9]]])
    expected = [error(pool.chosen(move)) for move in moves.tolist()]
    np.testing.assert_allclose(pool.try_moves(moves)[0], expected)


def test_a_twin_column_is_named():
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=100)
    model = SparseFourierRegressor().fit(np.c_[x, x], 1 + 2 * x + rng.normal(0, 0.05, 100))
    assert list(model.spectrum_) == [(), (0,)]
    assert {(1,)} in model.equivalents_
    np.testing.assert_allclose(model.predict([[0, 0], [1, 1]]), [1, 3], atol=0.05)


def test_noise_seldom_yields_a_term():
    rng = np.random.default_rng(0)
    rows = ((rng.random((200, 20)) < 0.1, rng.normal(size=200)) for _ in range(200))
    assert sum(len(SparseFourierRegressor().fit(*one).spectrum_) > 1 for one in rows) <= 10


def test_aliases_lead_to_triples_that_are_never_all_1():
    f = Spectrum({(5, 300, 700): 1, (9, 77, 800): -1, (1, 2): 1}, 1000)
    X, y = datasets.make_skewed(f, 40_000, 0.015, noise=0.3, sparse=True, random_state=0)
    model = SparseFourierRegressor(max_order=3).fit(X, y)
    assert set(model.spectrum_) == {(), *f}
    assert not model.exhaustive_
    assert (
        list(model.unidentified_) == [t for t in model.spectrum_ if not is_seen_whole(X, t)] != []
    )


def test_pairs_never_seen_together_are_listed_in_every_grouping():
    X = np.tile(np.eye(5, 4, dtype=int), (30, 1))
    y = psi(X, (0, 1)) + psi(X, (2, 3)) + np.random.default_rng(0).normal(0, 0.1, 150)
    model = SparseFourierRegressor().fit(X, y)
    sets = [set(model.spectrum_) - {()}, *model.equivalents_]
    for pair in combinations(range(4), 2):
        assert {pair, tuple(sorted({0, 1, 2, 3} - set(pair)))} in sets


def test_pruning_on_balanced_bits_is_refused():
    with pytest.raises(ValueError, match="would be missed. Lower max_order"):
        SparseFourierRegressor(max_order=4).fit(*random_rows(60, 300, 0.5))


def test_the_familywise_error_is_split_among_the_orders():
    probabilities = stats.chi2.sf(bonferroni_penalties(30, 3)[1:], 1)
    np.testing.assert_allclose(probabilities * [30, 435, 4060], 0.01 / 3)
    assert (np.diff(bonferroni_penalties(4, 4)) >= 0).all()


@pytest.mark.parametrize("n_rows", [20, 400])
@pytest.mark.parametrize("factor", [0.98, 1.02])
def test_a_term_is_kept_just_when_its_t_test_passes(n_rows, factor):
    x = np.resize([0, 1], n_rows)
    noise = stats.norm.ppf(np.linspace(0, 1, n_rows // 2 + 2)[1:-1]).repeat(2)
    t = factor * stats.t.isf(0.005, n_rows - 2)
    y = noise / noise.std() + 2 * t / np.sqrt(n_rows - 2) * x
    assert stats.ttest_ind(y[x == 1], y[x == 0]).statistic == pytest.approx(t)
    assert ((0,) in SparseFourierRegressor().fit(x[:, None], y).spectrum_) == (factor > 1)


@pytest.mark.parametrize("seed", range(8))
def test_the_terms_are_the_best_subset_of_their_size(seed):
    f = Spectrum({(0, 1): 1, (2,): -0.7, (3, 4): 0.8}, 5)
    X, y = datasets.make_skewed(f, 150, 0.3, noise=0.7, random_state=seed)
    found = tuple(SparseFourierRegressor().fit(X, y).spectrum_)[1:]
    subsets = combinations(terms_up_to(5, 2)[1:], len(found))
    assert found and found == min(
        subsets, key=lambda one: least_squares(X, y, np.ones(150), one)[1]
    )


@pytest.mark.parametrize("seed", range(8))
def test_equivalents_are_sets_that_a_likelihood_ratio_test_cannot_reject(seed):
    f = Spectrum({(0,): 1, (1, 2): 1}, 4)
    X, y = datasets.make_skewed(f, 80, 0.25, noise=1, random_state=seed)
    X = np.c_[X, X[:, 0] ^ (np.arange(80) == 0)]  # Nearly a twin.
    model = SparseFourierRegressor().fit(X, y)
    found = set(model.spectrum_) - {()}

    def error(terms):
        design = np.column_stack([psi(X, term) for term in [(), *terms]])
        values, _, rank, _ = np.linalg.lstsq(design, y)
        return np.sum((y - design @ values) ** 2) if rank > len(terms) else np.inf

    allowed = error(found) * (1 + stats.chi2.isf(0.01, len(found)) / (80 - 1 - len(found)))
    assert found not in model.equivalents_
    assert all(error(other) <= allowed for other in model.equivalents_)
    with_twin = found ^ {(0,), (4,)}
    assert len(with_twin) == len(found)
    assert (with_twin in model.equivalents_) == (error(with_twin) <= allowed)


def test_a_descent_drops_adds_and_swaps():
    f = Spectrum({(0, 1): 1, (2,): 0.5}, 4)
    X, y = datasets.make_skewed(f, 300, 0.2, noise=0.1, random_state=0)
    assert Pool(as_problem(X, y, 2), terms_up_to(4, 2)).choose([(3,)]).descend() == tuple(f)
    full = Pool(as_problem(X, y, 2, max_terms=1), terms_up_to(4, 2))
    assert full.choose([(0,)]).descend() == full.choose(f).descend() == ((0, 1),)


def test_a_term_that_others_determine_is_never_added():
    X, y = random_rows(50, 2, 0.5)
    pool = Pool(as_problem(X[:, [0, 1, 0]], y, 1), [(0,), (1,), (2,)])
    assert pool.choose([(2,), (0,)]).chosen() == ((2,),)
    errors, _ = pool.try_moves(pool.single_moves(add=True))
    assert np.isinf(errors).tolist() == [True, False]


@pytest.mark.parametrize("n_pairs", [2, 12])
def test_pairs_of_equal_size_are_told_from_other_groupings_of_their_bits(n_pairs):
    f = Spectrum({(bit, bit + 1): 1 for bit in range(0, 2 * n_pairs, 2)}, 2 * n_pairs)
    X, y = datasets.make_skewed(f, 2000, 0.1, noise=0.1, random_state=0)
    assert set(SparseFourierRegressor().fit(X, y).spectrum_) == {(), *f}


def test_one_triple_is_preferred_to_the_six_subsets_that_fit_as_it_does():
    X = np.tile([row for row in np.ndindex(2, 2, 2) if sum(row) < 3], (20, 1))
    y = psi(X, (0, 1, 2)) + np.random.default_rng(0).normal(0, 0.1, len(X))
    assert list(SparseFourierRegressor(max_order=3).fit(X, y).spectrum_) == [(), (0, 1, 2)]


def test_a_triple_of_uniform_bits_is_found_though_it_has_no_aliases():
    f = Spectrum({(3, 50, 140): 1}, 150)
    X, y = datasets.make_skewed(f, 300, 0.5, noise=0.3, random_state=0)
    model = SparseFourierRegressor(max_order=3).fit(X, y)
    assert list(model.spectrum_) == [(), (3, 50, 140)] and model.exhaustive_


def test_constant_columns_are_passed_over_and_the_limits_hold():
    f = Spectrum({(): 1, (2,): 3, (3, 5): -2, (4,): 1}, 6)
    X, y = datasets.make_skewed(f, 300, [0, 1, 0.3, 0.8, 0.3, 0.3], noise=0.01, random_state=0)
    assert_same(SparseFourierRegressor().fit(X, y).spectrum_, f, 0.01)
    assert list(SparseFourierRegressor(max_terms=2).fit(X, y).spectrum_) == [(), (2,), (3, 5)]
    for nothing in ({"max_terms": 0}, {"max_order": 0}):
        assert_same(SparseFourierRegressor(**nothing).fit(X, y).spectrum_, {(): y.mean()})
    for options, message in [({"max_terms": 501}, "limit is 500"), ({"max_order": 13}, "is 12")]:
        with pytest.raises(ValueError, match=message):
            SparseFourierRegressor(**options).fit(*random_rows(50, 13, 0.5))

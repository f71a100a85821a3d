from itertools import combinations

import numpy as np
import pytest
from scipy import sparse, stats

from skewlearn import SparseFourierRegressor, Spectrum, datasets
from skewlearn.sparse import regrouping
from skewlearn.sparse.problem import Problem, bonferroni_penalties, parts_of
from skewlearn.sparse.proposals import affordable_order, score_all, score_extensions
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
    f = SparseFourierRegressor().fit(X, y, w).spectrum_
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

    for alone, jointly in (score_all(bits, y, w, 2), score_extensions(bits, y, w, [(0,), (3,)])):
        for a, b in [(0, 4), (1, 3)]:
            assert alone[a, b] == pytest.approx(1 - error([(a, b)]))
            assert jointly[a, b] == pytest.approx(error([(a,), (b,)]) - error([(a,), (b,), (a, b)]))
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


def test_the_leak_leads_to_triples_that_are_never_all_1():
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


def test_pruning_on_balanced_bits_warns():
    with pytest.warns(UserWarning, match="may have been missed"):
        SparseFourierRegressor(max_order=4).fit(*random_rows(60, 300, 0.5))


def test_the_false_alarms_are_shared_among_the_orders():
    chances = stats.chi2.sf(bonferroni_penalties(30, 3)[1:], 1)
    np.testing.assert_allclose(chances * [30, 435, 4060], 0.01 / 3)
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
def test_no_single_step_beats_the_search_and_it_lists_just_the_close_sets(seed, monkeypatch):
    monkeypatch.setattr("skewlearn.sparse.search._confirmed", lambda problem, terms, order: terms)
    X, y = random_rows(80, 4, 0.25, seed)
    problem, ones = as_problem(X, y, 2), np.ones(80)
    pool = Pool(problem, terms_up_to(4, 2))
    model = SparseFourierRegressor().fit(X, y)
    found = list(model.spectrum_)[1:]
    neighbours = [{*found} ^ {*step} for k in (1, 2) for step in combinations(pool.terms, k)]
    steps = [one for one in neighbours if abs(len(one) - len(found)) < 2]
    assert pool.choose(found).cost() <= min(pool.choose(one).cost() for one in steps) + 1e-8

    ratio = 1 + stats.chi2.isf(0.01, max(len(found), 1)) / (80 - 1 - len(found))
    allowed = least_squares(X, y, ones, found)[1] * ratio
    assert all(least_squares(X, y, ones, other)[1] <= allowed for other in model.equivalents_)
    swaps = [{*found} ^ {old, new} for old in found for new in pool.terms if new not in found]
    for swap in swaps:
        error = pool.choose(swap).swept[-1, -1] * 80 * y.var()
        assert (swap in model.equivalents_) == (
            error <= allowed and len(pool.chosen()) == len(swap)
        )
    costs = [pool.choose(other).cost() for other in model.equivalents_]
    assert (np.diff(costs) >= -1e-8).all() and set(found) not in model.equivalents_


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


def test_regrouping_trades_bits_between_terms():
    f = Spectrum({(0, 1): 1, (2, 3): 1}, 4)
    problem = as_problem(*datasets.make_skewed(f, 900, 0.1, noise=0.1, random_state=0), 2)
    assert regrouping.regroup(problem, ((0, 2), (1, 3))).terms == tuple(f)
    pool, moves = regrouping.regrouping_moves(problem, ((0,), (1, 2)))
    reached = {pool.chosen(move) for move in moves.tolist()}
    assert reached == {((1,), (0, 2)), ((2,), (0, 1)), ((0,), (1,), (2,))}


def test_of_many_pairs_of_terms_the_most_alike_are_regrouped(monkeypatch):
    monkeypatch.setattr(regrouping, "MAX_PAIRS", 1)
    f = Spectrum({(0,): 1, (1,): 3, (2,): -1, (3,): 3.1}, 4)
    problem = as_problem(*datasets.make_skewed(f, 200, 0.3, random_state=0), 2)
    assert regrouping._pairs_to_try(problem, tuple(f)) == [((1,), (3,))]


def test_a_union_replaces_the_subsets_that_fit_as_it_does():
    X = np.tile([row for row in np.ndindex(2, 2, 2) if sum(row) < 3], (20, 1))
    y = psi(X, (0, 1, 2)) + np.random.default_rng(0).normal(0, 0.1, len(X))
    subsets = tuple(parts_of([(0, 1, 2)]))
    assert subsets == tuple(terms_up_to(3, 2)[1:])
    assert regrouping.try_unions(as_problem(X, y, 3), subsets) == ((0, 1, 2),)
    assert regrouping.try_unions(as_problem(X, y, 2), subsets) == subsets


def test_a_scan_goes_as_deep_as_its_budget_allows():
    X = sparse.csr_array(np.ones((1000, 6)))
    pairs, triples = 1000 * 36 / 30 + 10 * 72, 1000 * 41 + 10 * 232  # Visits, and cells.
    budgets = [pairs - 1, pairs, triples - 1, triples, np.inf]
    assert [affordable_order(X, 4, budget) for budget in budgets] == [1, 2, 2, 3, 4]
    assert affordable_order(sparse.csr_array((1, 6000)), 2, np.inf) == 1  # Its table is too large.


def test_a_last_long_scan_finds_a_term_that_does_not_leak():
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

import numba
import numpy as np
import pytest
from scipy import sparse

from skewlearn import DSSRegressor, MDFTRegressor, ResamplingRegressor, Spectrum
from tests import oracles
from tests.oracles import assert_same, cube, psi, random_rows, terms_up_to

RULES = ["omit", "renormalize", "mean", "zero"]


@pytest.mark.parametrize(
    ("n", "p", "order"), [(7, 0.15, 2), (30, 0.7, 2), (6, 0.3, 5), (4, 0.2, 9)]
)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("listed", [False, True])
def test_estimates_equal_brute_force(n, p, order, weighted, listed):
    X, y = random_rows(90, n, p)
    w = np.random.default_rng(1).choice([0, 0.3, 1, 2.7], 90) if weighted else np.ones(90)
    terms = terms_up_to(n, order)[:: 3 if listed else 1]
    options = {"terms": terms[::-1]} if listed else {"max_order": order}
    given = X, y, w if weighted else None
    plain = {term: np.average(y * psi(X, term), weights=w) for term in terms}
    assert_same(MDFTRegressor(**options).fit(*given).spectrum_, plain)
    for rule in RULES if n < 30 else RULES[:1]:
        model = DSSRegressor(**options, empty_cells=rule).fit(*given)
        expected = {term: oracles.dss(X, y, w, term, rule) for term in terms}
        assert_same(model.spectrum_, {t: v for t, v in expected.items() if not np.isnan(v)})
    assert list(model.unidentified_) == [t for t in terms if np.isnan(oracles.dss(X, y, w, t))]


@pytest.mark.parametrize("kind", [MDFTRegressor, DSSRegressor])
@pytest.mark.parametrize("offset", [0, 1e6])
def test_a_stream_equals_one_fit(kind, offset):
    X, y = random_rows(400, 8, 0.2)
    X, y = X[np.argsort(y)], np.sort(y) + offset
    whole, stream = kind(max_order=3).fit(X, y), kind(max_order=3)
    for rows in np.split(np.arange(400), [0, 1, 1, 50, 399]):
        stream.partial_fit(sparse.csr_array(X[rows]), y[rows])
    assert_same(stream.spectrum_, whole.spectrum_, 1e-10 + 1e-14 * offset)
    assert_same(stream.spectrum_.stderr, whole.spectrum_.stderr, 1e-6)


def test_a_refused_chunk_changes_nothing():
    X, y = random_rows(50, 3, 0.4)
    model = DSSRegressor().fit(X, y)
    before = dict(model.spectrum_)
    refused = {
        "not 0 or 1": (2 * X, y),
        "2 features": (X[:, :2], y),
        "49 values": (X, y[1:]),
        "NaN": (X, y * np.nan),
        "negative": (X, y, -np.ones(50)),
    }
    for message, bad in refused.items():
        with pytest.raises(ValueError, match=message):
            model.partial_fit(*bad)
    with pytest.raises(ValueError, match="different terms"):
        model.set_params(max_order=3).partial_fit(X, y)
    assert dict(model.spectrum_) == before
    assert model.tally_.n_rows == 50


def test_threads_change_only_rounding():
    X, y = random_rows(60_000, 40, 0.1)
    many, threads = DSSRegressor().fit(X, y).spectrum_, numba.get_num_threads()
    numba.set_num_threads(1)
    try:
        assert_same(DSSRegressor().fit(X, y).spectrum_, many)
    finally:
        numba.set_num_threads(threads)


def test_weights_are_repeats_and_debiasing_mends_the_constant():
    rows = [[0], [0], [1]], [0, 3, 5], [2, 1, 1]
    assert_same(DSSRegressor().fit(*rows).spectrum_, {(): 2, (0,): -2})
    assert_same(DSSRegressor(debias=True).fit(*rows).spectrum_, {(): 3, (0,): -2})


def test_a_pair_never_seen_is_omitted_and_counted():
    model = DSSRegressor().fit([[0, 0], [0, 1], [1, 0]], [1, 2, 4])
    assert (0, 1) not in model.spectrum_
    assert list(model.unidentified_) == [(0, 1)]


def test_the_threshold_is_inclusive_and_spares_the_constant():
    f = Spectrum({(): 0.25, (0,): 0.5, (1,): -1}, 2)
    assert list(DSSRegressor(threshold=0.5).fit(cube(2), f.to_table()).spectrum_) == [(), (1,)]


@pytest.mark.parametrize("rule", RULES)
def test_the_mean_of_resampling_is_dss(rule):
    X, y = random_rows(40, 4, 0.15, seed=2)
    target = DSSRegressor(empty_cells=rule).fit(X, y)
    assert len(target.unidentified_)
    fits = [ResamplingRegressor(empty_cells=rule, random_state=s).fit(X, y) for s in range(150)]
    for term, value in target.spectrum_.items():
        draws = [fit.spectrum_.get(term, 0) for fit in fits]
        assert 0 < abs(np.mean(draws) - value) < 4 * np.std(draws) / 150**0.5


@pytest.mark.parametrize(
    "options", [{"empty_cells": "skip"}, {"threshold": -1}, {"max_order": 1.5}, {"debias": "yes"}]
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        DSSRegressor(**options).fit([[0], [1]], [1, 2])


@pytest.mark.parametrize("n_rows", [2, 3, 40])
def test_the_standard_errors_follow_their_formulas(n_rows):
    X, y = random_rows(n_rows, 2, 0.4)
    X[:2, 0] = 0, 1
    plain = MDFTRegressor(terms=[(0,)]).fit(X, y).spectrum_
    assert plain.stderr[0,] == pytest.approx(np.std(y * psi(X, (0,)), ddof=1) / n_rows**0.5)

    cells = [y[X[:, 0] == bit] for bit in (0, 1)]
    squares, counts = np.array([(len(cell) * cell.var(), len(cell)) for cell in cells]).T
    pooled = squares.sum() / (n_rows - 2) if n_rows > 2 else y.var(ddof=1)
    sides = (squares + 4 * pooled) / (counts - 1 + 4)  # Each is shrunk with a weight of four rows.
    variances = (squares + 4 * np.maximum(sides, pooled)) / (counts - 1 + 4)
    dss = DSSRegressor(terms=[(0,)]).fit(X, y).spectrum_
    assert dss.stderr[0,] == pytest.approx(np.sqrt(np.sum(variances / counts)) / 2)


@pytest.mark.parametrize("kind", [MDFTRegressor, DSSRegressor])
def test_one_row_says_nothing_of_the_error(kind):
    assert kind().fit([[1]], [3]).spectrum_.stderr[()] == np.inf


def test_debiasing_subtracts_each_kept_terms_aliasing_and_adds_its_variance():
    X, y = random_rows(400, 3, [0.1, 0.2, 0.7])
    raw, mu = DSSRegressor().fit(X, y).spectrum_, 1 - 2 * X.mean(axis=0)
    values, variances = dict(raw), {term: error**2 for term, error in raw.stderr.items()}
    for term in reversed(list(raw)):
        for subset in raw:
            if set(subset) < set(term) and abs(values[term]) > 0.2:
                alias = mu[list(set(term) - set(subset))].prod()
                values[subset] -= alias * values[term]
                variances[subset] += (alias * raw.stderr[term]) ** 2
    found = DSSRegressor(debias=True, threshold=0.2).fit(X, y).spectrum_
    assert (0, 2) in found and (0, 1) not in found
    assert_same(found, {term: w for term, w in values.items() if abs(w) > 0.2 or not term})
    assert_same(found.stderr, {term: variances[term] ** 0.5 for term in found})
    assert found.stderr[0,] > 1.02 * raw.stderr[0,]


def test_a_term_with_an_empty_cell_is_debiased_only_if_it_is_kept():
    rows = np.tile([[0, 0], [0, 1], [1, 0]], (2, 1)), [1, 2, 4, 2, 3, 9]
    omitted, filled = (DSSRegressor(debias=True, empty_cells=rule) for rule in ("omit", "mean"))
    single = DSSRegressor(max_order=1).fit(*rows).spectrum_
    assert omitted.fit(*rows).spectrum_[0,] == single[0,]
    assert omitted.spectrum_.stderr[0,] == single.stderr[0,] < np.inf
    assert filled.fit(*rows).spectrum_.stderr[0,] == np.inf


def test_resamplings_error_is_that_of_dss_and_of_the_draws():
    X, y = random_rows(300, 2, 0.2)
    fits = [ResamplingRegressor(terms=[(0, 1)], random_state=s).fit(X, y) for s in range(300)]
    values, errors = np.transpose([(f.spectrum_[0, 1], f.spectrum_.stderr[0, 1]) for f in fits])
    of_dss = DSSRegressor().fit(X, y).spectrum_.stderr[0, 1]
    assert np.mean(errors**2) - of_dss**2 == pytest.approx(
        values.var(), rel=0.25
    )  # Three standard errors.
    probabilities = 1 / np.bincount(X @ [2, 1])[X @ [2, 1]]
    of_draws = np.cov(y * psi(X, (0, 1)), aweights=probabilities, ddof=0) / 300
    assert np.mean(errors**2) == pytest.approx(of_dss**2 + of_draws, rel=0.01)


def test_only_a_listed_constant_is_spared_by_the_threshold():
    assert list(DSSRegressor(terms=[(0,)], threshold=9).fit(cube(1), [0, 1]).spectrum_) == []


def test_a_fit_needs_rows_but_a_stream_may_start_without():
    X, y = random_rows(9, 2, 0.5)
    with pytest.raises(ValueError, match="Every sample_weight is zero"):
        DSSRegressor().fit(X, y, np.zeros(9))
    stream = DSSRegressor().partial_fit(X, y, np.zeros(9))
    assert stream.tally_.n_rows == 0 and not hasattr(stream, "spectrum_")

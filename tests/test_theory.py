import numpy as np
import pytest
from scipy.stats import binom

from skewlearn import DSSRegressor, MDFTRegressor, Spectrum, theory
from tests import oracles
from tests.oracles import assert_same, cube, psi, random_spectrum, terms_up_to


@pytest.mark.parametrize("p", [0.1, 0.5, np.linspace(0.1, 0.8, 5)])
@pytest.mark.parametrize("n_terms", [3, 20])
def test_theory_equals_enumeration(p, n_terms):
    f, X = random_spectrum(5, 4, n_terms, 0), cube(5)
    y, probability, terms = f.to_table(), np.where(X, p, 1 - p).prod(axis=1), terms_up_to(5, 5)
    plain, dss = theory.mdft_mean(f, p), theory.dss_mean(f, p)
    assert_same(plain, {term: probability @ (y * psi(X, term)) for term in terms})
    assert_same(dss, {term: oracles.dss(X, y, probability, term) for term in terms})
    assert_same(DSSRegressor(max_order=5, debias=True).fit(X, y, probability).spectrum_, f)
    mu = np.broadcast_to(1 - 2 * p, 5)
    for term in terms:
        aliases = {i: abs(w * mu[list({*i} ^ {*term})].prod()) for i, w in f.items() if i != term}
        from_above = sum(alias for i, alias in aliases.items() if {*i} > {*term})
        assert theory.mdft_bias_bound(f, p, term) == pytest.approx(sum(aliases.values()))
        assert theory.dss_bias_bound(f, p, term) == pytest.approx(from_above)


def test_the_bounds_are_reached_when_all_aliases_have_one_sign():
    f = Spectrum({(0,): 1, (0, 1): 2, (1, 2): 3, (0, 1, 2): 4}, 3)
    plain, dss = theory.mdft_mean(f, 0.1), theory.dss_mean(f, 0.1)
    for term in f:
        assert plain[term] - f[term] == pytest.approx(theory.mdft_bias_bound(f, 0.1, term))
        assert dss[term] - f[term] == pytest.approx(theory.dss_bias_bound(f, 0.1, term))


def test_the_plain_mean_lists_all_terms_on_few_bits_and_low_orders_on_many():
    for n, own_order, listed_order in [(16, 1, 16), (17, 1, 2), (17, 3, 3)]:
        means = theory.mdft_mean(Spectrum({tuple(range(own_order)): 1}, n), 0.1)
        assert list(means) == terms_up_to(n, listed_order)


@pytest.mark.parametrize("n_rows", [3, 5000])
def test_variances_equal_enumeration(n_rows):
    f, X, p = random_spectrum(4, 3, 9, 1), cube(4), np.linspace(0.1, 0.6, 4)
    y, probability = f.to_table(), np.where(X, p, 1 - p).prod(axis=1)
    plain = np.cov(y * psi(X, (0, 2)), aweights=probability, ddof=0) + 0.5**2
    assert theory.mdft_variance(f, p, (0, 2), n_rows, noise=0.5) == pytest.approx(plain / n_rows)
    total, counts = 0, np.arange(1, n_rows + 1)
    for cell in cube(2):
        inside = (X[:, [0, 2]] == cell).all(axis=1)
        inverse = np.average(
            1 / counts, weights=binom.pmf(counts, n_rows, probability[inside].sum())
        )
        total += (np.cov(y[inside], aweights=probability[inside], ddof=0) + 0.5**2) * inverse
    assert theory.dss_variance(f, p, (0, 2), n_rows, noise=0.5) == pytest.approx(total / 16)
    assert theory.dss_variance(f, 0, (0, 2), n_rows) == np.inf


@pytest.mark.parametrize(
    ("kind", "variance"),
    [(MDFTRegressor, theory.mdft_variance), (DSSRegressor, theory.dss_variance)],
)
def test_variances_and_standard_errors_match_simulation(kind, variance):
    f, rng, found = random_spectrum(4, 2, 6, 0), np.random.default_rng(0), []
    for _ in range(800):
        X = rng.random((300, 4)) < 0.2
        fit = kind(terms=[(0, 1)]).fit(X, f.predict(X) + rng.normal(size=300)).spectrum_
        found.append((fit[0, 1], fit.stderr[0, 1] ** 2))
    values, reported = np.transpose(found)
    expected = variance(f, 0.2, (0, 1), 300, noise=1)
    assert values.var() == pytest.approx(expected, rel=0.15)  # Three standard errors.
    assert reported.mean() == pytest.approx(expected, rel=0.1)

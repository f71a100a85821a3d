import warnings
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from skewlearn import BayesianFourierRegressor, LandscapeRegressor, datasets, encode_sequences
from skewlearn.gp.sequences import are_impossible
from skewlearn.walsh.terms import Terms, all_terms

LETTERS = np.array(list("ACDEFGHIKLMNPQRSTVWY"))


def library(n_rows, n_sites, n_letters, changed, seed=0):
    """Encoded sequences with each site changed with this probability, and a standardised trait."""
    rng, shape = np.random.default_rng(seed), (n_rows, n_sites)
    codes = rng.integers(1, n_letters, shape) * (rng.random(shape) < changed)
    X, names = encode_sequences(map("".join, LETTERS[codes]), "A" * n_sites)
    trait = X @ rng.normal(size=len(names)) + rng.normal(0, 0.3, n_rows)
    return X, names, (trait - trait.mean()) / trait.std()


def at_one_site(names, order=2):
    terms = [term for k in range(2, order + 1) for term in combinations(range(len(names)), k)]
    return {term for term in terms if len({names[i][:-1] for i in term}) < len(term)}


def found_impossible(X, names=None):
    terms = all_terms(X.shape[1], 2)
    return set(Terms(terms[are_impossible(terms, X.astype(float), names)]))


@pytest.mark.filterwarnings("ignore:The intervals cannot be trusted")
@pytest.mark.parametrize("seed", [1, 2])
def test_rare_peaks_that_defeat_normal_noise_are_predicted_through_a_link(seed):
    X, _, trait = library(5200, 4, 20, 0.95, seed)
    y = np.exp(3.5 * np.minimum(trait, 2))
    assert LandscapeRegressor().fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.15


def test_peaks_that_a_rare_bit_explains_keep_their_height():
    rng = np.random.default_rng(0)
    X = rng.random((200, 12)) < np.append(0.03, np.full(11, 0.4))
    y = 30 * X[:, 0] + X[:, 1] + rng.normal(size=200)
    on, off = BayesianFourierRegressor().fit(X, y).predict([np.eye(12)[0], np.zeros(12)])
    assert on - off == pytest.approx(30, abs=1.5)


def test_an_ordinary_landscape_is_predicted_well_and_does_not_warn():
    X, _, y = library(1200, 4, 20, 0.95)
    with warnings.catch_warnings(action="error"):
        assert BayesianFourierRegressor().fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.6


@pytest.mark.parametrize("named", [False, True])
def test_two_letters_at_one_site_are_listed_but_are_no_finding(named):
    X, names, y = library(150, 3, 8, 0.85)
    table = pd.DataFrame(X.toarray(), columns=names) if named else X
    model = BayesianFourierRegressor(max_order=3).fit(table, y)
    left_out = set(Terms(all_terms(len(names), 3))) - set(model.spectrum_)
    assert left_out == at_one_site(names, order=3)
    assert left_out <= set(model.unidentified_)


def test_names_show_sites_in_few_rows_and_in_any_order():
    X, names, _ = library(12, 5, 4, 0.3)
    order = np.random.default_rng(0).permutation(len(names))
    names = [names[i] for i in order]
    assert found_impossible(X[:, order], names) == at_one_site(names) != set()


def test_names_that_only_look_like_sites_are_ignored():
    X = datasets.skewed_bits(30, 3, 0.3, sparse=True, random_state=0)
    assert found_impossible(X, ["q1a", "q1b", "q1c"]) == set()


def test_sites_that_seldom_change_show_together():
    X, names, _ = library(1000, 30, 4, 0.1)
    found, expected = found_impossible(X), at_one_site(names)
    assert expected <= found
    assert len(found) < 1.5 * len(expected)  # A few neighbours never meet either.


@pytest.mark.parametrize(("n_rows", "p"), [(50, 0.1), (300, 0.02), (2000, 0.005), (2000, 0.03)])
def test_skewed_bits_have_no_sites(n_rows, p):
    for seed in range(20):
        X = datasets.skewed_bits(n_rows, 80, p, sparse=True, random_state=seed)
        assert found_impossible(X) == set()


def test_bits_changed_one_at_a_time_keep_their_pairs():
    model = BayesianFourierRegressor().fit(np.eye(61, 60), np.sin(np.arange(61)))
    assert len(model.spectrum_) == len(all_terms(60, 2))
    assert (0, 1) in model.unidentified_

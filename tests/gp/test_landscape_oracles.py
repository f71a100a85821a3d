"""Each fast path against brute force."""

import math
from dataclasses import replace
from itertools import combinations, product
from string import ascii_uppercase, digits

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import skewlearn as sl
from skewlearn.gp import likelihood
from skewlearn.gp.likelihood import UNBOUNDED, KnownErrors, Link, Targets
from skewlearn.gp.posterior import Normal
from tests.gp.samples import SIZES, fitted, measured, spell

LINK = Link(-1, 2, 0.4, 0.1, 2, 0.05, 0.1, 2, 1e-3, 4, -1, 2)


def test_the_link_is_its_formula_and_its_tangent_touches_it():
    f = np.linspace(-4, 4, 8001)
    u = LINK.scale * (f + LINK.shift)
    g = -1 + 0.4 * (np.logaddexp(0, (u + 1) / 0.4) - np.logaddexp(0, (u - 2) / 0.4))
    assert_allclose(LINK.curve(f), g, atol=1e-12)
    slopes, (intercept, slope) = np.gradient(g, f), LINK.tangent
    steepest = slopes.argmax()
    assert_allclose([slope, intercept + slope * f[steepest]], [slopes.max(), g[steepest]], 1e-4)
    assert_allclose(replace(LINK, floor=-UNBOUNDED, ceiling=UNBOUNDED).curve(f), u, atol=1e-12)


@pytest.mark.parametrize("noise", [0.3, 0.03, 0.003])
def test_a_site_has_the_moments_of_a_fine_grid(noise, rng):
    link, n_rows = replace(LINK, noise=noise), 50
    cavity = Normal(rng.normal(size=n_rows), rng.uniform(0.001, 0.5, n_rows))
    std, errors = link.input_std(cavity), rng.uniform(0, noise, n_rows)
    y = link.curve(rng.normal(cavity.mean, std)) + rng.normal(0, noise, n_rows)
    z = np.linspace(-6, 6, 20_001)
    g = link.curve(cavity.mean[:, None] + std[:, None] * z)
    scales = np.sqrt(link.noise_squared(g) + errors[:, None] ** 2 * 4 / 6)
    mass = stats.norm.pdf(z) * stats.t.pdf(y[:, None], 6, g, scales) * (z[1] - z[0])
    total = mass.sum(axis=1)
    moved = mass @ z / total
    narrowed = mass @ z**2 / total - moved**2
    assert_allclose(
        likelihood.log_density(link, Targets(y, errors), cavity), np.log(total), 0, 0.01
    )

    precision, natural_mean = likelihood.match(link, Targets(y, errors), cavity, 1e-9)
    variance = 1 / (std**-2 + precision)
    mean = variance * (cavity.mean / std**2 + natural_mean)
    assert abs(((mean - cavity.mean) / std - moved) / np.sqrt(narrowed)).max() < 0.02
    # Only a site that would lie far from its cavity is made more precise than its moments ask.
    is_near = abs(natural_mean / precision - cavity.mean) < 2.9
    assert is_near.mean() > 0.5
    assert_allclose(variance[is_near], (narrowed * std**2)[is_near], rtol=0.03)


def test_moments_intervals_and_probabilities_agree_with_random_draws(rng):
    cavity = Normal(np.array([-2, -0.5, 0.3, 1.5]), np.array([0.3, 0.01, 1, 0.2]))
    g = LINK.curve(rng.normal(cavity.mean, LINK.input_std(cavity), (400_000, 4)))
    y = g + np.sqrt(LINK.noise_squared(g)) * rng.standard_t(6, g.shape)
    moments = LINK.moments(cavity)
    assert_allclose(moments.mean, y.mean(axis=0), atol=0.005)
    assert_allclose(moments.variance, y.var(axis=0), rtol=0.02)
    nudged = LINK.moments(cavity._replace(mean=cavity.mean + 1e-4)).mean
    assert_allclose(moments.slope, (nudged - moments.mean) / 1e-4, rtol=0.01)
    for level in (0.5, 0.95, 0.99):
        low, high = LINK.interval(cavity, level, KnownErrors(np.zeros(1), np.zeros(1))).T
        assert_allclose(np.mean((low < y) & (y < high), axis=0), level, atol=0.005)
    assert_allclose(LINK.cdf(high, 0 * high, cavity), np.mean(y < high, axis=0), 0, 0.002)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("is_commonest", [True, False])
def test_effects_are_differences_of_the_latent(size, is_commonest):
    n_sites = SIZES[size][1]
    reference = None if is_commonest else "CAGAT".ljust(n_sites, "A")
    model = fitted(size, pair=2, reference=reference, start=5)
    for order in range(1, min(model.max_order_, 3 if n_sites < 10 else 2) + 1):
        table, n_sets = model.effects(order), math.comb(n_sites, order) * 3**order
        assert table["name"].nunique() == len(table) == n_sets
        expected = 0
        for k in range(order + 1):
            for subset in combinations(range(order), k):
                lists = [[name.split(" × ")[j] for j in subset] for name in table["name"]]
                corner = sl.apply_mutations(lists, model.reference_, start=5)
                expected += (-1) ** (order - k) * model.latent(corner)
        assert_allclose(table["effect"], expected, atol=1e-6)
        assert (table["stderr"] > 0).all()


@pytest.mark.parametrize(
    ("n_rows", "reference"), [(600, None), (600, "C" + 88 * "A" + "G"), (9000, None)]
)
def test_of_too_many_pairs_those_in_the_rows_are_listed(n_rows, reference):
    X, y = measured(n_rows, n_sites=90, p=0.03)
    model = sl.LandscapeRegressor(reference=reference).fit(X, y)
    listed = model.effects(2).set_index("name")
    expected = set()
    for row in X:
        changes = enumerate(zip(model.reference_, row, strict=True), 1)
        names = [f"{old}{site}{new}" for site, (old, new) in changes if old != new]
        expected |= set(map(" × ".join, combinations(names, 2)))
    assert sorted(listed.index) == sorted(expected)
    for name, effect in listed["effect"][:: len(listed) // 10].items():
        first, second = name.split(" × ")
        corners = sl.apply_mutations([[first, second], first, second, "wt"], model.reference_)
        assert effect == pytest.approx(model.latent(corners) @ [1, -1, -1, 1], abs=1e-6)


@pytest.mark.parametrize(
    ("n_rows", "sizes"), [(400, [4, 3, 2, 4]), (7000, [16, 16, 15, 15]), (7000, [28, 28, 12, 12])]
)
@pytest.mark.filterwarnings("ignore:The intervals cannot")  # Where the triple is not learnt.
def test_the_variance_by_order_is_that_of_the_whole_table(n_rows, sizes, rng):
    codes = np.minimum(*rng.integers(sizes, size=(2, n_rows, 4)))
    letters = ascii_uppercase + digits
    y = codes[:, 3] % 4 + 3.0 * (codes[:, 0] % 3 == codes[:, 1] % 3) * (1 + codes[:, 2] % 2)
    y += np.random.default_rng(0).normal(0, 0.1, len(y))
    model = sl.LandscapeRegressor(link="identity").fit(spell(codes, letters), y)
    table = model.latent(spell(np.array(list(product(*map(range, sizes)))), letters)).reshape(sizes)
    probabilities = [np.bincount(column) / len(column) for column in np.unique(codes, axis=0).T]

    expected = np.zeros(5)
    for in_set in product([False, True], repeat=4):
        part, weight = table, np.ones(sizes)
        for axis, p in enumerate(probabilities):
            p = np.expand_dims(p, [other for other in range(4) if other != axis])
            mean = (part * p).sum(axis=axis, keepdims=True)
            part, weight = part - mean if in_set[axis] else mean, weight * p
        expected[sum(in_set)] += np.sum(weight * part**2)
    expected = expected[1:] / expected[1:].sum()
    assert expected[1] > 0.05
    assert_allclose(model.variance_by_order_, expected[: model.max_order_], atol=0.03)

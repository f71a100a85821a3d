"""Each solver against a dense process on a space small enough to write out."""

from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse, stats

from skewlearn.gp.alphabet import as_rows, learn_alphabet
from skewlearn.gp.anova import Population
from skewlearn.gp.columns import ColumnSolver
from skewlearn.gp.design import Design
from skewlearn.gp.exact import ExactSolver
from skewlearn.gp.experts import Expert, ExpertsSolver, partition
from skewlearn.gp.likelihood import Sites
from skewlearn.gp.posterior import Normal, Posterior
from skewlearn.gp.prior import Prior
from skewlearn.walsh.terms import all_terms, table_places
from tests.gp.samples import spell
from tests.oracles import cube

KINDS = ["exact", "columns", "experts"]
CLOSE = {"rtol": 1e-5, "atol": 1e-6}


def unmeasured(rows):
    """All that a design reads of the measurements."""
    return SimpleNamespace(rows=rows, counts=np.ones(rows.shape[0]))


class Problem:
    """A solver on some rows of a space, and the covariance of f over the whole of that space."""

    def __init__(self, kind, sizes, rng, has_alphabet=True):
        codes = np.array(list(product(*map(range, sizes))))
        seen = rng.permutation(len(codes))[: len(codes) * 3 // 4]
        self.alphabet, self.space = None, sparse.csr_array(1.0 * codes)
        if has_alphabet:
            self.alphabet, _ = learn_alphabet(as_rows(codes[seen]), None, 1)
            self.space = self.alphabet.encode(as_rows(codes)).astype(float)
        rows = self.space[seen]
        design = Design(unmeasured(rows), self.alphabet, kind != "exact", False)
        kernel, variances = design.kernel, design.starts[0].variances
        self.is_alike = np.ones((len(codes), len(codes)))
        if kind == "exact":
            self.solver = ExactSolver(kernel, rows, np.arange(len(seen)))
        elif kind == "columns":
            self.solver = ColumnSolver(design)
            assert len(design.pairs)
        else:
            kernel, prior = design.for_experts(variances, 1.0, design.unit)
            cells, fixed = partition(rows @ kernel.to_sums, kernel.rates, len(seen) / 4)
            self.solver = ExpertsSolver([Expert(kernel, rows, index) for index in cells], fixed)
            bits, fixed = (self.space @ kernel.to_sums).toarray(), fixed.toarray()
            is_inside = ((2 * bits[:, None] - 1) * fixed >= 0).all(axis=2)
            assert len(cells) > 3 and (is_inside.sum(axis=1) == 1).all()
            self.is_alike, variances = is_inside @ is_inside.T, prior.variances
        self.kind, self.design, self.kernel, self.rows = (
            kind,
            design,
            kernel,
            seen[self.solver.index],
        )
        self.values = np.minimum(variances[1:], 1) * rng.lognormal(size=len(variances) - 1)
        if kind == "exact" and len(kernel.pairwise):
            self.values[-len(kernel.pairwise) :] *= 30
        self.seen = Normal(rng.normal(size=len(seen)), rng.uniform(0.05, 1, len(seen)))

    def covariance(self, values):
        rows, n_bits = self.space.toarray(), len(self.kernel.rates)
        columns = np.c_[np.ones(len(rows)), rows @ self.kernel.to_sums]
        if self.kind == "columns":
            columns = np.c_[columns, rows[:, self.design.pairs].prod(axis=2)]
            return columns * values[1 + n_bits :] * ~self.design.in_experts @ columns.T
        kernel, bits = self.kernel.with_values(values), columns[:, 1 : 1 + n_bits]
        K = columns * kernel.variances @ columns.T
        K += kernel.signal / (1 + (bits[:, None] != bits) @ kernel.rates)
        if len(kernel.pairwise):
            centred = bits - bits[self.rows].mean(axis=0)
            K += (centred * kernel.pairwise @ centred.T) ** 2
        return K * self.is_alike

    def posterior(self, true_noise=None):
        """The solver's, and the mean and covariance over the space that it should have."""
        K, (y, noise) = self.covariance(self.values), self.seen
        gain = np.linalg.solve(K[self.rows][:, self.rows] + np.diag(noise), K[self.rows]).T
        errors = np.eye(len(K)) - gain @ np.eye(len(K))[self.rows]
        covariance = (
            errors @ K @ errors.T + gain * (noise if true_noise is None else true_noise) @ gain.T
        )
        return self.solver.condition(self.seen, true_noise, self.values), gain @ y, covariance


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("sizes", [[2] * 7, [4, 3, 2, 4, 4]], ids=["bits", "letters"])
def test_cavities_and_gradients_are_those_of_the_dense_model(kind, sizes, rng):
    problem = Problem(kind, sizes, rng)
    solver, values, (y, noise) = problem.solver, problem.values, problem.seen

    def among_rows(values):
        return problem.covariance(values)[problem.rows][:, problem.rows]

    K, cavities = among_rows(values), solver.cavities(problem.seen, values[solver.used])
    for row in range(0, len(y), 10):
        rest = np.arange(len(y)) != row
        weights = np.linalg.solve(K[rest][:, rest] + np.diag(noise[rest]), K[rest, row])
        expected = weights @ y[rest], K[row, row] - weights @ K[rest, row]
        assert_allclose(cavities.take(row), expected, **CLOSE)

    def log_likelihood(values):
        return stats.multivariate_normal.logpdf(y, cov=among_rows(values) + np.diag(noise))

    _, slopes, again = solver.log_likelihood(problem.seen, values[solver.used])
    assert_allclose(again, cavities)
    for direction in rng.normal(size=(2, len(values))):
        up, down = (log_likelihood(values * np.exp(h * direction)) for h in (1e-4, -1e-4))
        assert slopes @ direction[solver.used] == pytest.approx((up - down) / 2e-4, rel=1e-4)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("sizes", [[2] * 7, [4, 3, 2, 4, 4]], ids=["bits", "letters"])
def test_contrasts_and_orders_are_those_of_the_dense_model(kind, sizes, rng):
    problem = Problem(kind, sizes, rng)
    (found, mean, covariance), space = problem.posterior(), problem.space
    first, second = rng.integers(len(mean), size=(2, 50))
    gaps = np.eye(len(mean))[first] - np.eye(len(mean))[second]
    expected = gaps @ mean, np.diag(gaps @ covariance @ gaps.T)
    assert_allclose(found.contrast([space[first], space[second]], [1, -1]), expected, **CLOSE)

    # The ANOVA components under the rows' frequencies, by averaging over each set of sites.
    table, by_order = mean.reshape(sizes), np.zeros((1 + len(sizes), *sizes))
    codes = np.unravel_index(problem.rows, sizes)
    for in_set in product([False, True], repeat=len(sizes)):
        part = table
        for axis, is_in in enumerate(in_set):
            average = (
                np.average(part, axis, np.bincount(codes[axis]), keepdims=True)
                if part.shape[axis] > 1
                else part
            )
            part = part - average if is_in else average
        by_order[sum(in_set)] += part
    population = Population(problem.alphabet, space[problem.rows].mean(axis=0), len(sizes), 10**6)
    drawn = np.argmin(
        abs(population.drawn.toarray()[:, None] - space.toarray()).sum(axis=2), axis=1
    )
    assert_allclose(
        found.by_order(population), by_order.reshape(-1, len(mean))[1:, drawn], atol=0.01
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("is_survey", [False, True])
def test_coefficients_are_the_transform_of_the_dense_posterior(kind, is_survey, rng):
    problem = Problem(kind, [2] * 7, rng, has_alphabet=False)
    found, mean, covariance = problem.posterior(rng.uniform(0.1, 1, 96) if is_survey else None)
    H, terms = linalg.hadamard(128) / 128, all_terms(7, 4)
    expected = np.array([H @ mean, np.diag(H @ covariance @ H)])[:, table_places(terms, 7)]
    assert_allclose(found.coefficients(terms), expected, rtol=1e-5, atol=1e-7)
    assert_allclose(found.coefficients(all_terms(7, 1)), expected[:, :8], rtol=1e-5, atol=1e-7)


def test_a_mixture_adds_the_variance_of_its_means_and_independent_parts_add_up(rng):
    parts = [Problem("exact", [2] * 4, rng, has_alphabet=False).posterior()[0] for _ in range(3)]
    rows = [sparse.csr_array(1.0 * cube(4))]
    (a, u), (b, v), (c, w) = (part.contrast(rows, [1]) for part in parts)
    found = Posterior([parts[:2], parts[2:]], rows[0], 1.0).contrast(rows)
    assert_allclose(found, [(a + b) / 2 + c, (u + v) / 2 + (a - b) ** 2 / 4 + w])


def test_pooled_replicates_keep_the_likelihood_of_all_the_measurements(rng):
    row_of, counts = np.append(np.arange(5), rng.integers(5, size=15)), rng.integers(1, 4, 20)
    sites = Sites(row_of, rng.normal(size=20), *rng.uniform(0.1, 2, (2, 20)), counts)
    K = np.cov(rng.normal(size=(5, 9)))

    def brute_force(nugget):
        each = np.repeat(np.arange(20), counts)
        covariance = K[row_of[each]][:, row_of[each]] + np.diag(sites.noise(nugget)[each])
        return stats.multivariate_normal.logpdf(sites.y[each], cov=covariance)

    gaps = []
    for nugget in (0.1, 2):
        y, noise = sites.pool(nugget)
        inverse = np.linalg.inv(K + np.diag(noise))
        cavities = Normal(y - inverse @ y / inverse.diagonal(), 1 / inverse.diagonal() - noise)
        within, slope = sites.within(nugget, cavities)
        pooled = stats.multivariate_normal.logpdf(y, cov=K + np.diag(noise))
        gaps.append(pooled + within - brute_force(nugget))
        up, down = (brute_force(nugget * np.exp(h)) for h in (1e-5, -1e-5))
        assert slope == pytest.approx((up - down) / 2e-5, rel=1e-5)
    assert gaps[0] == pytest.approx(gaps[1])


def test_the_mode_and_the_draws_of_a_variance_are_those_of_its_posterior_on_a_grid(rng):
    def log_likelihood(variances):  # Of five normal values whose squares sum to 20.
        return -np.sum(20 / variances + 5 * np.log(variances)) / 2, (20 / variances - 5) / 2

    logs = np.linspace(-6, 12, 20_001)
    density = stats.t.pdf(logs / 1.5, 4) * np.exp(-(20 * np.exp(-logs) + 5 * logs) / 2)
    prior = Prior.about(np.zeros(1), sparse.csr_array([[1.5]]), np.ones(1))
    prior = prior.maximise(log_likelihood, 50)
    assert np.log(prior.variances) == pytest.approx(logs[density.argmax()], abs=2e-3)
    draws = np.log([list(prior.sample(log_likelihood, rng)) for _ in range(25)])
    mean = np.average(logs, weights=density)
    assert draws.mean() == pytest.approx(mean, abs=0.08)
    assert draws.var() == pytest.approx(np.average((logs - mean) ** 2, weights=density), rel=0.25)


def test_the_additive_columns_count_sites_mutations_and_letters():
    alphabet, rows = learn_alphabet(as_rows(spell([[0, 0]] * 3 + [[1, 1], [2, 0]])), None, 1)
    found = (rows @ Design(unmeasured(rows), alphabet, False, True).kernel.to_sums).toarray()[3:]
    # 1C, 1G, 1 other, 2C, 2G, 2 other; each site changed; all mutations; the Cs and the Gs.
    assert found.tolist() == [[1, 0, 0, 1, 0, 0, 1, 1, 2, 2, 0], [0, 1, 0, 0, 0, 0, 1, 0, 1, 0, 1]]

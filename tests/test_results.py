"""The results of some fits, pinned so that no change to a solver goes unnoticed.

The other tests say what is right; this says only what is so today. After a change that is meant
to alter results, `python -m tests.test_results` records them again.
"""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import skewlearn as sl
from tests.storage.examples import scan, table

RESULTS = Path(__file__).with_name("results.json")


def planted(n_rows, n_features, p, order, n_terms, noise, seed=0):
    rng = np.random.RandomState(seed)
    X = rng.rand(n_rows, n_features) < p
    terms = [rng.choice(n_features, 1 + i % order, replace=False) for i in range(n_terms)]
    signal = sum(rng.choice([-1, 1]) * (-1) ** X[:, term].sum(axis=1) for term in terms)
    return X, signal + noise * rng.normal(size=n_rows)


def sparse(order, *rows):
    X, y = planted(*rows[:3], order, *rows[3:])
    model = sl.SparseFourierRegressor(max_order=order).fit(X, y)
    return [len(model.spectrum_), len(model.equivalents_), model.exhaustive_, model.score(X, y)]


def lasso(order, *rows):
    model = sl.FourierLassoCV(max_order=order).fit(*planted(*rows[:3], order, *rows[3:]))
    return [model.alpha_, model.l1_ratio_, model.cv_score_, model.spectrum_[()]]


def bayesian(*rows):
    model = sl.BayesianFourierRegressor().fit(*planted(*rows))
    return [model.noise_, model.rates_.sum(), model.posterior_.signal, model.spectrum_.stderr[0, 1]]


def landscape(*rows):
    X, y = scan(*rows, seed=0)
    model = sl.LandscapeRegressor().fit(X, y)
    return [model.ceiling_, model.max_order_, model.score(X, y), model.effects()["stderr"].mean()]


def booster(loss, n_rows):
    X, y = table(n_rows, 3)
    if isinstance(loss, int):
        model, y = sl.MultiscaleBoostClassifier(), np.digitize(y, np.arange(loss - 1))
    else:
        model = sl.MultiscaleBoostRegressor(loss=loss)
    # The sample follows a hash of the values, whose last bits vary with the processor.
    model.fit(X.round(6), np.round(np.exp(y / 2) if loss == "poisson" else y, 6))
    return [model.n_rounds_, len(model.terms_), model.cv_errors_[-1], model.term_importances_[0]]


FITS = {
    "sparse, rare bits": partial(sparse, 2, 750, 100, 0.02, 6, 0.3),
    "sparse, triples": partial(sparse, 3, 300, 30, 0.08, 6, 0.3),
    "sparse, many terms": partial(sparse, 3, 900, 40, 0.05, 14, 0.5),
    "sparse, pruned": partial(sparse, 3, 2000, 500, 0.02, 5, 0.3),
    "sparse, few rows": partial(sparse, 4, 100, 8, 0.4, 4, 0.2),
    "lasso": partial(lasso, 2, 600, 60, 0.1, 30, 1),
    "lasso, triples": partial(lasso, 3, 400, 12, 0.7, 10, 0.1),
    "lasso, near ridge": partial(lasso, 1, 300, 200, 0.05, 900, 5),
    "bayesian": partial(bayesian, 200, 10, 0.3, 3, 12, 0.5),
    "bayesian, few rows": partial(bayesian, 12, 5, 0.5, 2, 3, 0.5),
    "landscape": partial(landscape, 700, 8, 5),
    "landscape, many rows": partial(landscape, 6500, 32, 4),
    "booster": partial(booster, "squared_error", 2000),
    "booster, few rows": partial(booster, "squared_error", 60),
    "booster, beyond its sample": partial(booster, "squared_error", 80_000),
    "booster, huber": partial(booster, "huber", 500),
    "booster, poisson": partial(booster, "poisson", 500),
    "booster, two classes": partial(booster, 2, 500),
    "booster, three classes": partial(booster, 3, 500),
}


@pytest.mark.parametrize("name", FITS)
def test_a_result_is_as_recorded(name):
    recorded = json.loads(RESULTS.read_text(encoding="utf-8"))[name]
    # Loose enough for another processor's rounding, in float32 and through an optimiser.
    np.testing.assert_allclose(FITS[name](), recorded, rtol=1e-3)


if __name__ == "__main__":
    found = {name: [float(f"{value:.6g}") for value in fit()] for name, fit in FITS.items()}
    lines = ",\n".join(f" {json.dumps(name)}: {json.dumps(row)}" for name, row in found.items())
    RESULTS.write_text(f"{{\n{lines}\n}}\n", encoding="utf-8")

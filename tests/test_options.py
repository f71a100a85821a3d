"""Each option that counts something takes its least value, and refuses less or a fraction."""

from functools import partial

import numpy as np
import pytest

import skewlearn as sl
from skewlearn import datasets, plot, theory
from tests.oracles import random_rows

X, y = random_rows(60, 3, 0.4)
f = sl.Spectrum({(0,): 1, (1, 2): -2}, 3)


def fitting(estimator, **fixed):
    return lambda **option: estimator(**fixed, **option).fit(X, y)


def drawing(draw, estimator):
    return lambda **option: draw(estimator().fit(X, y), **option)


COUNTS = [
    (fitting(sl.MDFTRegressor), "max_order", 0),
    (fitting(sl.DSSRegressor), "max_order", 0),
    (fitting(sl.ResamplingRegressor), "max_order", 0),
    (fitting(sl.SparseFourierRegressor), "max_order", 0),
    (fitting(sl.SparseFourierRegressor), "max_terms", 0),
    (fitting(sl.FourierLassoCV), "max_order", 0),
    (fitting(sl.BayesianFourierRegressor), "max_order", 0),
    (fitting(sl.ScaleSpaceBooster), "n_rounds", 0),
    (fitting(sl.ScaleSpaceBooster), "min_window", 1),
    (fitting(sl.ScaleSpaceBooster, schedule="static"), "window", 1),
    (fitting(sl.MultiscaleBoostRegressor), "max_rounds", 0),
    (fitting(sl.MultiscaleBoostRegressor), "n_pairs", 0),
    (partial(sl.Spectrum, {}), "n_features", 0),
    (sl.Spectrum({(): 1}, 3).to_tree, "max_depth", 0),
    (partial(datasets.skewed_bits, n_features=2, p=0.5), "n_rows", 1),
    (partial(datasets.skewed_bits, n_rows=2, p=0.5), "n_features", 1),
    (partial(theory.mdft_variance, f, 0.3, (0,)), "n_rows", 1),
    (partial(theory.dss_variance, f, 0.3, (0,)), "n_rows", 1),
    (partial(plot.spectrum, f), "n_terms", 1),
    (partial(plot.pairs, f), "n_features", 2),
    (drawing(plot.importances, sl.MultiscaleBoostRegressor), "n_terms", 1),
    (drawing(plot.booster, sl.ScaleSpaceBooster), "n_rounds", 0),
]


@pytest.mark.filterwarnings("ignore::UserWarning")  # So small a limit may cut a fit short.
@pytest.mark.parametrize(("call", "name", "least"), COUNTS)
def test_a_count_is_a_whole_number_from_its_least_value(call, name, least):
    call(**{name: np.int64(least)})
    for value in (least - 1, least + 1.5):
        with pytest.raises(ValueError, match=f"{name}={value} .* whole number of at least {least}"):
            call(**{name: value})

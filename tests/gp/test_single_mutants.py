"""Scans of single mutants, whose truth is known."""

import numpy as np
import pytest

import skewlearn as sl
from skewlearn.gp.amino_acids import PROPERTIES

AMINO_ACIDS = list(PROPERTIES)


def scan(n_sites, rng):
    """A reference, and the site and letter of each of its single mutants."""
    reference = "".join(rng.choice(list("ADEFGIKLNQRTV"), n_sites))
    every = [(at, new) for at, old in enumerate(reference) for new in AMINO_ACIDS if new != old]
    sites, letters = map(np.array, zip(*every, strict=True))
    names = [f"{reference[at]}{at + 1}{new}" for at, new in every]
    return reference, np.array(sl.apply_mutations(names, reference)), sites, letters


@pytest.mark.parametrize("n_sites", [25, 60])
def test_without_its_row_the_wild_type_is_unknown(n_sites, rng):
    reference, X, sites, _ = scan(n_sites, rng)
    harm = 0.7 + rng.exponential(1, n_sites)[sites] + rng.exponential(0.5, len(X))
    y = rng.normal(np.maximum(-harm, -2.5), 0.1)
    model = sl.LandscapeRegressor().fit(X, y)
    with pytest.raises(ValueError, match="none is the reference.*Add its row"):
        model.effects()
    (low, high), (other_low, other_high) = model.predict_interval([reference, X[y.argmin()]])
    assert low < 0 < high and high - low > 3 * (other_high - other_low)

    model.fit([reference, *X], [0, *y])
    assert model.predict([reference]) == pytest.approx(0, abs=0.4)
    assert np.mean(model.effects()["effect"] < 0) > 0.97


def test_a_letter_that_is_lethal_wherever_it_was_measured_is_lethal_where_it_was_not(rng):
    reference, X, sites, letters = scan(40, rng)
    y, kept = rng.normal(-3.0 * (letters == "P"), 0.2), (sites < 39) | ~np.isin(letters, ["P", "S"])
    model = sl.LandscapeRegressor().fit([reference, *X[kept]], [0, *y[kept]])
    np.testing.assert_allclose(model.predict(X[~kept]), [-3, 0], atol=0.3)
    tested, every = (model.effects(untested=option).set_index("name") for option in (False, True))
    new = every.drop(tested.index)
    assert new.index.tolist() == [f"{reference[-1]}40{letter}" for letter in "PS"]
    assert new["effect"].iloc[0] < -2 and abs(new["effect"].iloc[1]) < 0.5


def test_chemistry_and_neighbours_predict_what_sites_and_letters_alone_cannot(rng):
    reference, X, sites, letters = scan(50, rng)
    new, old = (np.array([PROPERTIES[one][0] for one in text]) for text in (letters, reference))
    truth = rng.normal(size=50)[sites] * (new - old[sites]) / 4 + np.sin(sites / 4)
    known = (rng.random(len(X)) < 0.3) & (sites != 20)
    model = sl.LandscapeRegressor().fit(X[known], rng.normal(truth[known], 0.2))
    assert model.score(X[~known], truth[~known]) > 0.7  # Additive in site and letter: under 0.4.
    assert model.predict(X[sites == 20]).mean() == pytest.approx(np.sin(5), abs=0.5)


def test_a_complete_scan_of_a_long_protein_keeps_each_measured_effect(rng):
    reference, X, sites, _ = scan(330, rng)
    truth = rng.normal(-1, 1, 330)[sites] + rng.normal(0, 0.7, len(X))
    rows, truth = [reference, *X] * 2, np.append(0, truth)
    model = sl.LandscapeRegressor(link="identity").fit(rows, rng.normal(np.tile(truth, 2), 0.1))
    effects = model.effects()
    errors = effects["effect"] - truth[1:]
    assert errors.std() < 0.12
    assert np.mean(abs(errors) < 1.96 * effects["stderr"]) > 0.9

import numpy as np
import pytest

from skewlearn import LandscapeRegressor, Spectrum, datasets

SHAPES = [(250, 1), (37, 1), (43, 2), (330, 8), (4177, 8), (65536, 16), (8000, 1)]


@pytest.mark.parametrize(("name", "shape"), list(zip(datasets.NAMES, SHAPES, strict=True)))
def test_each_set_has_its_size_names_and_credit(name, shape):
    bunch, (X, y) = datasets.load(name.upper()), datasets.load(name, True, as_frame=True)
    assert bunch.data.shape == X.shape == shape
    assert list(X) == bunch.feature_names and y.tolist() == bunch.target.tolist()
    assert bunch.DESCR.startswith(name) and "from" in bunch.DESCR.lower()
    assert y.name == bunch.target_name and y.name not in X


def test_the_landscape_is_in_binary_order():
    assert (datasets.load("ribozyme").data @ 2 ** np.arange(16)[::-1] == np.arange(2**16)).all()


def test_pard3_is_every_sequence_with_its_error_and_fits_in_any_form():
    bunch, (frame, y) = datasets.load("ParD3"), datasets.load("pard3", True, as_frame=True)
    assert bunch.data.shape == frame.shape == (len(set(frame["sequence"])), 1) == (20**3, 1)
    assert (bunch.data[1, 0], bunch.stderr[1], bunch.target[1]) == ("AAC", 0.12, -1.272)
    assert bunch.feature_names == ["sequence"] and bunch.DESCR.startswith("pard3")
    rows = slice(None, None, 41)
    forms = bunch.data[rows], frame[rows], frame["sequence"][rows]
    fits = [LandscapeRegressor().fit(X, y[rows]).predict(X) for X in forms]
    np.testing.assert_array_equal(fits[1:], [fits[0]] * 2)


def test_an_unknown_name_lists_the_known():
    with pytest.raises(ValueError, match="gauss3"):
        datasets.load("iris")


def test_samples_have_their_probabilities_and_noise():
    f, p = Spectrum({(0, 1): 2}, 3), np.array([0.02, 0.3, 0.9])
    X, y = datasets.make_skewed(f, 40_000, p, noise=0.5, random_state=0)
    np.testing.assert_allclose(
        X.T @ X.astype(float) / len(X), np.outer(p, p) + np.diag(p - p**2), atol=0.01
    )
    assert (y - f.predict(X)).std() == pytest.approx(0.5, abs=0.01)
    assert (datasets.skewed_bits(40_000, 3, p, sparse=True, random_state=0).toarray() == X).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((0, 2, 0.5), "n_rows"), ((2, 0, 0.5), "n_features"), ((2, 2, 2), "p")],
)
def test_bad_sizes_and_probabilities_are_named(arguments, message):
    with pytest.raises(ValueError, match=f"^{message}"):
        datasets.skewed_bits(*arguments)

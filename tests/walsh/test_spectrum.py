import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from skewlearn import Spectrum
from tests.oracles import assert_same, cube, random_rows, random_spectrum, value


@pytest.mark.parametrize(
    ("n", "order", "n_terms"), [(1, 1, 2), (8, 8, 60), (20, 2, 200), (5, 0, 0)]
)
@pytest.mark.parametrize("p", [0.05, 0.6])
def test_prediction_equals_the_sum(n, order, n_terms, p):
    f, X = random_spectrum(n, order, n_terms, 0), random_rows(333, n, p)[0]
    for form in (X, sparse.coo_matrix(X), pd.DataFrame(X), X.tolist()):
        np.testing.assert_allclose(f.predict(form), value(f, X), atol=1e-10)


def test_tables_round_trip():
    f = random_spectrum(6, 6, 20, 1)
    np.testing.assert_allclose(f.to_table(), value(f, cube(6)), atol=1e-12)
    assert_same(Spectrum.from_table(f.to_table()), f)
    assert dict(Spectrum.from_table([1, 2, 4, 9])) == {(): 4, (0,): -2.5, (1,): -1.5, (0, 1): 1}


def test_arithmetic_is_that_of_the_functions():
    f, g = random_spectrum(5, 3, 9, 1), random_spectrum(5, 2, 9, 2)
    total = np.float64(2) * f - g / 4 + 1
    np.testing.assert_allclose(total.to_table(), 2 * f.to_table() - g.to_table() / 4 + 1)
    assert sum([f, g]) == g + f != f
    assert Spectrum({(0,): 1}, 2) != Spectrum({(0,): 1}, 3)
    with pytest.raises(ValueError, match="same columns"):
        f + Spectrum({}, 4)


def test_it_is_a_read_only_mapping():
    f = Spectrum({(2, 0): 1, (): 3}, 3, feature_names="abc", stderr={(2, 0): 0.5, (): 1})
    assert list(f) == [(), (0, 2)]
    assert (-2 * f).stderr[0, 2] == 1
    assert (f + f).stderr is None
    assert f.to_frame()["name"].tolist() == ["constant", "a × c"]
    with pytest.raises(KeyError):
        f[(1,)]
    with pytest.raises(TypeError):
        f[(1,)] = 2
    with pytest.raises(ValueError, match="same order"):
        f.predict(pd.DataFrame([[0, 1, 0]], columns=list("bac")))


@pytest.mark.parametrize(
    "given", [{(3,): 1}, {(0, 0): 1}, {1: 1}, {(0, 1): 1, (1, 0): 2}, {(): np.nan}, {(-1,): 1}]
)
def test_bad_coefficients_are_refused(given):
    with pytest.raises(ValueError, match="term|NaN"):
        Spectrum(given, 3)


def test_other_bases_give_the_same_function():
    f, X = random_spectrum(5, 4, 12, 3), cube(5)
    p, reference = np.linspace(0.1, 0.7, 5), [1, 0, 0, 1, 0]
    for basis, options, factors in [
        ("products", {}, X),
        ("products", {"reference": reference}, reference != X),
        ("p-biased", {"p": p}, (p - X) / np.sqrt(p * (1 - p))),
    ]:
        other = f.to_basis(basis, **options)
        table = sum(w * factors[:, list(term)].prod(axis=1) for term, w in other.items())
        np.testing.assert_allclose(table, f.to_table(), atol=1e-10)
        assert_same(Spectrum.from_basis(other, 5, basis, **options), f)


def test_huge_expansions_are_refused():
    f = Spectrum({tuple(range(60)): 1}, 60)
    for call in (f.to_table, lambda: f.to_basis("products"), f.to_tree):
        with pytest.raises(ValueError, match="Too many"):
            call()


def test_numbers_shift_and_scale_from_either_side():
    f = Spectrum({(1,): 2}, 2, stderr={(1,): np.inf})
    assert (dict(3 - f), dict(-f), dict(f + 0)) == ({(): 3, (1,): -2}, {(1,): -2}, {(1,): 2})
    assert (0 * f).stderr == {(1,): 0}
    assert f == {(1,): 2} and f == Spectrum({(1,): 2, (0,): 0}, 2)
    for call in (lambda: f * f, lambda: f + "a"):
        with pytest.raises(TypeError):
            call()
    with pytest.raises(ValueError, match="infinity"):
        f * np.inf


def test_names_are_checked_and_carried_along():
    named, unnamed = Spectrum({(0,): 1}, 2, feature_names="ab"), Spectrum({(1,): 1}, 2)
    for f in (unnamed + named, named + unnamed, 2 * named, named.to_tree()):
        assert f.feature_names == ("a", "b")
    assert Spectrum.from_table([0, 1], feature_names="c").feature_names == ("c",)
    with pytest.raises(ValueError, match="names differ"):
        named + Spectrum({}, 2, feature_names="ba")
    with pytest.raises(ValueError, match="2 feature names"):
        Spectrum({}, 2, feature_names="abc")
    with pytest.raises(ValueError, match="3 features, but the model is expecting 2"):
        unnamed.predict([[0, 1, 0]])


@pytest.mark.parametrize("stderr", [{}, {(0,): -1}, {(0,): np.nan}])
def test_every_term_needs_a_standard_error_of_0_or_more(stderr):
    assert Spectrum({(0,): 1}, 1, stderr={(0,): 0}).stderr == {(0,): 0}
    with pytest.raises(ValueError, match="stderr"):
        Spectrum({(0,): 1}, 1, stderr=stderr)


def test_the_frame_and_the_repr_show_the_terms():
    f = Spectrum({(0, 1): -2, (): 3}, 2, stderr={(0, 1): 0.5, (): 1})
    assert f.to_frame().to_numpy().tolist() == [
        [(), "constant", 0, 3, 1],
        [(0, 1), "x0 × x1", 2, -2, 0.5],
    ]
    assert "stderr" not in (f + f).to_frame()
    long = Spectrum({(j,): j for j in range(11)}, 11)
    assert repr(long).endswith("(7,): 7, ... 3 more}, n_features=11)")


def test_a_table_keeps_its_constant_but_no_other_zero():
    assert dict(Spectrum.from_table([1, -1, 1, -1])) == {(): 0, (1,): 1}


@pytest.mark.parametrize(
    ("basis", "options", "message"),
    [
        ("fourier", {}, "unknown"),
        ("products", {"p": 0.5}, "takes a reference"),
        ("products", {"reference": [0, 2]}, "one row of 2 bits"),
        ("products", {"reference": [0]}, "one row of 2 bits"),
        ("p-biased", {}, "needs p"),
        ("p-biased", {"p": 0.5, "reference": [0, 0]}, "no reference"),
        ("p-biased", {"p": [0, 0.5]}, "strictly"),
        ("p-biased", {"p": [0.5, 1]}, "strictly"),
    ],
)
def test_a_basis_takes_only_its_own_options(basis, options, message):
    with pytest.raises(ValueError, match=message):
        Spectrum({(0,): 1}, 2).to_basis(basis, **options)

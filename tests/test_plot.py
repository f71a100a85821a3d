import io
from xml.sax.saxutils import escape

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import skewlearn as sl
from skewlearn import plot

NAMES = ["$x_1$", "<b>", "=A1"]
frame = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 3)), columns=NAMES)
frame["=A1"] = np.where(frame["=A1"] > 0, r"$\nope$", "_b")
y = frame["$x_1$"] * frame["<b>"] + np.sin(frame["$x_1$"]) + (frame["=A1"] == "_b")
f = sl.Spectrum({(): 9, (0,): 1, (1, 2): -2}, 3, feature_names=NAMES)


@pytest.fixture(scope="module")
def booster():
    return sl.MultiscaleBoostRegressor().fit(frame, y)


def drawn(ax):
    with plt.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(text := io.StringIO(), format="svg")
    return text.getvalue()


def test_names_are_shown_as_typed(booster):
    for ax in (plot.spectrum(f), plot.pairs(f), plot.importances(booster)):
        assert all(escape(name) in drawn(ax) for name in NAMES)
    assert r"$\nope$" in drawn(plot.effect(booster, "=A1"))
    assert "$x_1$" in drawn(plot.effect(booster, ("<b>", "$x_1$")))
    assert "$x_1$" in drawn(plot.scales(booster, 0))
    assert "&lt;b&gt;" in f.to_frame()._repr_html_()


def test_a_spectrum_is_drawn_largest_first_with_its_intervals():
    errors = {(): 1, (0,): np.inf, (1, 2): 0.5}
    ax = plot.spectrum(sl.Spectrum(f, 3, stderr=errors), ax=(given := plt.gca()))
    assert ax is given
    assert [label.get_text() for label in ax.get_yticklabels()] == ["x1 × x2", "x0"]
    assert_allclose(ax.collections[0].get_segments(), [[[-2.98, 0], [-1.02, 0]]])


def test_maps_and_orders_hold_the_coefficients():
    assert plot.pairs(f).collections[0].get_array().compressed().tolist() == [-2, -2]
    assert_allclose([bar.get_height() for bar in plot.orders(f).patches], [0.2, 0.8])


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_a_maps_colours_span_its_values_in_any_unit(unit):
    assert plot.pairs(f * unit).collections[0].get_clim() == (-2 * unit, 2 * unit)


@pytest.mark.parametrize("draw", [plot.spectrum, plot.pairs, plot.orders])
def test_a_constant_can_be_drawn(draw):
    assert "<svg" in drawn(draw(sl.Spectrum({(): 1}, 2)))


def test_an_effect_is_the_contribution_and_its_scales_add_up(booster):
    x, effect = plot.effect(booster, "$x_1$").lines[0].get_data()
    rows = frame.head(len(x)).assign(**{"$x_1$": x})
    assert_allclose(effect, booster.contributions(rows)[:, 0], atol=1e-9)
    whole, *parts = (line.get_ydata() for line in plot.scales(booster, "$x_1$").lines)
    assert_allclose(sum(parts), whole, atol=1e-9)


def test_the_effect_of_missing_values_is_drawn():
    x = np.tile([0, 1, np.nan, np.nan], 50)[:, None]
    ax = plot.effect(sl.MultiscaleBoostRegressor().fit(x, [0, 0, 5, 5] * 50))
    assert ax.get_xticklabels()[-1].get_text() == "missing"
    assert_allclose(ax.lines[-1].get_ydata(), [-2.5, -2.5, 2.5], atol=0.1)


def test_every_term_of_a_many_class_model_can_be_drawn():
    table = frame.assign(constant=1, empty=np.nan)
    model = sl.MultiscaleBoostClassifier().fit(table, pd.qcut(y, 3, labels=NAMES))
    for name in model.term_names_:
        assert "effect on the score" in drawn(plot.effect(model, name))
        plt.close()
    assert "score of $x_1$" in drawn(plot.effect(model, 0, label="$x_1$"))


def test_wrong_requests_name_the_remedy(booster):
    with pytest.raises(ValueError, match="term_names_"):
        plot.effect(booster, "age")
    with pytest.raises(ValueError, match="Use effect"):
        plot.scales(booster, "=A1")
    with pytest.raises(TypeError, match="Give a Spectrum"):
        plot.spectrum(booster)
    with pytest.raises(ValueError, match="label='a' is unknown"):
        plot.effect(booster, 0, label="a")
    for draw in (plot.effect, plot.scales, plot.importances, plot.booster):
        with pytest.raises(TypeError, match="not a Spectrum"):
            draw(f)


def test_only_the_largest_are_shown():
    g = sl.Spectrum({(): 9, (0,): 0.1, (0, 1): 1, (1, 3): -3, (2, 3): 2.5}, 4)
    for ax, names in [
        (plot.spectrum(g, n_terms=2), ["x1 × x3", "x2 × x3"]),
        (plot.pairs(g, n_features=2), ["x1", "x3"]),
    ]:
        assert [label.get_text() for label in ax.get_yticklabels()] == names
        assert ax.get_ylim()[0] > 1 > 0 > ax.get_ylim()[1]  # From the top down.
    assert ax.collections[0].get_clim() == (-3, 3)


def test_importances_are_drawn_largest_first(booster):
    ax, top = plot.importances(booster, n_terms=2), np.argsort(booster.term_importances_)[:-3:-1]
    assert_allclose([bar.get_width() for bar in ax.patches], booster.term_importances_[top])
    assert escape(booster.term_names_[top[0]]) in drawn(ax)


def test_a_pairs_map_holds_its_contributions_and_its_dots_the_rows(rng):
    A = np.c_[rng.integers(3, size=900), 10 * rng.integers(4, size=900)]
    model = sl.MultiscaleBoostRegressor().fit(A, A.prod(axis=1) + rng.normal(size=900))
    mesh, dots = plot.effect(model, (1, 0)).collections
    cells, counts = np.unique(A, axis=0, return_counts=True)
    assert_allclose(mesh.get_array().T.ravel(), model.contributions(cells)[:, 2])
    assert_allclose(mesh.get_coordinates()[:, 0, 1], [-5, 5, 15, 25, 35])
    assert_allclose(dots.get_offsets(), cells)
    assert_allclose(dots.get_sizes() / dots.get_sizes().sum(), counts / 900)


@pytest.mark.parametrize(
    ("model", "target", "label", "axis"),
    [
        (sl.MultiscaleBoostRegressor(), y, None, "effect on y"),
        (sl.MultiscaleBoostRegressor(loss="poisson"), abs(y), None, "effect on log y"),
        (sl.MultiscaleBoostClassifier(), y > 0, True, "effect on the log odds of True"),
        (sl.MultiscaleBoostClassifier(), np.digitize(y, [0, 1]), 2, "effect on the score of 2"),
    ],
)
def test_the_axis_names_the_scale_of_the_curve(model, target, label, axis):
    ax = plot.effect(model.set_params(n_pairs=0).fit(frame, target), "=A1", label=label)
    assert ax.get_ylabel() == axis
    rows = frame.head(2).assign(**{"=A1": frame["=A1"].value_counts().index})
    assert_allclose(ax.lines[-1].get_ydata(), model.contributions(rows)[:, 2].reshape(2, -1)[:, -1])

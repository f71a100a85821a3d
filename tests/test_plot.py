import io
from itertools import pairwise
from xml.sax.saxutils import escape

import matplotlib.dates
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


def ticks(axis):
    """The place and the text of each tick that is in view and named, once the figure is drawn."""
    axis.figure.canvas.draw()
    low, high = axis.get_view_interval()
    pairs = zip(axis.get_majorticklocs(), axis.get_majorticklabels(), strict=True)
    return {place: label for place, label in pairs if low <= place <= high and label.get_text()}


def texts(axis):
    return [label.get_text().replace("\n", " ") for label in ticks(axis).values()]


def assert_legible(axis):
    labels = ticks(axis).values()
    boxes = [label.get_window_extent() for label in labels]
    assert len(boxes) > 1 and not any(one.overlaps(other) for one, other in pairwise(boxes))
    assert all(axis.figure.bbox.padded(1).contains(*at) for box in boxes for at in box.corners())
    assert min(label.get_fontsize() for label in labels) >= 6


def small_panel():
    return plt.subplots(figsize=(3.2, 3), layout="constrained")[1]


def with_a_pair(cells):
    """A booster of these cells, which rise, and of a number with which they interact."""
    other = np.random.default_rng(0).integers(3, size=len(cells))
    table = pd.DataFrame({"a": cells, "b": other})
    target = np.linspace(-1, 1, len(cells)) * other
    return sl.MultiscaleBoostRegressor(max_rounds=60).fit(table, target), table


@pytest.mark.parametrize("step", ["7D", "5min"])
@pytest.mark.parametrize("has_missing", [False, True])
def test_dates_are_shown_as_dates_where_they_lie(step, has_missing):
    days = pd.Series(pd.date_range("2020-01-01", periods=300, freq=step))
    model, _ = with_a_pair(days.where(days.index % 10 > 0) if has_missing else days)
    for draw, term in [(plot.effect, "a"), (plot.effect, ("a", "b")), (plot.scales, "a")]:
        axis = draw(model, term, ax=plt.subplots(figsize=(4.5, 3), layout="constrained")[1]).xaxis
        assert_legible(axis)
        shown = dict(zip(ticks(axis), texts(axis), strict=True))
        if has_missing and draw is plot.effect:
            assert shown.popitem()[1] == "missing"
        for moment, text in zip(matplotlib.dates.num2date([*shown]), shown.values(), strict=True):
            assert text.split()[0] in f"{moment:%Y %b-%d %H:%M}"
        assert "202" in " ".join([*shown.values(), axis.get_offset_text().get_text()])
    assert axis.axes.lines[0].get_xdata()[-1] == pytest.approx(
        matplotlib.dates.date2num(days.max()), abs=1e-6
    )


def test_dates_may_run_up_a_map_or_to_the_end_of_the_calendar():
    _, table = with_a_pair(pd.date_range("2020-01-01", periods=300, freq="7D", unit="s"))
    target = table.index * table.b
    model = sl.MultiscaleBoostRegressor().fit(table[["b", "a"]], target)
    assert "2022" in texts(plot.effect(model, ("a", "b")).yaxis)
    table.loc[299, "a"] = np.datetime64("9999-12-31")
    assert texts(plot.effect(model.fit(table, target), "a").xaxis) == ["2020-01-01", "9999-12-31"]


@pytest.mark.parametrize("scale", [1e-7, 1, 9e6])
def test_numbers_beside_missing_values_are_legible_and_true(scale):
    values = np.where(np.arange(300) % 10, scale * np.linspace(0, 1, 300), np.nan)
    axis = plot.effect(with_a_pair(values)[0], "a", ax=small_panel()).xaxis
    assert_legible(axis)
    *numbers, last = texts(axis)
    factor = float(axis.get_offset_text().get_text().replace("\N{MINUS SIGN}", "-") or 1)
    assert last == "missing"
    assert_allclose(factor * np.array(numbers, float), [*ticks(axis)][:-1])


@pytest.mark.parametrize(("unit", "name"), [("D", "days"), ("h", "hours"), ("s", "seconds")])
def test_durations_say_their_unit(unit, name):
    model, _ = with_a_pair(pd.to_timedelta(np.arange(300) // 6, unit))
    for ax in (plot.effect(model, "a"), plot.scales(model, "a")):
        assert ax.get_xlabel() == f"a ({name})"
        assert_allclose(ax.lines[0].get_xdata(), np.arange(50))


def test_ordered_categories_are_drawn_in_order_with_their_own_effects():
    order = ["low", "mid", "high"]
    cells = pd.Categorical(np.repeat(order, [60, 140, 100]), ["none", *order], ordered=True)
    model, table = with_a_pair(cells)
    curve, pair = plot.effect(model, "a"), plot.effect(model, ("a", "b"))
    assert texts(curve.xaxis) == texts(pair.xaxis) == order
    expected = model.contributions(pd.DataFrame({"a": order, "b": 0}))
    assert_allclose(curve.lines[-1].get_ydata(), expected[:, 0])
    assert_allclose(pair.collections[0].get_array()[0], expected[:, 2])


@pytest.mark.parametrize(
    "names",
    [
        ["Strongly disagree", "Disagree a little", "Neither agree nor disagree", "Agree", "Other"],
        ["Aberdeen", "Bradford", "Coventry", "Dumfries", "Eastwood"],
        [f"accounts_payable_{number}" for number in range(15)],
    ],
)
def test_long_labels_are_whole_and_legible_in_a_small_panel(names):
    model, _ = with_a_pair(pd.Categorical(np.repeat(names, 20), names, ordered=True))
    axis = plot.effect(model, "a", ax=small_panel()).xaxis
    assert_legible(axis)
    assert texts(axis) == names
    axis = plot.effect(model, "a", ax=plt.subplots(figsize=(40, 3))[1]).xaxis
    assert {label.get_rotation() for label in ticks(axis).values()} == {0}


def test_very_long_labels_leave_room_for_the_plot_and_still_differ():
    names = [f"{'a very long answer, ' * 8}number {number}" for number in range(5)]
    axis = plot.effect(with_a_pair(np.repeat(names, 20))[0], "a").xaxis
    assert_legible(axis)
    assert [text[-1] for text in texts(axis)] == list("01234")


def test_a_class_that_is_an_interval_can_be_chosen():
    model = sl.MultiscaleBoostClassifier(n_pairs=0).fit(frame, pd.cut(y, [-99, 0, 1, 99]))
    assert plot.effect(model, label=pd.Interval(0, 1)).get_ylabel().endswith("(0, 1]")


def test_the_papers_booster_remembers_and_draws_dates():
    days = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=900)})
    y = np.sin(np.arange(900) / 100)
    model = sl.ScaleSpaceBooster(n_rounds=5).fit(days, y)
    ax = sl.plot.booster(model, days, y)
    ax.figure.canvas.draw()
    assert any(label.get_text().startswith("2021") for label in ax.get_xticklabels())
    with pytest.raises(ValueError, match="'day' should hold dates"):
        model.predict(pd.DataFrame({"day": [1.5, 2.5]}))


def test_an_effect_is_drawn_with_the_band_of_its_table(booster):
    table, ax = booster.effect_table("$x_1$"), plot.effect(booster, "$x_1$")
    (ribbon,) = ax.collections[0].get_paths()
    assert set(ribbon.vertices[:, 1]) == {*table["lower"], *table["upper"]}
    bars = np.array(plot.effect(booster, "=A1").collections[0].get_segments())
    assert_allclose(bars[:, :, 1], booster.effect_table("=A1")[["lower", "upper"]])


def test_a_map_fades_where_there_are_no_rows(rng):
    rows = rng.uniform(-1, 1, (3000, 2))
    rows = rows[rows.sum(axis=1) < 0.5]
    model = sl.MultiscaleBoostRegressor().fit(rows, rows.prod(axis=1))
    ax = plot.effect(model, (0, 1))
    opacity = ax.collections[0].get_alpha()
    assert opacity[-1, -1] == 0 and opacity[0, 0] == opacity[0, -1] == 1 and drawn(ax)


def test_the_steps_of_an_explanation_lead_to_the_prediction(booster):
    row = frame[3:4]
    parts, prediction = booster.contributions(row)[0], booster.predict(row)[0]
    backwards = row.iloc[0][::-1]
    for form in (row, backwards, dict(backwards), row.iloc[0].tolist()):
        ax = plot.explain(booster, form)
        assert_allclose([bar.get_width() for bar in ax.patches], sorted(parts, key=abs)[::-1])
    assert f"=A1 = {row['=A1'].item()}" in drawn(ax) and "$x_1$ = " in drawn(ax)
    first, *_, last = plot.explain(booster, row, n_terms=1, offset=2).patches
    assert (first.get_x(), first.get_width()) == pytest.approx((booster.intercept_, 2))
    assert last.get_x() + last.get_width() == pytest.approx(prediction + 2)
    with pytest.raises(ValueError, match="one row, not 600"):
        plot.explain(booster, frame)
    with pytest.raises(ValueError, match="no '<b>'"):
        plot.explain(booster, backwards.drop("<b>"))


def test_the_likeliest_of_several_classes_is_explained_unless_another_is_named():
    rows = np.linspace(0, 3, 300, endpoint=False)[:, None]
    model = sl.MultiscaleBoostClassifier().fit(rows, np.repeat([*"abc"], 100))
    assert plot.explain(model, [1.5]).get_xlabel() == "score of b"
    total = plot.explain(model, rows[0], label="c").lines[1].get_xdata()[0]
    assert total == pytest.approx(model.decision_function(rows[:1])[0, 2])

"""The sample, the rounds, and what is kept of them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skewlearn._shared.threads import blocks, progress
from skewlearn.multiscale import atoms
from skewlearn.multiscale.boosting import all_rows
from skewlearn.multiscale.boosting.history import Added, History
from skewlearn.multiscale.boosting.losses import Poisson, SquaredError
from skewlearn.multiscale.boosting.rounds import Booster, should_stop
from skewlearn.multiscale.boosting.tables import LANES
from skewlearn.multiscale.rows import sample
from skewlearn.multiscale.rows.chunks import Chunks

N_FOLDS = LANES - 1


def in_chunks(rows, size):
    return Chunks([rows.take(block) for block in blocks(len(rows.y), size)])


def weighted_rows(n_rows, rng):
    """Three features that hold their own nodes, and counts that depend on two of them."""
    columns = list(rng.integers(9, size=(3, n_rows)).astype(np.uint16))
    y = rng.poisson(1 + columns[0] + 4 * np.sin(columns[1] / 2) ** 2).astype(float)
    return sample.make_rows(columns, y, 1 + 5 * rng.random(n_rows))


def hashed_folds(rows, seed=0):
    return sample.HashedFolds.of(rows, N_FOLDS, seed).held(rows)


def start(rows, make_loss, terms):
    held, loss = hashed_folds(rows), make_loss(rows.y, rows.weights)
    booster = Booster(rows, np.ones(len(rows.y)), held, loss, progress(None, False, ""))
    nodes = atoms.choose_nodes(np.arange(9.0), np.ones(9))
    bases = {1: [atoms.feature_basis(nodes)], 2: [atoms.pair_basis(nodes, 9)] * 2}
    for term in terms:
        booster.add_term(term, bases[len(term)], [0] * len(term))
    return booster, held, bases


@pytest.mark.parametrize("size", [49, 50, 5])
def test_the_sample_is_the_distinct_rows_of_lowest_hash_in_any_chunks(size, rng, monkeypatch):
    monkeypatch.setattr(sample, "SAMPLE_ROWS", size)
    ids = rng.permutation(np.arange(50.0).repeat(4))
    rows = sample.make_rows([ids, ids.astype(str).astype(object)], 2 * ids, 1 + ids)
    no_extra_rows = np.zeros(0, np.uint64), np.zeros(0)
    monkeypatch.setattr(sample, "chances_of_extra_rows", lambda *_: no_extra_rows)
    drawn, _, is_whole = sample.draw_sample(in_chunks(rows, 7))
    assert is_whole == (size == 50)
    assert_array_equal(drawn.keys, np.unique(rows.keys)[:size])
    assert_array_equal([drawn.y, drawn.weights], [2 * drawn.columns[0], 4 + 4 * drawn.columns[0]])


def test_a_hash_depends_on_each_value_and_its_column_but_not_on_its_bits():
    def n_distinct(*rows):
        *columns, y = np.transpose(rows)
        return len(set(sample.make_rows(columns, y, None).keys))

    assert n_distinct([0.0, np.nan, 1], [-0.0, -np.nan, 1]) == 1
    assert n_distinct([0.0, 1, 2], [1, 0, 2], [0, 2, 1], [0, 1, 3], [np.nan, 1, 2]) == 5


def test_hashed_folds_are_even_and_follow_the_seed_and_the_row_alone():
    rows = sample.make_rows([np.arange(7000.0)], np.zeros(7000), None)
    held = hashed_folds(rows)
    assert_allclose(held.sum(axis=0), [0, *[7000 / N_FOLDS] * N_FOLDS], rtol=0.12)  # Four sds.
    assert_array_equal(hashed_folds(rows.take(slice(5, 9))), held[5:9])
    assert np.mean(held.argmax(axis=1) == hashed_folds(rows, 1).argmax(axis=1)) < 0.2


def test_dealt_folds_share_out_neighbours_in_y(rng):
    rows = sample.make_rows([np.arange(20 * N_FOLDS)], rng.random(20 * N_FOLDS), None)
    held = sample.dealt_folds(rows, rows.copies, N_FOLDS, 0)[np.argsort(rows.y), 1:]
    assert (held.reshape(20, N_FOLDS, N_FOLDS).sum(axis=1) == 1).all()


@pytest.mark.parametrize("make_loss", [SquaredError, Poisson])
def test_the_rounds_equal_the_algorithm_in_plain_numpy(make_loss, rng):
    rows, terms = weighted_rows(600, rng), [(0,), (1,), (2,), (0, 1)]
    rows = rows._replace(y=rows.y + 6 * ((rows.columns[0] > 4) == (rows.columns[1] > 4)))
    booster, held, bases = start(rows, make_loss, terms)
    booster.run(18)

    loss, z, unit = booster.loss, booster.z.astype(float), rows.weights.mean()
    train, F = (rows.weights[:, None] - held) / unit, np.zeros((1, 600, LANES))
    ridge = 10 * np.mean(loss.weighted_slopes(F, z, train)[1])

    def visit(term, g, h, threshold, noise=0):
        sides = [
            (b.heights.toarray().T[rows.columns[j]], b.levels)
            for j, b in zip(term, bases[len(term)], strict=True)
        ]
        heights, levels = sides[0][0], sides[0][1] + 3.5 * (np.arange(len(sides[0][1])) == 2)
        priors = 2 ** (-1.2 * levels)
        if len(term) == 2:
            heights = np.einsum("ia,ib->iab", heights, sides[1][0]).reshape(600, -1)
            levels = np.add.outer(sides[0][1], sides[1][1]).ravel()
            priors = 2 ** (-0.7 * levels)
        by_luck = noise * np.sqrt(2 * np.log(20 * np.sum(levels <= levels[:, None], axis=1)))
        change, top = np.zeros((600, LANES)), 0
        for lane, (slope, curvature) in enumerate(zip(g.T, h.T, strict=True)):
            centred = heights - curvature @ heights / curvature.sum()
            c, squares = slope @ centred, curvature @ centred**2 + ridge
            sizes = np.abs(c) / np.sqrt(squares)
            top = max(top, np.max(sizes * np.sqrt(priors)))
            c = np.sign(c) * np.maximum(np.abs(c) - threshold * np.sqrt(squares / priors), 0)
            if len(term) == 2:
                reach[lane] = max([reach[lane], *1.5 * levels[(c != 0) & (sizes > by_luck)]])
                c *= levels <= reach[lane]
            step = c / squares
            step *= -(step @ c) / (curvature @ (centred @ step) ** 2 + ridge * step @ step + 1e-30)
            change[:, lane] = centred @ step
        return top, (change - g.sum(axis=0) / h.sum(axis=0)) * change.any()

    reach = [-1] * LANES
    (g,), (h,) = loss.weighted_slopes(F, z, train)
    tops = {term: visit(term, g, h, 1e30)[0] for term in terms}
    visited, is_blocked = dict.fromkeys(terms, 0), dict.fromkeys(terms, False)
    threshold, errors = max(tops.values()), [np.sum(loss.error(F, z) * held) / unit / 600]
    for number in range(1, 19):
        threshold *= 0.84
        (g,), (h,) = loss.weighted_slopes(F, z, train)
        noise = np.sqrt(g[:, 0] @ g[:, 0] / h[:, 0].sum())
        for term in terms:
            if (tops[term] >= threshold and not is_blocked[term]) or number - visited[term] >= 4:
                (tops[term], change), visited[term] = visit(term, g, h, threshold, noise), number
                is_blocked[term] = tops[term] > threshold and not change.any()
                F, g = F + change, g + h * change
        errors.append(np.sum(loss.error(F, z) * held) / unit / 600)
    assert max(reach) >= 0  # So the pair has had its turn.
    assert_allclose(booster.history.errors, errors, rtol=1e-4)
    assert_allclose(booster.F, F, atol=1e-3)


@pytest.mark.parametrize("share", [1, 0.25])
def test_the_noise_is_the_sd_of_the_residual_and_falls_as_more_rows_stand_behind_it(share, rng):
    rows = sample.make_rows([np.zeros(500, np.uint16)], rng.normal(size=500), None)
    booster, _, _ = start(rows, SquaredError, [])
    booster.share = share
    _, noise = booster._round(*booster.slopes(), np.inf)
    assert noise == pytest.approx(np.sqrt(share) * booster.z.std(), rel=1e-4)


def test_moving_lane_0_to_the_mean_model_leaves_the_folds_as_they_were(rng):
    booster, _, _ = start(weighted_rows(300, rng), SquaredError, [(0,), (0, 1)])
    booster.run(20)
    widths = [len(term.priors) + 1 for term in booster.terms]
    rounds = booster.history.amplitudes([width - 1 for width in widths], 1, 1e12)
    before = booster.F.copy()
    booster.move_to(
        sparse.csr_array([rounds.sum(axis=0)]), [slice(0, widths[0]), slice(widths[0], sum(widths))]
    )
    assert_allclose(booster.F[..., 0], before.mean(axis=-1), atol=1e-5)
    assert_array_equal(booster.F[..., 1:], before[..., 1:])


def test_a_run_ends_at_its_lowest_error_with_tables_that_match(rng):
    booster, held, _ = start(weighted_rows(200, rng), SquaredError, [(0,), (1,), (2,)])
    booster.run(400)
    assert 5 < len(booster.history) == np.argmin(booster.history.errors) < 100
    assert_allclose(sum(term.table[:, term.cells] for term in booster.terms), booster.F, atol=1e-5)
    assert booster.held_out_error() == booster.history.errors[-1]


@pytest.mark.parametrize(
    ("waited", "error", "threshold", "stops"),
    [
        (7, 1.009, 0, False),
        (8, 1, 1.1, True),
        (2, 9, 0, False),
        (3, 1.011, 0, True),
        (3, np.nan, 0, True),
        (29, 9, 1.3, False),
        (30, 1, 1.3, True),
    ],
)
def test_boosting_stops_when_it_has_stalled_down_in_the_noise(waited, error, threshold, stops):
    assert should_stop(waited, 8, 5 * error, 5, threshold, noise=2) == stops


@pytest.mark.parametrize("is_second_scan", [False, True])
@pytest.mark.parametrize("make_loss", [SquaredError, Poisson])
def test_the_correction_turns_the_samples_tables_into_those_of_all_rows(
    make_loss, is_second_scan, rng, monkeypatch
):
    monkeypatch.setattr(all_rows, "CHUNK_ROWS", 300)
    rows = weighted_rows(2000, rng)
    own = rows.take(slice(400))
    booster, _, _ = start(own, make_loss, [(0,), (1, 2)])
    whole = all_rows.AllRows(in_chunks(rows, 700), sample.HashedFolds.of(own, N_FOLDS, 0))
    if is_second_scan:
        whole.correct(booster.terms, booster.constants, own, booster.loss, booster.unit)
        for term in booster.terms:
            term.set_outside(None)
    booster.run(6)
    share = whole.correct(booster.terms, booster.constants, own, booster.loss, booster.unit)
    assert share == pytest.approx(own.weights.sum() / rows.weights.sum())

    cells = [rows.columns[0], rows.columns[1] * 11 + rows.columns[2]]
    F = sum(term.table[:, at] for term, at in zip(booster.terms, cells, strict=True))
    train = (rows.weights[:, None] - hashed_folds(rows)) / booster.unit
    (g,), (h,) = booster.loss.weighted_slopes(F, booster.loss.target(rows.y), train)
    for term, at in zip(booster.terms, cells, strict=True):
        difference = np.eye(term.table.shape[1])[at].T * (share - (np.arange(2000) < 400))
        assert_allclose(term._outside[0], [difference @ g, np.maximum(difference @ h, 0)], 0, 1e-3)


def history_of(rounds, errors):
    history = History(errors[0])
    for added, error in zip(rounds, errors[1:], strict=True):
        visits = [(t, Added(np.arange(len(a)), np.float32(a), len(a))) for t, a in added.items()]
        history.append(visits, error)
    return history


def test_the_model_is_an_average_of_stages_that_favours_the_best():
    history = history_of([{0: [1, 2]}, {1: [4, 0, 8]}], [3, 2.5, 2])
    stages = np.array([[0, 0, 0, 0, 0], [1, 2, 0, 0, 0], [1, 2, 4, 0, 8]])
    expected = np.average(stages, axis=0, weights=np.exp(-np.array([0.5, 0.25, 0]) * 12 / 4))
    assert_allclose(history.amplitudes([1, 2], 1, 12).sum(axis=0), expected, rtol=1e-6)


def test_a_dropped_term_leaves_its_constant_behind():
    history = history_of([{1: [0, 5], 2: [3, 1]}, {0: [1, 2], 1: [0, 7]}], [3, 2, 2])
    assert history.used_terms() == {0, 2}
    history.keep_terms([0, 2], 1)
    assert (2 * history.amplitudes([1, 1], 1, 10**6).toarray()).tolist() == [
        [0, 10, 6, 2],
        [1, 9, 0, 0],
    ]

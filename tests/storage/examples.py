"""The models that tests/saved holds, and all that a user asks of them.

    python -m tests.storage.examples tests/saved/v3

saves each example that the folder lacks, beside its answers. It never rewrites one. This file
uses only the public API, so that it runs on the release whose files it is to record.

`v1` and `v2` hold the first files of each format. `v2-0.1.0` was saved by commit 2bdbe50.
"""

import sys
import warnings
from itertools import islice
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.base import clone

import skewlearn as sl


def table(n_rows, seed):
    """Every kind of column that a booster takes, and a signal with narrow bumps and pairs."""
    rng = np.random.RandomState(seed)  # NumPy promises that this generator's stream never changes.
    x, income = rng.uniform(-1, 1, n_rows), rng.lognormal(size=n_rows)
    town, dose = rng.randint(40, size=n_rows), rng.randint(5, size=n_rows)
    is_on, is_missing = rng.rand(2, n_rows) < [[0.3], [0.1]]
    signal = np.sin(4 * x) + 3 * np.exp(-(((x - 0.3) / 0.015) ** 2)) + dose / 4
    signal += np.where(is_missing, 1, 1.5 * np.tanh(5 * x) * np.tanh(np.log(income)))
    signal += np.where(town % 2, 1, -1) * (is_on - 0.3)
    columns = {
        "x": x,
        "income": np.where(is_missing, np.nan, income),
        "town": np.where(town == 7, None, np.char.add("town ", town.astype(str))),
        "dose": dose,
        "$on$": is_on,
        "constant": 1.0,
    }
    return pd.DataFrame(columns), signal + 0.2 * rng.normal(size=n_rows)


def bits(n_rows, seed):
    """Skewed bits with a twin, a common bit and a rare one; y; and whole weights."""
    rng = np.random.RandomState(seed)
    X = (rng.rand(n_rows, 8) < [0.2, 0.3, 0.2, 0.8, 0.4, 0.3, 0.01, 0]).astype(int)
    X[:, 7] = X[:, 0]
    y = 100 + 2 * X[:, 0] - 3 * X[:, 1] * X[:, 2] + X[:, 3] + 0.3 * rng.normal(size=n_rows)
    return pd.DataFrame(X, columns=[*"abcde", "<f>", "ç", "twin"]), y, rng.randint(4, size=n_rows)


def scan(n_rows, n_sites, n_mutations, seed):
    """Mutants of a run of As, with a pair of sites that interact, read through a logistic curve."""
    rng = np.random.RandomState(seed)
    codes = np.zeros((n_rows, n_sites), int)
    sites = rng.randint(n_sites, size=(n_mutations, n_rows))
    codes[np.arange(n_rows), sites] = rng.randint(4, size=sites.shape)
    effects = np.random.RandomState(0).normal(size=(n_sites, 4)) * [0, 1, 1, 1]
    latent = effects[np.arange(n_sites), codes].sum(axis=1) + 2 * codes[:, :2].all(axis=1)
    y = 1 / (1 + np.exp(-latent)) + 0.05 * rng.normal(size=n_rows)
    return ["".join(row) for row in np.array(list("ACGT"))[codes]], y


def calendar(n_rows, seed):
    """Dates, durations and ordered categories, and a signal in which two of them interact."""
    rng = np.random.RandomState(seed)
    days, minutes, size = rng.randint([400, 90, 3], size=(n_rows, 3)).T
    columns = {
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D"),
        "wait": pd.to_timedelta(minutes, "min"),
        "size": pd.Categorical.from_codes(size, ["S", "M", "L"], ordered=True),
    }
    signal = np.sin(days / 40) + size * minutes / 60
    return pd.DataFrame(columns), signal + 0.2 * rng.normal(size=n_rows)


def options(n_rows, seed):
    """A table of labels, and a running time that has a floor and no ceiling."""
    rng = np.random.RandomState(seed)
    cache, threads, codec, level = rng.randint([2, 4, 3, 5], size=(n_rows, 4)).T
    columns = {
        "cache": np.array(["off", "on"])[cache],
        "threads": 2**threads,
        "codec": np.array(["none", "lz4", "zstd"])[codec],
        "level": level,
    }
    latent = level * (codec > 0) - cache - threads / 2
    return pd.DataFrame(columns), np.maximum(latent, 0) + 0.1 * rng.normal(size=n_rows)


def single_mutants():
    """A short peptide, and every other one of its single mutants."""
    rng, wild_type, letters = np.random.RandomState(0), "MKTAYIAK", "ACDEFGHIKLMNPQRSTVWY"
    names = [f"{old}{at}{new}" for at, old in enumerate(wild_type, 1) for new in letters]
    names = [name for name in names if name[0] != name[-1]][::2]
    harm = np.array([int(name[1]) / 8 + (name[-1] == "P") for name in names])
    y = np.append(1, np.exp(-harm)) + 0.03 * rng.normal(size=len(names) + 1)
    return sl.apply_mutations(["wt", *names], wild_type), y


X, y = table(900, 0)
COUNTS, SUBJECTS, OFFSET = np.exp(y / 2).round(), np.arange(len(y)) // 9, X["dose"] / 8
NEW_X = table(60, 1)[0]
NEW_X.loc[:3, "x"] = [-5, 5, np.nan, 0.3]  # Beyond both ends, and missing for the first time.
NEW_X.loc[4:5, "town"] = ["nowhere", " TOWN 3"]
NUMBERS = ["x", "dose"]
BITS, NEW_BITS = bits(300, 0), bits(40, 1)


def many_rows(n_sites):
    """Too many rows for all orders. 19 sites then get triples, 30 pairs, and 100 neither."""
    rng, n_common = np.random.RandomState(0), 100 if n_sites == 100 else 13
    X = np.pad(rng.randint(2, size=(9000, n_common)), [(0, 0), (0, n_sites - n_common)])
    # Sites that are seldom changed keep the file small.
    X[: n_sites - n_common] = np.eye(n_sites - n_common, n_sites, n_common)
    return X, np.tanh(X[:, :6].sum(axis=1) / 2 - X[:, 0] * X[:, 1]) + 0.1 * rng.normal(size=9000)


def pair_that_never_occurs():
    """A Walsh pair of two bits that are never both 1."""
    X, y, _ = BITS
    X = X.assign(c=X["c"] * (1 - X["b"]))
    return X, y + 3 * BITS[0]["b"] * BITS[0]["c"] + 4 * (X["b"] ^ X["c"])


def encoded_scan():
    """Sequences as named bits, of which those at one site exclude each other."""
    sequences, y = scan(120, 3, 3, 0)
    encoded, names = sl.encode_sequences(sequences, "AAA")
    return pd.DataFrame(encoded.toarray(), columns=names), y


def on_dask(model, X, y):
    frame = dd.from_pandas(X.assign(y=y), npartitions=3)
    return sl.distributed.fit(model, frame[list(X)], frame["y"])


def with_a_note(model):
    model.note = {"by": "a user", "on": [2026, 12]}
    return model


EXAMPLES = {
    # Rows enough for a pair to have every level of bumps.
    "squared_error": lambda: sl.MultiscaleBoostRegressor(n_pairs=2).fit(*table(2000, 2)),
    "huber": lambda: sl.MultiscaleBoostRegressor(n_pairs=2, loss="huber").fit(X, y),
    "poisson": lambda: sl.MultiscaleBoostRegressor(n_pairs=2, loss="poisson").fit(
        X, np.exp(y / 2).round()
    ),
    "additive": lambda: sl.MultiscaleBoostRegressor(n_pairs=0, max_rounds=12).fit(
        X, y, 1 + X["dose"]
    ),
    "two_classes": lambda: sl.MultiscaleBoostClassifier(n_pairs=2).fit(X, y > 0.5),
    "three_classes": lambda: sl.MultiscaleBoostClassifier(n_pairs=2, random_state=5).fit(
        X, np.array(["low", "mid", "high"])[np.digitize(y, [0, 1])]
    ),
    "with_bands": lambda: sl.MultiscaleBoostRegressor(
        n_pairs=2, loss="poisson", monotonic_cst={"income": 1}
    ).fit(X, np.exp(y / 2).round(), groups=np.arange(len(y)) // 9, offset=X["dose"] / 8),
    "booster_with_groups": lambda: sl.MultiscaleBoostRegressor(n_pairs=2).fit(
        X, y + np.sin(SUBJECTS**2), groups=SUBJECTS
    ),
    "booster_with_offset": lambda: sl.MultiscaleBoostRegressor(n_pairs=1).fit(X, y, offset=OFFSET),
    "booster_with_exposure": lambda: sl.MultiscaleBoostRegressor(n_pairs=1, loss="poisson").fit(
        X, COUNTS, offset=OFFSET
    ),
    "booster_with_constraints": lambda: sl.MultiscaleBoostRegressor(
        n_pairs=2, monotonic_cst=[0, -1, 0, 1, 1, 0]
    ).fit(X, y),
    "booster_with_relative_weights": lambda: sl.MultiscaleBoostRegressor(n_pairs=0).fit(
        X, y, np.linspace(0.1, 3, len(y))
    ),
    "booster_of_dates": lambda: sl.MultiscaleBoostRegressor(n_pairs=1).fit(*calendar(600, 0)),
    "booster_of_many_rows": lambda: sl.MultiscaleBoostRegressor(n_pairs=1).fit(*table(70_000, 4)),
    "booster_on_dask": lambda: on_dask(sl.MultiscaleBoostRegressor(n_pairs=1), X, y),
    "booster_of_no_rounds": lambda: sl.MultiscaleBoostRegressor(max_rounds=0).fit(X, y),
    "classifier_with_everything": lambda: sl.MultiscaleBoostClassifier(
        n_pairs=2, monotonic_cst={"dose": 1, "income": 1}
    ).fit(X, np.where(y > 0.5, "yes", "no"), groups=SUBJECTS, offset=OFFSET),
    "three_classes_with_groups": lambda: sl.MultiscaleBoostClassifier(n_pairs=0).fit(
        X, np.digitize(y, [0, 1]), groups=SUBJECTS
    ),
    "scale_space": lambda: sl.ScaleSpaceBooster(n_rounds=12, schedule="exhaustive").fit(
        X[NUMBERS], y
    ),
    "plain": lambda: sl.MDFTRegressor(threshold=0.5).fit(*BITS),
    "debiased": lambda: sl.DSSRegressor(max_order=3, threshold=0.1, debias=True).fit(*BITS),
    "listed": lambda: with_a_note(
        sl.DSSRegressor(terms=[(), (1, 2), (0, 3, 7)], empty_cells="mean").fit(*BITS)
    ),
    "resampled": lambda: sl.ResamplingRegressor(random_state=3).fit(*BITS),
    "sparse": lambda: sl.SparseFourierRegressor(max_order=3).fit(*BITS[:2]),
    "sparse_with_weights": lambda: sl.SparseFourierRegressor(binarize=0.5, max_terms=9).fit(
        *BITS[:2], BITS[2] + 0.5
    ),
    "sparse_with_an_empty_cell": lambda: sl.SparseFourierRegressor().fit(*pair_that_never_occurs()),
    "sparse_of_a_constant": lambda: sl.SparseFourierRegressor().fit(BITS[0], np.full(300, 2.5)),
    "lasso": lambda: sl.FourierLassoCV().fit(*BITS[:2]),
    "bayesian": lambda: sl.BayesianFourierRegressor(binarize=0.5).fit(*BITS),
    "bayesian_with_weights": lambda: sl.BayesianFourierRegressor(max_order=3).fit(
        *BITS[:2], BITS[2] + 0.5
    ),
    "bayesian_of_sequences": lambda: sl.BayesianFourierRegressor().fit(*encoded_scan()),
    "bayesian_of_a_constant": lambda: sl.BayesianFourierRegressor().fit(BITS[0], np.full(300, 2.5)),
    "landscape": lambda: sl.LandscapeRegressor(reference="ACAAA", start=7).fit(
        *scan(150, 5, 4, 0), y_err=np.linspace(0.01, 0.04, 150)
    ),
    "landscape_of_bits": lambda: sl.LandscapeRegressor(link="identity").fit(*BITS[:2]),
    "landscape_of_many_rows": lambda: sl.LandscapeRegressor().fit(*many_rows(30)),
    "landscape_with_rare_pairs": lambda: sl.LandscapeRegressor().fit(*scan(6500, 32, 4, 0)),
    "landscape_of_many_rows_identity": lambda: sl.LandscapeRegressor(link="identity").fit(
        *many_rows(30)
    ),
    "landscape_with_rare_pairs_identity": lambda: sl.LandscapeRegressor(link="identity").fit(
        *scan(6500, 32, 4, 0), y_err=0.02
    ),
    "landscape_with_triples": lambda: sl.LandscapeRegressor().fit(*many_rows(19)),
    "landscape_without_pairs": lambda: sl.LandscapeRegressor().fit(*many_rows(100)),
    "landscape_of_options": lambda: sl.LandscapeRegressor(reference={"cache": "on"}).fit(
        *options(200, 0)
    ),
    "landscape_of_single_mutants": lambda: sl.LandscapeRegressor().fit(*single_mutants()),
    "spectrum": lambda: with_a_note(sl.DSSRegressor().fit(*BITS).spectrum_),
    "tree": lambda: sl.DSSRegressor(threshold=0.2).fit(*BITS).spectrum_.to_tree(max_depth=3),
    "tally": lambda: sl.Tally.scan(*BITS[:2], max_order=3, sample_weight=BITS[2]),
    "unfitted": lambda: sl.MultiscaleBoostRegressor(loss="huber", max_rounds=7),
}


def drawn(plot, *arguments, **options):
    """The numbers that a plot holds: its lines, the heights of its bars, and its maps."""
    ax = plot(*arguments, **options, ax=Figure().subplots())
    parts = [line.get_xydata() for line in ax.lines]
    parts += [[bar.get_width(), bar.get_height()] for bar in ax.patches]
    parts += [mesh.get_array() for mesh in ax.collections if mesh.get_array() is not None]
    return np.concatenate([[], *(np.ma.filled(part, np.nan).ravel() for part in parts)])


def spectrum_answers(f):
    return {
        "terms": repr(list(f)),
        "values": list(f.values()),
        "stderr": list((f.stderr or {}).values()),
        "names": f.to_frame()["name"].tolist(),
        "table": f.to_table(),
        "plot.spectrum": drawn(sl.plot.spectrum, f),
        "plot.pairs": drawn(sl.plot.pairs, f),
        "plot.orders": drawn(sl.plot.orders, f),
    }


def tally_answers(tally):
    return {"n_rows": tally.n_rows, "cells": (tally + tally).cells((1, 2))}


def table_answers(name, frame):
    """A table's columns, in up to about 300 of its rows."""
    shown = frame[:: len(frame) // 300 + 1]
    found = {f"{name} shape": frame.shape}
    for column, cells in shown.items():
        is_number = cells.dtype.kind in "if"
        text = cells.astype(str).where(cells.notna(), "missing")
        found[f"{name}: {column}"] = cells if is_number else text
    return found


def has_bands(model):
    try:
        model.effect_table(0)
    except ValueError as error:
        assert "no bands" in str(error)
        return False
    return True


def booster_answers(model):
    is_classifier, is_calendar = hasattr(model, "classes_"), "day" in model.term_names_
    new = calendar(60, 1)[0] if is_calendar else NEW_X
    drawn_terms = list(new) if is_calendar else ["x", "income", "town"]
    zeros = {"offset": np.zeros(len(new))} if model.has_offset_ else {}
    staged = model.staged_predict_proba if is_classifier else model.staged_predict
    found = {
        "predict": model.predict(new, **zeros),
        "contributions": model.contributions(new),
        "stages": [stage[:12] for stage in islice(staged(new, **zeros), 0, None, 3)],
        "plot.scales": drawn(sl.plot.scales, model, drawn_terms[0]),
        "plot.importances": drawn(sl.plot.importances, model),
    }
    for name in [*drawn_terms, model.term_names_[-1]]:
        found[f"plot.effect {name}"] = drawn(sl.plot.effect, model, name)
    for name in ["intercept_", "term_names_", "term_importances_", "feature_importances_"]:
        found[name] = getattr(model, name)
    if has_bands(model):
        found["stderr"] = model.contributions(new, return_std=True)[1]
        columns = ["effect", "lower", "upper", "share"]
        found["effect_table"] = model.effect_table(drawn_terms[-1])[columns]
        for name in model.term_names_:
            found |= table_answers(f"effect_table {name}", model.effect_table(name))
    if is_classifier:
        found["decision_function"] = model.decision_function(new, **zeros)
        found["predict_proba"] = model.predict_proba(new, **zeros)
    if model.has_offset_:
        predict = model.predict_proba if is_classifier else model.predict
        found["with an offset"] = predict(new, offset=np.linspace(-1, 1, len(new)))
    return found | {"n_rounds_": model.n_rounds_}


def bits_answers(model):
    new = NEW_BITS[0] if "twin" in model.feature_names_in_ else encoded_scan()[0][:40]
    found = {"predict": model.predict(new)} | spectrum_answers(model.spectrum_)
    found |= table_answers("to_frame", model.spectrum_.to_frame())
    found["effects"] = list(model.spectrum_.to_basis("products").values())
    if hasattr(model, "posterior_"):
        found["sd"] = model.predict(new, return_std=True)[1]
        found["signal"] = model.posterior_.signal
    if hasattr(model, "tally_"):
        found |= tally_answers(model.tally_)
        found["partial_fit"] = list(model.partial_fit(*NEW_BITS).spectrum_.values())
    return found


def landscape_answers(model):
    if model.reference_ == "MKTAYIAK":
        new = sl.apply_mutations(["wt", "M1A", "M1C", "K2P", "T3G:A4W", "K8*"], model.reference_)
    elif "codec" in getattr(model, "feature_names_in_", ()):
        new = options(20, 1)[0]
    elif isinstance(model.reference_, str):
        new = scan(20, model.n_features_in_, 5, 1)[0]
        new[0] = "N" + new[0][1:]  # A letter never seen.
    elif hasattr(model, "feature_names_in_"):
        new = NEW_BITS[0]
    else:
        new = many_rows(model.n_features_in_)[0][10:30]
    found = {"predict": model.predict(new), "interval": model.predict_interval(new, 0.8)}
    found["latent"] = model.latent(new, return_std=True)
    found["95% interval"] = model.predict_interval(new)
    for order in range(1, min(model.max_order_, 3) + 1):
        effects = model.effects(order)
        found |= table_answers(f"effects({order})", effects)
        first = effects[:100]
        found |= {f"names {order}": first.pop("name"), f"effects {order}": first}
    for name in ["max_order_", "variance_by_order_", "reference_", "floor_", "ceiling_"]:
        found[name] = getattr(model, name)
    for plot in (sl.plot.link, sl.plot.letters, sl.plot.pairs)[: 1 + model.max_order_]:
        found[f"plot.{plot.__name__}"] = drawn(plot, model)[::7]
    return found


def attribute_answers(model):
    """Each fitted attribute, documented or not. Of one that is an object, only that it is there."""
    found = {}
    for name, value in vars(model).items():
        if name in ("unidentified_", "equivalents_"):
            found[name] = repr([sorted(item) for item in value])
        elif name in ("spectrum_", "tally_", "posterior_", "model_", "landscape_"):
            found[name] = value is not None
        elif name.endswith("_"):
            found[name] = value
    return found


def answers(model):
    """All that a model says, as named arrays of numbers or text. A stream is fed more rows."""
    found = {"note": repr(getattr(model, "note", None)), "repr": repr(model)}
    if isinstance(model, sl.Tally):
        found |= tally_answers(model)
    elif isinstance(model, sl.Spectrum):
        found |= spectrum_answers(model)
    elif not hasattr(model, "fit"):
        found |= {"predict": model.predict(NEW_BITS[0]), "rules": str(model)}
    else:
        found |= {"clone": repr(clone(model))} | attribute_answers(model)
    if hasattr(model, "model_"):
        found |= booster_answers(model)
    elif hasattr(model, "spectrum_"):
        found |= bits_answers(model)
    elif hasattr(model, "landscape_"):
        found |= landscape_answers(model)
    elif hasattr(model, "windows_"):
        found["stages"] = list(model.staged_predict(NEW_X[NUMBERS].dropna()))
        found["plot.booster"] = drawn(sl.plot.booster, model, X[NUMBERS][:50], y[:50])
    return {name: np.array(np.asarray(value).tolist()) for name, value in found.items()}


def main(folder):
    folder.mkdir(exist_ok=True)
    warnings.simplefilter("ignore")
    for name, make in EXAMPLES.items():
        if not (folder / f"{name}.answers.npz").exists():
            model = make()
            sl.save(model, folder / f"{name}.model")
            np.savez_compressed(folder / f"{name}.answers.npz", **answers(model))


if __name__ == "__main__":
    main(Path(sys.argv[1]))

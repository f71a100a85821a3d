"""The file itself, and a small saved model of every kind."""

import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline

import skewlearn as sl
from skewlearn import storage
from skewlearn.storage.drafts import replacing
from tests.oracles import assert_same, random_rows

SAVED = Path(__file__).parents[1] / "saved"
KINDS = [kind.__name__ for kind in storage.MODELS]
X, y = random_rows(120, 4, 0.3)
bits = pd.DataFrame(np.c_[X, X[:, 0]], columns=["a", "<b>", "ç", "d", "twin"])
mixed = bits.assign(d=np.where(X[:, 3], "yes", "no"), twin=np.where(X[:, 1], np.nan, y.round()))


def example(kind):
    if kind == "Tally":
        return sl.Tally.scan(bits, y)
    if kind in ("Spectrum", "DecisionTree"):
        spectrum = sl.DSSRegressor().fit(bits, y).spectrum_
        return spectrum if kind == "Spectrum" else spectrum.to_tree()
    target = np.array(["low", "mid", "high"])[np.digitize(y, [2, 4])] if "Class" in kind else y
    return getattr(sl, kind)().fit(mixed if "Multiscale" in kind else bits, target)


def behaviour(model):
    """Numbers that between them use every part of a model."""
    if isinstance(model, sl.Tally):
        return np.ravel((model + model).cells((0, 2)))
    if hasattr(model, "contributions"):
        return np.r_[model.contributions(mixed[:9]).ravel(), model.term_importances_]
    if isinstance(model, sl.BayesianFourierRegressor):
        return np.ravel(model.predict(bits[:9], return_std=True))
    errors = getattr(getattr(model, "spectrum_", model), "stderr", None) or {}
    return np.r_[model.predict(bits[:9]), list(errors.values())]


@pytest.mark.parametrize("kind", KINDS)
def test_a_round_trip_keeps_everything(kind, tmp_path):
    model = example(kind)
    sl.save(model, tmp_path / "model")
    loaded = sl.load(str(tmp_path / "model"))
    assert type(loaded) is type(model) and repr(loaded) == repr(model)
    assert_allclose(behaviour(loaded), behaviour(model), rtol=0, atol=0)
    if hasattr(model, "fit"):
        assert set(vars(loaded)) == set(vars(model))
        assert getattr(loaded, "equivalents_", None) == getattr(model, "equivalents_", None)


@pytest.mark.parametrize("kind", sorted(path.stem for path in (SAVED / "v1").glob("*.skl")))
def test_the_first_saved_files_still_open(kind):
    expected = json.loads((SAVED / "v1" / "expected.json").read_text(encoding="utf-8"))[kind]
    model = sl.load(SAVED / "v1" / f"{kind}.skl")
    assert_allclose(behaviour(model), np.array(expected, float), rtol=1e-6, atol=1e-9)


def test_a_saved_stream_goes_on():
    model = sl.load(SAVED / "v1" / "DSSRegressor.skl").partial_fit(bits, y + 1)
    whole = sl.DSSRegressor().fit(pd.concat([bits, bits]), np.r_[y, y + 1])
    assert_same(model.spectrum_, whole.spectrum_)


@pytest.mark.parametrize("seed", [np.int64(3), np.random.default_rng(3), np.random.RandomState(3)])
def test_options_survive(seed, tmp_path):
    model = sl.ResamplingRegressor(terms={(0,), (1, 2)}, random_state=seed)
    sl.save(model, tmp_path / "model")
    assert sl.load(tmp_path / "model").fit(X, y).spectrum_ == clone(model).fit(X, y).spectrum_


def test_a_save_that_is_cut_off_leaves_the_old_file(tmp_path, monkeypatch):
    sl.save(old := example("Spectrum"), tmp_path / "model")

    def cut_off(file, **arrays):
        file.write(b"PK")
        raise KeyboardInterrupt

    monkeypatch.setattr(np, "savez", cut_off)
    with pytest.raises(KeyboardInterrupt):
        sl.save(2 * old, tmp_path / "model")
    assert sl.load(tmp_path / "model") == old
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_damage_is_never_misread(tmp_path):
    whole, path = (SAVED / "v1" / "Spectrum.skl").read_bytes(), tmp_path / "model"
    expected = behaviour(sl.load(SAVED / "v1" / "Spectrum.skl"))
    for at in range(0, len(whole), 7):
        path.write_bytes(whole[:at])
        with pytest.raises(ValueError, match="damaged"):
            sl.load(path)
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :])
        try:
            found = behaviour(sl.load(path))  # Some bytes, such as dates, mean nothing.
        except ValueError as error:
            assert "damaged" in str(error)
        else:
            assert_allclose(found, expected, rtol=0)


@pytest.mark.parametrize(
    ("version", "model", "message"),
    [
        (storage.VERSION + 1, None, "Upgrade skewlearn"),
        (1, {"kind": "print", "value": "hello"}, "damaged"),
        (2, {"kind": "print", "value": "hello"}, "damaged"),
        (1, {"kind": "array", "value": "pickled"}, "damaged"),
        (2, {"kind": "array", "value": "pickled"}, "damaged"),
        (0, None, "damaged"),
    ],
)
def test_newer_files_and_code_are_refused(version, model, message, tmp_path):
    text = json.dumps({"format": "skewlearn", "version": version, "model": model}).encode()
    np.savez(tmp_path / "m.npz", manifest=np.frombuffer(text, np.uint8), pickled=np.array([{}]))
    with pytest.raises(ValueError, match=message):
        sl.load(tmp_path / "m.npz")


def test_other_objects_are_refused(tmp_path):
    with pytest.raises(TypeError, match="save that step"):
        sl.save(make_pipeline(sl.DSSRegressor()), tmp_path / "model")
    with pytest.raises(TypeError, match="Use a number, text or a list"):
        sl.save(sl.DSSRegressor(threshold=print), tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_plain_values_keep_their_types(tmp_path):
    model = sl.DSSRegressor()
    model.note = [(1, "a"), {2.5}, {(0, 1): None}, np.float32(0.5), np.array(["a", 1], object)]
    sl.save(model, tmp_path / "model")
    assert repr(sl.load(tmp_path / "model").note) == repr(model.note)


def test_a_save_keeps_the_files_mode_and_an_error_names_the_path(tmp_path):
    sl.save(sl.DSSRegressor(), path := tmp_path / "model")
    path.chmod(0o640)
    sl.save(sl.MDFTRegressor(), path)
    assert path.stat().st_mode & 0o777 == 0o640
    with pytest.raises(FileNotFoundError, match="nowhere/model'"):
        sl.save(sl.DSSRegressor(), tmp_path / "nowhere" / "model")


def test_a_read_only_file_is_left_alone(tmp_path):
    sl.save(sl.DSSRegressor(), path := tmp_path / "model")
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        sl.save(sl.MDFTRegressor(), path)
    assert type(sl.load(path)) is sl.DSSRegressor
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("kind", ["DSSRegressor", "MultiscaleBoostClassifier"])
def test_metadata_requests_survive(kind, tmp_path):
    with sklearn.config_context(enable_metadata_routing=True):
        model = example(kind).set_fit_request(sample_weight="w")
        model.set_score_request(sample_weight=False)
    sl.save(model, tmp_path / "model")
    loaded = sl.load(tmp_path / "model")
    assert_allclose(behaviour(loaded), behaviour(model), rtol=0)
    assert str(loaded.get_metadata_routing()) == str(model.get_metadata_routing())


def test_a_loaded_booster_is_still_given_its_groups(tmp_path, rng):
    groups = np.arange(400) // 20
    A, b = rng.random((20, 1))[groups], rng.normal(size=20)[groups] + rng.normal(0, 0.1, 400)

    def score(model):
        return cross_val_score(model, A, b, cv=GroupKFold(2), params={"groups": groups}).mean()

    with sklearn.config_context(enable_metadata_routing=True):
        model = sl.MultiscaleBoostRegressor().set_fit_request(groups=True)
        sl.save(model, tmp_path / "model")
        assert score(sl.load(tmp_path / "model")) == score(model)
        assert score(model) > score(sl.MultiscaleBoostRegressor()) + 0.3


@pytest.mark.parametrize("shape", [(10**11,), (10**6, 10**5), (10**8,)])
def test_a_header_that_claims_too_much_is_refused_before_it_is_allocated(shape, tmp_path):
    header = {"descr": "<f8", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(member := io.BytesIO(), header)
    with zipfile.ZipFile(tmp_path / "m", "w") as file:
        file.writestr("manifest.npy", member.getvalue())
    with pytest.raises(ValueError, match="damaged.*claims more than the file holds"):
        sl.load(tmp_path / "m")


def test_the_next_save_removes_the_draft_of_a_killed_one_but_not_of_a_live_one(tmp_path):
    program = "import os, sys; from skewlearn.storage.drafts import replacing\n"
    program += "with replacing(sys.argv[1]): os._exit(0)"
    subprocess.run([sys.executable, "-c", program, tmp_path / "killed"], check=True)
    assert len(list(tmp_path.iterdir())) == 1
    (tmp_path / ".download.part").touch()
    with replacing(tmp_path / "live") as file:
        file.write(b"whole")
        sl.save(sl.DSSRegressor(), tmp_path / "model")
    assert {path.name for path in tmp_path.iterdir()} == {".download.part", "live", "model"}
    assert (tmp_path / "live").read_bytes() == b"whole"


DAYS = pd.date_range("2020-01-01", periods=120, freq="2D")


def test_dates_durations_and_the_order_of_categories_survive(tmp_path):
    size = pd.Categorical.from_codes(X[:, 0], ["small", "large"], ordered=True)
    frame = pd.DataFrame({"day": DAYS, "wait": pd.to_timedelta(y, "h"), "size": size})
    model = sl.MultiscaleBoostRegressor().fit(frame, y + np.arange(120) / 20)
    sl.save(model, tmp_path / "model")
    loaded = sl.load(tmp_path / "model")
    assert_allclose(loaded.predict(frame.assign(day=DAYS.date)), model.predict(frame), rtol=0)
    day, wait, size = loaded.model_.axes
    assert (day.kind, wait.kind, size.order) == ("dates", "durations", ("small", "large"))


@pytest.mark.parametrize(
    "labels",
    [
        pd.cut([1, 5], [0, 2, 9]),
        pd.cut([1.5, 5], [-np.inf, 2, np.inf], right=False),
        pd.cut(DAYS[[0, -1]].tz_localize("Europe/Paris"), 2),
        pd.cut(DAYS[[0, -1]] - DAYS[0], 2),
        DAYS[[0, -1]].to_period("Q"),
        DAYS[:2].date,
        DAYS[:2].to_pydatetime(),
        (DAYS[:2] - DAYS[0]).to_pytimedelta(),
    ],
)
def test_classes_that_are_intervals_or_times_survive(labels, tmp_path):
    model = sl.MultiscaleBoostClassifier(max_rounds=5).fit(X, labels[X[:, 0]])
    sl.save(model, tmp_path / "model")
    loaded = sl.load(tmp_path / "model")
    assert list(loaded.classes_) == list(labels)
    assert list(map(str, loaded.predict(X))) == list(map(str, model.predict(X)))

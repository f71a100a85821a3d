"""Every release must open the files in tests/saved, whole. Never rewrite them."""

import ast
import inspect
import pickle
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import skewlearn as sl
from skewlearn import storage
from skewlearn.storage import archive, kinds, version1
from tests.storage.examples import BITS, EXAMPLES, X, answers, y

SAVED = Path(__file__).parents[1] / "saved"
VERSIONS = range(1, storage.VERSION + 1)
FILES = sorted(SAVED.glob("v*/*.model"))
each_version = pytest.mark.parametrize("version", VERSIONS)


def assert_answers_as_recorded(model, path):
    """A later release may answer more, but no less."""
    found = answers(model)
    with np.load(path.with_suffix(".answers.npz")) as recorded:
        for name, expected in recorded.items():
            if expected.dtype.kind == "f":
                assert_allclose(found[name], expected, rtol=1e-6, atol=1e-8, err_msg=name)
            else:
                assert_array_equal(found[name], expected, err_msg=name)


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_saved_model_answers_as_it_did_and_can_be_saved_again(path, tmp_path):
    sl.save(sl.load(path), tmp_path / "again")
    assert_answers_as_recorded(sl.load(path), path)
    assert_answers_as_recorded(sl.load(tmp_path / "again"), path)


def test_every_version_and_every_kind_has_saved_examples():
    folders = sorted({path.parent.name for path in FILES})
    assert {name.partition("-")[0] for name in folders} == {f"v{version}" for version in VERSIONS}
    latest = [path for path in FILES if path.parent.name == folders[-1]]
    assert {path.stem for path in latest} == set(EXAMPLES)
    exported = {value for value in map(vars(sl).get, sl.__all__) if isinstance(value, type)}
    assert {type(sl.load(path)) for path in latest} == set(storage.MODELS) == exported


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_fresh_fit_has_every_attribute_that_it_ever_had_and_declares_them_all(name):
    model = EXAMPLES[name]()
    for path in SAVED.glob(f"v*/{name}.answers.npz"):
        with np.load(path) as recorded:
            assert [key for key in recorded if key.endswith("_") and not hasattr(model, key)] == []
    _, fields = kinds.describe(model)
    assert set(fields.get("notes", ())) <= {"note"}, "Declare the attribute in storage/kinds.py."


@each_version
@pytest.mark.parametrize("name", ["squared_error", "three_classes", "debiased", "unfitted"])
def test_an_old_file_gets_the_default_of_a_new_option(version, name, monkeypatch):
    path = SAVED / f"v{version}" / f"{name}.model"
    kind = type(sl.load(path))
    old_init, signature = kind.__init__, inspect.signature(kind.__init__)

    def new_init(self, *, smoothness=0.5, **options):
        old_init(self, **options)
        self.smoothness = smoothness

    added = inspect.Parameter("smoothness", inspect.Parameter.KEYWORD_ONLY, default=0.5)
    new_init.__signature__ = signature.replace(parameters=[*signature.parameters.values(), added])
    monkeypatch.setattr(kind, "__init__", new_init)
    model = sl.load(path)
    assert model.get_params()["smoothness"] == clone(model).smoothness == 0.5
    assert_answers_as_recorded(model, path)


def test_the_frozen_reader_imports_nothing_of_the_package():
    nodes = ast.walk(ast.parse(inspect.getsource(version1)))
    imports = [ast.unparse(node) for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]
    assert imports and not [line for line in imports if "skewlearn" in line or "from ." in line]


@pytest.mark.parametrize(
    ("kind", "fields", "unknown"),
    [
        ("DSSRegressor", {"options": {"robust": True}, "notes": {}}, "option 'robust'"),
        ("DSSRegressor", {"options": {}, "notes": {}, "bands_": 1}, "field 'bands_'"),
        ("FutureRegressor", {}, "model 'FutureRegressor'"),
    ],
)
def test_what_a_later_release_added_is_never_ignored(kind, fields, unknown, tmp_path):
    model = object()
    describe = {id(model): (kind, fields)}
    archive.write(model, tmp_path / "m", storage.VERSION, lambda value: describe.get(id(value)))
    with pytest.raises(ValueError, match=f"{unknown}.*Upgrade"):
        sl.load(tmp_path / "m")


@each_version
def test_a_loaded_model_can_be_fitted_again(version):
    for name, rows in [("additive", (X, y)), ("listed", BITS)]:
        model = sl.load(SAVED / f"v{version}" / f"{name}.model")
        expected = clone(model).fit(*rows).predict(rows[0])
        assert_array_equal(model.fit(*rows).predict(rows[0]), expected)


@each_version
def test_an_old_booster_has_no_bands_until_it_is_fitted_again(version):
    model = sl.load(SAVED / f"v{version}" / "additive.model")
    for ask in (lambda: model.effect_table("x"), lambda: model.contributions(X, return_std=True)):
        with pytest.raises(ValueError, match="Fit it again"):
            ask()
    assert sl.plot.explain(model, X[:1], ax=Figure().subplots()).patches
    assert len(model.fit(X, y).effect_table("x"))


def test_atoms_that_were_never_added_take_no_room(tmp_path):
    rows = np.random.default_rng(0).normal(size=(1000, 20))
    model = sl.MultiscaleBoostRegressor(n_pairs=0, max_rounds=5).fit(rows, rows[:, 0])
    before = pickle.dumps(model)
    sl.save(model, tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < len(before) / 2
    assert len(pickle.dumps(model)) == len(before)

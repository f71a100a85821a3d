"""What holds for every estimator."""

import io
import os
import pickle
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import skewlearn as sl
from tests.oracles import random_rows

X, y = random_rows(150, 4, 0.3)
y = (y > 3).astype(int)
NAMES = [
    name
    for name in sl.__all__
    if hasattr(getattr(sl, name), "predict_proba") or name.endswith(("Regressor", "CV", "Booster"))
]


@pytest.fixture(params=NAMES)
def model(request):
    model = getattr(sl, request.param)()
    wanted = {"binarize": 0.0, "random_state": 0}
    return model.set_params(**{key: wanted[key] for key in wanted if key in model.get_params()})


@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_checks(model):
    results = check_estimator(model, on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


def test_searches_pipelines_and_pickles(model):
    step = type(model).__name__.lower()
    search = GridSearchCV(make_pipeline(model), {f"{step}__verbose": [False]}, cv=2).fit(X, y)
    copy = pickle.loads(pickle.dumps(search))
    np.testing.assert_array_equal(copy.predict(X), clone(model).fit(X, y).predict(X))


@pytest.mark.filterwarnings("ignore:X has feature names")
@pytest.mark.parametrize("labels", [list("abcd"), [10, 20, 30, 40], [0, 1, 2, 3]])
def test_columns_are_never_matched_by_position_against_their_names(model, labels):
    frame = pd.DataFrame(X, columns=labels)
    with pytest.raises(ValueError, match="feature names"):
        model.fit(frame, y).predict(frame[labels[::-1]])


@pytest.mark.parametrize("labels", [range(150), np.arange(150) % 7])
def test_rows_sorted_on_one_side_only_are_refused(model, labels):
    order = np.argsort(X[:, 0], kind="stable")
    frame, target = pd.DataFrame(X, labels).iloc[order], pd.Series(y, labels)
    aligned = target.iloc[order]
    for method in (model.fit, model.fit(frame, aligned).score):
        with pytest.raises(ValueError, match=r"different orders.*y\.loc\[X\.index\]"):
            method(frame, target)
    by_row = "y_err" if isinstance(model, sl.LandscapeRegressor) else "sample_weight"
    with pytest.raises(ValueError, match=f"{by_row} have the same index"):
        model.fit(frame, aligned.to_numpy(), **{by_row: target + 1})
    expected = model.fit(frame, aligned.to_numpy()).predict(frame)
    for same_rows in (aligned, aligned.set_axis(aligned.index + 1000)):
        np.testing.assert_array_equal(model.fit(frame, same_rows).predict(frame), expected)


# Before 4.69, tqdm complains as it deletes a bar that was interrupted while being made.
@pytest.mark.filterwarnings("ignore:Exception ignored in.*tqdm")
def test_an_interrupted_fit_keeps_the_old_model(model, monkeypatch):
    before = model.fit(X, y).predict(X)

    class Interrupting(io.StringIO):
        """Presses Ctrl-C as soon as the progress bar is first drawn."""

        def write(self, text):
            if not self.tell() and super().write(text):
                raise KeyboardInterrupt
            return len(text)

    monkeypatch.setattr("sys.stderr", Interrupting())
    with pytest.raises(KeyboardInterrupt):
        model.set_params(verbose=True).fit(X[:, :2], 1 - y)
    np.testing.assert_array_equal(model.predict(X), before)


def test_progress_shows_only_when_asked(model, capsys):
    model.fit(X, y)
    assert capsys.readouterr().err == ""
    model.set_params(verbose=True).fit(X, y)
    # Each redraw reads "label: 40%|...| 2/5 [" or, where the total is unknown, "label: 2 rounds [".
    counts = re.findall(r"(\w[\w ]*):[^\r]*?(\d+)(?:/\d+| \w+) \[", capsys.readouterr().err)
    last_counts = dict(counts)
    assert last_counts and all(int(count) > 0 for count in last_counts.values()), last_counts


@pytest.mark.parametrize(
    "empty", [[], np.empty(0), np.empty((0, 4)), pd.DataFrame(columns=["a", "b"]), pd.Series([])]
)
def test_a_table_with_no_rows_is_refused_as_that(model, empty):
    with pytest.raises(ValueError, match="X has no rows"):
        model.fit(empty, [])


def test_masked_values_are_refused(model):
    masked = np.ma.masked_equal(X, 1)
    with pytest.raises(ValueError, match="X has masked entries"):
        model.fit(masked, y)
    model.fit(X, y)
    with pytest.raises(ValueError, match="X has masked entries"):
        model.predict(masked)


def test_the_hash_seed_does_not_matter():
    program = """
import numpy as np, skewlearn as sl
from tests.oracles import random_rows
X, y = random_rows(200, 12, 0.1)
model = sl.SparseFourierRegressor().fit(X, y)
print(dict(model.spectrum_), model.equivalents_, dict(sl.FourierLassoCV().fit(X, y).spectrum_))
text = np.array(["no", "yes"], object)[X]
print(sl.MultiscaleBoostRegressor().fit(text, y).predict(text).tolist())
"""
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    }
    assert len(outputs) == 1

"""The models that the owner of a landscape might use in place of LandscapeRegressor.

Each takes training sequences and their y, and returns its predictions for the test sequences.
"""

import contextlib
import io
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize, special
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import OneHotEncoder

from benchmarks.harness import Unavailable
from benchmarks.spectra import FOR_FEW_ROWS

SIGMOID_PENALTIES = (0.01, 0.1, 1.0, 10.0)


def one_hot(train: np.ndarray, test: np.ndarray) -> tuple[Any, Any]:
    train, test = (rows.view("U1").reshape(len(rows), -1) for rows in (train, test))
    encoder = OneHotEncoder(handle_unknown="ignore").fit(train)
    return encoder.transform(train), encoder.transform(test)


def substitutions(train: np.ndarray, test: np.ndarray) -> tuple[Any, Any]:
    """One-hot letters, less any that most rows have. A scan's matrix is then far sparser."""
    A, B = one_hot(train, test)
    is_rare = np.asarray(A.mean(axis=0)).ravel() < 0.5
    return A[:, is_rare], B[:, is_rare]


def ridge(train: np.ndarray, y: np.ndarray, test: np.ndarray) -> np.ndarray:
    A, B = one_hot(train, test)
    return RidgeCV(np.logspace(-2, 3, 11)).fit(A, y).predict(B)


def ridge_on_site_and_letter(train: np.ndarray, y: np.ndarray, test: np.ndarray) -> np.ndarray:
    """For single mutants. The reference has the commonest letter at each site."""
    letters = np.concatenate([train, test]).view("U1").reshape(len(train) + len(test), -1)
    codes = letters.view(np.uint32)
    sites = np.argmax(codes != np.median(codes, axis=0), axis=1)
    labels = np.column_stack([sites, codes[np.arange(len(codes)), sites]])
    A, B = np.split(OneHotEncoder(sparse_output=False).fit_transform(labels), [len(train)])
    return RidgeCV(np.logspace(-2, 3, 11)).fit(A, y).predict(B)


def lightgbm(train: np.ndarray, y: np.ndarray, test: np.ndarray) -> np.ndarray:
    from lightgbm import LGBMRegressor

    A, B = one_hot(train, test)
    return np.asarray(LGBMRegressor(**FOR_FEW_ROWS).fit(A, y).predict(B))


def lightgbm_to_its_stop(train: np.ndarray, y: np.ndarray, test: np.ndarray) -> np.ndarray:
    """A tenth of the rows find the best round, and the model is then fitted again to them all."""
    from lightgbm import Dataset, early_stopping
    from lightgbm import train as boost

    A, B = substitutions(train, test)
    settings = {"learning_rate": 0.05, "num_leaves": 63, "min_data_in_leaf": 10}
    settings |= {"num_threads": 1, "verbose": -1}
    cut = len(y) // 10
    held_out, stop = [Dataset(A[:cut], y[:cut])], early_stopping(100, verbose=False)
    trial = boost(settings, Dataset(A[cut:], y[cut:]), 20_000, held_out, callbacks=[stop])
    return np.asarray(boost(settings, Dataset(A, y), trial.best_iteration).predict(B))


def fit_sigmoid(A: Any, y: np.ndarray, penalty: float) -> Callable[[Any], np.ndarray]:
    """y = floor + height * logistic(A w + b), by least squares with a ridge penalty on w."""
    z, transposed = (y - y.mean()) / y.std(), A.T.tocsr()

    def cost(values: np.ndarray) -> tuple[float, np.ndarray]:
        (floor, height, b), w = values[:3], values[3:]
        share = special.expit(A @ w + b)
        errors = floor + height * share - z
        by_row = errors * height * share * (1 - share)
        slopes = [errors.sum(), errors @ share, by_row.sum()], transposed @ by_row + penalty * w
        return (errors @ errors + penalty * w @ w) / 2, np.concatenate(slopes)

    start = np.append([z.min(), np.ptp(z), 0], np.zeros(A.shape[1]))
    best = optimize.minimize(cost, start, jac=True, method="L-BFGS-B", options={"maxiter": 1000}).x
    (floor, height, b), w = best[:3], best[3:]
    return lambda B: y.mean() + y.std() * (floor + height * special.expit(B @ w + b))


def vc_regression(
    train: np.ndarray, y: np.ndarray, test: np.ndarray, stderr: np.ndarray, cross_validation: bool
) -> np.ndarray:
    from gpmap.inference import VCregression

    alphabet = "rna" if set("".join(train)) <= set("ACGU") else "protein"
    options = {"alphabet_type": alphabet, "cross_validation": cross_validation, "progress": False}
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
        model = VCregression(seq_length=len(train[0]), **options)
        model.fit(train, y, stderr**2)
        return model.predict()["f"].loc[test].to_numpy()


def mave_nn(max_epochs: int) -> Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]:
    """The additive model and training of its own tutorial on protein scans.

    TensorFlow is imported here, so that the peer is not charged for that.
    """
    try:
        import mavenn
        import tensorflow
    except ImportError:
        raise Unavailable("pip install mavenn, which brings TensorFlow") from None
    tensorflow.config.threading.set_intra_op_parallelism_threads(1)
    tensorflow.config.threading.set_inter_op_parallelism_threads(1)
    tensorflow.keras.utils.set_random_seed(0)
    design = {"alphabet": "protein", "gpmap_type": "additive", "regression_type": "GE"}
    noise = {"ge_noise_model_type": "SkewedT", "ge_heteroskedasticity_order": 2}
    training = {"learning_rate": 1e-3, "epochs": max_epochs, "batch_size": 64}

    def fit_and_predict(train: np.ndarray, y: np.ndarray, test: np.ndarray) -> np.ndarray:
        model = mavenn.Model(L=len(train[0]), **design, **noise)
        model.set_data(x=train, y=y, validation_frac=0.1, verbose=False)
        model.fit(**training, early_stopping_patience=25, verbose=False, try_tqdm=False)
        return np.ravel(model.x_to_yhat(test))

    return fit_and_predict

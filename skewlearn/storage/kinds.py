"""Each kind of object that a file may hold, and the fields that describe it: format version 2.

The names in quotes here are the format. The fields hold all that a model needs to predict, and
nothing in a file refers to a solver or its constants. So, without a new version, one may:

- tune any solver, or rename a class or a private attribute;
- add an option. An estimator is built by its constructor, so an older file gets the default;
- add a field, and give it a default here for the files that lack it;
- replace a kind by one of a new name, and convert the old one in `retired`.

Any other change needs a new `VERSION`, and a reader that rewrites the old fields into the new.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context

from skewlearn._validation.columns import NUMBERS, Format
from skewlearn.additive.basis import Axis, Basis
from skewlearn.additive.estimators import MultiscaleBoostClassifier, MultiscaleBoostRegressor
from skewlearn.additive.model import AdditiveModel
from skewlearn.gp.alphabet import Alphabet
from skewlearn.gp.columns import ColumnPosterior
from skewlearn.gp.exact import ExactPosterior
from skewlearn.gp.experts import ExpertsPosterior
from skewlearn.gp.fourier import BayesianFourierRegressor
from skewlearn.gp.kernel import Kernel
from skewlearn.gp.landscape import LandscapeRegressor
from skewlearn.gp.likelihood import KnownErrors, Link
from skewlearn.gp.model import Landscape
from skewlearn.gp.pairs import SparsePairs
from skewlearn.gp.posterior import Posterior
from skewlearn.lasso.estimator import FourierLassoCV
from skewlearn.papers.dss import DSSRegressor
from skewlearn.papers.mdft import MDFTRegressor
from skewlearn.papers.resampling import ResamplingRegressor
from skewlearn.papers.scale_space import ScaleSpaceBooster
from skewlearn.scan.loops import COUNT, N_SUMS, SQUARES, SUM, WEIGHT
from skewlearn.scan.tally import Tally
from skewlearn.sparse.estimator import SparseFourierRegressor
from skewlearn.storage.archive import Fields, FromNewerRelease
from skewlearn.storage.retired import MIGRATIONS
from skewlearn.walsh.spectrum import Spectrum, from_arrays
from skewlearn.walsh.terms import TermArrays, Terms
from skewlearn.walsh.trees import DecisionTree

ROUTING = "_metadata_request"  # What `set_fit_request` leaves. Its contents are the `requests`.
ROUTED_METHODS = ("fit", "partial_fit", "predict", "predict_proba", "decision_function", "score")


class Kind(NamedTuple):
    """A class, the names of its fields, and the ways from an object to those fields and back."""

    cls: type
    fields: list[str]
    describe: Callable[[Any], Fields]
    build: Callable[..., Any]


def _record(cls: type, fields: str, shrink: Callable[[Any], Any] = lambda value: value) -> Kind:
    """A kind whose fields are attributes, and arguments of its constructor."""
    names = fields.split()

    def describe(value: Any) -> Fields:
        smaller = shrink(value)
        return {name: getattr(smaller, name) for name in names}

    return Kind(cls, names, describe, cls)


def _estimator(cls: Any, attributes: str, upgrade: Callable[[Fields], Fields] = dict) -> Kind:
    """A kind that has `options`, metadata `requests`, and these attributes once it is fitted.

    Any other attribute is one that a user has added, and is kept among the `notes`. `upgrade`
    turns the fitted attributes of an older file into today's.
    """
    fitted = ["n_features_in_", "feature_names_in_", *attributes.split()]

    def describe(model: Any) -> Fields:
        options, state = model.get_params(deep=False), vars(model)
        notes = {name: state[name] for name in state if name not in [*options, *fitted, ROUTING]}
        learnt = {name: state[name] for name in state if name in fitted}
        return {"options": options, "notes": notes, "requests": _requests(model), **learnt}

    def build(options: Fields, notes: Fields, requests: Any = (), **learnt: Any) -> Any:
        _check_known(options, cls().get_params(deep=False), "option")
        model = cls(**options)
        with config_context(enable_metadata_routing=True):
            for method, aliases in requests:
                getattr(model, f"set_{method}_request")(**aliases)
        vars(model).update((upgrade(learnt) if "n_features_in_" in learnt else learnt) | notes)
        return model

    return Kind(cls, ["options", "notes", "requests", *fitted], describe, build)


def _requests(model: Any) -> list[tuple[str, Fields]]:
    """For each method, the metadata requests that differ from the class's own."""
    ours, usual = model.get_metadata_routing(), type(model)().get_metadata_routing()
    given = [(method, getattr(ours, method).requests) for method in ROUTED_METHODS]
    return [(method, own) for method, own in given if own != getattr(usual, method).requests]


def _with_offset(learnt: Fields) -> Fields:
    return {"has_offset_": False} | learnt


def _with_effects(learnt: Fields) -> Fields:
    return {"_effect_columns": {"stderr": np.nan, "n_rows": np.nan}} | learnt


def _with_row_counts(learnt: Fields) -> Fields:
    return {"_n_rows": np.nan} | learnt


def _with_formats(learnt: Fields) -> Fields:
    kinds = learnt.get("kinds_", [NUMBERS] * learnt["n_features_in_"])
    return {"kinds_": kinds, "_formats": list(map(Format, kinds))} | learnt


def _describe_spectrum(spectrum: Spectrum) -> Fields:
    own = vars(Spectrum({}, 0))
    return {
        "terms": spectrum.arrays.terms,
        "values": spectrum.arrays.values,
        "stderr": spectrum.arrays.stderr,
        "n_features": spectrum.n_features,
        "feature_names": spectrum.feature_names,
        "notes": {name: value for name, value in vars(spectrum).items() if name not in own},
    }


def _build_spectrum(
    terms: np.ndarray, values: np.ndarray, stderr: np.ndarray | None, notes: Fields, **features: Any
) -> Spectrum:
    spectrum = from_arrays(TermArrays(terms, values, stderr), **features)
    vars(spectrum).update(notes | vars(spectrum))
    return spectrum


_TALLY_FIELDS = ["n_features", "feature_names", "max_order", "listed", "shift", "scale"]
# A file without these has the errors of weights that count rows. `squared` has the four columns.
_TALLY_FIELDS += ["counts_rows", "squared"]
_TALLY_COLUMNS = {"counts": COUNT, "weights": WEIGHT, "sums": SUM, "squares": SQUARES}


def _describe_tally(tally: Tally) -> Fields:
    columns = {name: tally.table[:, column] for name, column in _TALLY_COLUMNS.items()}
    return {name: getattr(tally, name) for name in _TALLY_FIELDS} | columns


def _build_tally(**fields: Any) -> Tally:
    table = np.empty((len(fields["counts"]), N_SUMS))
    for name, column in _TALLY_COLUMNS.items():
        table[:, column] = fields.pop(name)
    return Tally(table=table, **fields)


def _build_additive(**fields: Any) -> AdditiveModel:
    if fields.get("dependence") is None:  # An older model's pairs are purified under their weights.
        of_pairs = fields["weights"][len(fields["bases"]) :]
        fields["dependence"] = [(weights, np.eye(weights.shape[1])) for weights in of_pairs]
    return AdditiveModel(**fields)


_MODELS = {
    "Spectrum": Kind(
        Spectrum,
        ["terms", "values", "stderr", "n_features", "feature_names", "notes"],
        _describe_spectrum,
        _build_spectrum,
    ),
    "Tally": Kind(Tally, [*_TALLY_FIELDS, *_TALLY_COLUMNS], _describe_tally, _build_tally),
    "DecisionTree": _record(DecisionTree, "feature child value depth n_features feature_names"),
    "MDFTRegressor": _estimator(MDFTRegressor, "spectrum_ unidentified_ tally_"),
    "DSSRegressor": _estimator(DSSRegressor, "spectrum_ unidentified_ tally_"),
    "ResamplingRegressor": _estimator(ResamplingRegressor, "spectrum_ unidentified_"),
    "SparseFourierRegressor": _estimator(
        SparseFourierRegressor,
        "spectrum_ unidentified_ equivalents_ exhaustive_ _effect_columns",
        _with_effects,
    ),
    "FourierLassoCV": _estimator(FourierLassoCV, "spectrum_ alpha_ l1_ratio_ cv_score_"),
    "BayesianFourierRegressor": _estimator(
        BayesianFourierRegressor,
        "spectrum_ unidentified_ posterior_ centre_ scale_ rates_ noise_ loo_residuals_ _n_rows",
        _with_row_counts,
    ),
    "LandscapeRegressor": _estimator(LandscapeRegressor, "landscape_"),
    "ScaleSpaceBooster": _estimator(
        ScaleSpaceBooster,
        "intercept_ features_ centres_ widths_ amplitudes_ windows_ kinds_ _formats",
        _with_formats,
    ),
    "MultiscaleBoostRegressor": _estimator(
        MultiscaleBoostRegressor, "model_ cv_errors_ link_ has_offset_", _with_offset
    ),
    "MultiscaleBoostClassifier": _estimator(
        MultiscaleBoostClassifier, "model_ cv_errors_ classes_ has_offset_", _with_offset
    ),
}
_PARTS = {
    "Terms": _record(Terms, "array"),
    "FittedLandscape": _record(
        Landscape,
        "alphabet posterior link known_errors corrections inflation centre spread frequencies "
        "sample max_order needs_reference",
    ),
    "Alphabet": _record(Alphabet, "sites letters reference are_sequences"),
    "Latent": _record(Posterior, "parts rows signal"),
    "Kernel": _record(Kernel, "to_sums signal rates variances pairwise frequencies"),
    "Exact": _record(ExactPosterior, "kernel rows y noise true_noise"),
    "Experts": _record(ExpertsPosterior, "kernel log_factors fixed starts rows y noise true_noise"),
    "LowOrders": _record(ColumnPosterior, "to_sums terms used weights covariance variances"),
    "RarePairs": _record(SparsePairs, "unit_of keys weights variances unseen_variance"),
    "Link": _record(
        Link,
        "floor ceiling softness shift scale jitter noise tilt min_noise freedom lowest highest",
    ),
    "KnownErrors": _record(KnownErrors, "heights errors"),
    "AdditiveModel": _record(
        AdditiveModel,
        "bases pair_bases terms weights amplitudes start scale stderr dependence directions "
        "roots n_rows",
        shrink=AdditiveModel.without_unused_atoms,
    )._replace(build=_build_additive),
    "Basis": _record(Basis, "axis heights levels positions"),
    "Axis": _record(Axis, "values labels has_missing kind order has_zone date_order"),
    "Format": _record(Format, "kind order has_zone date_order labels"),
}
KINDS = _MODELS | _PARTS
MODELS = [kind.cls for kind in _MODELS.values()]  # What `save` takes.
_NAMES = {kind.cls: name for name, kind in KINDS.items()}


def describe(value: Any) -> tuple[str, Fields] | None:
    """An object's kind and fields, or None if it is of no kind listed here."""
    name = _NAMES.get(type(value))
    return None if name is None else (name, KINDS[name].describe(value))


def build(name: str, fields: Fields) -> Any:
    """The object of this kind that has these fields."""
    if not isinstance(fields, dict):
        raise ValueError(f"{name!r} has no fields")
    if name in MIGRATIONS:
        return MIGRATIONS[name](**fields)
    _check_known([name], KINDS, "model")
    _check_known(fields, KINDS[name].fields, "field")
    return KINDS[name].build(**fields)


def _check_known(names: Any, known: Any, what: str) -> None:
    """Refuse what a later release has added. Ignoring it could change the predictions."""
    for name in names:
        if name not in known:
            raise FromNewerRelease(f"the {what} {name!r}")

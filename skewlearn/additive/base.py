"""What the multiscale estimators share: their arguments, and everything on the link scale."""

import numbers
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from skewlearn._threads import blocks, in_threads
from skewlearn._validation import checks, diagnostics
from skewlearn._validation.checks import check_target
from skewlearn._validation.columns import LABELS, Format, read_columns
from skewlearn._validation.duplicates import hash_rows
from skewlearn._validation.frames import as_table, check_columns
from skewlearn._validation.weights import WEIGHT_TYPES
from skewlearn.additive.effects import effect_table
from skewlearn.additive.fit import Options, fit_additive
from skewlearn.additive.model import AdditiveModel, EffectTables
from skewlearn.additive.sample import (
    CHUNK_ROWS,
    Chunks,
    Rows,
    draw_sample,
    make_rows,
    read_groups,
    shuffle_groups,
)

# For n_pairs="auto". A pair costs many features' time, and those that go unused are dropped.
PAIRS_PER_FEATURE, MAX_AUTO_PAIRS = 3, 30

MAX_LOG_OFFSET = 50  # A range of e^50 in exposure or in odds means that the log was not taken.


class MultiscaleBooster(BaseEstimator):
    """The base of the regressor and the classifier."""

    n_pairs: int | str
    pairs: Any
    monotonic_cst: Any
    max_rounds: int
    weight_type: str
    random_state: Any
    verbose: bool
    model_: AdditiveModel
    cv_errors_: np.ndarray
    has_offset_: bool
    # Groups that a program routes to its splitter reach the fit only if it asks for that too.
    __metadata_request__fit = {"groups": False}

    def contributions(self, X: Any, return_std: bool = False) -> Any:
        """Each term's part in each row's score, with shape (rows, terms).

        With `intercept_`, and any offset, they sum to the prediction on the link scale. More than
        two classes add a last axis. The columns follow `term_names_`. With `return_std`, their
        standard errors follow, in the same shape: 1.96 of those on each side make a 95% band.
        """
        columns = self._columns(X)
        positions = self.model_.locate(columns)

        def read(tables: list[np.ndarray]) -> np.ndarray:
            parts = [self.model_.read(t, table, positions) for t, table in enumerate(tables)]
            return _squeeze(np.stack(parts, axis=1))

        parts = read(self.model_.effects.tables)
        return (parts, read(self.model_.standard_errors)) if return_std else parts

    def effect_table(self, term: Any, *, baseline: Any = None, label: Any = None) -> Any:
        """One term's effect and its 95% band, as a pandas DataFrame.

        There is a column for each of the term's features, then `effect`, `lower`, `upper`, and the
        `share` of the training rows that are nearest to those values. The effect is on the link
        scale, and has mean 0 over the training rows. Each band holds at its own values, and not
        for the whole curve at once.

        Parameters
        ----------
        term : int, str or tuple
            A feature's position or name, a tuple of two such, or an entry of `term_names_`.
        baseline : optional
            A level or a value of the feature. Each row is then the difference from it, with that
            difference's interval. For a pair, give a dict with a value for one feature or for each.
            The differences then include the features' own effects: with ``{"arm": "control"}``,
            the pair of time and arm lists each arm's difference from the control at each time.
        label : optional
            With more than two classes, the one to list. By default a column `class` tells them
            apart.
        """
        t, outputs = find_term(self, term), find_outputs(self, label)
        names = [self.term_names_[j] for j in self.terms_[t]]
        values = _read_baseline(self, t, baseline)
        return effect_table(self.model_, t, names, outputs, getattr(self, "classes_", None), values)

    @property
    def intercept_(self) -> Any:
        """The score of a row to which no term contributes."""
        return _squeeze(self.model_.effects.intercept)[()]

    @property
    def terms_(self) -> list[tuple[int, ...]]:
        """The columns of each term. Every feature comes in order, and then the pairs."""
        return list(self.model_.terms)

    @property
    def term_names_(self) -> list[str]:
        """A name for each term, such as "age" or "age × income"."""
        names = _feature_names(self)
        return [" × ".join(names[j] for j in term) for term in self.terms_]

    @property
    def term_importances_(self) -> np.ndarray:
        """Each term's mean absolute contribution over the training rows."""
        parts = zip(self.model_.weights, self.model_.effects.tables, strict=True)
        return np.array([np.sum(weights * np.abs(table).mean(axis=-1)) for weights, table in parts])

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's fraction of the importance. A pair's is split between its two features."""
        totals = np.zeros(self.n_features_in_)
        for term, importance in zip(self.terms_, self.term_importances_, strict=True):
            totals[list(term)] += importance / len(term)
        return totals / (totals.sum() or 1.0)

    @property
    def n_rounds_(self) -> int:
        """The number of rounds that cross-validation chose."""
        return self.model_.n_rounds

    def _fit_table(
        self,
        table: Any,
        y: np.ndarray,
        weights: np.ndarray | None,
        groups: Any,
        offsets: np.ndarray | None,
        make_loss: Any,
        *given: Any,
    ) -> Self:
        """`given` are the user's y and X, if outliers in y are to be named."""
        check_columns(self, table, reset=True)
        columns, formats = read_columns(table)
        options = read_options(self, formats)
        if given:
            known = columns if offsets is None else [*columns, offsets]
            checks.warn(diagnostics.describe_outliers(known, y, weights, *given))
        if offsets is not None:
            check_log_scale(offsets if weights is None else offsets[weights > 0])
        if groups is not None:
            groups = read_groups(groups, weights, len(y))
            contents = [*columns, y] if offsets is None else [*columns, y, offsets]
            groups = shuffle_groups(groups, hash_rows(contents), weights, options.seed)

        def piece(rows: slice) -> Rows:
            others = (None if one is None else one[rows] for one in (weights, groups, offsets))
            return make_rows([column[rows] for column in columns], y[rows], *others)

        chunks = Chunks(blocks(len(y), CHUNK_ROWS)).map(piece)
        # A sample of the rows would split the groups, whose sums the bands need.
        fit_chunks(self, chunks, formats, make_loss, options, may_sample=groups is None)
        return self

    def _read(self, X: Any) -> list[np.ndarray]:
        check_is_fitted(self, "model_")
        table = as_table(X)
        check_columns(self, table, reset=False)
        return read_columns(table, [axis.format for axis in self.model_.axes])[0]

    def _columns(self, X: Any) -> list[np.ndarray]:
        """The same, with a warning of any unseen labels."""
        columns = self._read(X)
        for name, axis, column in zip(_feature_names(self), self.model_.axes, columns, strict=True):
            if axis.labels is not None:
                diagnostics.warn_of_unseen_labels(name, column, axis.labels)
        return columns

    def _sum_terms(self, columns: list[np.ndarray], effects: EffectTables) -> np.ndarray:
        def score(rows: slice) -> np.ndarray:
            positions = self.model_.locate([x[rows] for x in columns])
            parts = (
                self.model_.read(t, table, positions) for t, table in enumerate(effects.tables)
            )
            return sum(parts, effects.intercept)

        return _squeeze(np.concatenate(in_threads(score, blocks(len(columns[0]), CHUNK_ROWS))))

    def _scores(self, X: Any, offset: Any) -> np.ndarray:
        columns = self._columns(X)
        checks.check_row_order(X, None, None, offset=offset)
        offsets = offsets_for(self, offset, len(columns[0]))
        return self._sum_terms(columns, self.model_.effects) + offsets

    def _staged_scores(self, X: Any, offset: Any) -> Iterator[np.ndarray]:
        columns = self._columns(X)
        checks.check_row_order(X, None, None, offset=offset)
        offsets = offsets_for(self, offset, len(columns[0]))
        for n_rounds in range(min(self.n_rounds_, 1), self.n_rounds_ + 1):
            yield self._sum_terms(columns, self.model_.effects_after(n_rounds)) + offsets

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


def read_options(booster: MultiscaleBooster, formats: list[Format]) -> Options:
    """Check the options, once the columns have been recorded."""
    checks.check_number("max_rounds", booster.max_rounds, whole=True)
    checks.check_option("weight_type", booster.weight_type, WEIGHT_TYPES)
    if isinstance(booster.n_pairs, str):
        checks.check_option("n_pairs", booster.n_pairs, ["auto"])
        n_pairs = min(PAIRS_PER_FEATURE * booster.n_features_in_, MAX_AUTO_PAIRS)
    else:
        checks.check_number("n_pairs", booster.n_pairs, whole=True)
        n_pairs = booster.n_pairs
    names = _feature_names(booster)
    directions = read_directions(booster.monotonic_cst, names, formats, count_outputs(booster))
    seed = int(checks.generator(booster.random_state).integers(2**31))
    pairs = _read_pairs(booster.pairs, list(names))
    return Options(n_pairs, pairs, booster.max_rounds, directions, seed, booster.verbose)


def _read_pairs(pairs: Any, names: list[str]) -> list[tuple[int, ...]]:
    """The distinct pairs, each as its features' positions in rising order."""
    found = []
    for pair in [] if pairs is None else pairs if np.iterable(pairs) else [pairs]:
        features = {_position("pairs", one, names) for one in pair} if np.ndim(pair) == 1 else ()
        if len(features) != 2 or len(pair) != 2:
            raise ValueError(
                f"pairs has {pair!r}, which is not two different features. Use a list such as "
                "[('time', 'arm')] or [(0, 1)]."
            )
        found.append(tuple(sorted(features)))
    return list(dict.fromkeys(found))


def _read_baseline(booster: MultiscaleBooster, t: int, baseline: Any) -> dict[int, Any]:
    """The baseline's value for each of term t's features that has one."""
    features, names = booster.terms_[t], list(_feature_names(booster))
    if baseline is None:
        return {}
    if hasattr(baseline, "items"):
        values = {_position("baseline", name, names): value for name, value in baseline.items()}
        if values and set(values) <= set(features):
            return values
    elif len(features) == 1 and not np.ndim(baseline):
        return {t: baseline}
    raise ValueError(
        f"baseline={baseline!r} does not suit the term {booster.term_names_[t]!r}. Use a dict of "
        f"one value for each feature to compare along, such as {{{names[features[-1]]!r}: ...}}."
    )


def fit_chunks(
    booster: MultiscaleBooster,
    chunks: Chunks,
    formats: list[Format],
    make_loss: Callable[..., Any],
    options: Options,
    may_sample: bool = True,
) -> None:
    """Fit to chunks of `Rows`, in memory or on Dask."""
    y_is_class = isinstance(booster, ClassifierMixin)
    sample = draw_sample(chunks, booster.weight_type, y_is_class=y_is_class, may_sample=may_sample)
    loss = make_loss(sample.rows.y, sample.rows.weights)
    booster.model_, booster.cv_errors_ = fit_additive(chunks, sample, formats, loss, options)
    for name, column in zip(booster.term_names_, sample.rows.columns, strict=False):
        if column.dtype == object:
            diagnostics.warn_of_identifiers(name, column, sample.n_effective)


def offsets_for(booster: MultiscaleBooster, offset: Any, n_rows: int) -> np.ndarray | float:
    """What to add to the scores of so many new rows."""
    offsets = read_offset(offset, n_rows, count_outputs(booster))
    if offsets is None and booster.has_offset_:
        raise ValueError(
            "This model was fitted with an offset, and none is given now. Pass each row's as "
            "offset=; for a rate per unit of exposure, pass zeros."
        )
    return 0.0 if offsets is None else offsets


def count_outputs(booster: MultiscaleBooster) -> int:
    """The scores that each row has. Two classes share one."""
    n_classes = len(getattr(booster, "classes_", ()))
    return n_classes if n_classes > 2 else 1


def find_term(booster: MultiscaleBooster, term: Any) -> int:
    """A term's position in `terms_`."""
    check_is_fitted(booster, "model_")
    names, terms = booster.term_names_, booster.terms_
    if isinstance(term, tuple | list):
        if (features := tuple(sorted(find_term(booster, one) for one in term))) in terms:
            return terms.index(features)
    elif term in names:
        return names.index(term)
    elif term in range(len(names)):
        return int(term)
    raise ValueError(f"The model has no term {term!r}. Use a position, or one of term_names_.")


def find_outputs(booster: Any, label: Any) -> list[int]:
    """The output of the class with this label or, for None, all of them."""
    n_outputs = count_outputs(booster)
    if label is None:
        return list(range(n_outputs))
    classes = list(booster.classes_[-n_outputs:]) if hasattr(booster, "classes_") else []
    if label not in classes:
        names = ", ".join(map(str, classes)) or "None"
        raise ValueError(f"label={label!r} is unknown. Use one of these: {names}.")
    return [classes.index(label)]


def _feature_names(booster: MultiscaleBooster) -> Any:
    return getattr(booster, "feature_names_in_", [f"x{j}" for j in range(booster.n_features_in_)])


def _squeeze(scores: np.ndarray) -> np.ndarray:
    """Drop the axis of outputs if there is only one."""
    return scores[..., 0] if scores.shape[-1] == 1 else scores


def read_offset(offset: Any, n_rows: int, n_outputs: int = 1) -> np.ndarray | None:
    """One finite number for each row, or None."""
    if offset is None:
        return None
    if n_outputs > 1:
        raise ValueError(
            "offset needs two classes, since it adds to their log odds. Leave it out, or fit "
            "each class against the rest."
        )
    return check_target(offset, n_rows, "offset")


def check_log_scale(offsets: np.ndarray) -> None:
    """Refuse what can only be an exposure itself, given in place of its log."""
    if np.ptp(offsets) > MAX_LOG_OFFSET:
        raise ValueError(
            f"offset runs from {offsets.min():g} to {offsets.max():g}, but it is on the log "
            "scale. For an exposure, pass offset=np.log(exposure)."
        )


def read_directions(
    monotonic_cst: Any, names: Sequence[str], formats: list[Format], n_outputs: int
) -> np.ndarray:
    """1, 0 or -1 for each feature."""
    given: list[Any] = [0] * len(names)
    if hasattr(monotonic_cst, "items"):
        for feature, direction in monotonic_cst.items():
            given[_position("monotonic_cst", feature, list(names))] = direction
    elif monotonic_cst is not None:
        given = np.array(monotonic_cst, object, ndmin=1).tolist()
        if len(given) != len(names):
            raise ValueError(
                f"monotonic_cst has {len(given)} values, but X has {len(names)} columns. Give "
                "one for each column, or a dict of the columns to constrain."
            )

    for name, direction, format in zip(names, given, formats, strict=True):
        if not isinstance(direction, numbers.Real) or direction not in (1, 0, -1):
            raise ValueError(
                f"monotonic_cst has {direction!r} for {name!r}. Use 1 for an effect that rises, "
                "-1 for one that falls, or 0."
            )
        if direction and format.kind == LABELS:
            raise ValueError(
                f"monotonic_cst constrains {name!r}, which holds text or categories. Remove that "
                "constraint or, if the labels have an order, replace them by numbers."
            )
    if any(given) and n_outputs > 1:
        raise ValueError(
            "monotonic_cst needs two classes, since it constrains their log odds. Leave it out, "
            "or fit each class against the rest."
        )
    return np.array(given, int)


def _position(argument: str, feature: Any, names: list[str]) -> int:
    if str(feature) in names:  # A frame's columns may be named by numbers.
        return names.index(str(feature))
    if isinstance(feature, numbers.Integral) and 0 <= int(feature) < len(names):
        return int(feature)
    raise ValueError(
        f"{argument} names {feature!r}, which is not a column of X. Use a position, or one of "
        f"these: {', '.join(names)}."
    )

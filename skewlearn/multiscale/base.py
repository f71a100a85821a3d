"""What the multiscale estimators share: reading a table, fitting it, and all on the link scale."""

from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from skewlearn._evidence.hashes import table_keys
from skewlearn._evidence.labels import warn_of_idle_text, warn_of_unseen_labels
from skewlearn._evidence.wild import warn_of_wild_rows
from skewlearn._shared import checks
from skewlearn._shared.columns import Format, find_format, read_columns
from skewlearn._shared.frames import as_table, check_columns, columns_of
from skewlearn._shared.threads import blocks, in_threads
from skewlearn.multiscale.arguments import check_log_scale, read_directions, read_offset
from skewlearn.multiscale.boosting.losses import Huber, LogLoss
from skewlearn.multiscale.effect_table import effect_table
from skewlearn.multiscale.fit import Options, fit_additive
from skewlearn.multiscale.model import AdditiveModel, Effects
from skewlearn.multiscale.rows.chunks import CHUNK_ROWS, Chunks, Rows
from skewlearn.multiscale.rows.groups import read_groups, shuffle_groups
from skewlearn.multiscale.rows.sample import draw_sample, make_rows

# For n_pairs="auto". A pair costs many features' time, and those that go unused are dropped.
PAIRS_PER_FEATURE, MAX_AUTO_PAIRS = 3, 30


class MultiscaleBooster(BaseEstimator):
    """What the regressor and the classifier share: everything on the link scale."""

    n_pairs: int | str
    max_rounds: int
    random_state: Any
    verbose: bool
    model_: AdditiveModel
    cv_errors_: np.ndarray
    # For a pickle from a release that had neither.
    monotonic_cst: Any = None
    has_offset_ = False
    # Groups that a program routes to its splitter reach the fit only if it asks for that too.
    __metadata_request__fit = {"groups": False}

    def contributions(self, X: Any, return_std: bool = False) -> Any:
        """Each term's part in each row's score, with shape (rows, terms).

        With `intercept_`, and any offset, they sum to the prediction on the link scale. More than
        two classes add a last axis. The columns follow `term_names_`. With `return_std`, their
        standard errors follow, in the same shape: 1.96 of those on each side make a 95% band.
        """
        columns = self._columns(X)

        def read(tables: list[np.ndarray]) -> np.ndarray:
            return _squeeze(np.stack(list(self.model_.read(columns, tables)), axis=1))

        parts = read(self.model_.effects.tables)
        return (parts, read(self.model_.standard_errors())) if return_std else parts

    def effect_table(self, term: Any, *, label: Any = None) -> Any:
        """One term's effect and its 95% band, as a pandas DataFrame.

        There is a column for each of the term's features, then `effect`, `lower`, `upper`, and the
        `share` of the training rows that are nearest to those values. The effect is on the link
        scale, and has mean 0 over the training rows. Each band holds at its own values, and not
        for the whole curve at once.

        Parameters
        ----------
        term : int, str or tuple
            A feature's position or name, a tuple of two such, or an entry of `term_names_`.
        label : optional
            With more than two classes, the one to list. By default a column `class` tells them
            apart.
        """
        t, outputs = find_term(self, term), find_outputs(self, label)
        names = [self.term_names_[j] for j in self.terms_[t]]
        return effect_table(self.model_, t, names, outputs, getattr(self, "classes_", None))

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
        """Each feature's share of the importance. A pair's is split between its two features."""
        shares = np.zeros(self.n_features_in_)
        for term, importance in zip(self.terms_, self.term_importances_, strict=True):
            shares[list(term)] += importance / len(term)
        return shares / (shares.sum() or 1.0)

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
    ) -> Self:
        check_columns(self, table, reset=True)
        formats = [find_format(column) for column in columns_of(table)]
        options = read_options(self, formats)
        columns = read_columns(table, formats)
        if offsets is not None:
            check_log_scale(offsets if weights is None else offsets[weights > 0])
        if groups is not None:
            groups = read_groups(groups, weights, len(y))
            contents = [*columns, y] if offsets is None else [*columns, y, offsets]
            groups = shuffle_groups(groups, table_keys(contents), weights, options.seed)

        def piece(rows: slice) -> Rows:
            others = (None if one is None else one[rows] for one in (weights, groups, offsets))
            return make_rows([column[rows] for column in columns], y[rows], *others)

        chunks = Chunks(blocks(len(y), CHUNK_ROWS)).map(piece)
        fit_chunks(self, chunks, formats, make_loss, options, y)
        return self

    def _columns(self, X: Any) -> list[np.ndarray]:
        check_is_fitted(self, "model_")
        table = as_table(X)
        check_columns(self, table, reset=False)
        columns = read_columns(table, [axis.format for axis in self.model_.axes])
        for name, axis, column in zip(_feature_names(self), self.model_.axes, columns, strict=True):
            if axis.labels is not None:
                warn_of_unseen_labels(name, column, axis.are_unseen, next(iter(axis.labels), None))
        return columns

    def _sum_terms(self, columns: list[np.ndarray], effects: Effects) -> np.ndarray:
        def score(rows: slice) -> np.ndarray:
            parts = self.model_.read([x[rows] for x in columns], effects.tables)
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
    if isinstance(booster.n_pairs, str):
        checks.check_option("n_pairs", booster.n_pairs, ["auto"])
        n_pairs = min(PAIRS_PER_FEATURE * booster.n_features_in_, MAX_AUTO_PAIRS)
    else:
        checks.check_number("n_pairs", booster.n_pairs, whole=True)
        n_pairs = booster.n_pairs
    names = _feature_names(booster)
    directions = read_directions(booster.monotonic_cst, names, formats, count_outputs(booster))
    seed = int(checks.generator(booster.random_state).integers(2**31))
    return Options(n_pairs, booster.max_rounds, directions, seed, booster.verbose)


def fit_chunks(
    booster: MultiscaleBooster,
    chunks: Chunks,
    formats: list[Format],
    make_loss: Callable[..., Any],
    options: Options,
    y: np.ndarray | None = None,
) -> None:
    """Fit to chunks of `Rows`, in memory or on Dask. `y` only numbers a row in a warning."""
    sample = draw_sample(chunks, y_is_class=isinstance(booster, ClassifierMixin))
    loss = make_loss(sample.rows.y, sample.rows.weights)
    booster.model_, booster.cv_errors_ = fit_additive(chunks, sample, formats, loss, options)
    for name, column in zip(booster.term_names_, sample.rows.columns, strict=False):
        if column.dtype == object:
            warn_of_idle_text(name, column, sample.evidence)
    if not isinstance(loss, Huber | LogLoss) and sample.rows.offsets is None:
        warn_of_wild_rows(sample.rows.y, sample.rows.weights, 1 - booster.cv_errors_[-1], y)


def offsets_for(booster: MultiscaleBooster, offset: Any, n_rows: int) -> np.ndarray | float:
    """What to add to the scores of so many new rows."""
    offsets = read_offset(offset, n_rows, count_outputs(booster))
    if offsets is None and booster.has_offset_:
        checks.warn(
            "This model was fitted with an offset, and none is given now, so 0 is used. Pass each "
            "row's as offset=; for a rate per unit of exposure, pass zeros."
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

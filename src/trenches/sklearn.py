"""Trenches as a scikit-learn classifier."""

from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trenches import limits
from trenches.errors import missing_extra

with missing_extra("sklearn"):
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils import check_array, check_consistent_length, column_or_1d
    from sklearn.utils.multiclass import check_classification_targets, type_of_target
    from sklearn.utils.validation import check_is_fitted, validate_data

from trenches.features.matrices import column_keys
from trenches.features.resolver import CHOSEN_COLUMNS
from trenches.keys import feature_keys
from trenches.model.api import Model
from trenches.readers.sources.frames import Frame
from trenches.readers.sources.matrices import Matrix
from trenches.readers.sources.source import Source

__all__ = ["FTRLClassifier"]

_LABEL, _WEIGHT = "(label)", "(sample weight)"


class FTRLClassifier(ClassifierMixin, BaseEstimator):
    """Binary logistic regression by FTRL-Proximal. The parameters are those of `docs/settings.md`.

    The columns of a matrix are numeric. Those of a data frame are taken as `trenches.Model` takes
    them, except that none is left out. With `auto`, a dense array is taken as a frame, whose
    columns are called x0, x1, ...

    Attributes
    ----------
    coef_ : array of shape (1, features)
        For a matrix, the weight of each column. For a data frame, the non-zero weights.
    coef_names_ : array of str
        The name of each feature in `coef_`.
    intercept_ : array of shape (1,)
        With `auto`, this and `coef_` are the linear part of the blend, without its interactions.
    model_ : trenches.Model

    >>> rows, clicks = np.array([[1.0, 0.0], [0.0, 1.0]] * 50), [1, 0] * 50
    >>> FTRLClassifier().fit(rows, clicks).predict(rows[:2])
    array([1, 0])
    """

    classes_: np.ndarray
    model_: Model
    auto = prior = False  # For pickles from before there were such parameters.

    def __init__(
        self,
        *,
        auto: bool = False,
        rule: str = "ftrl",
        rate: str = "gradients",
        alpha: float = 0.1,
        beta: float = 0.1,
        l1: float = 1.0,
        l2: float = 1.0,
        min_count: int = 10,
        intercept: bool = True,
        prior: bool = True,
        inclusion: str | None = None,
        precision: str = "float64",
        negative_rate: float = 1.0,
        calibrate: str | None = None,
        calibrate_by: str | None = None,
        seed: int = 0,
        passes: int = 1,
        ignore: Any = None,
        categorical: Any = None,
        bucket: Any = None,
        buckets_per_octave: int | None = None,
        numeric: Any = None,
        text: Any = None,
        cross: Any = None,
        threads: int | None = None,
    ) -> None:
        self.alpha, self.beta, self.l1, self.l2 = alpha, beta, l1, l2
        self.rule, self.rate, self.min_count = rule, rate, min_count
        self.inclusion, self.precision, self.seed = inclusion, precision, seed
        self.intercept, self.passes, self.threads = intercept, passes, threads
        self.ignore, self.categorical, self.bucket = ignore, categorical, bucket
        self.numeric, self.text, self.cross = numeric, text, cross
        self.buckets_per_octave, self.negative_rate = buckets_per_octave, negative_rate
        self.calibrate, self.calibrate_by, self.auto = calibrate, calibrate_by, auto
        self.prior = prior

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from the rows in their order, `passes` times, forgetting any earlier fit."""
        self.__dict__.pop("model_", None)
        return self._learn(X, y, None, sample_weight, self.passes)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn one more pass. The first call needs `classes` only if its labels lack one."""
        return self._learn(X, y, classes, sample_weight, 1)

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the log-odds of `classes_[1]`."""
        negative, positive = self.predict_proba(X).T
        return np.log(positive / negative)

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        positive = self.model_.predict(self._source(self._checked(X, reset=False)))
        return np.column_stack([1 - positive, positive])

    def predict(self, X: Any) -> np.ndarray:
        is_positive = self.decision_function(X) > 0
        return self.classes_[is_positive.astype(int)]

    @property
    def coef_(self) -> np.ndarray:
        check_is_fitted(self)
        if self._takes_frames:
            return self._frame_weights()["weight"].to_numpy()[None, :]
        return self._weights_of(column_keys(np.arange(self.n_features_in_)))[None, :]

    @property
    def coef_names_(self) -> np.ndarray:
        check_is_fitted(self)
        if self._takes_frames:
            return np.array(self._frame_weights()["name"].to_pylist(), object)
        return np.arange(self.n_features_in_).astype(str).astype(object)

    @property
    def intercept_(self) -> np.ndarray:
        check_is_fitted(self)
        shift = self.model_._state.engine.prior_log_odds(0) + np.log(self.negative_rate)
        return self._weights_of(np.array([feature_keys.INTERCEPT])) + shift

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _learn(self, X: Any, y: Any, classes: Any, sample_weight: Any, passes: int) -> Self:
        is_first = not hasattr(self, "model_")
        if y is None:
            raise ValueError("FTRLClassifier requires y to be passed, but the target y is None.")
        if is_first:
            self._takes_frames = _is_frame(X)
        X = self._checked(X, reset=is_first)
        if (
            is_first
            and self.auto
            and isinstance(X, np.ndarray)
            and X.shape[1] <= limits.COLUMNS - 2
        ):
            self._takes_frames, X = True, self._as_table(X)
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
        check_classification_targets(y)
        check_consistent_length(X, y)
        known = _two_classes(y if classes is None else classes) if is_first else self.classes_
        if not np.isin(y, known).all() or (classes is not None and set(classes) != set(known)):
            raise ValueError(f"The labels and `classes` must be those of the first call: {known}.")
        weights = _weights(sample_weight, len(y))
        if is_first and not weights.any():
            raise ValueError("Sample weights must contain at least one non-zero number.")
        roles = {"label": _LABEL, "weight": _WEIGHT} if self._takes_frames else {}
        model = Model(**self.get_params(), **roles) if is_first else self.model_
        source = self._source(X, (y == known[1]).astype(np.int8), weights)
        model.learn(source, passes=passes, allow=["leak", "shift"])  # The caller chose the rows.
        self.classes_, self.model_ = known, model
        return self

    def _checked(self, X: Any, reset: bool) -> Any:
        has_names = self._takes_frames and (reset or hasattr(self, "feature_names_in_"))
        if has_names and _is_frame(X):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        options = {"dtype": None} if has_names else {"accept_sparse": "csr"}
        X = validate_data(self, X, reset=reset, ensure_all_finite="allow-nan", **options)
        return self._as_table(X) if self._takes_frames else X

    def _as_table(self, X: Any) -> pa.Table:
        X = X if isinstance(X, np.ndarray) else X.toarray()
        names = getattr(self, "feature_names_in_", [f"x{i}" for i in range(X.shape[1])])
        columns = zip(names, X.T, strict=True)
        return pa.table({name: pa.array(cells, from_pandas=True) for name, cells in columns})

    def _source(self, X: Any, labels: Any = None, weights: Any = None) -> Source:
        if not self._takes_frames:
            return Matrix(X, labels, weights)
        table = Frame(X).table
        if labels is not None:
            table = table.append_column(_LABEL, [labels]).append_column(_WEIGHT, [weights])
        frame = Frame(table)
        frame.name = CHOSEN_COLUMNS
        return frame

    def _weights_of(self, wanted: np.ndarray) -> np.ndarray:
        state = self.model_._state
        with state.lock:
            return state.engine.weights_of(wanted, 0).copy()

    def _frame_weights(self) -> pa.Table:
        weights = self.model_.weights()
        return weights.filter(pc.not_equal(weights["key"], f"{feature_keys.INTERCEPT:016x}"))


def _is_frame(X: Any) -> bool:
    """Return whether X has named columns. Without names it is a matrix, as in scikit-learn."""
    names = getattr(X, "column_names", getattr(X, "columns", None))
    return names is not None and len(names) > 0 and all(isinstance(name, str) for name in names)


def _two_classes(labels: Any) -> np.ndarray:
    if type_of_target(labels) != "binary":
        raise ValueError("Only binary classification is supported.")
    classes = np.unique(labels)
    if len(classes) == 2:
        return classes
    if classes[0] not in (0, 1):
        raise ValueError(f"There is only one class, {classes[0]}: give partial_fit both `classes`.")
    return np.array([0, 1]).astype(classes.dtype)


def _weights(given: Any, rows: int) -> np.ndarray:
    weights = np.asarray(1.0 if given is None else given, np.float64)
    if weights.shape not in ((), (rows,)):
        raise ValueError(f"sample_weight has shape {weights.shape}, for {rows} rows.")
    return np.broadcast_to(weights, rows).copy()

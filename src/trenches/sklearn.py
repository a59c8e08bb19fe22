"""Trenches as a scikit-learn classifier."""

import inspect
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trenches import limits
from trenches.errors import missing_extra, suggestion
from trenches.jobs.summary import Validation
from trenches.metrics.figures import METRICS
from trenches.settings import values
from trenches.settings.declared import DECLARED, READING

with missing_extra("sklearn"):
    from scipy import sparse
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils import check_array, check_consistent_length, column_or_1d
    from sklearn.utils.class_weight import compute_sample_weight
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
# y and sample_weight stand for the first three, and the others do not concern a fit in memory.
_NO_PARAMETERS = ("label", "weight", "impressions", "group", "explore", "checkpoint_every")
_DEFAULTS = {"class_weight": None} | {
    name: None if field.default == () else field.default
    for name, field in DECLARED.items()
    if name not in _NO_PARAMETERS and field.metadata["group"] != READING
}
_MOST_ROWS, _MOST_CELLS = 10_000, 2_000_000


class FTRLClassifier(ClassifierMixin, BaseEstimator):
    """Binary logistic regression by FTRL-Proximal. The parameters are those of `docs/settings.md`,
    and `class_weight`: None, "balanced", or a dict of weights by class.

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
    feature_importances_ : array of shape (columns,)
        Each column's share, on the last rows of the `eval_set`, or else of those learned.
    evals_result_ : dict
        For `valid_0`, `valid_1`, ..., each metric after each pass. All but the last have one entry.
    best_pass_ : int
        The pass that was kept, counted from 1. Only with an `eval_set`.
    model_ : trenches.Model

    >>> rows, clicks = np.array([[1.0, 0.0], [0.0, 1.0]] * 50), [1, 0] * 50
    >>> FTRLClassifier().fit(rows, clicks).predict(rows[:2])
    array([1, 0])
    """

    classes_: np.ndarray
    model_: Model
    _importances: Any

    def __init__(self, **parameters: Any) -> None:
        if unknown := [name for name in parameters if name not in _DEFAULTS]:
            hint = suggestion(unknown[0], _DEFAULTS)
            raise TypeError(f"FTRLClassifier has no parameter {unknown[0]!r}.{hint}")
        self.__dict__.update(_DEFAULTS | parameters)

    # scikit-learn finds the parameters in the signature.
    __init__.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)]
        + [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
            for name, default in _DEFAULTS.items()
        ]
    )

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if "_last_rows" in state:  # A pickle holds no rows.
            state["_importances"] = sparse.csr_array(self.feature_importances_[None, :])
            del state["_last_rows"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A pickle may be from before there was some parameter. Without `prior`, it had none.
        super().__setstate__(_DEFAULTS | {"prior": False} | state)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, eval_set: Any = None) -> Self:
        """Learn from the rows in their order, `passes` times, forgetting any earlier fit.

        `eval_set` is a pair (X, y) of held-out rows, or a list of pairs. The last is measured after
        each pass, and learning goes back one pass and stops when that gets worse.
        """
        for name in "model_", "evals_result_", "best_pass_":
            self.__dict__.pop(name, None)
        pairs = [eval_set] if isinstance(eval_set, tuple) else eval_set or []
        return self._learn(X, y, None, sample_weight, self.passes, pairs)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn one more pass. The first call needs `classes` only if its labels lack one."""
        if self.class_weight == "balanced":
            raise ValueError("partial_fit sees only some rows, so give class_weight as a dict.")
        return self._learn(X, y, classes, sample_weight, 1, [])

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

    @property
    def feature_importances_(self) -> np.ndarray:
        check_is_fitted(self)
        if not hasattr(self, "_last_rows"):
            return self._importances.toarray()[0]
        X, labels = self._last_rows
        if self._takes_frames:
            found = self.model_.importance(self._source(X, labels), allow="learned").to_pylist()
            changes = {each["column"]: each["log_loss_change"] or 0 for each in found}
            worth = np.array([max(changes.get(name, 0), 0) for name in X.column_names], float)
        else:  # The variance that the column adds to the log-odds.
            X = sparse.csr_array(X, dtype=float)
            np.nan_to_num(X.data, copy=False)
            worth = self.coef_[0] ** 2 * np.maximum((X * X).mean(0) - X.mean(0) ** 2, 0)
        return worth / (worth.sum() or 1)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _learn(
        self, X: Any, y: Any, classes: Any, sample_weight: Any, passes: int, eval_set: list[Any]
    ) -> Self:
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
        weights *= compute_sample_weight(self.class_weight, y) if self.class_weight else 1
        model = self._new_model() if is_first else self.model_
        labelled = [
            (X, y),
            *((self._checked(x, reset=False), column_or_1d(t)) for x, t in eval_set),
        ]
        if not all(np.isin(own, known).all() for _, own in labelled[1:]):
            raise ValueError(f"The labels of eval_set must be those of y: {known}.")
        learned, *held_out = [(x, (own == known[1]).astype(np.int8)) for x, own in labelled]
        summary = model.learn(
            self._source(*learned, weights),
            passes=passes,
            validate=self._source(*held_out[-1]) if held_out else None,
            allow=["leak", "shift", *values.names(self.allow or ())],  # The caller chose the rows.
        )
        self.classes_, self.model_ = known, model
        if summary.validation:
            self._record(summary.validation, held_out[:-1])
        self._keep_last_rows(*[learned, *held_out][-1])
        return self

    def _new_model(self) -> Model:
        given = {
            name: value
            for name, value in self.get_params().items()
            if name != "class_weight" and not (np.isscalar(value) and value == _DEFAULTS[name])
        }
        roles = {"label": _LABEL, "weight": _WEIGHT} if self._takes_frames else {}
        return Model(**given, **roles)

    def _record(self, validation: Validation, others: list[tuple[Any, np.ndarray]]) -> None:
        of_others = (self.model_.evaluate(self._source(*own), allow="learned") for own in others)
        found = [[each.variants] for each in of_others] + [validation.passes]
        self.best_pass_ = validation.kept_pass
        self.evals_result_ = {
            f"valid_{number}": {
                metric: [getattr(each[validation.variant], metric) for each in passes]
                for metric in METRICS
            }
            for number, passes in enumerate(found)
        }

    def _keep_last_rows(self, X: Any, labels: np.ndarray) -> None:
        """Copy some rows, so that `feature_importances_` costs nothing until it is asked for."""
        most = _MOST_ROWS if sparse.issparse(X) else min(_MOST_ROWS, _MOST_CELLS // X.shape[1] + 1)
        if self._takes_frames:
            last = X.slice(max(0, len(X) - most))
            X = pa.table(
                [pa.concat_arrays(each.chunks) for each in last.columns], last.column_names
            )
        else:
            X = X[-most:].copy()
        self._last_rows = X, labels[-most:].copy()

    def _checked(self, X: Any, reset: bool) -> Any:
        has_names = self._takes_frames and (reset or hasattr(self, "feature_names_in_"))
        if has_names and _is_frame(X):
            return Frame(validate_data(self, X, reset=reset, skip_check_array=True)).table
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
        if labels is not None:
            weights = np.ones(len(labels)) if weights is None else weights
            X = X.append_column(_LABEL, [labels]).append_column(_WEIGHT, [weights])
        frame = Frame(X)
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

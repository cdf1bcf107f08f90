"""scikit-learn's estimator protocol, without importing scikit-learn."""

import inspect
from functools import cache
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from fastmix._core.exceptions import NotFittedError, interoperable
from fastmix._core.per_sample import as_labels, as_weights
from fastmix._core.table import Table, as_table, in_fitted_order, some_of
from fastmix._core.typing import Array, Data

Model = TypeVar("Model")


class Estimator:
    """`__init__` only stores its arguments; `fit` checks them and ends with `_commit`."""

    _kind: ClassVar[str | None] = None
    _is_binary: ClassVar[bool] = False
    _takes_nan: ClassVar[bool] = False
    _needs_y: ClassVar[bool] = False
    _reads_blocks: ClassVar[bool] = False  # whether new samples may stay in a Store
    n_features_in_: int
    feature_names_in_: Array

    @classmethod
    @cache
    def _defaults(cls) -> dict[str, Any]:
        return {name: p.default for name, p in inspect.signature(cls).parameters.items()}

    def _store(self, arguments: dict[str, Any]) -> None:
        """For `__init__`, given its `locals()`."""
        self.__dict__.update((name, arguments[name]) for name in self._defaults())

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments, by name."""
        return {name: getattr(self, name) for name in self._defaults()}

    def set_params(self, **params: Any) -> Self:
        """Change some of the constructor's arguments."""
        known = self._defaults()
        if unknown := [name for name in params if name not in known]:
            raise ValueError(
                f"Invalid parameter {unknown[0]!r} for {type(self).__name__}. "
                f"Valid parameters are: {', '.join(known)}."
            )
        self.__dict__.update(params)
        return self

    def __repr__(self) -> str:
        defaults = self._defaults()
        with np.printoptions(threshold=6):
            shown = {name: repr(value) for name, value in self.get_params().items()}
        changed = (f"{name}={text}" for name, text in shown.items() if text != repr(defaults[name]))
        return f"{type(self).__name__}({', '.join(changed)})"

    def __getstate__(self) -> dict[str, Any]:
        """An executor belongs to one process, so copies go without it."""
        return self.__dict__ | {"executor": None} if "executor" in self.__dict__ else self.__dict__

    def __sklearn_clone__(self) -> Self:
        from sklearn.base import clone as clone_theirs

        copied = {
            n: clone_theirs(v, safe=False) for n, v in self.get_params().items() if n != "executor"
        }
        return clone(self, **copied)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags, TransformerTags

        classifies = self._kind == "classifier"
        return Tags(
            estimator_type=self._kind,
            target_tags=TargetTags(required=classifies or self._needs_y),
            input_tags=InputTags(sparse=True, allow_nan=self._takes_nan),
            classifier_tags=ClassifierTags(multi_class=not self._is_binary) if classifies else None,
            transformer_tags=TransformerTags() if hasattr(self, "transform") else None,
        )

    def __sklearn_is_fitted__(self) -> bool:
        return "n_features_in_" in self.__dict__

    def _commit(self, table: Table, **fitted: Any) -> None:
        """Set every fitted attribute at once, so that a failed fit leaves the last one whole."""
        fitted["n_features_in_"] = table.values.shape[1]
        if table.feature_names is None:
            self.__dict__.pop("feature_names_in_", None)
        else:
            fitted["feature_names_in_"] = table.feature_names.copy()
        self.__dict__.update(fitted)

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():
            message = f"This {type(self).__name__} is not fitted yet. Call fit first."
            raise interoperable(NotFittedError)(message)

    def _new_samples(self, X: Data) -> Table:
        self._require_fit()
        names = self.__dict__.get("feature_names_in_")
        return in_fitted_order(
            X, names, self.n_features_in_, type(self).__name__, self._reads_blocks
        )


def clone(estimator: Model, **changes: Any) -> Model:
    """An unfitted copy of one of our estimators, or of any that follows the protocol."""
    if not hasattr(estimator, "get_params") or isinstance(estimator, type):
        raise TypeError(f"Expected an estimator, with get_params and fit; got {estimator!r:.80}.")
    if isinstance(estimator, Estimator):
        copy = type(estimator)(**estimator.get_params()).set_params(**changes)
        if "_sklearn_output_config" in vars(estimator):
            vars(copy)["_sklearn_output_config"] = vars(estimator)["_sklearn_output_config"]
        return copy
    from sklearn.base import clone as clone_theirs

    return clone_theirs(estimator).set_params(**changes)


def reseeded(estimator: Model, rng: "np.random.Generator", **changes: Any) -> Model:
    """A clone for one task, whose seeds, nested ones too, all come from `rng`."""
    copy: Any = clone(estimator, **changes)
    names = [name for name in copy.get_params() if name.rpartition("__")[2] == "random_state"]
    is_ours = isinstance(copy, Estimator)
    return copy.set_params(**{name: rng if is_ours else int(rng.integers(2**31)) for name in names})


class Classifier(Estimator):
    _kind = "classifier"
    classes_: Array

    def predict(self, X: Data) -> Array:
        raise NotImplementedError

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """The share of samples whose class is predicted correctly."""
        table = as_table(X, in_blocks=self._reads_blocks)
        truth = as_labels(y, "y", table)
        weights = (
            None if sample_weight is None else as_weights(sample_weight, "sample_weight", table)
        )
        predicted = self.predict(X)
        if isinstance(truth.classes[0], str) != isinstance(self.classes_[0], str):
            raise ValueError(
                f"y has the labels {some_of(truth.classes)}, but the fit had "
                f"{some_of(self.classes_)}. Use one type."
            )
        return float(np.average(predicted == truth.classes[truth.codes], weights=weights))

"""The soft-margin support vector machine."""

from typing import Any, Self

import numpy as np

from fastmix._core.estimator import Classifier
from fastmix._core.finite import require_finite, require_moderate
from fastmix._core.linear_rule import LinearRule
from fastmix._core.options import check_choice, check_integer, check_number
from fastmix._core.per_sample import as_weights
from fastmix._core.resampler import Fold, Resampler
from fastmix._core.table import Table
from fastmix._core.typing import Array, Data, Floats, Indices
from fastmix.classify._gram import Kernel, checked_inner_products, typical_sample, weights_of
from fastmix.classify._linear import training_data
from fastmix.classify._machines import LARGEST_GRAM, Machines, class_scores, sample_costs


class MarginClassifier(Classifier):
    """Classifies by the votes of one machine for each pair of classes."""

    intercept_: Floats
    converged_: bool
    _rule: LinearRule | None

    def _margins(self, table: Table) -> Floats:
        assert self._rule is not None
        return self._rule.scores(table, None)

    def _linear_attributes(
        self, centre: Floats, weights: Floats, machines: Machines
    ) -> dict[str, Any]:
        """scikit-learn's signs: positive for the second of two classes, else a pair's first."""
        sign = -1 if machines.n_classes == 2 else 1
        return {
            "coef_": sign * weights,
            "intercept_": sign * (machines.intercepts - np.einsum("kj,j->k", weights, centre)),
            "converged_": machines.converged,
            "_rule": LinearRule(centre, weights, machines.intercepts),
        }

    def decision_function(self, X: Data) -> Floats:
        """For two classes, the margin toward the second. For more, a score for each class."""
        margins = self._margins(self._new_samples(X))
        return (
            -margins[:, 0] if len(self.classes_) == 2 else class_scores(margins, len(self.classes_))
        )

    def predict(self, X: Data) -> Array:
        """The class of each sample."""
        scores = self.decision_function(X)
        return self.classes_[
            (scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)
        ]


def _variance(table: Table, counts: Floats) -> float:
    """Of all the values of X, with each sample counted as often as `counts` says."""
    means = table.values.mean(axis=1, dtype=np.float64)
    variances = table.values.var(axis=1, dtype=np.float64)
    return float(
        np.average(variances + (means - np.average(means, weights=counts)) ** 2, weights=counts)
    )


class SupportVectorClassifier(MarginClassifier):
    """A soft-margin support vector machine with an intercept; one against one for more classes.

    The dual is solved on the Gram matrix, by pairwise and Newton steps, so unscaled data converge
    too. Past 1,500 samples it is solved in working sets, and memory stays bounded.

    Parameters
    ----------
    C : float
    kernel : {"linear", "poly", "rbf"}
    degree, gamma, coef0
        As in scikit-learn's `SVC`.
    class_weight : dict, "balanced" or None
    tol : float
        On the optimality conditions, in units of the margin.

    Attributes
    ----------
    coef_ : (n_pairs, n_features) array
        For the linear kernel only.
    intercept_ : (n_pairs,) array
    support_ : array
        The rows of the support vectors.
    converged_ : bool

    Examples
    --------
    >>> model = SupportVectorClassifier().fit([[0.0], [2.0], [6.0]], ["a", "a", "b"])
    >>> model.coef_.item(), model.intercept_.item()
    (0.5, -2.0)
    """

    support_: Indices
    _expansion: tuple[Kernel, Floats, Floats, Floats, Floats]

    def __init__(
        self,
        C: float = 1.0,
        kernel: str = "linear",
        *,
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        class_weight: Any = None,
        tol: float = 1e-6,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.class_weight = class_weight
        self.tol = tol

    def _centre(self, table: Table) -> Floats:
        check_choice("kernel", self.kernel, ("linear", "poly", "rbf"))
        return np.zeros(table.values.shape[1]) if self.kernel == "poly" else typical_sample(table)

    def _checked_kernel(self, table: Table, counts: Floats) -> Kernel:
        if self.kernel == "linear":
            return Kernel("linear")
        if isinstance(self.gamma, str):
            by_scale = check_choice("gamma", self.gamma, ("scale", "auto")) == "scale"
            gamma = 1 / (table.values.shape[1] * ((by_scale and _variance(table, counts)) or 1))
        else:
            gamma = check_number("gamma", self.gamma)
        # A negative coef0 would make the kernel indefinite, and the optimum not unique.
        return Kernel(
            self.kernel,
            gamma,
            check_integer("degree", self.degree),
            check_number("coef0", self.coef0),
        )

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit to samples x features `X` and class labels `y`."""
        table, labels = training_data(X, y)
        values, centre = table.values, self._centre(table)
        counts = (
            np.ones(len(values))
            if sample_weight is None
            else as_weights(sample_weight, "sample_weight", table)
        )
        machines = Machines(
            labels, sample_costs(self, labels, counts), check_number("tol", self.tol)
        )
        if len(values) <= LARGEST_GRAM:
            products = checked_inner_products(table, centre)
            kernel, norms = self._checked_kernel(table, counts), products.diagonal().copy()
            machines.solve(kernel.of_products(products, norms, norms))
        else:
            require_moderate(table)
            kernel = self._checked_kernel(table, counts)
            machines.solve_in_parts(values, centre, kernel)
        machines.report()

        support = np.flatnonzero(machines.betas.any(axis=0))
        if kernel.name == "linear":
            self.__dict__.pop("_expansion", None)
            fitted = self._linear_attributes(
                centre, weights_of(values, centre, machines.betas), machines
            )
        else:
            self.__dict__.pop("coef_", None)
            fitted = {
                "intercept_": machines.intercepts * (-1 if machines.n_classes == 2 else 1),
                "converged_": machines.converged,
                "_rule": None,
                "_expansion": (
                    kernel,
                    centre,
                    values[support] - centre,
                    machines.betas[:, support],
                    machines.intercepts,
                ),
            }
        self._commit(table, classes_=labels.classes, support_=support, **fitted)
        return self

    def _margins(self, table: Table) -> Floats:
        if self._rule is not None:
            return super()._margins(table)
        require_finite(table)
        kernel, centre, vectors, betas, intercepts = self._expansion
        return kernel.expansion(table.values, centre, vectors, betas) + intercepts

    def _resampler(self, table: Table) -> Resampler:
        return (GramResampler if len(table.values) <= LARGEST_GRAM else Resampler)(self, table)


class GramResampler(Resampler):
    """Inner products involve no labels and no other samples, so all resamples share them."""

    def __init__(self, estimator: SupportVectorClassifier, table: Table) -> None:
        super().__init__(estimator, table)
        self._products = checked_inner_products(table, estimator._centre(table))

    def predict(self, fold: Fold) -> tuple[Indices, Floats]:
        model, norms = self.estimator, self._products.diagonal()
        counts = np.bincount(fold.train, minlength=len(norms)).astype(np.float64)
        gram = model._checked_kernel(self.table, counts).of_products(
            self._products.copy(), norms, norms
        )
        machines = Machines(
            fold.labels, sample_costs(model, fold.labels, counts), check_number("tol", model.tol)
        )
        machines.solve(gram)
        scores = class_scores(
            gram[fold.test] @ machines.betas.T + machines.intercepts, machines.n_classes
        )
        return scores.argmax(axis=1), scores

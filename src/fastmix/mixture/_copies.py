"""A factor model for data in which some features are exact copies of others.

A factor that fits a copied feature exactly has unbounded likelihood, and can attract every start.
"""

from typing import Any

import numpy as np

from fastmix._core.estimator import clone
from fastmix._core.exceptions import quietly
from fastmix._core.store import Store
from fastmix._core.table import Table
from fastmix._core.typing import Floats
from fastmix._kernels.family import Assignment
from fastmix.mixture._base import likelihood_attributes, rescaled
from fastmix.mixture._units import measure_units


def refit_without_copies(model: Any, table: Table, weights: Floats | None) -> dict[str, Any] | None:
    """Fit one of each set of copies, and give the rest its parameters. None if that cannot help.

    The likelihood reported is that of the resulting model on all features.
    """
    units, rng = measure_units(table, weights, 0.0, False, 1), np.random.default_rng(0)
    rows = units.standardised(units.draw_rows(1000, rng))
    signatures = np.einsum("n,nj->j", rng.standard_normal(len(rows)), rows)
    sizes = np.where(units.redundant, -1.0 - np.arange(len(signatures)), np.abs(signatures))
    order = sizes.argsort(kind="stable")
    is_new = np.diff(sizes[order], prepend=-np.inf) > 1e-11 * np.sqrt(len(rows))
    if is_new.all() or is_new.sum() <= model.n_factors:
        return None
    kept, source = order[is_new], (is_new.cumsum() - 1)[order.argsort()]
    with quietly():
        values = table.values
        distinct = values.of_features(kept) if isinstance(values, Store) else values[:, kept]
        fit = clone(model, verbose=0).fit(Table(distinct), sample_weight=weights)
    if fit.collapsed_:
        return None

    ratio = (
        np.where(signatures * signatures[kept][source] < 0, -1, 1)
        * units.scale
        / units.scale[kept][source]
    )
    fit.means_ = (fit.means_ - units.centre[kept])[:, source] * ratio + units.centre
    fit.loadings_ = fit.loadings_[:, source] * ratio[:, None]
    fit.uniquenesses_ = fit.uniquenesses_[:, source] * ratio**2
    fit._redundant = None if fit._redundant is None else fit._redundant[source]
    if fit.common_loadings_ is not None:
        # Keep A' D^-1 A = I, which the copies have changed.
        common = fit.common_loadings_[source] * ratio[:, None]
        basis = np.linalg.cholesky(common.T @ (common / fit.uniquenesses_[0][:, None])).T
        fit.common_loadings_ = common @ np.linalg.inv(basis)
        fit.factor_means_ = fit.factor_means_ @ basis.T
        fit.factor_covariances_ = basis @ fit.factor_covariances_ @ basis.T

    weights, weight_unit = rescaled(weights)
    counts, densities = np.ones(len(table.values)) if weights is None else weights, []
    for assignment in (Assignment.POSTERIOR, Assignment.LIKELIEST):
        densities.append(np.empty(len(counts)))
        fit._expect(table, assignment, log_density=densities[-1])
    total, hard = np.einsum("kn,n->k", densities, counts)
    trace = np.append(fit.lower_bounds_ * counts.sum(), fit._training_totals[0])
    fitted = {name: value for name, value in vars(fit).items() if name not in fit.get_params()}
    return fitted | likelihood_attributes(
        trace - trace[-1] + total, hard, counts.sum(), weight_unit
    )

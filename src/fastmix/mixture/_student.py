"""Mixtures of t distributions."""

from typing import Any

from fastmix._core.typing import Data, Floats, Seed
from fastmix.mixture._base import Mixture
from fastmix.mixture._degrees import Degrees
from fastmix.mixture._gaussian import GaussianMixture


class StudentMixture(GaussianMixture):
    """A mixture of multivariate t distributions (Peel and McLachlan 2000), which resists outliers.

    Each step weights a sample by ``(df + p) / (df + its squared Mahalanobis distance)``.

    Parameters
    ----------
    df : "separate", "shared" or float
        Estimated for each component or once for all, from 1 to 200; or fixed.
    df_init : (n_components,) array or None

    The other parameters are those of `GaussianMixture`.

    Attributes
    ----------
    df_ : (n_components,) array
    covariances_ : array
        The scale matrices. For df > 2, a component's covariance is df / (df - 2) times its own.

    The other attributes are those of `GaussianMixture`.

    Examples
    --------
    >>> X = [[0.8], [1.0], [1.1], [1.3], [0.9], [100.0]]
    >>> StudentMixture(1).fit(X).means_.round(1).item()
    1.0
    """

    df: str | float
    df_: Floats

    def __init__(
        self,
        n_components: int = 1,
        df: str | float = "separate",
        *,
        covariance_type: str = "full",
        tol: float | None = None,
        reg_covar: float | None = None,
        max_iter: int = 10_000,
        n_init: int = 1,
        init_params: str = "auto",
        weights_init: Data = None,
        means_init: Data = None,
        precisions_init: Data = None,
        df_init: Data = None,
        labels_init: Data = None,
        random_state: Seed = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        accelerate: bool = True,
        n_threads: int | None = None,
        progress: bool | None = None,
        executor: Any = None,
    ) -> None:
        self._store(locals())

    _of_few_rows = Mixture._of_few_rows

    def _degrees(self) -> Degrees:
        return Degrees.read(self.df, self.accelerate is True)

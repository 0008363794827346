"""The Gaussian mixture estimator."""

import warnings
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ...kernels.gaussian import encode_gaussians, posterior
from ...rows import Rows
from ..base import ConvergenceWarning, Estimator
from ..blas import one_blas_thread
from ..kmeans import KMeans
from ..loop import iterate
from ..validation import (
    Seed,
    check_array,
    check_choice,
    check_count,
    check_group_count,
    check_non_negative,
    check_rows,
    check_seed,
)
from .em import EM


class GaussianMixture(Estimator):
    """A mixture of Gaussians with full covariances, fitted by EM.

    Parameters
    ----------
    n_components : int
    covariance_type : "full"
    tol : float
        Stop when the log-likelihood per row changes by less than this.
    reg_covar : float or None
        A number is added to each covariance's diagonal. With None, no component may be narrower
        in any direction than 1e-6 of the columns' variances.
    max_iter : int
    init_params : "kmeans" or array (n_components, n_features)
        Rows go to the nearest of k-means' centres or the given ones, and one M step follows.
    random_state : int, Generator, RandomState or None

    Attributes
    ----------
    weights_ : array (n_components,)
    means_ : array (n_components, n_features)
    covariances_, precisions_, precisions_cholesky_ : array (n_components, n_features, n_features)
    loss_history_ : array (n_iter_ + 1,)
        The total negative log-likelihood after the first M step and after each iteration.
    lower_bound_ : float
        The log-likelihood per row before the last M step.
    converged_ : bool
    n_iter_ : int
    """

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float | None = None,
        max_iter: int = 100,
        init_params: str | ArrayLike = "kmeans",
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.init_params = init_params
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        rows = check_rows(X)
        check_choice("covariance_type", self.covariance_type, ["full"])
        max_iter = check_count("max_iter", self.max_iter, least=0)
        tol = check_non_negative("tol", self.tol)
        if self.reg_covar is not None:
            check_non_negative("reg_covar", self.reg_covar)
        with one_blas_thread():
            run = EM(self._centres(rows), rows, tol, self.reg_covar)
            losses, self.converged_ = iterate(run, rows, max_iter)
            precisions = run.factors @ run.factors.transpose(0, 2, 1)
        dtype = rows.float_type
        self.weights_, self.means_ = run.weights.astype(dtype), run.means.astype(dtype)
        self.covariances_, self.precisions_ = (
            run.covariances.astype(dtype),
            precisions.astype(dtype),
        )
        self.precisions_cholesky_ = run.factors.astype(dtype)
        self.loss_history_, self.n_iter_ = np.array(losses), len(losses) - 1
        self.lower_bound_ = -losses[max(self.n_iter_ - 1, 0)] / rows.total_weight
        self.n_features_in_ = rows.n_features
        if max_iter and tol and not self.converged_:
            message = f"EM has not converged in max_iter={max_iter} iterations: raise it, or tol"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def _centres(self, rows: Rows) -> np.ndarray:
        n_components = check_group_count("n_components", self.n_components, rows.n_rows)
        if not isinstance(self.init_params, str):
            return check_array(self.init_params, "init_params", (n_components, rows.n_features))
        check_choice("init_params", self.init_params, ["kmeans"])
        clusters = KMeans(n_components, random_state=check_seed(self.random_state))._fit_rows(rows)
        return clusters.cluster_centers_.astype(float)

    def _posterior(self, X: ArrayLike, part: str) -> np.ndarray:
        rows = self._new_rows(X)
        dtype = np.promote_types(rows.float_type, self.means_.dtype)
        mixture = encode_gaussians(self.weights_, self.means_, self.precisions_cholesky_, dtype)
        everything = part == "responsibilities"
        return rows.collect(lambda block: getattr(posterior(block.X, mixture, everything), part))

    def score_samples(self, X: ArrayLike) -> np.ndarray:
        """The log-density at each row."""
        return self._posterior(X, "log_densities")

    def score(self, X: ArrayLike, y: object = None) -> float:
        """The mean log-density of the rows."""
        return float(self.score_samples(X).mean(dtype=float))

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Each component's probability for each row: (n_samples, n_components)."""
        return self._posterior(X, "responsibilities")

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The most probable component of each row."""
        return self._posterior(X, "labels")

    def fit_predict(self, X: ArrayLike, y: object = None) -> np.ndarray:
        return self.fit(X).predict(X)

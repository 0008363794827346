"""The principal component analysis estimator."""

import numbers
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ...kernels.projection import project
from ..base import Estimator, combine
from ..blas import one_blas_thread
from ..validation import check_choice, check_count, check_rows
from .spectrum import find_spectrum


class PCA(Estimator):
    """The orthogonal directions along which the rows vary most.

    Parameters
    ----------
    n_components : int, float or None
        How many to keep, or between 0 and 1 the share of variance to keep. None keeps all.
    standardize : bool
        Divide each column by its standard deviation (ddof=1) first.

    Attributes
    ----------
    components_ : array (n_components_, n_features)
        Unit rows, each with its entry of largest size positive.
    explained_variance_, explained_variance_ratio_, singular_values_ : array (n_components_,)
    mean_, scale_ : array (n_features,)
        `scale_` is 1 without `standardize`, and for a constant column.
    noise_variance_ : float
        The mean of the variances left out.
    n_components_, n_samples_ : int
    """

    def __init__(self, n_components: float | None = None, *, standardize: bool = False) -> None:
        self.n_components = n_components
        self.standardize = standardize

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        rows = check_rows(X)
        if rows.n_rows < 2:
            raise ValueError("PCA needs at least 2 rows to have a variance, but n_samples=1")
        check_choice("standardize", self.standardize, [False, True])
        self._n_wanted(np.ones(min(rows.n_rows, rows.n_features)))  # fail before the work
        with one_blas_thread():
            mean, scale, variances, axes = find_spectrum(rows, self.standardize, self._n_wanted)
            count = self._n_wanted(variances)
            components = axes(count)
        # Entries that tie in size to within rounding must not decide the sign by chance.
        sizes = abs(components)
        leading = (sizes > (1 - 1e-5) * sizes.max(axis=1, keepdims=True)).argmax(axis=1)
        components = components * np.sign(components[np.arange(count), leading])[:, None]

        dtype, variances = rows.float_type, np.maximum(variances, 0)
        self.components_ = np.ascontiguousarray(components, dtype)
        self.mean_, self.scale_ = mean.astype(dtype), scale.astype(dtype)
        self.explained_variance_ = variances[:count].astype(dtype)
        self.explained_variance_ratio_ = (variances[:count] / (variances.sum() or 1)).astype(dtype)
        self.singular_values_ = np.sqrt(variances[:count] * (rows.n_rows - 1)).astype(dtype)
        self.noise_variance_ = float(variances[count:].mean()) if count < len(variances) else 0.0
        self.n_components_, self.n_samples_ = count, rows.n_rows
        self.n_features_in_ = rows.n_features
        return self

    def _n_wanted(self, variances: np.ndarray) -> int:
        wanted = self.n_components
        if wanted is None:
            return len(variances)
        if isinstance(wanted, numbers.Real) and 0 < wanted < 1:
            kept = np.maximum(variances, 0).cumsum()
            return 1 + int(kept[:-1].searchsorted(wanted * kept[-1]))
        count = check_count("n_components", wanted)
        if count > len(variances):
            raise ValueError(
                f"n_components={count} is more than min(n_samples, n_features)={len(variances)}"
            )
        return count

    def transform(self, X: ArrayLike) -> np.ndarray:
        """The rows' coordinates along the components."""
        rows = self._new_rows(X)
        origin = self.mean_.astype(np.promote_types(rows.float_type, self.mean_.dtype))
        axes = self.components_ / self.scale_
        return rows.collect(lambda block: project(block.X, origin, axes))

    def fit_transform(self, X: ArrayLike, y: object = None) -> np.ndarray:
        return self.fit(X).transform(X)

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """The rows, in their original units, that have these coordinates."""
        self._check_fitted()
        rebuilt = combine(X, self.components_ * self.scale_)
        rebuilt += self.mean_
        return rebuilt

"""What the estimators have in common: scikit-learn's parameter protocol, without importing it."""

import inspect
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..rows import Rows
from .blas import one_blas_thread
from .validation import check_matrix, check_rows


class NotFittedError(ValueError, AttributeError):
    """A method that needs a fitted model was called before `fit`."""


class ConvergenceWarning(UserWarning):
    """A fit ended without reaching what was asked of it."""


class Estimator:
    n_features_in_: int

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments. None is an estimator, so `deep` has nothing to add."""
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **params: Any) -> Self:
        known = self.get_params()
        for name in params.keys() - known.keys():
            raise ValueError(f"{type(self).__name__} has no parameter {name!r}: {sorted(known)}")
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        defaults = inspect.signature(type(self)).parameters
        changed = (
            f"{name}={value!r}"
            for name, value in self.get_params().items()
            if repr(value) != repr(defaults[name].default)
        )
        return f"{type(self).__name__}({', '.join(changed)})"

    def _check_fitted(self) -> None:
        if not hasattr(self, "n_features_in_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first")

    def _new_rows(
        self, X: ArrayLike, sample_weight: ArrayLike | None = None, **allowed: bool
    ) -> Rows:
        """Check data given to a fitted model."""
        return self._check_columns(check_rows(X, sample_weight, **allowed))

    def _check_columns(self, rows: Rows) -> Rows:
        self._check_fitted()
        if rows.n_features != self.n_features_in_:
            raise ValueError(
                f"X has {rows.n_features} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input"
            )
        return rows


def combine(coordinates: ArrayLike, components: np.ndarray) -> np.ndarray:
    """coordinates @ components, for `inverse_transform`."""
    matrix = check_matrix(coordinates)
    if matrix.shape[1] != len(components):
        raise ValueError(
            f"X has {matrix.shape[1]} columns, but the model has {len(components)} components"
        )
    with one_blas_thread():
        return matrix @ components

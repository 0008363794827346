"""What the estimators have in common: scikit-learn's protocol, without importing it."""

import copy
import inspect
import os
import warnings
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from ..kernels.arrays.dense_or_sparse import dense
from ..kernels.linalg.reconstruction import expand
from ..rows import Rows
from .ecosystem import OUTPUTS, ConvergenceWarning, NotFittedError, shared_with_sklearn, tags
from .inputs import check_rows
from .validation import check_choice, check_matrix, check_memory


class Estimator:
    n_features_in_: int
    feature_names_in_: np.ndarray
    _estimator_type: ClassVar[str | None] = None
    _input_tags: ClassVar[dict[str, bool]] = {}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments. None is an estimator, so `deep` has nothing to add."""
        arguments = inspect.signature(type(self)).parameters.values()
        return {a.name: getattr(self, a.name) for a in arguments if a.kind != a.VAR_KEYWORD}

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

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_features_in_")

    def __sklearn_tags__(self) -> Any:
        return tags(self._estimator_type, isinstance(self, Transformer), **self._input_tags)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model as an NPZ file, for `fastunsup.load`."""
        from .storage import save_model

        save_model(path, self)

    def _stored_shapes(self) -> list[tuple[np.ndarray, tuple[int, ...]]]:
        """The fitted arrays that kernels index, each with the shape it must have."""
        raise NotImplementedError

    def _without_rows(self) -> Self:
        """A copy that is small enough to send to workers."""
        light = copy.copy(self)
        vars(light).pop("labels_", None)
        return light

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            message = f"This {type(self).__name__} is not fitted yet: call fit first"
            raise shared_with_sklearn(NotFittedError)(message)

    def _new_rows(self, X: Any, sample_weight: ArrayLike | None = None) -> Rows:
        """Check data given to a fitted model."""
        self._check_fitted()
        return self._check_columns(check_rows(X, sample_weight))

    def _check_columns(self, rows: Rows) -> Rows:
        self._check_fitted()
        if rows.n_features != self.n_features_in_:
            raise ValueError(
                f"X has {rows.n_features} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input"
            )
        return rows


class Transformer(Estimator):
    def _n_outputs(self) -> int:
        raise NotImplementedError

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """Names for the columns of `transform`. They do not depend on the input's."""
        self._check_fitted()
        if input_features is not None:
            given = np.asarray(input_features, object)
            if not np.array_equal(given, getattr(self, "feature_names_in_", given)):
                raise ValueError("input_features is not equal to feature_names_in_")
            if len(given) != self.n_features_in_:
                raise ValueError(
                    f"input_features should have length equal to {self.n_features_in_}"
                )
        prefix = type(self).__name__.lower()
        return np.array([f"{prefix}{j}" for j in range(self._n_outputs())], object)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Make `transform` and `fit_transform` return "pandas" or "polars" frames, or "default"."""
        if transform is not None:
            check_choice("transform", transform, OUTPUTS)
            self._sklearn_output_config = {"transform": transform}  # `clone` copies this name
        return self


def warn_of_convergence(message: str, depth: int = 0) -> None:
    """`depth` is the number of calls between the public method and the caller of this."""
    warnings.warn(message, shared_with_sklearn(ConvergenceWarning), stacklevel=5 + depth)


def combine(coordinates: Any, basis: np.ndarray, offset: np.ndarray | float = 0.0) -> np.ndarray:
    """coordinates @ basis + offset, for `inverse_transform`."""
    matrix = check_matrix(dense(coordinates))
    if matrix.shape[1] != len(basis):
        raise ValueError(
            f"X has {matrix.shape[1]} columns, but the model has {len(basis)} components"
        )
    check_memory(len(matrix) * basis[0].nbytes, "The rebuilt rows")
    return expand(matrix, basis, offset)

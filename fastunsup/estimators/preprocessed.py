"""A model together with the steps that prepare its input, as the commands fit and save it."""

import os
from typing import Any, NamedTuple, Self

import numpy as np

from ..kernels.arrays.dense_or_sparse import is_sparse
from ..rows import Block, Rows
from ..rows.base import Part
from .attributes import check_column_names
from .base import extras_of
from .columns import column_moments, is_varying
from .ecosystem import check_names, column_names
from .inputs import SparseError, check_values, is_dask
from .pca import PCA
from .validation import check_shape
lazy from ..rows.on_dask import lazily
lazy from .model_file.writing import save_model

_ROW_METHODS = (
    "predict",
    "predict_proba",
    "score",
    "score_samples",
    "transform",
    "reconstruction_error",
    "outlier_shares",
    "junk_chances",
)
_OWN_VARIABLES = "steps", "model", "feature_names_in_"


class Steps(NamedTuple):
    """In this order. Those that are None are left out."""

    fill: np.ndarray | None = None  # for NaN in each column
    mean: np.ndarray | None = None
    scale: np.ndarray | None = None
    pca: PCA | None = None

    def __bool__(self) -> bool:
        return any(step is not None for step in self)

    def apply(self, X: np.ndarray) -> np.ndarray:
        for known in self.fill, self.mean:
            if known is not None and X.shape[1] != len(known):
                raise ValueError(f"X has {X.shape[1]} features, but the model has {len(known)}")
        if is_sparse(X) and (self.fill is not None or self.mean is not None):
            raise SparseError("Filling and standardising would make sparse rows dense")
        dtype = np.float32 if X.dtype == np.float32 else float
        if self.fill is not None:
            X = np.where(np.isnan(X), self.fill.astype(dtype), X)
        if self.mean is not None:
            X = np.subtract(X, self.mean, out=np.empty(X.shape, dtype))
            X /= self.scale
        return X if self.pca is None else self.pca.transform(X)

    def convert(self, rows: Rows) -> Rows:
        return rows.converted(_stepped, self) if self else rows


def _stepped(block: Block, steps: Steps) -> Part:
    return steps.apply(block.X), block.weights


def learn_steps(
    rows: Rows, fill: bool, standardize: bool, n_components: float | None
) -> tuple[Steps, Rows]:
    """The steps, and the rows after them."""
    steps = Steps()
    if fill:
        steps = Steps(fill=column_moments(rows, gapped=True)[0])
        rows = steps.convert(rows)
    if standardize:
        checked = check_values(rows, allow_nan=True)
        mean, variances = column_moments(checked.rows, checked.traits.has_nan)
        scale = np.sqrt(np.where(is_varying(mean, variances), variances, 1))
        steps = steps._replace(mean=mean, scale=scale)
        rows = steps._replace(fill=None).convert(rows)
    if n_components:
        steps = steps._replace(pca=PCA(n_components).fit(rows))
        rows = Steps(pca=steps.pca).convert(rows)
    return steps, rows


class Preprocessed:
    """Its methods take the original columns. `model`'s attributes are in the prepared ones."""

    _name_in_file = "Preprocessed"
    _notes: Any = None  # how a command read the model's columns, if one wrote its file

    def __init__(self, steps: Steps, model: Any, names: np.ndarray | None) -> None:
        self.steps, self.model, self.feature_names_in_ = steps, model, names

    @property
    def n_features_in_(self) -> int:
        first = next(step for step in self.steps if step is not None)
        return first.n_features_in_ if isinstance(first, PCA) else len(first)

    def prepare(self, X: Any) -> Any:
        check_names(column_names(X), self.feature_names_in_)
        if isinstance(X, Rows):
            return self.steps.convert(X)
        if is_dask(X):
            return lazily(self.prepare, self.prepare(np.ones((1, X.shape[1]), X.dtype))[:0], X)
        return self.steps.apply(X if is_sparse(X) else check_shape(X))

    def impute(self, X: Any) -> Any:
        """Fill the gaps of X as a mixture's `impute` does, in the original columns."""
        if self.steps.fill is not None or self.steps.pca is not None:
            raise ValueError("A model that was fitted with --missing mean or --pca cannot impute")
        if is_dask(X):
            return lazily(self.impute, self.impute(np.ones((1, X.shape[1]), X.dtype))[:0], X)
        imputed, given = self.model.impute(self.prepare(X)), check_shape(X)
        restored = (imputed * self.steps.scale + self.steps.mean).astype(imputed.dtype)
        return np.where(np.isnan(given), restored, given)

    def __getattr__(self, name: str) -> Any:
        if name in _ROW_METHODS:
            method = getattr(self.model, name)
            return lambda X, *args, **kwargs: method(self.prepare(X), *args, **kwargs)
        if name.endswith("_") and not name.startswith("_"):
            return getattr(self.model, name)
        raise AttributeError(f"Preprocessed has no attribute {name!r}: see its .model and .steps")

    def __setattr__(self, name: str, value: Any) -> None:
        """Pass a fitted attribute on to the model, from which it is also read."""
        if name == "n_features_in_":
            raise ValueError("n_features_in_ follows from the steps, and cannot be set")
        if name == "feature_names_in_" and value is not None:
            value = check_column_names(value, self.n_features_in_)
        if name not in _OWN_VARIABLES and name in self.model._attribute_names():
            setattr(self.model, name, value)
        else:
            super().__setattr__(name, value)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model and its steps as an NPZ file, for `fastunsup.load`."""
        save_model(path, self)

    def _sections(self) -> dict[str, dict[str, Any]]:
        """Return the fields that a model file stores."""
        attributes = {"model": self.model, "feature_names_in_": self.feature_names_in_}
        extras = extras_of(type(self), vars(self), _OWN_VARIABLES)
        return {"steps": self.steps._asdict(), "attributes": attributes, "extras": extras}

    @classmethod
    def _from_sections(cls, steps: dict, attributes: dict, extras: dict) -> Self:
        whole = cls(Steps(**steps), attributes["model"], attributes["feature_names_in_"])
        vars(whole).update(extras_of(cls, extras, _OWN_VARIABLES))
        return whole

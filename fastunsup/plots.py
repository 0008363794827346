"""Pictures of a fitted PCA. Each draws on given or new Matplotlib axes, and returns them."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .estimators.pca import PCA
from .estimators.validation import check_count
from .report import charts


def variance_kept(model: PCA, axes: Any = None) -> Any:
    """Plot the cumulative share of explained variance against the number of components."""
    model._check_fitted()
    kept = 100 * model.explained_variance_ratio_.cumsum()
    return charts.curve(np.arange(len(kept)) + 1, kept, "Components", "Variance kept (%)", axes)


def projection(
    model: PCA, X: ArrayLike, labels: ArrayLike | None = None, dimensions: int = 2, axes: Any = None
) -> Any:
    """Plot the rows of X along the first 2 or 3 components, with a marker for each label."""
    points = model.transform(X)
    if dimensions not in (2, 3) or dimensions > model.n_components_:
        raise ValueError(f"dimensions must be 2 or 3, and the model keeps {model.n_components_}")
    groups = np.zeros(len(points), int) if labels is None else np.asarray(labels)
    if groups.shape != (len(points),):
        raise ValueError(f"labels must have shape ({len(points)},), not {groups.shape}")
    shares = model.explained_variance_ratio_[:dimensions]
    names = [f"Component {i} ({share:.1%})" for i, share in enumerate(shares, start=1)]
    return charts.scatter(points[:, :dimensions], groups, names, axes)


def components(model: Any, shape: tuple[int, ...], count: int = 20, axes: Any = None) -> Any:
    """Show the first components of a PCA or NMF as images, each stretched to full contrast."""
    model._check_fitted()
    if (
        math.prod(shape) != model.n_features_in_
        or tuple(shape[2:]) not in ((), (3,))
        or len(shape) < 2
    ):
        raise ValueError(
            f"shape must be (height, width) or (height, width, 3) with {model.n_features_in_} "
            f"values in all, not {shape}"
        )
    images = charts.stretched(model.components_[: check_count("count", count)])
    return charts.mosaic(images.reshape(-1, *shape), axes)

"""What a batch run writes for each row."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ..estimators.kmeans import KMeans
from ..estimators.mixture import GaussianMixture
from ..estimators.nmf import RobustNMF
from ..estimators.pca import PCA
from ..estimators.preprocessed import Preprocessed
from ..io.tables import Chunk
from ..kernels.arrays.dense_or_sparse import is_sparse, squared_lengths

# A robust NMF has the first of these columns, and under the adaptive loss the second too.
_OUTLIER_COLUMNS = "outlier_share", "junk_chance"


def bare(model: Any) -> Any:
    """Return the estimator itself, without any preprocessing around it."""
    return model.model if isinstance(model, Preprocessed) else model


def n_groups(model: Any) -> int:
    """Return the model's k: its number of clusters or components."""
    model = bare(model)
    return len(model.weights_) if isinstance(model, GaussianMixture) else model._n_outputs()


def _numbered(prefix: str, matrix: np.ndarray, first: int) -> dict[str, np.ndarray]:
    return {f"{prefix}_{j}": column for j, column in enumerate(matrix.T.copy(), first)}


def _scores(model: Any, X: np.ndarray) -> dict[str, np.ndarray]:
    if isinstance(model, Preprocessed):
        model, X = model.model, model.prepare(X)
    if isinstance(model, KMeans):
        return dict(zip(("label", "distance"), model._nearest(X), strict=True))
    if isinstance(model, GaussianMixture):
        densities, labels, chances = model._posterior(X, everything=True)
        return {"label": labels, "log_density": densities} | _numbered("probability", chances, 0)
    if isinstance(model, RobustNMF):
        coordinates, found = np.hsplit(model._coefficients_and_outliers(X), [n_groups(model)])
        outliers = dict(zip(_OUTLIER_COLUMNS, found.T.copy(), strict=False))
    else:
        coordinates, outliers = np.asarray(model.transform(X)), {}
    if isinstance(model, PCA):
        errors = model.reconstruction_error(X)
    elif is_sparse(X):
        # Expanding ‖x − Hᵀw‖² to ‖x‖² − 2⟨Hx, w⟩ + wᵀHHᵀw avoids a dense reconstruction.
        W, H = coordinates.astype(float), model.components_.astype(float)
        errors = np.maximum(squared_lengths(X) + np.vecdot(W @ (H @ H.T) - 2 * (X @ H.T), W), 0)
    else:
        errors = np.nansum(np.square(X - model.inverse_transform(coordinates)), axis=1)
    return _numbered("component", coordinates, 1) | {"reconstruction_error": errors} | outliers


def complete_rows(X: np.ndarray) -> np.ndarray:
    return np.logical_not(np.isnan(X).any(axis=1))


def score_chunks(
    model: Any, chunks: Iterable[Chunk], id_names: list[str], skip: bool
) -> Iterator[dict[str, Any]]:
    """Yield the id columns and the model's results for each chunk, by column name.

    With `skip`, a row with an empty cell keeps its place and gets empty results.
    """
    for X, _, ids in chunks:
        if skip and not (whole := complete_rows(X)).all():
            found = _scores(model, np.nan_to_num(X))
            found = {name: np.ma.masked_array(column, ~whole) for name, column in found.items()}
        else:
            found = _scores(model, X)
        names = [f"{name}_input" if name in found else name for name in id_names]
        yield dict(zip(names, ids, strict=True)) | found

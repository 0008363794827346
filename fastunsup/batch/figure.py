"""The figure of a batch run."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from .. import plots
from ..estimators.mixture import GaussianMixture
from ..estimators.pca import PCA
from ..report import charts
from .fitters import Fitted
from .scores import n_groups

# The panel of component images has room for four rows of six.
_MOST_COMPONENTS, _MOSAIC_COLUMNS = 24, 6


def _view(sample: np.ndarray, labels: np.ndarray | None, axes: Any) -> None:
    """Plot the rows along their first two principal axes.

    If there is only one row or column, plot the first column against the row number.
    """
    if min(sample.shape) >= 2:
        plots.projection(PCA(2).fit(sample), sample, labels, axes=axes)
    else:
        groups = np.zeros(len(sample), int) if labels is None else labels
        points = np.column_stack([sample[:, 0], np.arange(len(sample))])
        charts.scatter(points, groups, ["The only coordinate", "Row of the sample"], axes)


def draw(fitted: Fitted, sample: np.ndarray, shape: tuple[int, int] | None) -> bytes:
    """Return the figure as a PNG.

    The left panel shows how the fit went or how k was chosen, and the right what the model found.
    """
    model = fitted.model
    left, right = Figure(figsize=(10, 4), layout="constrained").subplots(1, 2)
    if fitted.choice:
        fitted.choice.plot(left).set_title(f"k = {n_groups(model)} is chosen")
    elif isinstance(model, PCA):
        plots.variance_kept(model, left)
    else:
        losses, name = model.loss_history_, fitted.facts["objective_name"].capitalize()
        # NMF's loss at its start is left out, since it would dwarf the rest of the curve.
        first = int(len(losses) > 3 and hasattr(model, "components_"))
        charts.curve(np.arange(first, len(losses)), losses[first:], "Iteration", name, left)
    if hasattr(model, "predict"):
        whole = model.impute(sample) if isinstance(model, GaussianMixture) else sample
        _view(whole, model.predict(sample), right)
    elif shape and shape[0] * shape[1] == model.n_features_in_:
        images = charts.stretched(model.components_[:_MOST_COMPONENTS]).reshape(-1, *shape)
        charts.mosaic(images, right, _MOSAIC_COLUMNS).set_title("Components")
    elif isinstance(model, PCA):
        _view(sample / model.scale_, None, right)
    else:
        charts.heat_map(model.components_, "Feature", "Component", right)
    return charts.png(left, dpi=130)

"""Charts, each returned as its axes. Without pyplot they need no screen or global state."""

from collections.abc import Mapping
from io import BytesIO
from typing import Any

import numpy as np
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

# Okabe and Ito's colours, which the colour-blind can tell apart.
COLORS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#F0E442", "#000000"
_MARKERS = "os^DvPX"  # a count coprime to that of the colours, so that 56 pairs differ


def palette(count: int) -> np.ndarray:
    """The first colours as RGB levels."""
    return 255 * to_rgba_array(COLORS[:count])[:, :3]


def _axes(x_label: str, y_label: str, axes: Any = None) -> Any:
    axes = axes or Figure(figsize=(5.2, 3.6), layout="constrained").subplots()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e6e9ed")
    axes.set_axisbelow(True)
    return axes


def png(axes: Any) -> bytes:
    """The figure that these axes are in."""
    buffer = BytesIO()
    axes.figure.savefig(buffer, format="png", dpi=180)
    return buffer.getvalue()


def curve(x: np.ndarray, y: np.ndarray, x_label: str, y_label: str, axes: Any = None) -> Any:
    """A line over whole numbers, with its points marked if they are few."""
    axes = _axes(x_label, y_label, axes)
    axes.plot(x, y, color=COLORS[0], marker="o" if len(x) <= 40 else "", markersize=4)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.ticklabel_format(axis="y", scilimits=(-3, 7), useOffset=False)
    return axes


def elbow_curve(ks: np.ndarray, inertias: np.ndarray, knee: int | None, axes: Any = None) -> Any:
    axes = curve(ks, inertias, "Number of clusters", "Inertia", axes)
    if knee is not None:
        axes.axvline(knee, color=COLORS[1], linestyle="--", label=f"Knee at k = {knee}")
        axes.legend(frameon=False)
    return axes


def scatter(points: np.ndarray, groups: np.ndarray, x_label: str, y_label: str) -> Any:
    """Points in the plane, with a colour and marker for each group."""
    axes = _axes(x_label, y_label)
    for i, group in enumerate(np.unique(groups)):
        style = {"color": COLORS[i % len(COLORS)], "marker": _MARKERS[i % len(_MARKERS)]}
        axes.scatter(*points[groups == group].T, s=20 if len(points) < 500 else 6, **style)
    return axes


def gallery(rows: Mapping[str, np.ndarray], shape: tuple[int, int]) -> Any:
    """Named rows of flattened grey images, with levels from 0 to 255."""
    n_columns = max(map(len, rows.values()))
    cell_height = min(8.8 / max(n_columns, 8) * shape[0] / shape[1], 2)
    figure = Figure(figsize=(10, (cell_height + 0.05) * len(rows) + 0.05), layout="constrained")
    figure.get_layout_engine().set(h_pad=0.02, hspace=0)  # type: ignore[union-attr, call-arg]
    gap = max(shape[1] // 24, 1)
    column = figure.subplots(len(rows), squeeze=False)[:, 0]
    for axes, (name, images) in zip(column, rows.items(), strict=True):
        spaced = np.pad(images.reshape(-1, *shape), ((0, 0), (0, 0), (0, gap)), constant_values=255)
        axes.imshow(
            np.hstack(list(spaced)), cmap="gray", vmin=0, vmax=255, interpolation="antialiased"
        )
        axes.set(xticks=[], yticks=[], frame_on=False, anchor="W")
        axes.set_ylabel(name, rotation=0, ha="right", va="center")
    return column[0]


def stretched(images: np.ndarray) -> np.ndarray:
    """Each row scaled to fill the levels from 0 to 255."""
    low, span = images.min(axis=1, keepdims=True), np.ptp(images, axis=1, keepdims=True)
    return (images - low) * (255 / np.where(span > 0, span, 1))

"""Charts, each returned as its axes. Without pyplot they need no screen or global state."""

from collections.abc import Mapping, Sequence
from io import BytesIO
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import MaxNLocator

# These are Okabe and Ito's colours, which colour-blind readers can tell apart.
COLORS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#F0E442", "#000000"
# The 7 markers are coprime to the 8 colours, so cycling through both gives 56 distinct styles.
_MARKERS = "os^DvPX"
# A scatter plot of more groups than this has no legend, which would not fit beside it.
_LONGEST_LEGEND = 15
# A curve of more points than this has no markers, which would run together.
_MOST_MARKED_POINTS = 40
# A scatter plot of this many points or more has small markers, so that fewer overlap.
_CROWDED_POINTS = 500
# PDFs embed Type 42 (TrueType) fonts, because journals refuse Matplotlib's default Type 3.
_TRUETYPE = 42


def _style(i: int) -> dict[str, str]:
    return {"color": COLORS[i % len(COLORS)], "marker": _MARKERS[i % len(_MARKERS)]}


def palette(count: int) -> np.ndarray:
    """Return the first `count` colours as rows of RGB levels from 0 to 255."""
    return 255 * to_rgba_array(COLORS[:count])[:, :3]


def frame(x_label: str, y_label: str, axes: Any = None) -> Any:
    axes = axes or Figure(figsize=(5.2, 3.6), layout="constrained").subplots()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e6e9ed")
    axes.set_axisbelow(True)
    return axes


def png(axes: Any, dpi: int = 180) -> bytes:
    """Return the whole figure that holds these axes as a PNG."""
    axes.figure.savefig(buffer := BytesIO(), format="png", dpi=dpi)
    return buffer.getvalue()


def pdf(axes: Any) -> bytes:
    with rc_context({"pdf.fonttype": _TRUETYPE}):
        axes.figure.savefig(
            buffer := BytesIO(), format="pdf", dpi=300, metadata={"CreationDate": None}
        )
    return buffer.getvalue()


def curve(x: np.ndarray, y: np.ndarray, x_label: str, y_label: str, axes: Any = None) -> Any:
    """Plot a line over whole numbers, and mark its points if they are few."""
    axes = frame(x_label, y_label, axes)
    axes.plot(
        x, y, color=COLORS[0], marker="o" if len(x) <= _MOST_MARKED_POINTS else "", markersize=4
    )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.ticklabel_format(axis="y", scilimits=(-3, 7), useOffset=False)
    return axes


def elbow_curve(ks: np.ndarray, inertias: np.ndarray, knee: int | None, axes: Any = None) -> Any:
    axes = curve(ks, inertias, "Number of clusters", "Inertia", axes)
    if knee is not None:
        axes.axvline(knee, color=COLORS[1], linestyle="--", label=f"Knee at k = {knee}")
        axes.legend(frameon=False)
    return axes


def curves(
    lines: Mapping[str, Sequence[tuple[int, float]]],
    best: tuple[int, float],
    x_label: str,
    y_label: str,
    axes: Any = None,
) -> Any:
    """Plot named lines over whole numbers, and ring the point `best`."""
    axes = frame(x_label, y_label, axes)
    for i, (name, points) in enumerate(lines.items()):
        axes.plot(*zip(*points, strict=True), markersize=4, label=name, **_style(i))
    axes.plot(*best, "o", markersize=12, markerfacecolor="none", color="black", label="chosen")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(frameon=False)
    return axes


def scatter(points: np.ndarray, groups: np.ndarray, names: Sequence[str], axes: Any = None) -> Any:
    """Plot points in 2 or 3 dimensions, with a colour and marker for each group."""
    if len(names) == 2:
        axes = frame(names[0], names[1], axes)
    else:
        axes = axes or Figure(figsize=(7, 4.6), layout="constrained").add_subplot(projection="3d")
        axes.set(xlabel=names[0], ylabel=names[1], zlabel=names[2])
        axes.set_box_aspect(None, zoom=0.85)
        axes.xaxis.labelpad = axes.yaxis.labelpad = axes.zaxis.labelpad = 10
        axes.tick_params(labelsize=8)
    axes.locator_params(nbins=5)
    labels, numbers = np.unique(groups, return_inverse=True)
    n_styles, size = (
        min(len(labels), len(COLORS) * len(_MARKERS)),
        20 if len(points) < _CROWDED_POINTS else 6,
    )
    marks = [
        axes.scatter(*points[numbers % n_styles == i].T, s=size, **_style(i))
        for i in range(n_styles)
    ]
    if 1 < len(labels) <= _LONGEST_LEGEND:
        # Matplotlib would typeset the text between two dollar signs as mathematics.
        texts = [str(label).replace("$", r"\$") for label in labels]
        beside = 1 if len(names) == 2 else 1.05, 0.5
        axes.legend(
            marks, texts, frameon=False, loc="center left", bbox_to_anchor=beside, fontsize=8
        )
    return axes


def heat_map(matrix: np.ndarray, x_label: str, y_label: str, axes: Any) -> Any:
    """Draw a matrix as colours, with its rows and columns numbered from 1."""
    extent = 0.5, matrix.shape[1] + 0.5, len(matrix) + 0.5, 0.5
    axes.figure.colorbar(axes.imshow(matrix, aspect="auto", extent=extent, cmap="cividis"))
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.locator_params(integer=True)
    return axes


def mosaic(images: np.ndarray, axes: Any = None, n_columns: int = 10) -> Any:
    """Draw grey or RGB images with levels from 0 to 255 in a grid with white gaps."""
    count, height, width, *channels = images.shape
    n_columns = min(n_columns, count)
    n_rows, gap = -(-count // n_columns), max(width // 24, 1)
    padding = (0, n_rows * n_columns - count), (0, gap), (0, gap), *[(0, 0)] * len(channels)
    spaced = np.pad(images.clip(0, 255), padding, constant_values=255).round().astype(np.uint8)
    sheet = spaced.reshape(n_rows, n_columns, height + gap, -1).swapaxes(1, 2)
    sheet = sheet.reshape(n_rows * (height + gap), -1, *channels)
    size = n_columns, min(n_rows * height / width + 0.1, 20)
    axes = axes or Figure(figsize=size, layout="constrained").subplots()
    axes.imshow(sheet[:-gap, :-gap], cmap="gray", vmin=0, vmax=255)
    axes.set(xticks=[], yticks=[], frame_on=False, anchor="W")
    return axes


def gallery(rows: Mapping[str, np.ndarray], shape: tuple[int, int]) -> Any:
    """Draw a labelled row of images for each entry of `rows`, and return the first row's axes.

    The images are flattened and grey, with levels from 0 to 255.
    """
    n_columns = max(map(len, rows.values()))
    cell_height = min(8.8 / max(n_columns, 8) * shape[0] / shape[1], 2)
    layout = ConstrainedLayoutEngine(h_pad=0.02, hspace=0)
    figure = Figure(figsize=(10, (cell_height + 0.05) * len(rows) + 0.05), layout=layout)
    column = figure.subplots(len(rows), squeeze=False)[:, 0]
    for axes, (name, images) in zip(column, rows.items(), strict=True):
        mosaic(images.reshape(-1, *shape), axes, n_columns)
        axes.set_ylabel(name, rotation=0, ha="right", va="center")
    return column[0]


def stretched(images: np.ndarray) -> np.ndarray:
    """Return the images, one per row, each scaled to fill the levels from 0 to 255."""
    low, span = images.min(axis=1, keepdims=True), np.ptp(images, axis=1, keepdims=True)
    return (images - low) * (255 / np.where(span > 0, span, 1))

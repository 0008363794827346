"""The figures of a study, sized for a page. A loss has the same look in all of them."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from ..report import charts
from ..report.page import Picture
from .methods import ORACLE
from .noises import describe
from .results import Panel, Results
from .tables import METRICS

Drawing = tuple[str, Any, str]  # a figure's name, its axes and its caption
_WIDTH = 6.4  # the width of a figure, in inches
_BLUE, _RED, _GREEN, _PURPLE, _ORANGE, _SKY, _, _BLACK = charts.COLORS
# Each loss has a colour, a marker and a line style. Losses that behave alike share a line style.
_LOOKS = {
    "l2": ("#777777", "o", ":"),
    "kl": (_SKY, "s", ":"),
    "l21": (_ORANGE, "x", ":"),
    "l1": (_BLUE, "v", "--"),
    "hypersurface": (_GREEN, "^", "--"),
    "huber": (_ORANGE, "D", "--"),
    "l1-regularized": (_PURPLE, "<", "--"),
    "cim": (_SKY, "P", "-."),
    "cauchy": (_BLUE, "X", "-."),
    "truncated-cauchy": (_GREEN, ">", "-."),
    "adaptive": (_RED, "o", "-"),
    ORACLE: (_BLACK, "_", "-"),
}
# Losses are shifted sideways by less than this share of the smallest gap between noise levels.
_NUDGE = 0.15
# Each noise level gets its own tick unless there are more than this, whose labels would collide.
_MOST_LEVEL_TICKS = 6
# Errors that span more than this ratio get a logarithmic axis, so that the small ones stay apart.
_LOG_AXIS_RATIO = 4
# The pictures prefer a noise level up to this, at which the noisy images are still recognisable.
_MOST_FEATURED_LEVEL = 0.2
# Images fill this share of a figure's width, and a letter of their names is about this wide.
_IMAGE_SHARE, _LETTER_INCHES = 0.93, 0.07


def _look(results: Results, loss: str) -> dict[str, Any]:
    if loss in _LOOKS:
        color, marker, line = _LOOKS[loss]
    else:
        i = [name for name in results.losses if name not in _LOOKS].index(loss)
        color, marker, line = (_PURPLE, _BLUE, _GREEN, _ORANGE)[i % 4], "*hp"[i % 3], "-"
    width = {"adaptive": 1.8, ORACLE: 0.7}.get(loss, 1)
    return {"color": color, "marker": marker, "ls": line, "lw": width, "ms": 3.5, "label": loss}


def _plots(x_label: str, y_labels: list[str], height: float) -> list[Any]:
    figure = Figure(figsize=(_WIDTH, height), layout="constrained")
    row = figure.subplots(1, len(y_labels), squeeze=False)[0]
    return [charts.frame(x_label, label, axes) for label, axes in zip(y_labels, row, strict=True)]


def _finish(row: list[Any]) -> Any:
    for axes in row:
        axes.tick_params(labelsize=8)
        for label in axes.xaxis.label, axes.yaxis.label:
            label.set_size(9)
    entries = row[0].get_legend_handles_labels()
    style = {"frameon": False, "fontsize": 8, "handlelength": 3.2}
    row[0].figure.legend(*entries, loc="outside lower center", ncols=4, **style)
    return row[0]


def _metrics(results: Results, panel: Panel) -> Any:
    levels = results.levels
    shown = [m for m in METRICS if any(results.scores(panel, m, level) for level in levels)]
    row = _plots("Noise level", [METRICS[metric].axis for metric in shown], 3.4)
    # Each loss is nudged sideways, so that error bars do not hide one another.
    nudges = (
        np.linspace(-1, 1, len(results.losses) + 2)[1:-1]
        * _NUDGE
        * min(np.diff(levels), default=0.1)
    )
    for metric, axes in zip(shown, row, strict=True):
        by_level = {level: results.scores(panel, metric, level) for level in levels}
        for loss, nudge in zip(results.losses, nudges, strict=True):
            points = [(x + nudge, *s[loss][:2]) for x, s in by_level.items() if loss in s]
            if points:
                axes.errorbar(*zip(*points, strict=True), elinewidth=0.6, **_look(results, loss))
        if len(levels) <= _MOST_LEVEL_TICKS:
            axes.set_xticks(levels, [f"{level:g}" for level in levels])
    if (bounds := row[0].dataLim).y0 > 0 and bounds.y1 > _LOG_AXIS_RATIO * bounds.y0:
        row[0].set_yscale("log")
        row[0].yaxis.set(
            major_locator=LogLocator(subs=(1, 2, 5)),
            major_formatter=StrMethodFormatter("{x:g}"),
            minor_formatter=NullFormatter(),
        )
    return _finish(row)


def _convergence(results: Results, panel: Panel, level: float) -> Any:
    (axes,) = _plots("Iteration", ["Objective, relative to iteration 1"], 3.2)
    for loss, fit in results.examples(panel, level).items():
        steps = fit.history[1:] / (fit.history[1] or 1)
        axes.plot(np.arange(len(steps)) + 1, steps, markevery=0.15, **_look(results, loss))
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}")
    return _finish([axes])


def _columns(columns: Mapping[str, np.ndarray], shape: tuple[int, int]) -> Any:
    """Draw named columns of images, slanting the names if they would not fit side by side."""
    width, n_rows = min(_IMAGE_SHARE * _WIDTH / len(columns), 0.9), max(map(len, columns.values()))
    longest, height = (
        _LETTER_INCHES * max(map(len, columns)),
        min(n_rows * width * shape[0] / shape[1], 6),
    )
    slanted = longest > width
    size = width * len(columns) / _IMAGE_SHARE, height + 0.25 + 0.85 * longest * slanted
    axes = Figure(figsize=size, layout="constrained").subplots()
    cells = np.full((n_rows, len(columns), *shape), 255)
    for j, images in enumerate(columns.values()):
        cells[: len(images), j] = images.reshape(-1, *shape)
    charts.mosaic(cells.reshape(-1, *shape), axes, len(columns))
    step = (axes.get_xlim()[1] + 1) / len(columns)
    slant: dict = {"rotation": 45, "ha": "left", "rotation_mode": "anchor"} if slanted else {}
    axes.xaxis.tick_top()
    axes.set_xticks(step * (np.arange(len(columns)) + 0.5), list(columns), size=8, **slant)
    axes.tick_params(length=0)
    axes.set_anchor("SW")  # spare height goes to the names
    return axes


def featured_level(results: Results) -> float:
    """Return the noise level that the pictures show.

    It is the highest positive level up to `_MOST_FEATURED_LEVEL`, or else the lowest positive one,
    or else 0.
    """
    return max(
        (level for level in results.levels if 0 < level <= _MOST_FEATURED_LEVEL), default=0
    ) or next((level for level in results.levels if level), 0)


# Each gallery names the images in its first columns, the image shown for each loss, and its
# caption.
_GALLERIES = {
    "faces": (("clean", "noisy"), "rebuilt", "what each loss rebuilds"),
    "bases": ((), "bases", "each loss's largest components, at full contrast"),
    "outliers": (("mask",), "outliers", "the mask, and in white what each loss discounts"),
}


def _at(panel: Panel, level: float) -> str:
    return f"{panel.dataset} with {describe(panel.noise).title} at level {level:g}"


def _galleries(results: Results, panel: Panel, shape: tuple[int, int]) -> Iterator[Drawing]:
    firsts = {x: fit.images for x in results.levels for fit in results.examples(panel, x).values()}
    if firsts:
        original = {"original": next(iter(firsts.values()))["clean"][:1]}
        noisy = {f"level {x:g}": images["noisy"][:1] for x, images in firsts.items() if x}
        caption = f"An image of {panel.dataset} beside copies with {describe(panel.noise).title}."
        yield "noise", _columns(original | noisy, shape), caption
    featured, highest = featured_level(results), results.levels[-1]
    views = [(name, name, featured) for name in _GALLERIES]
    views[1:1] = [("faces-worst", "faces", highest)] * (highest > featured)
    for name, gallery, level in views:
        (leading, kind, caption), fits = _GALLERIES[gallery], results.examples(panel, level)
        if found := {loss: fit.images[kind] for loss, fit in fits.items() if kind in fit.images}:
            columns = {key: firsts[level][key] for key in leading} | found
            yield name, _columns(columns, shape), f"{_at(panel, level)}: {caption}."


def _drawings(results: Results, panel: Panel) -> Iterator[Drawing]:
    caption = (
        f"{panel.dataset} with {describe(panel.noise).title}, rank {panel.rank}. "
        + "Means, with bars of one standard deviation. "
        * (results.record["protocol"]["repeats"] > 1)
        + "Each loss is shifted a little sideways."
    )
    yield "metrics", _metrics(results, panel), caption
    if shape := results.record["datasets"][panel.dataset]["shape"]:
        yield from _galleries(results, panel, shape)
    if results.examples(panel, level := featured_level(results)):
        caption = (
            f"{_at(panel, level)}: each loss's own objective in the first repeat. Robust ones "
            "also move as their scales are learned, so heights do not compare between losses."
        )
        yield "convergence", _convergence(results, panel, level), caption


def pictures(
    results: Results, panel: Panel, prefix: str, only: Collection[str] = ()
) -> list[Picture]:
    return [
        Picture(f"{prefix}-{name}.png", charts.png(axes, 220), caption, True, charts.pdf(axes))
        for name, axes, caption in _drawings(results, panel)
        if not only or name in only
    ]

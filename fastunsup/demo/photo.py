"""The demo's sections on a photo: tiles, a mixture of tiles, and colours."""

import numpy as np

from .. import selection
from ..estimators.kmeans import KMeans
from ..estimators.mixture import GaussianMixture
from ..image import join_tiles, quantize_colors
from ..report import charts
from ..report.page import Picture, Section, Table, encode_image
from .inputs import MOST_PROTOTYPES, Tiles

_RESTARTS = 30
_N_COLORS = 16


def _levels(values: np.ndarray, tiles: Tiles) -> np.ndarray:
    """Return `values` as grey levels, stretching the tiles' range to 0..255 unless it fits that.

    Tiles whose values are all at most 1 are stretched too.
    """
    low, high = float(tiles.X.min()), float(tiles.X.max())
    if low >= 0 and 1 < high <= 255:
        return values
    return (values - low) * (255 / (high - low or 1))


def tile_section(tiles: Tiles, seed: int) -> tuple[Section, np.ndarray]:
    """Return the section on k-means of tiles, and the prototypes for its largest K."""

    def whole(rows: np.ndarray) -> np.ndarray:
        return join_tiles(_levels(rows, tiles), tiles.shape, tiles.side)

    pictures = [Picture("tiles-original.png", encode_image(whole(tiles.X)), "The original.")]
    table, other_files = [], {}
    for k in 2, 4, MOST_PROTOTYPES:
        model = KMeans(k, n_init=_RESTARTS, tol=0, random_state=seed).fit(tiles.X)
        rebuilt = whole(model.cluster_centers_[model.labels_])
        pictures.append(Picture(f"tiles-k{k}.png", encode_image(rebuilt), f"Rebuilt with K = {k}."))
        other_files[f"tiles-k{k}.pgm"] = encode_image(rebuilt, "PPM")
        table.append([str(k), f"{model.inertia_ / len(tiles.X):.2f}", f"{np.log2(k):.0f}"])
    text = (
        f"The grey levels of {tiles.name} make {len(tiles.X)} tiles of {tiles.side}×{tiles.side} "
        f"pixels. k-means finds K prototypes (the best of {_RESTARTS} starts), and each tile is "
        "replaced by the nearest."
    )
    header = "K", "Mean ‖tile − prototype‖²", "Bits per tile"
    section = Section("A photo in K tiles", text, [Table(header, table)], pictures, other_files)
    return section, model.cluster_centers_


def mixture_section(tiles: Tiles, prototypes: np.ndarray) -> Section:
    model = GaussianMixture(len(prototypes), init_params=prototypes, tol=1e-6, max_iter=1000)
    labels, losses = model.fit_predict(tiles.X), model.loss_history_
    colors = charts.palette(len(prototypes))[labels].repeat(tiles.side**2, axis=0)
    component_map = join_tiles(colors, (*tiles.shape, 3), tiles.side)
    curve = charts.curve(
        np.arange(len(losses)), losses, "EM iteration", "Total negative log-likelihood"
    )
    ending = "At convergence" if model.converged_ else "Stopped"
    stages = [
        ("After the first M step", f"{losses[0]:.1f}"),
        (f"{ending}, after {model.n_iter_} iterations", f"{losses[-1]:.1f}"),
    ]
    return Section(
        "A Gaussian mixture of the tiles",
        f"{len(prototypes)} Gaussians with full covariances start from the K = {len(prototypes)} "
        "clusters and one M step. EM runs until the log-likelihood per tile changes by less than "
        "0.000001. Its components tell tiles apart by texture as well as by brightness.",
        [Table(("Stage", "Total negative log-likelihood"), stages)],
        [
            Picture("mixture-curve.png", charts.png(curve), "The loss never rises."),
            Picture("mixture-map.png", encode_image(component_map), "Each tile's component."),
        ],
    )


def color_section(photo: np.ndarray, name: str, seed: int) -> Section:
    code = quantize_colors(photo, _N_COLORS, random_state=seed)
    rebuilt, n_colors = code.decode(), len(code.codebook)
    pixels = photo.reshape(photo.shape[0] * photo.shape[1], -1)
    elbow = selection.elbow(pixels, range(1, n_colors + 1), random_state=seed)
    curve = charts.elbow_curve(elbow.ks, elbow.inertias / len(pixels), elbow.knee)
    curve.set(xlabel="Colours", ylabel="Mean ‖pixel − colour‖²")
    _, error, psnr = code.distortion(photo)
    header = "Colours", "Mean ‖pixel − colour‖²", "PSNR (dB)"
    return Section(
        f"A photo in {_N_COLORS} colours",
        f"k-means on the pixels of {name} chooses the palette. The elbow curve shows what each "
        "further colour gains.",
        [Table(header, [(str(n_colors), f"{error:.2f}", f"{psnr:.2f}")])],
        [
            Picture("colors-original.png", encode_image(photo), "The original."),
            Picture("colors-16.png", encode_image(rebuilt), f"In {n_colors} colours."),
            Picture("colors-elbow.png", charts.png(curve), "The elbow curve."),
        ],
    )

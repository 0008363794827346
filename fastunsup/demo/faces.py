"""The demo's sections on faces: PCA, and NMF under noise."""

import math

import numpy as np

from .. import noise, plots
from ..estimators.nmf import NMF, RobustNMF
from ..estimators.pca import PCA
from ..io.faces import Faces, shrink
from ..metrics import relative_reconstruction_error
from ..report import charts
from ..report.page import Picture, Section

_N_SHOWN = 10
_MOST_COMPONENTS = 100
_WHITE_SHARE = 0.2


def _at_most(faces: Faces, n_pixels: int) -> Faces:
    """Shrink large faces, so that the demo stays quick."""
    reduce = min(math.ceil(math.sqrt(faces.X.shape[1] / n_pixels)), *faces.shape)
    small = np.array([shrink(face.reshape(faces.shape), reduce) for face in faces.X], float)
    return Faces(small.reshape(len(small), -1), faces.labels, small[0].shape)


def _shown(faces: Faces) -> np.ndarray:
    """The first faces of people spread over the set, or any faces if the people are few."""
    firsts = np.unique(faces.labels, return_index=True)[1]
    pool = firsts if len(firsts) >= _N_SHOWN else np.arange(len(faces.X))
    return pool[np.linspace(0, len(pool) - 1, min(_N_SHOWN, len(pool))).astype(int)]


def _describe(faces: Faces) -> str:
    return f"{len(faces.X)} faces at {faces.shape[1]}×{faces.shape[0]} pixels"


def pca_section(faces: Faces, name: str) -> Section:
    faces = _at_most(faces, 12_000)
    n_components = min(_MOST_COMPONENTS, len(faces.X) - 1, faces.X.shape[1])
    model = PCA(n_components).fit(faces.X)
    coordinates, shown = model.transform(faces.X), _shown(faces)
    kept = 100 * model.explained_variance_ratio_.cumsum()
    counts = sorted({min(count, n_components) for count in (5, 20, _MOST_COMPONENTS)})
    rebuilt = {"Original": faces.X[shown]} | {
        f"{count} components": model.inverse_transform(
            coordinates[shown] * (np.arange(n_components) < count)
        )
        for count in counts
    }
    basis = np.vstack([model.mean_, charts.stretched(model.components_[: _N_SHOWN - 1])])
    eigenfaces = charts.gallery({"Mean, then\neigenfaces": basis}, faces.shape)
    reconstructions = charts.gallery(rebuilt, faces.shape)
    curve, view = plots.variance_kept(model), plots.projection(model, faces.X, faces.labels)
    return Section(
        "PCA of faces",
        f"From {name}, {_describe(faces)}. Each face is the mean plus a weighted sum of "
        "eigenfaces, and the first few carry most of the variance.",
        ("Components", "Variance kept"),
        [(str(count), f"{kept[count - 1]:.1f}%") for count in counts],
        [
            Picture(
                "pca-eigenfaces.png",
                charts.png(eigenfaces),
                "The mean and the first eigenfaces.",
                True,
            ),
            Picture(
                "pca-reconstructions.png", charts.png(reconstructions), "Reconstructions.", True
            ),
            Picture("pca-variance.png", charts.png(curve), "Variance kept."),
            Picture(
                "pca-view.png", charts.png(view), "The faces in two dimensions, marked by person."
            ),
        ],
    )


def nmf_section(faces: Faces, seed: int) -> Section:
    faces = _at_most(faces, 2600)
    # One component per person is customary.
    rank = min(max(faces.labels.max() + 1, 10), len(faces.X) // 2)
    noisy, _ = noise.white(faces.X, _WHITE_SHARE, random_state=seed)
    images = {"Clean": faces.X, "Noisy": noisy}
    for name, kind in ("Squared loss", NMF), ("Adaptive loss", RobustNMF):
        model = kind(rank, random_state=seed)
        images[name] = model.inverse_transform(model.fit_transform(noisy))
    errors = [
        (name, f"{relative_reconstruction_error(faces.X, rebuilt):.3f}")
        for name, rebuilt in list(images.items())[1:]
    ]
    shown = _shown(faces)
    gallery = charts.gallery({name: rows[shown] for name, rows in images.items()}, faces.shape)
    return Section(
        f"NMF of faces with {_WHITE_SHARE:.0%} white pixels",
        f"NMF of rank {rank} sees only the noisy copies of {_describe(faces)}. Squared loss is "
        "pulled towards the white pixels. The adaptive loss learns to ignore them. The error "
        "is ‖clean − rebuilt‖ / ‖clean‖.",
        ("Faces", "Relative reconstruction error"),
        errors,
        [Picture("nmf-faces.png", charts.png(gallery), "Clean, noisy and rebuilt faces.", True)],
    )

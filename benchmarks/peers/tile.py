"""The assignment kernel against the bare matrix product that it contains."""

import numpy as np

from fastunsup.estimators.validation import check_matrix
from fastunsup.kernels.kmeans.codebook import encode
from fastunsup.kernels.kmeans.int16_scores import NO_COARSE_CENTRES
from fastunsup.kernels.kmeans.nearest import assign

from .harness import OURS, Entry, best_time, show, tiles


def against_blas() -> None:
    X = check_matrix(tiles().astype(np.float32))
    centres = X[:: len(X) // 256][:256]
    book, product = encode(centres.astype(float), X.dtype), X @ centres.T
    in_floats = book._replace(coarse=NO_COARSE_CENTRES)
    assign(X, book)
    runs = {
        OURS: lambda: assign(X, book),
        f"{OURS}, float32 scores only": lambda: assign(X, in_floats),
        "BLAS": lambda: np.matmul(X, centres.T, out=product),
    }
    times = {name: best_time(run)[0] for name, run in runs.items()}
    entries = {name: Entry(t, round(2 * X.size * 256 / t / 1e9)) for name, t in times.items()}
    show("Assign 7500 × 64, k=256", entries, "GFLOP/s")

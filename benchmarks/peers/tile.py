"""The assignment kernel against the bare matrix product that it contains."""

import numpy as np

from fastunsup.estimators.validation import check_matrix
from fastunsup.kernels.codebook import encode
from fastunsup.kernels.nearest import assign

from .harness import OURS, Entry, best_time, show, tiles


def _compare(dtype: str) -> None:
    X = check_matrix(tiles().astype(dtype))
    centres = X[:: len(X) // 256][:256]
    book, product = encode(centres.astype(float), dtype, dtype), X @ centres.T
    assign(X, book)
    runs = {OURS: lambda: assign(X, book), "BLAS": lambda: np.matmul(X, centres.T, out=product)}
    times = {name: best_time(run)[0] for name, run in runs.items()}
    entries = {name: Entry(t, round(2 * X.size * 256 / t / 1e9)) for name, t in times.items()}
    show(f"Assign 7500 × 64, k=256, {dtype} tile", entries, "GFLOP/s")


def against_blas() -> None:
    _compare("float32")
    _compare("float64")

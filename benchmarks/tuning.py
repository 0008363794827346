"""Measure the constants of `fastunsup/kernels/tuning.py`: `scripts/tune [NAME...]`.

Each value of a constant is timed in a process of its own, since kernels have it compiled in. The
processes take turns, because the speed of a shared machine drifts. A line of the output gives each
job's time with one value, as a multiple of its time with today's.
"""

import contextlib
import functools
import os
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, wait
from multiprocessing import get_context
from pathlib import Path
from timeit import timeit
from typing import Any, NamedTuple

import numpy as np

import fastunsup
from fastunsup.kernels import tuning

from .suite.inputs import blobs, documents

NEVER, ALWAYS = 0, 1 << 40  # for an upper limit; a lower limit takes them the other way round
_TURNS, _SECONDS_PER_TURN = 7, 0.04
_SPARSE_ROW_ENTRIES = 60


class Job(NamedTuple):
    """One call of a public method on seeded data. The model's seed is 0."""

    model: str
    settings: dict[str, Any]
    method: str
    n_rows: int
    n_features: int
    form: str = "float32"  # or "float64", "sparse", "gaps", or "columns" for Fortran order

    def __str__(self) -> str:
        size = next(iter(self.settings.values()))
        return f"{self.model}({size}).{self.method} {self.n_rows}×{self.n_features} {self.form}"

    def data(self, n_rows: int) -> Any:
        if self.form == "sparse":
            return documents(n_rows, self.n_features, _SPARSE_ROW_ENTRIES, 16)
        X = abs(blobs(n_rows, self.n_features, 16, np.float64))
        if self.form == "gaps":
            X[np.random.default_rng(0).random(X.shape) < 0.3] = np.nan
        order = "F" if self.form == "columns" else "C"
        return X if self.form == "float64" else X.astype(np.float32, order)

    def call(self) -> Callable[[], Any]:
        model = getattr(fastunsup, self.model)(**self.settings, random_state=0)
        X = self.data(self.n_rows)
        if self.method != "fit":
            model.fit(self.data(2000))
        X = model.transform(X) if self.method == "inverse_transform" else X
        return lambda: getattr(model, self.method)(X)


def lloyd(k: int, *data: Any, method: str = "fit") -> Job:
    settings = {"n_clusters": k, "init": "random", "n_init": 1, "search": 0, "max_iter": 20}
    return Job("KMeans", settings | {"tol": 0}, method, *data)


def predict(k: int, *data: Any) -> Job:
    return lloyd(k, *data, method="predict")


def em(k: int, *data: Any) -> Job:
    settings = {"n_components": k, "init_params": "random", "max_iter": 5, "tol": 0}
    return Job("GaussianMixture", settings, "fit", *data)


def pca(k: int, *data: Any, method: str = "fit") -> Job:
    return Job("PCA", {"n_components": k}, method, *data)


def nmf(k: int, *data: Any, method: str = "fit", **settings: Any) -> Job:
    return Job("NMF", {"n_components": k, "max_iter": 20, "tol": 0} | settings, method, *data)


def _around(name: str, factor: int = 2) -> tuple[int, int]:
    return getattr(tuning, name) // factor, getattr(tuning, name) * factor


_SMALL_FITS = [lloyd(8, 5000, 16), lloyd(16, 30_000, 16), nmf(8, 1000, 100)]
_SCATTERS = [pca(4, 1000, 100), pca(4, 1000, 400), pca(4, 40_000, 300), pca(4, 20_000, 800)]
_SWEEPS = [nmf(16, 10_000, 1000), nmf(16, 5000, 500, beta_loss=1)]
_INT16 = [predict(k, 200_000, d) for k, d in ((12, 64), (48, 64), (256, 64), (256, 10), (256, 32))]
_MIXTURES = [em(8, 100_000, d) for d in (2, 8, 16, 40)]

# Block sizes are tried on both sides of their value, with the given factor.
BLOCK_SIZES = {
    "TASK_WORK": (4, _SMALL_FITS),
    "MOST_TASKS": (4, [predict(64, 1_000_000, 32)]),
    "TASK_WORK_PER_SUM": (4, [em(16, 20_000, 64)]),
    "SLICE_ENTRIES": (4, [nmf(4, 20_000, 500, "float64", max_iter=1)]),
    "TRANSPOSE_ROWS": (2, [pca(2, 400_000, 30, "columns")]),
    "TRANSPOSE_COLUMNS": (2, [pca(2, 400_000, 30, "columns")]),
    "TRANSFORMED_PIECE_ENTRIES": (4, [pca(50, 50_000, 200, "sparse")]),
    "GRAM_DEPTH": (2, [pca(100, 20_000, 800)]),
    "GRAM_BAND_ENTRIES": (4, [pca(100, 20_000, 800)]),
    "PROJECTION_DEPTH": (2, [pca(32, 20_000, 1000, method="transform")]),
    "MOMENT_BATCH_ROWS": (2, [pca(4, 200_000, 100), em(8, 20_000, 64)]),
    "FEW_FEATURE_PANELS": (2, [pca(2, 1_000_000, 6)]),
    "RECONSTRUCTION_BAND_ROWS": (2, [pca(32, 10_000, 500, method="inverse_transform")]),
    "BOUNDS_RUN_ROWS": (4, [lloyd(128, 1_000_000, 16)]),
    "TALLY_RUN_ROWS": (4, [lloyd(8, 1_000_000, 16)]),
    "BAND_MOST_PANELS": (2, _MIXTURES),
    "BAND_BYTES": (8, _MIXTURES),
    "BAND_PANELS_PER_SUM": (3, _MIXTURES),
    "QUEUED_ROW_VECTORS_PER_SUM": (2, _MIXTURES),
    "EIGH_WORK_PER_THREAD": (16, [em(64, 100, 40)]),
    "SWEEP_DEPTH": (2, _SWEEPS),
    "SWEEP_BAND": (4, _SWEEPS),
    "FACTOR_GRAM_WORK_PER_THREAD": (4, [nmf(48, 50_000, 64)]),
    "NMF_PIECE_ENTRIES": (4, [nmf(16, 10_000, 500, "gaps", method="transform")]),
    "NNLS_DEPTH": (2, [nmf(16, 10_000, 500, "gaps", method="transform")]),
    "SPARSE_PREFETCH_ENTRIES": (4, [nmf(32, 30_000, 50_000, "sparse")]),
}
# Crossovers are tried with each route forced, on jobs that lie on either side.
CROSSOVERS = {
    "MOST_SUMS_ON_ONE_THREAD": [em(4, 20_000, 16), em(32, 100_000, 64)],
    "LEAST_ENTRIES_TO_TRANSPOSE": [pca(2, n, 10, "columns") for n in (500, 10_000, 500_000)],
    "LEAST_COLUMNS_TO_STORE_BY_ROW": [pca(k, 200_000, 64, method="transform") for k in (3, 48)],
    "FEW_FEATURE_ROW_BYTES": [
        pca(2, 500_000, d, form) for form in ("float32", "float64") for d in (3, 8, 16, 24)
    ],
    "SCATTER_FEW_FEATURES": _SCATTERS,
    "SCATTER_MOST_FEATURES": _SCATTERS,
    "MOST_FEATURES_TO_REBUILD_BY_LANE": [
        pca(2, 300_000, d, method="inverse_transform") for d in (3, 9, 20, 40)
    ],
    "LANCZOS_MOST_BASIS_SHARE": [pca(10, 2000, d, "float64") for d in (200, 400, 800)],
    "DENSE_SIDE_PER_BASIS_VECTOR": [pca(10, 2 * d, d) for d in (600, 2500)],
    "SPARSE_SIDE_PER_BASIS_VECTOR": [pca(10, 20_000, d, "sparse") for d in (300, 2000)],
    "MOST_ROWS_WITHOUT_CODEBOOK": [predict(256, n, 64) for n in (1, 4, 16)],
    "INT16_LEAST_ROWS": [predict(256, n, 64) for n in (32, 2000)],
    "INT16_LEAST_CENTRES": _INT16,
    "INT16_LEAST_FEATURES": _INT16,
    "BOUNDS_LEAST_SEARCH_WORK": [lloyd(k, 300_000, d) for k, d in ((4, 3), (16, 8), (128, 32))],
    "MOVERS_OVERHEAD_CENTRES": [lloyd(8, 200_000, 32), lloyd(512, 30_000, 32)],
    "LEAST_PASS_WORK_FOR_THREADS": [
        Job("KMeans", {"n_clusters": k}, "fit", n, 16) for k, n in ((8, 1000), (128, 20_000))
    ],
    "QUEUED_ROW_VECTORS": _MIXTURES,
    "NNLS_MOST_RANK_BY_LANE": [nmf(k, 10_000, 100, method="transform") for k in (8, 24, 64)],
}


def _jobs(name: str) -> list[Job]:
    return CROSSOVERS[name] if name in CROSSOVERS else BLOCK_SIZES[name][1]


def _set_constant(name: str, value: float, cache: str) -> None:
    """Prepare a new process, which has not yet imported Numba or any kernel."""
    os.environ["NUMBA_CACHE_DIR"] = cache
    setattr(tuning, name, value)
    warnings.simplefilter("ignore")  # fits are held to a fixed number of iterations


@functools.cache
def _calls(name: str) -> list[Callable[[], Any]]:
    return [job.call() for job in _jobs(name)]


def _least_times(name: str) -> list[float]:
    least = []
    for call in _calls(name):
        times = [timeit(call, number=1)]
        while sum(times) < _SECONDS_PER_TURN:
            times.append(timeit(call, number=1))
        least.append(min(times))
    time.sleep(_SECONDS_PER_TURN)  # the threads spin for a while, and would slow the next process
    return least


def measure(name: str, values: list[float], shared_cache: str) -> np.ndarray:
    """Return the least time for each value and job. The first value must be today's."""
    kernels = Path(tuning.__file__).parent.glob("*/*.py")
    compiled_in = any(name in path.read_text("utf-8") for path in kernels)
    with contextlib.ExitStack() as stack:
        processes = []
        for value in values:
            apart = compiled_in and value != values[0]
            cache = stack.enter_context(tempfile.TemporaryDirectory()) if apart else shared_cache
            process = ProcessPoolExecutor(
                1, get_context("spawn"), _set_constant, (name, value, cache)
            )
            processes.append(stack.enter_context(process))
        wait([process.submit(_least_times, name) for process in processes])  # all compile at once
        turns = [[p.submit(_least_times, name).result() for p in processes] for _ in range(_TURNS)]
    return np.min(turns, axis=0)


def main(names: list[str]) -> None:
    with tempfile.TemporaryDirectory() as cache:
        for name in names or [*BLOCK_SIZES, *CROSSOVERS]:
            values = (NEVER, ALWAYS) if name in CROSSOVERS else _around(name, BLOCK_SIZES[name][0])
            today, *others = measure(name, [getattr(tuning, name), *values], cache)
            print(f"{name} = {getattr(tuning, name)}: {'; '.join(map(str, _jobs(name)))}")
            for value, times in zip(values, others, strict=True):
                ratios = " ".join(f"{ratio:6.2f}" for ratio in times / today)
                print(f"  {'no limit' if value == ALWAYS else value:>10} {ratios}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])

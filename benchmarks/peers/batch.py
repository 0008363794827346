"""Whole commands against scripts, files beyond a memory budget, and Dask against dask-ml."""

import functools
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from fastunsup import PCA, KMeans, load

from ..suite.inputs import blobs
from .harness import OURS, Entry, best_time, race, show, summarise

_SCRIPT = """
import sys, joblib, numpy as np, pandas as pd
kind, k, path = sys.argv[1], int(sys.argv[2]), sys.argv[3]
X = (pd.read_csv if path.endswith("csv") else pd.read_parquet)(path).to_numpy()
if kind == "kmeans":
    from sklearn.cluster import KMeans
    model = KMeans(k, random_state=0).fit(X)
    rows = {"label": model.labels_, "distance": model.transform(X).min(axis=1)}
    print(model.inertia_)
else:
    from sklearn.decomposition import PCA
    Y = (model := PCA(k)).fit_transform(X)
    rows = np.column_stack([Y, np.square(X - model.inverse_transform(Y)).sum(axis=1)])
    print(1 - model.explained_variance_ratio_.sum())
joblib.dump(model, "model.joblib")
pd.DataFrame(rows).to_csv("rows.csv", index=False)
"""
_COMMAND = sys.executable, "-m", "fastunsup"


def _summary(folder: Path) -> dict:
    return json.loads((folder / "out/summary.json").read_text())


def commands() -> None:
    ratios = []
    with tempfile.TemporaryDirectory() as name:
        X, folder = blobs(1_000_000, 32, 64, "float64").round(6), Path(name)
        table = pa.table({f"x{j}": X[:, j] for j in range(32)})
        pyarrow.csv.write_csv(table, folder / "X.csv")
        pyarrow.parquet.write_table(table, folder / "X.parquet")
        run = functools.partial(subprocess.check_output, cwd=folder)
        for kind, k in ("kmeans", "64"), ("pca", "10"):
            for file in "X.csv", "X.parquet":
                ours = functools.partial(run, [*_COMMAND, kind, file, "-k", k, "-o", "out"])
                ours()  # compile
                entry = Entry(best_time(ours, 4)[0], _summary(folder)["objective"])
                seconds, printed = best_time(
                    functools.partial(run, [sys.executable, "-c", _SCRIPT, kind, k, file])
                )
                entries = {OURS: entry, "pandas and scikit-learn": Entry(seconds, float(printed))}
                ratios.append(show(f"{kind} -k {k}, 1M × 32, {file}", entries, "objective"))
    summarise("Commands", ratios)


def _watched(words: str, folder: Path) -> tuple[float, float]:
    """The seconds, and the peak in MB of memory that is not page cache. It needs Linux."""
    start, peak = time.perf_counter(), 0.0
    with subprocess.Popen([*_COMMAND, *words.split()], cwd=folder) as child:
        while child.poll() is None:
            status = Path(f"/proc/{child.pid}/status").read_text().splitlines()
            own = (
                int(line.split()[1]) for line in status if line.startswith(("RssAnon", "RssShmem"))
            )
            peak = max(peak, sum(own) * 1024 / 1e6)
            time.sleep(0.01)
    if child.returncode:
        raise RuntimeError(f"fastunsup {words} failed")
    return time.perf_counter() - start, peak


def beyond_memory() -> None:
    line = "{:<38}{:>8}{:>11}{:>6}{:>10}{:>6}"
    print("\n" + line.format("float32 × 32 columns", "fit, s", "in memory", "MB", "apply, s", "MB"))
    with tempfile.TemporaryDirectory(dir=".") as name:
        folder, piece, rng = Path(name), blobs(1 << 18, 32, 16), np.random.default_rng(1)
        for n_pieces in 2, 12, 120:
            X = np.lib.format.open_memmap(folder / "X.npy", "w+", piece.dtype, (n_pieces << 18, 32))
            for part in np.split(X, n_pieces):
                part[:] = piece + 0.1 * rng.standard_normal(piece.shape, np.float32)
            X.flush()
            for kind, k in ("kmeans", 16), ("gmm", 8), ("pca", 8):
                shared = "X.npy --memory 512MB"
                _, peak = _watched(f"{kind} {shared} -k {k} --format npy -o out", folder)
                seconds = sum(_summary(folder)["seconds"][part] for part in ("read", "fit"))
                applied = _watched(f"apply out/model.npz {shared} -o out/rows.npy", folder)
                model, held = load(folder / "out/model.npz"), np.array(X)
                in_memory = best_time(functools.partial(model.fit, held))[0]
                del held
                if n_pieces > 2:  # the first size only compiles
                    title = f"{kind} -k {k}, {X.nbytes / 1e9:.1f} GB"
                    times = [f"{value:.2f}" for value in (seconds, in_memory, applied[0])]
                    print(line.format(title, *times[:2], round(peak), times[2], round(applied[1])))


def on_dask() -> None:
    import dask.array as da
    from dask_ml import cluster, decomposition
    from distributed import Client, wait

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=2, threads_per_worker=1, **local) as client:
        whole = blobs(4_000_000, 32, 64, "float64")
        parts = client.scatter(np.split(whole, 8))
        wait(
            X := da.concatenate([da.from_delayed(p, (500_000, 32), float) for p in parts]).persist()
        )
        same = {"init": whole[:64], "max_iter": 20, "tol": 0}
        ratios = [
            race(
                f"{title}, 4M × 32 on two workers",
                {OURS: functools.partial(ours.fit, X), "dask-ml": functools.partial(theirs.fit, X)},
                quality,
                name,
            )
            for title, ours, theirs, name, quality in (
                (
                    "k-means, the same start",
                    KMeans(64, **same),
                    cluster.KMeans(64, **same),
                    "inertia",
                    lambda m: (
                        KMeans(64, init=m.cluster_centers_, max_iter=1).fit(whole).loss_history_[0]
                    ),
                ),
                (
                    "PCA",
                    PCA(10),
                    decomposition.PCA(10),
                    "variance",
                    lambda m: np.sum(m.explained_variance_),
                ),
            )
        ]
    summarise("Dask", ratios)

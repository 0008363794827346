"""Default k-means: its time against scikit-learn's default, and the optima that each reaches."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from bkmeans import BKMeans
from sklearn import cluster

from fastunsup import KMeans

from .harness import DATA, OURS, Entry, show, summarise, tiles

N_SEEDS = 10
CLUSTER_COUNTS = {
    "iris.txt": (3, 10),
    "ruspini.txt": (4, 10),
    "glass.txt": (6, 20),
    "gr202.txt": (10, 30),
    "gr666.txt": (5, 50),
    "pendigit.txt": (10, 50),
    "letter.txt": (26,),
    "s1.data.gz": (15,),
    "s3.data.gz": (15,),
    "a3.data.gz": (50,),
    "d31.data.gz": (31,),
    "unbalance.data.gz": (8,),
    "birch1.data.gz": (100,),
    "birch2.data.gz": (100,),
}
CONTENDERS: dict[str, Callable[..., Any]] = {
    OURS: KMeans,
    "scikit-learn": cluster.KMeans,
    "scikit-learn, n_init=10": lambda **options: cluster.KMeans(n_init=10, **options),
    "bkmeans": BKMeans,
}


def problems() -> Iterator[tuple[str, np.ndarray, int]]:
    for name, counts in CLUSTER_COUNTS.items():
        if (path := DATA / "clustering" / name).exists():
            X = np.loadtxt(path, skiprows=int(name.endswith(".txt")))
            yield from ((name.split(".")[0], X, k) for k in counts)
    yield from (("tiles", tiles(), k) for k in (8, 64, 256))


def mean_over_seeds(kind: Callable[..., Any], X: np.ndarray, k: int) -> Entry:
    kind(n_clusters=k, random_state=N_SEEDS).fit(X)
    start = time.perf_counter()
    inertias = [kind(n_clusters=k, random_state=seed).fit(X).inertia_ for seed in range(N_SEEDS)]
    return Entry((time.perf_counter() - start) / N_SEEDS, float(np.mean(inertias)))


def defaults() -> None:
    speeds, above_restarts, above_breathing = [], [], []
    for name, X, k in problems():
        entries = {label: mean_over_seeds(kind, X, k) for label, kind in CONTENDERS.items()}
        show(f"{name} {len(X)} × {X.shape[1]}, k={k}", entries, f"inertia, mean of {N_SEEDS} seeds")
        ours, default, restarts, breathing = entries.values()
        speeds.append(default.seconds / ours.seconds)
        above_restarts.append(ours.quality / restarts.quality - 1)
        above_breathing.append(ours.quality / breathing.quality - 1)
    summarise("Speed against scikit-learn's default", speeds)
    for peer, gaps in ("n_init=10", above_restarts), ("bkmeans", above_breathing):
        print(f"== Inertia above {peer}: worst {max(gaps):+.2%}, mean {np.mean(gaps):+.2%}")

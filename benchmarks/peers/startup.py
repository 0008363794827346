"""A whole script that imports a library and fits a small matrix."""

import os
import subprocess
import sys
import tempfile
import time

_SCRIPT = """
import warnings, numpy as np
from {} import {} as Model
warnings.simplefilter("ignore")
Model(3, random_state=0).fit(np.random.default_rng(0).random((200, 8)))
"""
_PEERS = {
    "KMeans": ("cluster", "KMeans"),
    "GaussianMixture": ("mixture", "GaussianMixture"),
    "PCA": ("decomposition", "PCA"),
    "NMF": ("decomposition", "NMF"),
    "RobustNMF": ("decomposition", "NMF"),
}


def _seconds(module: str, name: str, cache: str) -> float:
    start, command = time.perf_counter(), [sys.executable, "-c", _SCRIPT.format(module, name)]
    subprocess.run(command, check=True, env=os.environ | {"NUMBA_CACHE_DIR": cache})
    return time.perf_counter() - start


def scripts() -> None:
    print(f"\n{'Seconds, and over the peer':<28}{'peer':>6}{'warm':>14}{'first time':>16}")
    for name, (module, theirs) in _PEERS.items():
        with tempfile.TemporaryDirectory() as cache:
            cold = _seconds("fastunsup", name, cache)
            warm = min(_seconds("fastunsup", name, cache) for _ in range(3))
            peer = min(_seconds(f"sklearn.{module}", theirs, cache) for _ in range(3))
        line = "  {:<26}{:>6.2f}{:>8.2f}{:>6.2f}{:>10.1f}{:>6.1f}"
        print(line.format(name, peer, warm, warm / peer, cold, cold / peer), flush=True)

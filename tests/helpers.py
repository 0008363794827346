import contextlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parent.parent
# Tests that need bounds checks all use this target, so that they share its compiled kernels.
BOUNDS_CHECKED = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_BOUNDSCHECK": "1"}


def frozen(array):
    """Read-only, as the kernels get their rows, so that tests share their compilations."""
    array = np.array(array, order="C")
    array.flags.writeable = False
    return array


def blobs(rng, n_rows, n_features, n_blobs, spread=6.0):
    centres = rng.normal(size=(n_blobs, n_features)) * spread
    return centres[np.arange(n_rows) % n_blobs] + rng.normal(size=(n_rows, n_features))


def squared_distances(X, centres):
    return np.square(X.astype(float)[:, None] - np.asarray(centres, float)).sum(axis=2)


def assert_close(actual, expected, dtype=np.float64, slack=200):
    """Equal to within `slack` roundings of the largest expected value."""
    assert np.shape(actual) == np.shape(expected)
    tolerance = slack * np.finfo(dtype).eps * np.abs(expected).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance, equal_nan=False)


def apply(model, X):
    return model.predict(X) if hasattr(model, "predict") else model.transform(X)


def parameters(model):
    name = next(n for n in ("cluster_centers_", "means_", "components_") if hasattr(model, n))
    return getattr(model, name)


def rebuild(model, X):
    return model.inverse_transform(model.fit_transform(X))


def run_python(*args, **environment):
    command = [sys.executable, *args]
    done = subprocess.run(
        command, env=os.environ | environment, cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@contextlib.contextmanager
def local_cluster(**settings):
    """Yield the client of two worker processes that listen on this machine only."""
    from distributed import Client, LocalCluster

    addresses = dict.fromkeys(["dashboard_address", "worker_dashboard_address"], "127.0.0.1:0")
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", **addresses, **settings
    )
    with cluster, Client(cluster) as client:
        yield client

"""A fit on Dask gives the result of one in memory, whatever happens to its partitions."""

import os
import signal

import dask
import dask.array as da
import numpy as np
import pytest
from sklearn.base import clone

from fastunsup import NMF, PCA, GaussianMixture, KMeans, RobustNMF
from fastunsup.rows import on_dask
from tests.helpers import blobs, local_cluster, parameters

FEW_STEPS = {"max_iter": 4, "tol": 0, "random_state": 0}
# With this many clusters and features, k-means keeps bounds and labels for each row.
MODELS = [
    KMeans(40, init="random", n_init=1, search=0, **FEW_STEPS),
    GaussianMixture(3, init_params="random", **FEW_STEPS),
    PCA(3),
    NMF(3, **FEW_STEPS),
    RobustNMF(3, **FEW_STEPS),
]
# The pass before which a worker is lost. PCA has only a few.
FATAL_PASS = {KMeans: 4, GaussianMixture: 4, PCA: 1, NMF: 6, RobustNMF: 6}


@pytest.fixture(scope="module")
def client():
    """Its workers move every result to disk as soon as they have it."""
    spilling = {"distributed.worker.memory.target": 1e-8, "distributed.worker.memory.spill": False}
    with dask.config.set(spilling), local_cluster(memory_limit="4GB") as client:
        yield client


def fullest_worker(client):
    return max(client.has_what().items(), key=lambda item: len(item[1]))[0]


def spill(client):
    assert any(client.run(lambda dask_worker: len(dask_worker.data.slow)).values())


def retire(client):
    assert client.retire_workers([fullest_worker(client)])
    client.cluster.scale(len(client.cluster.worker_spec) + 1)  # for the later tests


def kill(client):
    nannies = {nanny.worker_address: nanny for nanny in client.cluster.workers.values()}
    os.kill(nannies[fullest_worker(client)].pid, signal.SIGKILL)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
@pytest.mark.parametrize("event", [spill, retire, kill])
def test_a_fit_survives(event, model, client, rng, monkeypatch):
    client.wait_for_workers(2, timeout=60)
    X = abs(blobs(rng, 8000, 16, 40, spread=1.5))
    expected, passes, total = clone(model).fit(X), [], on_dask._total

    def eventful_total(summaries):
        passes.append(total(summaries))
        if len(passes) == FATAL_PASS[type(model)]:
            event(client)
        return passes[-1]

    monkeypatch.setattr(on_dask, "_total", eventful_total)
    found = clone(model).fit(da.from_array(X, chunks=(2000, -1)))
    assert len(passes) > FATAL_PASS[type(model)]
    tolerance = 2e-3 if isinstance(model, NMF | RobustNMF) else 1e-9  # NMF sweeps in float32
    size = abs(parameters(expected)).max()
    np.testing.assert_allclose(parameters(found), parameters(expected), atol=tolerance * size)
    if isinstance(model, KMeans):
        np.testing.assert_array_equal(found.labels_.compute(), expected.labels_)

import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from fastunsup import NMF, PCA, GaussianMixture, KMeans, RobustNMF
from tests.helpers import blobs

# The test processes that start from here share the cores, so their idle threads must not spin.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

DATA = Path(os.environ.get("FASTUNSUP_DATA", Path(__file__).parent.parent / "data"))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=[np.float32, np.float64])
def dtype(request):
    return request.param


@pytest.fixture(params=[KMeans, GaussianMixture, PCA, NMF, RobustNMF])
def model(request):
    return request.param(3, random_state=0)


@pytest.fixture
def X(rng):
    return abs(blobs(rng, 300, 6, 3))


@pytest.fixture
def low_rank(rng):
    return rng.random((150, 4)) ** 2 @ rng.random((4, 60)) ** 2


@pytest.fixture
def data():
    """The path of a file of the full data sets. The test is skipped without it."""

    def find(name):
        if not (DATA / name).exists():
            pytest.skip(f"{name} is not under FASTUNSUP_DATA")
        return DATA / name

    return find

"""Gaussian mixtures against scikit-learn."""

from sklearn import mixture
from threadpoolctl import threadpool_limits

from fastunsup import GaussianMixture, KMeans

from .harness import OURS, race, tiles

ITERATIONS = 20


def em() -> None:
    X, settings = tiles(), {"reg_covar": 1e-6, "tol": 0}
    centres = KMeans(8, random_state=0).fit(X).cluster_centers_
    start = GaussianMixture(8, init_params=centres, max_iter=0, **settings).fit(X)
    ours = GaussianMixture(8, init_params=centres, max_iter=ITERATIONS, **settings)
    theirs = mixture.GaussianMixture(
        8,
        weights_init=start.weights_,
        means_init=start.means_,
        precisions_init=start.precisions_,
        max_iter=ITERATIONS,
        **settings,
    )
    contenders = {
        OURS: lambda: ours.fit(X),
        "scikit-learn": lambda: theirs.fit(X),
        "scikit-learn, one BLAS thread": threadpool_limits.wrap(1, "blas")(lambda: theirs.fit(X)),
    }
    title = f"{ITERATIONS} EM iterations, tiles, k=8"
    race(title, contenders, lambda model: -model.score(X), "loss per row")

"""The kernels alone."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from .common import FLOAT_TYPES, SIZES, _Cases
from .inputs import blobs, documents

K = 32


def _for_centres(X: np.ndarray) -> dict[str, Callable[[], Any]]:
    from fastunsup.estimators.kmeans.seeding import _pack
    from fastunsup.kernels.kmeans import (
        bounds,
        breathing,
        cluster_sums,
        codebook,
        distances,
        nearest,
        seeding,
    )

    centres, even, groups = X[:K].astype(float), np.empty(0), np.arange(K) % 4
    book, exact = (codebook.encode(centres, X.dtype, tile) for tile in (np.float32, X.dtype))
    labels, sample = nearest.assign(X, book), _pack(X[:20_000], even, K)
    movement, uniforms = (
        bounds.describe_movement(book, np.zeros(K)),
        np.random.default_rng(0).random((K, 4)),
    )
    return {
        "assign": lambda: nearest.assign(X, book),
        "reassign": lambda: bounds.reassign(X, movement, bounds.unbounded(len(X))),
        "tally": lambda: cluster_sums.tally(X, even, centres, np.full_like(labels, -1), labels),
        "squared_errors": lambda: cluster_sums.squared_errors(X, centres, labels),
        "distances": lambda: distances.distances(X, exact),
        "group_sums": lambda: distances.group_sums(X, exact, groups, 4),
        "choose_seeds": lambda: seeding.choose_seeds(sample, 0, uniforms),
        "breathe": lambda: breathing.breathe(
            sample, labels[:20_000].copy(), K, 1.0, np.random.default_rng(0)
        ),
    }


def _for_moments(X: np.ndarray) -> dict[str, Callable[[], Any]]:
    from fastunsup.kernels.arrays import ranges, transpose
    from fastunsup.kernels.linalg import (
        cholesky,
        few_feature_moments,
        gram,
        moments,
        projection,
        reconstruction,
    )
    from fastunsup.kernels.mixture import density, em_pass
    from fastunsup.kernels.parallel import merging

    origin, axes, even, ones = X[0].copy(), X[:K].astype(float), np.empty(0), np.ones(len(X))
    factors, mix = np.tile(np.eye(X.shape[1]), (4, 1, 1)), np.ones((K, len(X)))
    mixture = density.encode_gaussians(np.full(4, 0.25), axes[:4], factors, X.dtype)
    short, thin, parts = X[:, :K].copy(), X[:, :8].copy(), np.zeros((16, len(X)))
    squares = np.tile(factors[0], (len(X) // 1000, 1, 1))
    return {
        "transposed": lambda: transpose.transposed(X.reshape(-1, len(X))),
        "add_up": lambda: merging.add_up(parts),
        "narrow_moments": lambda: few_feature_moments.narrow_moments(thin, even, origin[:8], False),
        "expand": lambda: reconstruction.expand(short, axes.astype(X.dtype), origin),
        "whiteners": lambda: cholesky.whiteners(squares),
        "survey": lambda: ranges.value_range(X),
        "moments": lambda: moments.moments(X, even, origin[None]),
        "gram": lambda: gram.gram(X, origin, ones, False),
        "project": lambda: projection.project(X, origin, axes),
        "residuals": lambda: projection.residuals(X, origin, axes, axes, origin, even),
        "combine_rows": lambda: projection.combine_rows(X, origin, mix),
        "em_pass": lambda: em_pass.em_pass(X, even, mixture, False),
        "posterior": lambda: density.posterior(X, mixture, True),
    }


def _for_factors(X: np.ndarray) -> dict[str, Callable[[], Any]]:
    from fastunsup.kernels import sparse
    from fastunsup.kernels.nmf import factor, hals, loss_terms, multiplicative, nnls, sweep
    from fastunsup.kernels.nmf.factor import as_factor, per_item

    rng, dtype, n_rows = np.random.default_rng(0), X.dtype, len(X)
    W, H = (as_factor(rng.random((K, n)) / 4, dtype) for n in X.shape)
    sides = [
        sweep.Side(F.point, *[per_item(np.ones(n), dtype)] * 2)
        for F, n in zip((W, H), X.shape, strict=True)
    ]
    data, rule = (
        sweep.Data(abs(X), np.empty((0, 0), dtype)),
        loss_terms.Rule(loss_terms.kullback_leibler, (1e-9, 1)),
    )
    thin = data._replace(X=sparse.as_sparse(documents(n_rows, X.shape[1], 16, 4), dtype))
    penalty, products = (
        factor.Penalty(0.0, 0.0, sides[0].scales),
        sweep.sweep_rows(data, *sides, rule, 2).products,
    )
    descent, basis = (
        hals.Descent(H.point @ H.point.T, 8, 0.01, 0.5),
        H.point[:K, : X.shape[1]].astype(float),
    )
    few, guess = data.X[: n_rows // 16], np.ones((n_rows // 16, K))
    targets = data.X @ basis.T
    return {
        "sweep": lambda: sweep.sweep_columns(data, *sides, None, 1),
        "sweep-kl": lambda: sweep.sweep_rows(data, *sides, rule, 1),
        "sparse-sweep": lambda: sweep.sweep_columns(thin, *sides, None, 1),
        "sparse-sweep-kl": lambda: sweep.sweep_rows(thin, *sides, rule, 1),
        "improve": lambda: hals.improve(W, n_rows, products[0], penalty, descent),
        "rescale": lambda: multiplicative.rescale(
            W, n_rows, products, penalty, multiplicative.Scaling(K, 1.0, 0.0, 0.5)
        ),
        "solve_even": lambda: nnls.solve_even(targets.copy(), basis @ basis.T, dtype),
        "solve_weighted": lambda: nnls.solve_weighted(few, few, basis, penalty, guess),
    }


_GROUPS = {
    _for_centres: "assign reassign tally squared_errors distances group_sums choose_seeds breathe",
    _for_moments: "survey transposed add_up moments narrow_moments gram project residuals expand "
    "combine_rows em_pass posterior whiteners",
    _for_factors: "sweep sweep-kl sparse-sweep sparse-sweep-kl improve rescale solve_weighted "
    "solve_even",
}


def _call(group: Callable[..., dict], name: str, n_rows: int, dtype: str) -> Callable[[], Any]:
    X = blobs(n_rows, 64, K, dtype)
    X.flags.writeable = False
    return group(X)[name]


class Kernel(_Cases):
    cases: ClassVar = {
        name: functools.partial(_call, group, name)
        for group, names in _GROUPS.items()
        for name in names.split()
    }
    rows: ClassVar = {"small": 8000, "large": 300_000}
    params = (list(cases), SIZES, FLOAT_TYPES)

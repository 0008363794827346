import numpy as np
import pytest
from scipy.optimize import nnls
from scipy.special import kl_div

from fastunsup.kernels.nmf import loss_terms
from fastunsup.kernels.nmf.factor import Penalty, as_factor, padded, per_item
from fastunsup.kernels.nmf.hals import Descent, improve
from fastunsup.kernels.nmf.loss_terms import Rule
from fastunsup.kernels.nmf.multiplicative import Scaling, rescale
from fastunsup.kernels.nmf.nnls import solve_even, solve_weighted
from fastunsup.kernels.nmf.robust_losses import LOSSES
from fastunsup.kernels.nmf.sweep import Data, Side, entry_weights, sweep_columns, sweep_rows
from tests.helpers import assert_close

SWEEPS, MOMENTUM, L1, L2, ATOM = 2, 0.5, 0.02, 0.1, 1.25


def of_residuals(value, weight):
    def terms(x, fit, scale):
        t = abs(x - fit) / scale
        return scale**2 * value(t, x), fit, weight(t, x) * (x - fit), weight(t, x)

    return terms


def ramp(t, x):
    return np.where(x == ATOM, (1 - t) / 4, (3 - t) / 2).clip(0, 1)


def area_under_ramp(t, x):
    steps = (np.arange(400) + 0.5) / 400
    t = np.minimum(t, np.where(x == ATOM, 1, 3))
    return t * t * sum(ramp(step * t, x) * step for step in steps) / len(steps)


def twin_of(loss):
    return of_residuals(lambda t, _: loss.value(t), lambda t, _: loss.weight(t))


# A twin gives the loss, the part of the first operand that ignores trust, the rest of it, and the
# second operand.
TWINS = {
    "squared": (Rule(loss_terms.squared), lambda x, f, _: ((x - f) ** 2 / 2, f, x - f, 1)),
    "filled": (Rule(loss_terms.filled), lambda x, _, scale: (0, scale, x - scale, 1)),
    "kl": (
        Rule(loss_terms.kullback_leibler, (1e-12, 1)),
        lambda x, f, _: (kl_div(x, f), 0, x / f, 1),
    ),
    "is": (
        Rule(loss_terms.itakura_saito, (1e-12, 0)),
        lambda x, f, _: (x / f - np.log(x / f) - 1, 0, x / f**2, 1 / f),
    ),
    "beta": (
        Rule(loss_terms.beta_divergence, (1e-12, 3)),
        lambda x, f, _: ((x**3 + 2 * f**3 - 3 * x * f**2) / 6, 0, x * f, f**2),
    ),
    "mixture": (Rule(loss_terms.mixture, (3, 2, ATOM, 1, 4)), of_residuals(area_under_ramp, ramp)),
} | {
    name: (Rule(type(LOSSES[name])), twin_of(LOSSES[name]))
    for name in ("huber", "hypersurface", "cim", "truncated-cauchy")
}


def assert_padded(found, wanted, dtype):
    assert_close(found[: len(wanted), : wanted.shape[1]], wanted, dtype, 2000)


@pytest.fixture
def factors(shape, dtype, rng):
    n_rows, n_features, rank = shape
    W, H = (rng.uniform(0.1, 1, (rank, n)) / rank**0.5 for n in (n_rows, n_features))
    return rng.uniform(0.5, 2, (n_rows, n_features)).astype(dtype), W.astype(dtype), H.astype(dtype)


def side(factor, scales, emphases):
    dtype = factor.dtype
    return Side(padded(factor, dtype), per_item(scales, dtype), per_item(emphases, dtype))


def test_plain_products(factors, dtype):
    X, W, H = factors
    sides = [side(F, *np.ones((2, F.shape[1]))) for F in (W, H)]
    data = Data(X, np.empty((0, 0), dtype))
    assert_padded(sweep_rows(data, *sides, None, 1).products[0], H.astype(float) @ X.T, dtype)
    assert_padded(sweep_columns(data, *sides, None, 1).products[0], W.astype(float) @ X, dtype)


@pytest.mark.parametrize("name", TWINS)
def test_sweeps_under_a_rule(name, factors, dtype, rng):
    (X, W, H), (rule, twin) = factors, TWINS[name]
    X.flat[2::5], X.flat[1::7] = ATOM, np.nan
    given = rng.uniform(0.2, 1, X.shape).astype(dtype)
    by_row, by_column = (rng.uniform(0.7, 1, (2, n)) for n in X.shape)
    fit, trust = W.T.astype(float) @ H, np.where(np.isnan(X), 0, given)
    value, base, pull, second = twin(
        np.where(np.isnan(X), fit, X), fit, np.outer(by_row[0], by_column[0])
    )
    value, operands = trust * value, (base + trust * pull, trust * second)
    arguments = Data(X, given), side(W, *by_row), side(H, *by_column), rule

    for sweep, factor, emphases, turn in (
        (sweep_rows, H, by_column[1], np.transpose),
        (sweep_columns, W, by_row[1], np.asarray),
    ):
        found, losses = sweep(*arguments, 2), emphases @ turn(value)
        for product, operand in zip(found.products, operands, strict=True):
            assert_padded(product, factor * emphases @ turn(operand), dtype)
        assert_padded(found.sums, losses[None], np.float32 if name == "mixture" else dtype)
    assert_close(entry_weights(*arguments), operands[1] * by_row[1][:, None], dtype, 2000)


def test_improve(factors, dtype, rng):
    X, W, H = factors
    costs, gram, new = rng.random(H.shape[1]), W.astype(float) @ W.T, H.astype(float)
    for _ in range(SWEEPS):
        for j, target in enumerate(W @ X):
            slope = target - gram[j] @ new - costs * (L1 + L2 * new[j])
            new[j] = np.maximum(new[j] + slope / (gram[j, j] + costs * L2), 0)
    wide = padded(W, dtype)
    penalty, descent = Penalty(L1, L2, per_item(costs, dtype)), (wide @ wide.T, SWEEPS, 0.0)
    found = improve(
        as_factor(H, dtype), H.shape[1], padded(W @ X, dtype), penalty, Descent(*descent, MOMENTUM)
    )
    assert_padded(found.plain, new, dtype)
    assert_padded(found.point, np.maximum(new + MOMENTUM * (new - H), 0), dtype)


@pytest.mark.parametrize("exponent", [1.0, 0.5])
def test_rescale(exponent, factors, dtype, rng):
    H = factors[2]
    (above, below), costs = rng.uniform(0.1, 1, (2, *H.shape)), rng.random(H.shape[1])
    new = H * (above / (below + costs * (L1 + L2 * H))) ** exponent
    new = np.maximum(new, 0.1 * new.max(axis=0))
    products = np.stack([padded(above, dtype), padded(below, dtype)])
    penalty, scaling = Penalty(L1, L2, per_item(costs, dtype)), (len(H), exponent, 0.1, MOMENTUM)
    found = rescale(as_factor(H, dtype), H.shape[1], products, penalty, Scaling(*scaling))
    assert_padded(found.plain, new, dtype)
    assert_padded(found.point, new * (new / H).clip(0.1, 4) ** MOMENTUM, dtype)


@pytest.mark.parametrize("weighted", [False, True])
def test_least_squares_are_as_good_as_scipys(shape, weighted, rng):
    n_rows, n_features, rank = shape[0] // 8 + 1, shape[1], 6 * shape[2]
    X, H, W = (rng.random(s) for s in ((n_rows, n_features), (rank, n_features), (n_rows, rank)))
    roots = rng.uniform(0.1, 1, X.shape) if weighted else np.ones(X.shape)
    if weighted:
        W = solve_weighted(X, roots**2, H, Penalty(0.0, 0.0, np.ones(n_rows)), W)
    else:
        solve_even(W := X @ H.T, H @ H.T, np.float32 if n_rows % 2 else np.float64)
    for row, root, found in zip(X, roots, W, strict=True):
        # The residual that SciPy 1.15 reports is wrong where components outnumber features.
        best = nnls((H * root).T, row * root, maxiter=10_000)[0]
        ours, theirs = (np.linalg.norm(root * (row - w @ H)) for w in (found, best))
        assert found.min() >= 0
        assert ours <= theirs + 1e-5
    assert W.min() >= 0

"""Split the components that hold two groups."""

from typing import NamedTuple

import numpy as np

from ....kernels.linalg.moments import moments
from ....kernels.mixture.cuts import GAUSSIAN_SCORE, best_cuts
from ..em import Statistics
from .smoothed import Membership, SmoothedEM, Trial

# Cuts see each column blurred this many times more than EM does, so that no flag attracts them.
_CUT_BLUR = 1.5
# Fourth moments show a direction only if a component has this many rows for each pair of features.
_ROWS_PER_PAIR = 0.25


class Splits(NamedTuple):
    """The best way that was found to split each of k components."""

    gains: np.ndarray  # (k,): the log-likelihood that it promises
    evidence: np.ndarray  # (k,): how far the component is from Gaussian, in standard errors
    halves: Statistics  # of 2k groups, of which 2j and 2j + 1 come from component j


def _skewed_and_flat(
    em: SmoothedEM, trial: Trial, X: np.ndarray, members: Membership
) -> list[np.ndarray]:
    """Return the direction in which each component is most skewed, and that of least kurtosis.

    For whitened rows z, these are E[‖z‖²z] and the last eigenvector of E[‖z‖²zzᵀ]. The first shows
    two groups of unequal sizes, and the second two of like sizes.
    """
    factors = trial.parameters.factors
    weights = members.distances * em.sample.all_weights()
    mass, first, second = moments(X, weights, trial.mixture.means, members.labels)
    whiteners = factors.swapaxes(1, 2)
    # The blur has no rows to show it, and would otherwise pass for a flat direction.
    second += (_CUT_BLUR * mass)[:, None, None] * np.diag(em.sample.blur)
    flattest = np.linalg.eigh(whiteners @ second @ factors).eigenvectors[:, :, 0]
    return [np.matvec(factors, white) for white in (np.matvec(whiteners, first), flattest)]


def find_splits(
    em: SmoothedEM, trial: Trial, members: Membership, rng: np.random.Generator
) -> Splits:
    X, labels = em.sample.filled(trial.mixture), members.labels
    (n_rows, n_features), k = X.shape, len(trial.parameters.weights)
    variances = em.form.diagonals(trial.parameters.covariances)
    directions = [rng.standard_normal((k, n_features)) / np.sqrt(variances)]
    if not em.form.is_diagonal and n_features > 1 and n_rows / k > _ROWS_PER_PAIR * n_features**2:
        directions += _skewed_and_flat(em, trial, X, members)
    weights, blur = em.sample.all_weights(), _CUT_BLUR * em.sample.blur
    scores, sides = best_cuts(X, em.sample.X, weights, labels, np.stack(directions, axis=1), blur)
    halves, masses = em.labelled(X, 2 * labels + sides, 2 * k), trial.statistics.masses
    excess = np.where(scores > 0, scores - GAUSSIAN_SCORE, -np.inf)
    # Unequal weights make the rows count for fewer: (Σw)² / Σw².
    totals, squares = (np.bincount(labels, weights**power, k) for power in (1, 2))
    counts = np.divide(totals**2, squares, out=np.ones(k), where=squares > 0)
    return Splits(masses * excess, np.sqrt(counts) * excess, halves)


def split(statistics: Statistics, splits: Splits, chosen: np.ndarray) -> Statistics:
    """Replace each chosen component by its heavier half, and append the other halves."""
    first_heavier = splits.halves.masses[2 * chosen] >= splits.halves.masses[2 * chosen + 1]
    parts = []
    for whole, halves in zip(statistics, splits.halves, strict=True):
        parts.append(part := np.concatenate([whole, halves[2 * chosen + first_heavier]]))
        part[chosen] = halves[2 * chosen + ~first_heavier]
    return Statistics(*parts)

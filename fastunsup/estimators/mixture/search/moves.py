"""Split components that hold two groups, and merge components that share one."""

from typing import NamedTuple

import numpy as np

from ....kernels.linalg.moments import moments
from ....kernels.mixture.cuts import GAUSSIAN_SCORE, best_cuts
from ....kernels.mixture.overlaps import add_overlaps, draw_labels
from ..covariances import Tied
from ..em import Statistics, pool
from .smoothed import SmoothedEM, Trial

# Cuts see each column blurred this many times more than EM does, so that no flag attracts them.
_CUT_BLUR = 1.5
# Fourth moments show a direction only if a component has this many rows for each pair of features.
_ROWS_PER_PAIR = 0.25
# A component may merge with this many of its nearest others.
_N_PARTNERS = 2
# Of m merges that are made at once, none costs more than this many times the m-th cheapest.
_DEARER = 1.5


class Splits(NamedTuple):
    """The best way that was found to split each of k components."""

    gains: np.ndarray  # (k,): the log-likelihood that it promises
    evidence: np.ndarray  # (k,): how far the component is from Gaussian, in standard errors
    halves: Statistics  # of 2k groups, of which 2j and 2j + 1 come from component j


def _taken(statistics: Statistics, which: np.ndarray) -> Statistics:
    return Statistics(*(part[which] for part in statistics))


def _skewed_and_flat(
    em: SmoothedEM, trial: Trial, X: np.ndarray, labels: np.ndarray, distances: np.ndarray
) -> list[np.ndarray]:
    """Return the direction in which each component is most skewed, and that of least kurtosis.

    For whitened rows z, these are E[‖z‖²z] and the last eigenvector of E[‖z‖²zzᵀ]. The first shows
    two groups of unequal sizes, and the second two of like sizes.
    """
    factors = trial.parameters.factors
    weights = distances * em.sample.all_weights()
    mass, first, second = moments(X, weights, trial.mixture.means, labels)
    whiteners = factors.swapaxes(1, 2)
    # The blur has no rows to show it, and would otherwise pass for a flat direction.
    second += (_CUT_BLUR * mass)[:, None, None] * np.diag(em.sample.blur)
    flattest = np.linalg.eigh(whiteners @ second @ factors).eigenvectors[:, :, 0]
    return [np.matvec(factors, white) for white in (np.matvec(whiteners, first), flattest)]


def find_splits(em: SmoothedEM, trial: Trial, rng: np.random.Generator) -> Splits:
    X, found = em.sample.filled(trial.mixture), em.posterior(trial)
    (n_rows, n_features), k = X.shape, len(trial.parameters.weights)
    # Labels drawn by chance leave a Gaussian component's rows Gaussian, however much it overlaps.
    draw_labels(found.responsibilities, rng.random(n_rows), labels := np.zeros(n_rows, np.int32))
    variances = em.form.diagonals(trial.parameters.covariances)
    directions = [rng.standard_normal((k, n_features)) / np.sqrt(variances)]
    if not em.form.is_diagonal and n_features > 1 and n_rows / k > _ROWS_PER_PAIR * n_features**2:
        scores = np.log(found.responsibilities[np.arange(n_rows), labels]) + found.log_densities
        distances = np.maximum(trial.mixture.offsets[labels] - scores, 0)
        directions += _skewed_and_flat(em, trial, X, labels, distances)
    weights, blur = em.sample.all_weights(), _CUT_BLUR * em.sample.blur
    scores, sides = best_cuts(X, weights, labels, np.stack(directions, axis=1), blur)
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


def _near_pairs(em: SmoothedEM, trial: Trial) -> tuple[np.ndarray, np.ndarray]:
    """Pair each component with those under which its mean is likeliest."""
    _, means, _, factors = trial.parameters
    gaps = means - means[:, None]
    white = gaps * factors[:, None] if em.form.is_diagonal else gaps @ factors
    distances = np.vecdot(white, white)
    np.fill_diagonal(distances, np.inf)
    near = np.zeros(distances.shape, bool)
    partners = distances.argsort(axis=0)[: min(_N_PARTNERS, len(means) - 1)]
    near[partners, np.arange(len(means))] = True
    first, second = np.triu(near | near.T, 1).nonzero()
    return first, second


def _merge_costs(
    em: SmoothedEM, trial: Trial, first: np.ndarray, second: np.ndarray, merged: Statistics
) -> np.ndarray:
    """Return how much each merge would lower EM's bound on the log-likelihood."""
    masses, means, _ = trial.statistics
    if isinstance(em.form, Tied):
        white = (means[first] - means[second]) @ trial.parameters.factors[0]
        between = np.vecdot(white, white) * masses[first] * masses[second] / merged.masses
        widening = masses.sum() / 2 * np.log1p(between / masses.sum())
    else:
        apart, together = (
            s.masses * np.log(em.form.diagonals(em.parameters(s).factors)).sum(axis=1)
            for s in (trial.statistics, merged)
        )
        widening = apart[first] + apart[second] - together
    own, both = masses * np.log(masses), merged.masses * np.log(merged.masses)
    overlaps = np.zeros((len(masses), len(masses)))
    add_overlaps(em.posterior(trial).responsibilities, em.sample.all_weights(), overlaps)
    return widening + own[first] + own[second] - both + overlaps[first, second]


class Merges(NamedTuple):
    """Pairs of components that could become one. The first has the lower number."""

    first: np.ndarray
    second: np.ndarray
    costs: np.ndarray  # the log-likelihood that it would lose
    merged: Statistics


def find_merges(em: SmoothedEM, trial: Trial) -> Merges:
    statistics, (first, second) = trial.statistics, _near_pairs(em, trial)
    merged = pool(em.own_form, _taken(statistics, first), _taken(statistics, second))
    return Merges(first, second, _merge_costs(em, trial, first, second, merged), merged)


def merge(em: SmoothedEM, trial: Trial, k: int) -> tuple[Statistics, set[tuple[int, int]]]:
    """Make the cheapest merges of disjoint pairs towards k components, and return the pairs too.

    A merged component takes the lower of the two numbers, and the last ones fill the freed places.
    """
    statistics, (first, second, costs, merged) = trial.statistics, find_merges(em, trial)
    count, chosen, used = len(statistics.masses), list[int](), set[int]()
    order = costs.argsort()
    # If the cheapest pairs share a component, dear ones must not stand in for them.
    dearest = _DEARER * max(costs[order[min(count - k, len(order)) - 1]], 0)
    for pair in order[: max((costs <= dearest).sum(), 1)].tolist():
        if len(chosen) < count - k and used.isdisjoint(ends := (first[pair], second[pair])):
            chosen.append(pair)
            used.update(ends)
    sources = np.arange(count)
    sources[first[chosen]], sources[second[chosen]] = count + np.array(chosen), -1
    kept, last = sources[: count - len(chosen)], sources[count - len(chosen) :]
    kept[kept < 0] = last[last >= 0]
    both = Statistics(*map(np.concatenate, zip(statistics, merged, strict=True)))
    return _taken(both, kept), set(
        zip(first[chosen].tolist(), second[chosen].tolist(), strict=True)
    )

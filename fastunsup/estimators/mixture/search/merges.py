"""Merge the components that share one group."""

from typing import NamedTuple

import numpy as np

from ....kernels.parallel.tasks import map_slices
from ....kernels.tuning import SLICE_ENTRIES
from ..covariances import Tied
from ..em import Statistics, pool
from .smoothed import SmoothedEM, Trial

# A component may merge with this many of its nearest others.
_N_PARTNERS = 2
# Of m merges that are made at once, none costs more than this many times the m-th cheapest.
_DEARER = 1.5


class Merges(NamedTuple):
    """Pairs of components that could become one. The first has the lower number."""

    first: np.ndarray
    second: np.ndarray
    costs: np.ndarray  # the log-likelihood that it would lose
    merged: Statistics


def _taken(statistics: Statistics, which: np.ndarray) -> Statistics:
    return Statistics(*(part[which] for part in statistics))


def _near_pairs(em: SmoothedEM, trial: Trial) -> tuple[np.ndarray, np.ndarray]:
    """Pair each component with those under which its mean is likeliest."""
    _, means, _, factors = trial.parameters

    def under(part: slice) -> np.ndarray:
        gaps, own = means - means[part, None], factors[part] if len(factors) > 1 else factors
        white = gaps * own[:, None] if em.form.is_diagonal else gaps @ own
        return np.vecdot(white, white)

    distances = np.concatenate(map_slices(under, len(means), SLICE_ENTRIES // means.size))
    np.fill_diagonal(distances, np.inf)
    near = np.zeros(distances.shape, bool)
    partners = distances.argsort(axis=0)[: min(_N_PARTNERS, len(means) - 1)]
    near[partners, np.arange(len(means))] = True
    first, second = np.triu(near | near.T, 1).nonzero()
    return first, second


def _merge_costs(
    em: SmoothedEM, trial: Trial, first: np.ndarray, second: np.ndarray, merged: Statistics
) -> np.ndarray:
    """Return how much each merge would lower the log-likelihood if the pair did not overlap."""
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
    return widening + own[first] + own[second] - both


def find_merges(em: SmoothedEM, trial: Trial, overlaps: np.ndarray) -> Merges:
    statistics, (first, second) = trial.statistics, _near_pairs(em, trial)
    merged = pool(em.own_form, _taken(statistics, first), _taken(statistics, second))
    costs = _merge_costs(em, trial, first, second, merged) + overlaps[first, second]
    return Merges(first, second, costs, merged)


def merge(
    statistics: Statistics, merges: Merges, k: int
) -> tuple[Statistics, set[tuple[int, int]]]:
    """Make the cheapest merges of disjoint pairs towards k components, and return the pairs too.

    A merged component takes the lower of the two numbers, and the last ones fill the freed places.
    """
    first, second, costs, merged = merges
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
    pairs = zip(first[chosen].tolist(), second[chosen].tolist(), strict=True)
    return _taken(both, kept), set(pairs)

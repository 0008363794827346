"""Move components from where they help least to where they help most, by splits and merges."""

import functools
import math

import numpy as np

from ..em import Statistics
from .merges import Merges, find_merges, merge
from .smoothed import Membership, SmoothedEM
from .splits import Splits, find_splits, split

# A mixture gets this many steps after a split, and this many to settle.
_STEPS_AFTER_SPLIT, _STEPS_TO_SETTLE = 4, 10
# The best cut of a Gaussian seldom has more evidence than this.
_LEAST_EVIDENCE = 1.5
# Components lie well apart if merging any two loses this much log-likelihood per row of theirs.
_WELL_APART = 0.3
# One move splits at most one in this many components.
_COMPONENTS_PER_SPLIT = 4
# At effort 1, moves end after this many failures in a row, or this many passes over the sample.
_PATIENCE, _PASSES = 2, 120
# One mixture beats another if it leads by this many times what ends a climb.
_MARGIN = 3


class Candidate:
    """Where some steps of EM lead from given statistics, and the moves that are open from there."""

    def __init__(
        self, em: SmoothedEM, start: Statistics, most_steps: int, rng: np.random.Generator
    ) -> None:
        self._em, self._rng = em, rng
        self.trial, self.k = em.climb(start, most_steps), len(start.masses)

    def _next(self, start: Statistics, most_steps: int) -> Candidate:
        return Candidate(self._em, start, most_steps, self._rng)

    @functools.cached_property
    def _members(self) -> Membership:
        return self._em.membership(self.trial, self._rng)

    @functools.cached_property
    def _splits(self) -> Splits:
        return find_splits(self._em, self.trial, self._members, self._rng)

    @functools.cached_property
    def _merges(self) -> Merges:
        return find_merges(self._em, self.trial, self._members.overlaps)

    def beats(self, other: Candidate) -> bool:
        return self.trial.loss < other.trial.loss - _MARGIN * self._em.enough

    def settled(self) -> Candidate:
        return self if self.trial.settled else self._next(self.trial.statistics, _STEPS_TO_SETTLE)

    def _has_spare(self, per_row: float = 0) -> bool:
        """Whether two components can merge for what fitting noise gains, plus this much a row."""
        n_features = self._em.sample.X.shape[1]
        noise = n_features + self._em.form.n_parameters(1, n_features)
        return bool((self._merges.costs < noise + per_row * self._merges.merged.masses).any())

    def is_clear_cut(self) -> bool:
        """Whether the components have settled, lie well apart, and each look Gaussian."""
        if not self.trial.settled or self._has_spare(_WELL_APART):
            return False
        return bool(self._splits.evidence.max() <= _LEAST_EVIDENCE)

    def _worth_splitting(self) -> list[int]:
        """List the components that are not Gaussian, best first, or all if one can be spared."""
        order = (-self._splits.gains).argsort()
        suspects = order[self._splits.evidence[order] > _LEAST_EVIDENCE]
        return (order if not len(suspects) and self._has_spare() else suspects).tolist()

    def _split(self, chosen: np.ndarray) -> Candidate:
        return self._next(split(self.trial.statistics, self._splits, chosen), _STEPS_AFTER_SPLIT)

    def grown(self, k: int) -> Candidate:
        """Split the least Gaussian components until there are k."""
        if self.k == k:
            return self
        return self._split((-self._splits.gains).argsort()[: k - self.k]).grown(k)

    def _moved(self, chosen: list[int]) -> tuple[Candidate, bool]:
        """Split the chosen components and merge as many. Also say if that only undid the splits."""
        larger = self._split(np.array(chosen))
        statistics, pairs = merge(larger.trial.statistics, larger._merges, self.k)
        while len(statistics.masses) > self.k:
            larger = self._next(statistics, 1)
            statistics = merge(larger.trial.statistics, larger._merges, self.k)[0]
        undone = pairs == {(j, self.k + i) for i, j in enumerate(chosen)}
        return self._next(
            statistics, 1 if undone and self.trial.settled else _STEPS_TO_SETTLE
        ), undone

    def improved(self, effort: float) -> Candidate:
        """Make moves for as long as they pay. Components that survive keep their numbers."""
        best, failures = self.settled(), 0
        last_pass = self._em.n_passes + effort * _PASSES
        depth = math.ceil(self.k / _COMPONENTS_PER_SPLIT)
        while self._em.n_passes < last_pass and failures < effort * _PATIENCE:
            if not failures:
                waiting = best._worth_splitting()
            if not (chosen := waiting[:depth]):
                break
            moved, undone = best._moved(chosen)
            if moved.beats(best):
                best = moved
                if not undone:  # an undone move has gained only a longer climb
                    failures = 0
                    continue
            failures += 1
            if undone or len(chosen) == 1:
                del waiting[:depth]
            else:
                depth = len(chosen) // 2
        return best

"""Find a start for EM: try k-means in several views of a sample, then split and merge."""

import math

import numpy as np

from ...kmeans.seeding import partition
from ..covariances import FORMS
from ..em import Parameters, Problem, Statistics
from .moves import Splits, find_merges, find_splits, merge, split
from .sample import Sample
from .smoothed import SmoothedEM, Trial
from .views import raw_view, whitened_views

# k-means makes this share of its usual search, since moves mend what it misses. In the last view
# it makes more, for data whose groups are too far from Gaussian to guide the moves.
_QUICK_KMEANS, _CAREFUL_KMEANS = 0.01, 0.3
# A start gets this many steps to show its worth. A trial gets this many after splitting, and this
# many to settle.
_FIRST_STEPS, _STEPS_AFTER_SPLIT, _STEPS_TO_SETTLE = 3, 4, 10
# The best cut of a Gaussian seldom has more evidence than this.
_LEAST_EVIDENCE = 1.5
# Components lie well apart if merging any two loses this much log-likelihood per row of theirs.
_WELL_APART = 0.3
# One move splits at most one in this many components.
_COMPONENTS_PER_SPLIT = 4
# At effort 1, moves end after this many failures in a row, or this many passes over the sample.
_PATIENCE, _PASSES = 2, 120
# A trial is a success if it gains as much as this many steps of a climb that has just settled.
_MARGIN = 3
_LEAST_WEIGHT = np.finfo(float).eps


class Search:
    """`effort` scales the work. Components that survive a move keep their numbers."""

    def __init__(
        self, problem: Problem, sample: Sample, k: int, effort: float, rng: np.random.Generator
    ) -> None:
        self._problem, self._sample, self._k, self._effort, self._rng = (
            problem,
            sample,
            k,
            effort,
            rng,
        )
        # With fewer rows than features, a full covariance says nothing of where its rows belong.
        too_few = len(sample.X) < sample.X.shape[1] * problem.form.n_matrices(k)
        self.em = SmoothedEM(sample, FORMS["diag"] if too_few else problem.form)
        self._clear: Trial | None = None

    def _kmeans(
        self, view: np.ndarray, filled: np.ndarray, share: float = _QUICK_KMEANS
    ) -> Statistics:
        effort = share * self._effort
        labels = partition(view, self._sample.weights, self._k, effort, self._rng)
        return self.em.labelled(filled, labels, self._k)

    def _settled(self, trial: Trial) -> Trial:
        return trial if trial.settled else self.em.climb(trial.statistics, _STEPS_TO_SETTLE)

    def _beats(self, trial: Trial, best: Trial) -> bool:
        return trial.loss < best.loss - _MARGIN * self.em.enough

    def standardised_kmeans(self) -> Statistics:
        return self._kmeans(filled := self._sample.filled(), filled, _CAREFUL_KMEANS)

    def from_scratch(self, smaller: Parameters | None = None) -> Parameters:
        em, filled = self.em, self._sample.filled()
        em.learn_typical(first := self._kmeans(filled, filled))
        best = em.climb(first, _FIRST_STEPS)
        if best.settled and self._is_clear_cut(best):
            return self._in_units(best)
        for view in whitened_views(filled, self._sample, self._k):
            if self._beats(trial := em.climb(self._kmeans(view, filled), _FIRST_STEPS), best):
                best = trial
        early, best = best, self._improved(best)
        # The raw view comes late, so that units change the result only where they help it.
        filled = self._sample.filled(best.mixture)
        raw = em.climb(
            self._kmeans(raw_view(filled, self._sample), filled, _CAREFUL_KMEANS), _FIRST_STEPS
        )
        if self._beats(raw, early) and self._beats(raw := self._improved(raw), best):
            best = raw
        if smaller is not None:
            grown = self._settled(self._grown(self._in_sample(smaller)))
            best = self._improved(grown) if grown.loss < best.loss else best
        return self._in_units(best)

    def _has_spare(self, trial: Trial, per_row: float = 0) -> bool:
        """Whether two components can merge for what fitting noise gains, plus this much a row."""
        merges, d = find_merges(self.em, trial), self._sample.X.shape[1]
        noise = d + self.em.form.n_parameters(1, d)
        return bool((merges.costs < noise + per_row * merges.merged.masses).any())

    def was_clear_cut(self) -> bool:
        """Whether the last result leaves no doubt."""
        return self._is_clear_cut(self._result)

    def _is_clear_cut(self, trial: Trial) -> bool:
        """Whether the components lie well apart, and each is Gaussian."""
        if self._clear is not trial and not self._has_spare(trial, _WELL_APART):
            gaussian = find_splits(self.em, trial, self._rng).evidence.max() <= _LEAST_EVIDENCE
            self._clear = trial if gaussian else None
        return self._clear is trial

    def from_parameters(self, start: Parameters) -> Parameters:
        self.em.learn_typical(statistics := self._in_sample(start))
        return self._in_units(self._improved(self.em.climb(statistics, 1)))

    def _grown(self, statistics: Statistics) -> Trial:
        """Split the least Gaussian components until there are k."""
        trial = self.em.climb(statistics, 1)
        while n_lacking := self._k - len(trial.statistics.masses):
            splits = find_splits(self.em, trial, self._rng)
            chosen = (-splits.gains).argsort()[:n_lacking]
            trial = self.em.climb(split(trial.statistics, splits, chosen), _STEPS_AFTER_SPLIT)
        return trial

    def _worth_splitting(self, trial: Trial, splits: Splits) -> list[int]:
        """List the components that are not Gaussian, best first, or all if one can be spared."""
        order = (-splits.gains).argsort()
        suspects = order[splits.evidence[order] > _LEAST_EVIDENCE]
        return (order if not len(suspects) and self._has_spare(trial) else suspects).tolist()

    def _moved(self, best: Trial, splits: Splits, chosen: list[int]) -> tuple[Trial, bool]:
        """Split the chosen components and merge as many. Also say if that only undid the splits."""
        em, k = self.em, self._k
        trial = em.climb(split(best.statistics, splits, np.array(chosen)), _STEPS_AFTER_SPLIT)
        statistics, pairs = merge(em, trial, k)
        while len(statistics.masses) > k:
            statistics = merge(em, em.climb(statistics, 1), k)[0]
        undone = pairs == {(j, k + i) for i, j in enumerate(chosen)}
        return em.climb(statistics, 1 if undone and best.settled else _STEPS_TO_SETTLE), undone

    def _improved(self, start: Trial) -> Trial:
        """Move components from where they help least to where they help most, while that pays."""
        em, best, failures = self.em, self._settled(start), 0
        last_pass = em.n_passes + self._effort * _PASSES
        depth = math.ceil(self._k / _COMPONENTS_PER_SPLIT)
        while em.n_passes < last_pass and failures < self._effort * _PATIENCE:
            if not failures:
                waiting = self._worth_splitting(best, splits := find_splits(em, best, self._rng))
            if not (chosen := waiting[:depth]):
                break
            trial, undone = self._moved(best, splits, chosen)
            if undone:  # all that it gained is a longer climb
                best = min(best, trial, key=lambda one: one.loss)
            elif self._beats(trial, best):
                best, failures = trial, 0
                continue
            failures += 1
            if undone or len(chosen) == 1:
                del waiting[:depth]
            else:
                depth = len(chosen) // 2
        return best

    def _in_sample(self, parameters: Parameters) -> Statistics:
        """Return the statistics that the sample would have if it came from this mixture."""
        (weights, means, covariances, _), scales = parameters, self._sample.scales
        form, masses = self._problem.form, len(self._sample.X) * np.maximum(weights, _LEAST_WEIGHT)
        covariances = covariances / form.outer(scales[None], np.ones(1))
        if form is not self.em.form:
            covariances = form.diagonals(covariances)
        scatter = self.em.own_form.scatter(covariances, masses)
        return Statistics(masses, (means - self._sample.origin) / scales, scatter)

    def _in_units(self, trial: Trial) -> Parameters:
        """Return a trial's parameters in the units and the form of the problem."""
        self._result = trial
        (weights, means, covariances, _), form = (
            self.em.parameters(trial.statistics),
            self._problem.form,
        )
        scales = self._sample.scales
        if form is not self.em.form:
            covariances = form.pooled(covariances[:, None] * np.eye(len(scales)))
            covariances /= len(weights) / len(covariances)
        covariances = covariances * form.outer(scales[None], np.ones(1))
        factors = form.factors(covariances, self._problem.units.floor)
        return Parameters(weights, self._sample.origin + means * scales, covariances, factors)

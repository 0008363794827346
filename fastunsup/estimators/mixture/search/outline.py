"""Find a start for EM: try k-means in several views of a sample, then split and merge."""

import dataclasses

import numpy as np

from ...kmeans.seeding import partition
from ..covariances import FORMS
from ..em import Parameters, Problem, Statistics
from .moves import Candidate
from .sample import Sample
from .smoothed import SmoothedEM
from .views import raw_view, whitened_views

# k-means makes this share of its usual search, since moves mend what it misses. In the last view
# it makes more, for data whose groups are too far from Gaussian to guide the moves.
_QUICK_KMEANS, _CAREFUL_KMEANS = 0.01, 0.3
# A start gets this many steps to show its worth.
_FIRST_STEPS = 3
_LEAST_WEIGHT = np.finfo(float).eps


@dataclasses.dataclass
class Search:
    problem: Problem
    sample: Sample
    k: int
    effort: float  # scales the work
    rng: np.random.Generator

    def __post_init__(self) -> None:
        form, (n_rows, n_features) = self.problem.form, self.sample.X.shape
        # With fewer rows than features, a full covariance says nothing of where its rows belong.
        too_few = n_rows < n_features * form.n_matrices(self.k)
        self._em = SmoothedEM(self.sample, FORMS["diag"] if too_few else form)

    def _kmeans(self, view: np.ndarray, filled: np.ndarray, share: float) -> Statistics:
        labels = partition(view, self.sample.weights, self.k, share * self.effort, self.rng)
        return self._em.labelled(filled, labels, self.k)

    def _tried(self, start: Statistics, most_steps: int = _FIRST_STEPS) -> Candidate:
        return Candidate(self._em, start, most_steps, self.rng)

    def standardised_kmeans(self) -> Statistics:
        return self._kmeans(filled := self.sample.filled(), filled, _CAREFUL_KMEANS)

    def from_scratch(self, smaller: Parameters | None = None) -> Candidate:
        """Return the best of the views, and of growing a `smaller` mixture if there is one."""
        filled = self.sample.filled()
        self._em.learn_typical(first := self._kmeans(filled, filled, _QUICK_KMEANS))
        if (early := self._tried(first)).is_clear_cut():
            return early
        for view in whitened_views(filled, self.sample, self.k):
            if (other := self._tried(self._kmeans(view, filled, _QUICK_KMEANS))).beats(early):
                early = other
        if (best := early.improved(self.effort)).is_clear_cut():
            return best
        # The raw view comes late, so that units change the result only where they help it.
        filled = self.sample.filled(best.trial.mixture)
        raw = self._tried(self._kmeans(raw_view(filled, self.sample), filled, _CAREFUL_KMEANS))
        if raw.beats(early) and (raw := raw.improved(self.effort)).beats(best):
            best = raw
        if smaller is not None:
            grown = self._tried(self._in_sample(smaller), 1).grown(self.k).settled()
            best = grown.improved(self.effort) if grown.trial.loss < best.trial.loss else best
        return best

    def from_parameters(self, start: Parameters) -> Candidate:
        self._em.learn_typical(statistics := self._in_sample(start))
        return self._tried(statistics, 1).improved(self.effort)

    def _in_sample(self, parameters: Parameters) -> Statistics:
        """Return the statistics that the sample would have if it came from this mixture."""
        (weights, means, covariances, _), scales = parameters, self.sample.scales
        form, masses = self.problem.form, len(self.sample.X) * np.maximum(weights, _LEAST_WEIGHT)
        covariances = covariances / form.outer(scales[None], np.ones(1))
        if form is not self._em.form:
            covariances = form.diagonals(covariances)
        scatter = self._em.own_form.scatter(covariances, masses)
        return Statistics(masses, (means - self.sample.origin) / scales, scatter)

    def in_units(self, found: Candidate) -> Parameters:
        """Return a candidate's parameters in the units and the form of the problem."""
        weights, means, covariances, _ = self._em.parameters(found.trial.statistics)
        form, scales = self.problem.form, self.sample.scales
        if form is not self._em.form:
            covariances = form.pooled(covariances[:, None] * np.eye(len(scales)))
            covariances /= len(weights) / len(covariances)
        covariances = covariances * form.outer(scales[None], np.ones(1))
        factors = form.factors(covariances, self.problem.units.floor)
        return Parameters(weights, self.sample.origin + means * scales, covariances, factors)

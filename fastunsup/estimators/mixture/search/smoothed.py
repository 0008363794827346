"""EM on a sample, under an objective that a search cannot cheat.

The plain likelihood rewards a component that collapses onto a few rows or onto a rounded value,
and a good search would find every such trick. Two changes remove the reward. Each row is blurred
by the floor, as rounding blurs it. And each component holds one more row, whose scatter is that of
a typical component.
"""

from typing import NamedTuple

import numpy as np

from ....kernels.linalg.moments import moments
from ....kernels.mixture.density import Gaussians, encode_gaussians, posterior
from ....kernels.mixture.em_pass import em_pass
from ....kernels.mixture.overlaps import add_overlaps, draw_labels
from ....kernels.mixture.patterns import em_pass_with_gaps, posterior_with_gaps
from ..covariances import FORMS, Full, Singular
from ..em import Parameters, Statistics, centred
from .sample import Sample

# A climb ends when a step gains less than this for each row.
_SETTLED = 5e-4
# It also ends when the components' masses together change by less than this part of a row.
_STILL = 0.01
# A smaller responsibility is left out of the statistics.
_LEAST_SHARE = 1e-3
# At most this many responsibilities are held at once.
_MOST_SHARES = 1 << 22


class Trial(NamedTuple):
    loss: float
    parameters: Parameters
    mixture: Gaussians  # the parameters as kernels read them
    statistics: Statistics  # of the rows under them, with a scatter for each component
    settled: bool


class Membership(NamedTuple):
    # Labels drawn by chance leave a Gaussian component's rows Gaussian, however much it overlaps.
    labels: np.ndarray  # (n,)
    distances: np.ndarray  # (n,): half the squared distance to that component
    overlaps: np.ndarray  # (k, k): the entropy that each pair shares, above the diagonal


class SmoothedEM:
    def __init__(self, sample: Sample, form: Full) -> None:
        self.sample, self.form, self.n_passes = sample, form, 0
        self.own_form = FORMS["diag" if form.is_diagonal else "full"]  # unshared and unaveraged
        self.enough = _SETTLED * len(sample.X)
        self._blur = sample.blur if form.is_diagonal else np.diag(sample.blur)
        self.typical = self._blur

    def labelled(self, X: np.ndarray, labels: np.ndarray, k: int) -> Statistics:
        """Return the statistics of each label's rows. X is the sample with its gaps filled."""
        members = np.zeros(k, int)
        members[labels] = np.arange(len(labels))
        # Sums about one of a group's own rows keep their digits.
        summed = moments(X, self.sample.weights, X[members], labels, self.form.is_diagonal)
        return centred(self.own_form, summed, X[members], len(X))

    def learn_typical(self, statistics: Statistics) -> None:
        """Take the extra row's scatter from the tighter components, which no outlier sways."""
        masses, _, scatter = statistics
        variances = self.own_form.diagonals(scatter) / masses[:, None] + self.sample.blur
        order = np.log(variances).sum(axis=1).argsort()
        tight = order[: masses[order].cumsum().searchsorted(masses.sum() / 2) + 1]
        self.typical = scatter[tight].sum(axis=0) / masses[tight].sum()

    def parameters(self, statistics: Statistics) -> Parameters:
        (masses, means, scatter), form = statistics, self.form
        covariances = form.covariances(form.pooled(scatter + self.typical), masses + 1)
        covariances += self._blur
        try:
            factors = form.factors(covariances)
        except Singular:
            factors = form.factors(covariances, self.sample.blur)
        return Parameters(masses / masses.sum(), means, covariances, factors)

    def encoded(self, parameters: Parameters) -> Gaussians:
        weights, means, _, factors = parameters
        # Blurring a row by D lowers its mean log-density by tr(Σ⁻¹D) / 2.
        penalties = self.form.thinness(factors, self.sample.blur) / 2
        return encode_gaussians(weights, means, factors, self.sample.X.dtype, penalties)

    def _extra_rows_loss(self, parameters: Parameters) -> float:
        form, factors = self.form, parameters.factors
        distances = (form.precisions(factors) * (self.typical + self._blur)).sum()
        total = distances / 2 - np.log(form.diagonals(factors)).sum()
        return total * len(parameters.weights) / len(factors)

    def climb(self, statistics: Statistics, most_steps: int) -> Trial:
        X, weights, gapped, *_ = self.sample
        run, loss = em_pass_with_gaps if gapped else em_pass, np.inf
        for _ in range(most_steps):
            mixture = self.encoded(parameters := self.parameters(statistics))
            before = loss
            loss, summed = run(X, weights, mixture, self.form.is_diagonal, _LEAST_SHARE)
            old, statistics = statistics, centred(self.own_form, summed, mixture.means, len(X))
            self.n_passes += 1
            still = abs(statistics.masses - old.masses).sum() < _STILL and not gapped
            if settled := still or before - loss < self.enough:
                break
        loss += self._extra_rows_loss(parameters)
        return Trial(loss, parameters, mixture, statistics, settled)

    def membership(self, trial: Trial, rng: np.random.Generator) -> Membership:
        X, weights, mixture = self.sample.X, self.sample.all_weights(), trial.mixture
        k, run = len(mixture.means), posterior_with_gaps if self.sample.gapped else posterior
        labels, scores, overlaps = np.zeros(len(X), np.int32), np.empty(len(X)), np.zeros((k, k))
        for first in range(0, len(X), height := _MOST_SHARES // k):
            densities, _, shares = run(X[part := slice(first, first + height)], mixture, True)
            draw_labels(shares, rng.random(len(shares)), labels[part])
            add_overlaps(shares, weights[part], overlaps)
            scores[part] = densities + np.log(shares[np.arange(len(shares)), labels[part]])
        return Membership(labels, np.maximum(mixture.offsets[labels] - scores, 0), overlaps)

"""Where EM starts: from what the user gave, from one of the named starts, or from a search."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...kernels.mixture.density import encode_gaussians, posterior
from ...kernels.mixture.patterns import posterior_with_gaps
from ...rows import ArrayRows, Block
from ..kmeans.sampling import random_rows
from ..kmeans.seeding import kmeans_plus_plus
from ..validation import check_array, check_choice, check_non_negative, draw_seed
from .covariances import Full, Singular
from .em import EM, Parameters, Problem
from .search.outline import Search
from .search.sample import closer_size, draw_sample, sample_size

Labelling = Callable[[Block], np.ndarray]
_SEEDINGS = {"k-means++": kmeans_plus_plus, "random_from_data": random_rows}
_NAMED_STARTS = "kmeans", *_SEEDINGS, "random"
# Given weights must sum to 1 within this, which leaves room for float32.
_WEIGHT_SUM_TOLERANCE = 1e-5


def check_mixing_weights(name: str, weights: np.ndarray) -> None:
    if weights.min() < 0 or abs(weights.sum(dtype=float) - 1) > _WEIGHT_SUM_TOLERANCE:
        raise ValueError(f"{name} must be non-negative and sum to 1")


def _given_parameters(model: Any, form: Full, k: int, d: int) -> dict[str, np.ndarray]:
    given = {}
    if model.weights_init is not None:
        given["weights"] = weights = check_array(model.weights_init, "weights_init", (k,))
        check_mixing_weights("weights_init", weights)
    if model.means_init is not None:
        given["means"] = check_array(model.means_init, "means_init", (k, d))
    if model.precisions_init is not None:
        matrices = check_array(model.precisions_init, "precisions_init", form.shape(k, d))
        try:
            given["covariances"] = form.invert(form.stacked(matrices, d))
            given["factors"] = form.factors(given["covariances"])
        except Singular as component:
            raise ValueError(
                f"precisions_init is not symmetric positive definite for component {component}"
            ) from None
    return given


def _nearest(centres: np.ndarray, scales: np.ndarray, gapped: bool) -> Labelling:
    """Label rows by their nearest centre in columns divided by `scales`, passing over gaps."""
    # The likeliest of equal Gaussians is the one with the nearest centre.
    k, run = len(centres), posterior_with_gaps if gapped else posterior
    equals = encode_gaussians(np.ones(k), centres, np.tile(1 / scales, (k, 1)), float)
    return lambda block: run(block.X, equals, False).labels.astype(np.int32)


def _dealt(k: int, seed: int) -> Labelling:
    def at_random(block: Block) -> np.ndarray:
        # Each run of k rows is dealt out from a random first, so that none is left empty.
        runs, places = np.divmod(block.start + np.arange(len(block.X)), k)
        bits = np.random.PCG64(seed).advance(int(runs[0]))
        firsts = np.random.Generator(bits).random(runs[-1] - runs[0] + 1) * k
        return (firsts[runs - runs[0]] + places).astype(np.int32) % k

    return at_random


def search_effort(model: Any, is_warm: bool) -> float:
    """Return the number that a model's `search` stands for."""
    if not (isinstance(model.search, str) and model.search == "auto"):
        return check_non_negative("search", model.search)
    parts = model.weights_init, model.means_init, model.precisions_init
    is_named = isinstance(model.init_params, str) and all(part is None for part in parts)
    return float(is_named and not is_warm)


class Starts(NamedTuple):
    """What a model's parameters say about its starts, once they are checked."""

    k: int
    method: str | np.ndarray  # a name, or centres
    given: dict[str, np.ndarray]  # fields of `Parameters`

    @classmethod
    def of(cls, model: Any, problem: Problem, k: int) -> Starts:
        method, d = model.init_params, problem.rows.n_features
        given = _given_parameters(model, problem.form, k, d)
        if not isinstance(method, str):
            return cls(k, check_array(method, "init_params", (k, d)), given)
        check_choice("init_params", method, _NAMED_STARTS)
        return cls(k, given.get("means", method), given)

    @property
    def is_given(self) -> bool:
        return bool(self.given) or not isinstance(self.method, str)

    def _plain(self, run: EM, problem: Problem, rng: np.random.Generator) -> Parameters:
        k, method, given = self
        if len(given) == len(Parameters._fields):
            return Parameters(**given)
        if not isinstance(method, str):
            unit = np.full(method.shape[1], problem.units.deviations.max())
            centres, label = method, _nearest(method, unit, problem.gapped)
        elif method == "random" or k == 1:
            centres, label = np.tile(problem.units.mean, (k, 1)), _dealt(k, draw_seed(rng))
        else:
            sample = draw_sample(problem, sample_size(problem, k), rng)
            if method == "kmeans":
                centres = Search(problem, sample, k, 1, rng).standardised_kmeans().means
            else:
                centres = _SEEDINGS[method](ArrayRows(sample.filled(), sample.weights), k, rng)
            centres = sample.origin + centres * sample.scales
            label = _nearest(centres, sample.scales, problem.gapped)
        return run.after_labels(label, centres)._replace(**given)

    def find(
        self,
        run: EM,
        problem: Problem,
        effort: float,
        rng: np.random.Generator,
        smaller: Parameters | None = None,
    ) -> Parameters:
        """Return one start. The search also tries growing a `smaller` mixture."""
        if not effort or self.k == 1:
            return self._plain(run, problem, rng)
        k, size = self.k, sample_size(problem, self.k)
        search = Search(problem, draw_sample(problem, size, rng), k, effort, rng)
        if self.is_given or self.method != "kmeans":
            found = search.from_parameters(self._plain(run, problem, rng))
        else:
            found = search.from_scratch(smaller)
        # Where groups overlap, more rows show what the first sample could not, and spare passes.
        if (size := closer_size(size, problem.rows)) and not found.is_clear_cut():
            start = search.in_units(found)
            search = Search(problem, draw_sample(problem, size, rng), k, effort, rng)
            found = search.from_parameters(start)
        return search.in_units(found)

"""Let a stream's mixture give a component to a group that first appears in a later batch.

Earlier rows survive only as each component's moments. Rows drawn from the mixture stand in for
them, so that the search can weigh merging two old components against serving the new rows.
"""

import numpy as np

from ...kernels.mixture.density import Gaussians, encode_gaussians, posterior
from ...kernels.mixture.patterns import impute
from ...rows import read_only
from ..loop import iterate
from .covariances import Full
from .em import EM, Parameters, Problem, Statistics
from .search.outline import Search
from .search.sample import draw_rows, size_for, standardised

# A batch is surprising if its squared distances exceed their mean by this many standard errors.
_SURPRISE = 4
# Keeping the components and regrouping them are compared after this many steps of EM each.
_TRIAL_STEPS = 2


def _encoded(parameters: Parameters) -> Gaussians:
    return encode_gaussians(parameters.weights, parameters.means, parameters.factors, float)


def _is_surprising(X: np.ndarray, weights: np.ndarray, mixture: Gaussians, gapped: bool) -> bool:
    """Whether rows lie further from their components than the mixture's own rows would."""
    n_seen = (X == X).sum(axis=1)
    found = posterior(read_only(impute(X, mixture)) if gapped else X, mixture, True)
    scores = found.log_densities + np.log(found.responsibilities.max(axis=1))
    # A squared distance over d values has the mean d and the variance 2d.
    excess = 2 * (mixture.offsets[found.labels] - scores) - n_seen
    return bool(weights @ excess > _SURPRISE * np.sqrt(2 * weights**2 @ n_seen))


def _stand_ins(form: Full, mixture: Parameters, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw `count` rows from each component, one component after another."""
    noise = rng.standard_normal((count, mixture.means.shape[1]))
    parts = (mean + form.colour(noise, mixture.factors, j) for j, mean in enumerate(mixture.means))
    return read_only(np.concatenate(list(parts)))


def _inherited(form: Full, earlier: Statistics, heirs: np.ndarray) -> Statistics:
    """Hand each component's earlier rows to its heir. One that inherits none is left empty."""
    masses, means, scatter = earlier
    k, passes = len(masses), np.eye(len(masses))[heirs].T
    totals = passes @ masses
    centres = np.where(totals[:, None] > 0, 0, means)
    centres += (passes * masses / np.where(totals > 0, totals, 1)[:, None]) @ means
    spread = scatter + form.outer(means - centres[heirs], masses)
    return Statistics(
        totals, centres, np.tensordot(passes, spread, 1) if len(spread) == k else spread
    )


def regrouped(
    problem: Problem,
    present: Parameters,
    earlier: Statistics,
    effort: float,
    rng: np.random.Generator,
) -> tuple[Parameters, Statistics]:
    """Return the start for a batch's EM, and the earlier rows' statistics by its components."""
    (k, d), form, gapped = present.means.shape, problem.form, problem.gapped
    size = size_for(k, 0, d)
    X, weights = draw_rows(problem, size, rng)
    weights = weights if weights.size else np.ones(len(X))
    if not _is_surprising(X, weights, _encoded(present), gapped):
        return present, earlier

    count = size // k
    old = _stand_ins(form, present, count, rng)
    old_weights = earlier.masses.repeat(count) / count
    # In the search, a stand-in weighs no more than a row of the batch, or a long stream would hide
    # every newcomer. The comparison below gives it its true weight.
    discount = min(weights.mean() / old_weights.mean(), 1)
    both = np.concatenate([old, X]), np.concatenate([discount * old_weights, weights])
    weighty = both[1] > 0
    sample = standardised(problem, both[0][weighty], both[1][weighty])
    start = Search(problem, sample, k, effort, rng).from_parameters(present)
    shares = posterior(old, _encoded(start), True).responsibilities
    heirs = shares.reshape(k, count, k).sum(axis=1).argmax(axis=1)

    def worth(choice: tuple[Parameters, Statistics]) -> float:
        run = EM(problem, 0, choice[1])
        run.start_from(choice[0])
        loss = iterate(run, _TRIAL_STEPS).losses[-1]
        return old_weights @ posterior(old, _encoded(run.parameters), False).log_densities - loss

    kept, changed = (present, earlier), (start, _inherited(form, earlier, heirs))
    # A change must pay for a component's parameters, as in Akaike's criterion.
    price = (d + form.n_parameters(1, d)) * problem.rows.total_weight / problem.rows.n_rows
    return changed if worth(changed) > worth(kept) + price else kept

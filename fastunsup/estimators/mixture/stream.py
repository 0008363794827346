"""Let a stream's mixture give a component to a group that first appears in a later batch.

Earlier rows survive only as each component's moments. Rows drawn with those moments stand in for
them, so that the search can weigh merging two old components against serving the new rows.
"""

import numpy as np

from ...kernels.mixture.density import Gaussians, encode_gaussians, posterior
from ...kernels.mixture.em_pass import em_pass
from ...kernels.mixture.patterns import impute
from ...rows import read_only
from ..loop import iterate
from .covariances import Full
from .em import EM, Parameters, Problem, Statistics, centred
from .search.outline import Search
from .search.sample import draw_rows, sample_size, standardised

# A batch is surprising if its squared distances exceed their mean by this many standard errors.
_SURPRISE = 4
# A batch with this share of the earlier weight may overturn what fewer rows suggested.
_LARGE_SHARE = 0.5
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


def _stand_ins(form: Full, earlier: Statistics, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw `count` rows for each component in turn, with exactly its mean and scatter."""
    masses, means, scatter = earlier
    noise = rng.standard_normal((count, means.shape[1]))
    noise = np.linalg.qr(noise - noise.mean(axis=0)).Q * np.sqrt(count)
    if form.is_diagonal:
        offsets = noise * np.sqrt(np.maximum(scatter / masses[:, None], 0))[:, None]
    else:
        covariances = form.covariances(scatter, masses)
        # Eigenvalues of correlations keep their digits whatever the columns' units.
        sizes = np.sqrt(abs(form.diagonals(covariances)))[:, None]
        sizes[sizes == 0] = 1
        values, axes = np.linalg.eigh(covariances / sizes / sizes.swapaxes(1, 2))
        offsets = noise * np.sqrt(np.maximum(values, 0))[:, None] @ axes.swapaxes(1, 2) * sizes
    return read_only((means[:, None] + offsets).reshape(-1, means.shape[1]))


def regrouped(
    problem: Problem,
    present: Parameters,
    earlier: Statistics,
    effort: float,
    rng: np.random.Generator,
) -> tuple[Parameters, Statistics]:
    """Return the start for a batch's EM, and the earlier rows' statistics by its components."""
    (k, d), form, gapped = present.means.shape, problem.form, problem.gapped
    size = sample_size(problem, k)
    X, weights = draw_rows(problem, size, rng)
    weights = weights if weights.size else np.ones(len(X))
    is_large = problem.rows.total_weight >= _LARGE_SHARE * earlier.masses.sum()
    if not is_large and not _is_surprising(X, weights, _encoded(present), gapped):
        return present, earlier

    count = max(size // k, d + 1)  # fewer rows could not have the scatter
    old = _stand_ins(form, earlier, count, rng)
    old_weights = earlier.masses.repeat(count) / count
    # In the search, a stand-in weighs no more than a row of the batch, or a long stream would hide
    # every newcomer. The comparison below gives it its true weight.
    discount = min(weights.mean() / old_weights.mean(), 1)
    both = np.concatenate([old, X]), np.concatenate([discount * old_weights, weights])
    weighty = both[1] > 0
    sample = standardised(problem, both[0][weighty], both[1][weighty])
    search = Search(problem, sample, k, effort, rng)
    start = search.in_units(search.from_parameters(present))
    summed = em_pass(old, old_weights, _encoded(start), form.is_diagonal)[1]
    reassigned = centred(form, summed, start.means, len(old))

    def worth(choice: tuple[Parameters, Statistics]) -> float:
        run = EM(problem, 0, choice[1])
        run.start_from(choice[0])
        loss = iterate(run, _TRIAL_STEPS).losses[-1]
        return old_weights @ posterior(old, _encoded(run.parameters), False).log_densities - loss

    kept, changed = (present, earlier), (start, reassigned)
    return max(kept, changed, key=worth)

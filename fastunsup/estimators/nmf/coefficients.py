"""The best W for a fixed H: what `transform` returns, and what a fit ends with."""

import numpy as np

from ...kernels.factorization import Problem, gram_of, improve_coefficients, summarise_coefficients
from ...kernels.hals import Descent, Factor, new_factor
from ...kernels.losses import Squared
from ...kernels.nnls import polish
from ...rows import Block
from .factoriser import as_factor

_GUESS_STEPS, _GUESS_SWEEPS, _GUESS_MOMENTUM = 20, 32, 0.7


def _guess(block: Block, problem: Problem, n_features: int) -> np.ndarray:
    """Wᵀ by the fit's own quick steps, from zero and with the loss's scale eased down."""
    gram = gram_of(problem.components, n_features).astype(problem.components.dtype)
    zeros = new_factor(len(gram), len(block.X), gram.dtype)
    W, loss = Factor(zeros, zeros), problem.loss
    if loss is None:
        return improve_coefficients(block.X, W, problem, Descent(gram, 100, 1e-10, 0.0)).plain
    for step in range(_GUESS_STEPS):
        eased = loss._replace(scale=max(loss.scale, 4 * 0.6**step))
        descent = Descent(gram, _GUESS_SWEEPS, 1e-4, _GUESS_MOMENTUM if step else 0.0)
        W = improve_coefficients(block.X, W, problem._replace(loss=eased), descent)
    return W.plain


def solve(block: Block, problem: Problem, H: np.ndarray) -> np.ndarray:
    """W in float64, which also stays in the block. A row's result depends on that row alone."""
    guess = _guess(block, problem, H.shape[1])[: len(H), : len(block.X)]
    block.state["solved"] = W = np.array(guess.T, float, order="C")
    polish(block.X, problem.unit, H, problem.loss, W)
    return W


def squared_error(block: Block, problem: Problem) -> float:
    """‖X − WH‖² over the observed entries after `solve`, from the residuals themselves."""
    W = as_factor(block.state["solved"].T, problem.components.dtype).point
    return 2 * summarise_coefficients(block.X, W, problem._replace(loss=Squared(1.0))).loss

"""Starting factors. Each start leaves Wᵀ in the blocks' state and returns H."""

import numpy as np

from ...kernels.nmf.factor import padded
from ...kernels.nmf.loss_terms import Rule, filled
from ...kernels.nmf.sweep import sweep_columns, sweep_rows
from ...rows import Block, Rows
from ..loop import iterate
from .factoriser import Factoriser, prepared_rows, start_coefficients
from .objective import Elastic, Objective

NNDSVD = "nndsvd", "nndsvda", "nndsvdar"
_OVERSAMPLING, _POWER_STEPS = 8, 3
_SQUARED_STEPS, _LIFT = (12, 100), 0.05


def _keep(block: Block, values: np.ndarray, objective: Objective) -> None:
    block.state["kept"] = start_coefficients(values, objective.dtype)


def _random_rows(block: Block, objective: Objective, seed: int) -> None:
    _keep(block, block.uniforms(seed, objective.rank).T * 2 / objective.rank**0.5, objective)


def random_start(rows: Rows, objective: Objective, rng: np.random.Generator) -> np.ndarray:
    """Uniform factors whose product has the columns' typical levels."""
    rows.visit(_random_rows, objective, int(rng.integers(1 << 62)))
    return rng.random((objective.rank, rows.n_features)) * (
        2 / objective.rank**0.5 * objective.levels
    )


def _given_rows(block: Block, objective: Objective, W: np.ndarray) -> None:
    _keep(block, W[block.start : block.start + len(block.X)].T, objective)


def _even_rows(block: Block, objective: Objective, level: float) -> None:
    _keep(block, np.full((objective.rank, len(block.X)), level), objective)


def given_start(
    rows: Rows, objective: Objective, W: np.ndarray | None, H: np.ndarray
) -> np.ndarray:
    """Without W, all its entries start equal. The first step is on W alone."""
    H = H / objective.unit**0.5
    if W is None:
        rows.visit(_even_rows, objective, objective.levels.sum() / H.sum())
    else:
        rows.visit(_given_rows, objective, W / objective.unit**0.5)
    return H


def _power_step(block: Block, objective: Objective, axes: np.ndarray) -> tuple[np.ndarray, ...]:
    """YX and YYᵀ for Y = axes·Xᵀ, which stays in the block."""
    data, n_rows = prepared_rows(block, objective).data, len(block.X)
    rule = None if objective.complete else Rule(filled)
    even = objective._replace(scales=objective.levels, emphases=np.ones(axes.shape[1]))
    H = even.columns(padded(axes, objective.dtype))
    W = start_coefficients(np.zeros((len(axes), n_rows)), objective.dtype).side()
    (Y,) = sweep_rows(data, W, H, rule, 1).products
    (back,) = sweep_columns(data, W._replace(factor=Y), H, rule, 1).products
    block.state["scores"] = scores = Y[: len(axes), :n_rows].astype(float)
    return back[: len(axes), : axes.shape[1]].astype(float), scores @ scores.T


def _signed_squares(values: np.ndarray) -> np.ndarray:
    """The squared norms of each row's positive part, and of its negative part."""
    return np.square([np.maximum(values, 0), np.minimum(values, 0)]).sum(axis=2)


def _turn_scores(block: Block, turn: np.ndarray) -> np.ndarray:
    block.state["scores"] = turn @ block.state["scores"]
    return _signed_squares(block.state["scores"])


def _filled(values: np.ndarray, fill: np.ndarray | float) -> np.ndarray:
    return np.where(values > 1e-6, values, fill)


def _keep_scores(
    block: Block, objective: Objective, factors: np.ndarray, fill: float, seed: int | None
) -> None:
    spread = 1 if seed is None else block.uniforms(seed, objective.rank).T
    _keep(block, _filled(block.state.pop("scores") * factors[:, None], fill * spread), objective)


def nndsvd_start(
    rows: Rows, objective: Objective, name: str, rng: np.random.Generator
) -> np.ndarray:
    """The larger signed half of each singular pair (Boutsidis and Gallopoulos 2008).

    A column's level stands in for its missing entries.
    """
    rank, levels = objective.rank, objective.levels
    back = rng.normal(size=(min(rank + _OVERSAMPLING, rows.n_features), rows.n_features))
    for _ in range(_POWER_STEPS):
        axes = np.linalg.qr(back.T)[0].T
        back, gram = rows.summarise(_power_step, objective, axes)
    turn = np.linalg.eigh(gram)[1].T[::-1][:rank]
    axes = turn @ axes
    left, right = np.sqrt(rows.summarise(_turn_scores, turn)), np.sqrt(_signed_squares(axes))
    half = (left * right).argmax(axis=0), np.arange(rank)
    signs, left, right = 1 - 2 * half[0], left[half], right[half]
    balance = np.sqrt(np.maximum(right, 1e-30) / np.maximum(left, 1e-30))
    fill = {"nndsvd": 0, "nndsvda": 1, "nndsvdar": 0.02}[name] * levels.mean() / rank**0.5
    seed = int(rng.integers(1 << 62)) if name == "nndsvdar" else None
    rows.visit(_keep_scores, objective, signs * balance, fill, seed)
    spread = 1 if seed is None else rng.random(axes.shape)
    return _filled(axes * (signs / balance)[:, None], fill * spread)


def _lifted(factor: np.ndarray) -> np.ndarray:
    return np.maximum(factor, _LIFT * factor.mean(axis=0) + 1e-12)


def _lift_rows(block: Block, objective: Objective) -> None:
    W = block.state["kept"].W.point[: objective.rank, : len(block.X)]
    _keep(block, _lifted(W), objective)


def by_squared_loss(
    rows: Rows, objective: Objective, H: np.ndarray, squares: float, max_iter: int
) -> np.ndarray:
    """Improve a start for another divergence by steps of HALS, which go much further."""
    squared = objective._replace(beta=2.0, on_rows=Elastic(), on_columns=Elastic())
    run = Factoriser(H, squared, squares, tol=0)
    iterate(run, rows, int(np.clip(max_iter // 10, *_SQUARED_STEPS)))
    rows.visit(_lift_rows, objective)
    return _lifted(run.components)

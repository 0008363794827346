"""What NMF minimises, and one step on either factor.

The engine works on X / unit, where the unit is the typical size of an entry, so that no rule
depends on the data's units.
"""

import functools
from typing import NamedTuple

import numpy as np

from ...kernels.arrays.dense_or_sparse import divided
from ...kernels.nmf.factor import Factor, Penalty, padded, stride_for
from ...kernels.nmf.hals import Descent, improve
from ...kernels.nmf.loss_terms import (
    Rule,
    beta_divergence,
    itakura_saito,
    kullback_leibler,
    squared,
)
from ...kernels.nmf.multiplicative import Scaling, rescale
from ...kernels.nmf.robust_losses import Loss
from ...kernels.nmf.sweep import Data, Side
from ...kernels.parallel.tasks import map_slices
from ...kernels.tuning import FACTOR_GRAM_WORK_PER_THREAD

SQUARED = Rule(squared)
_LEAST_SHARE = 1e-6


def per_item(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """A positive number for each row or column, padded as a factor is."""
    vector = np.empty(stride_for(len(values), dtype), dtype)
    vector[: len(values)], vector[len(values) :] = values, 1
    return vector


def as_factor(values: np.ndarray, dtype: np.dtype) -> Factor:
    factor = padded(values, dtype)
    return Factor(factor, factor)


class Elastic(NamedTuple):
    """l1·Σv + l2·‖v‖² / 2."""

    l1: float = 0.0
    l2: float = 0.0

    def by_item(self, factor: np.ndarray) -> np.ndarray | float:
        return ((self.l1 + self.l2 / 2 * factor) * factor).sum(0, float) if any(self) else 0.0

    def total(self, factor: np.ndarray, n_items: int) -> float:
        return float(np.sum(self.by_item(factor[:, :n_items]))) if any(self) else 0.0


class Objective(NamedTuple):
    rank: int
    unit: float
    dtype: np.dtype  # of the sweeps
    complete: bool  # no entry is missing or weighted
    scales: np.ndarray  # of each column's residuals
    emphases: np.ndarray  # the largest weight in each column, over `weight_unit`
    levels: np.ndarray  # the typical value in each column
    weight_unit: float = 1.0
    beta: float = 2.0
    plain: bool = False  # Lee and Seung's updates, with no momentum
    on_rows: Elastic = Elastic()
    on_columns: Elastic = Elastic()
    residual_rule: Rule | None = None  # for a robust loss of each entry
    row_loss: Loss | None = None  # for one of each row, at the scale `scales[0]`
    direct: bool = False  # take squared loss from the residuals, not from the Gram matrices

    @property
    def multiplicative(self) -> bool:
        return self.plain or self.beta != 2

    @property
    def quadratic(self) -> bool:
        """Whether, with H fixed, each row is a plain least-squares problem."""
        reweighted = self.residual_rule or (self.row_loss and any(self.on_rows))
        return self.complete and not self.multiplicative and not reweighted

    @property
    def divergence(self) -> Rule:
        """The beta divergence's rule, whose floor keeps every power of the fit finite."""
        floor = float(np.finfo(self.dtype).tiny) ** (0.8 / max(2, 2 - self.beta))
        terms = {1.0: kullback_leibler, 0.0: itakura_saito}.get(self.beta, beta_divergence)
        return Rule(terms, (floor, self.beta)) if self.beta != 2 else SQUARED

    @property
    def rule(self) -> Rule | None:
        """None where products of X itself are all that a step needs."""
        if self.residual_rule:
            return self.residual_rule
        if self.beta == 2 and self.plain and not self.complete:
            return Rule(beta_divergence, (float(np.finfo(self.dtype).tiny) ** 0.4, 2.0))
        bare = self.complete and self.beta == 2 and (self.plain or not self.direct)
        return None if bare and not self.row_loss else self.divergence

    @property
    def n_products(self) -> int:
        """A multiplicative step needs a second product, unless `gram` gives its denominator."""
        return 2 if self.multiplicative and not (self.complete and self.beta in (1, 2)) else 1

    def columns(self, H: np.ndarray) -> Side:
        return Side(H, per_item(self.scales, self.dtype), per_item(self.emphases, self.dtype))

    def gram(self, side: Side, n_items: int) -> np.ndarray:
        """What a step on the other factor needs of this one, besides the products."""
        items = side.factor[:, :n_items]
        if self.beta != 2:
            return items.sum(axis=1, keepdims=True)
        even = self.complete and not self.row_loss
        left = items if even else items * side.emphases[:n_items]
        height = max(FACTOR_GRAM_WORK_PER_THREAD // len(items) ** 2, 1024)
        if n_items <= height:
            return left @ items.T
        parts = map_slices(lambda part: left[:, part] @ items[:, part].T, n_items, height)
        return functools.reduce(np.add, parts)

    def step(
        self,
        old: Factor,
        n_items: int,
        products: np.ndarray,
        gram: np.ndarray,
        penalty: Penalty,
        momentum: float,
        sweeps: tuple[int, float] = (8, 0.01),
    ) -> Factor:
        gram = gram.astype(self.dtype, copy=False)
        if not self.multiplicative:
            descent = Descent(gram, *sweeps, momentum)
            return improve(old, n_items, products[0], penalty, descent)
        if len(products) == 1:
            below = gram @ old.point if self.beta == 2 else gram
            products = np.stack(np.broadcast_arrays(products[0], below))
        exponent = 1 / max(2 - self.beta, self.beta - 1, 1)
        pace = (0.0, 0.0) if self.plain else (_LEAST_SHARE, momentum)
        return rescale(old, n_items, products, penalty, Scaling(self.rank, exponent, *pace))


class Prepared(NamedTuple):
    data: Data
    emphases: np.ndarray  # of the rows

    def take(self, rows: np.ndarray) -> "Prepared":
        X, trust = self.data
        return Prepared(Data(X[rows], trust[rows] if trust.size else trust), self.emphases[rows])


def prepare(X: np.ndarray, weights: np.ndarray, objective: Objective) -> Prepared:
    """Rows in the engine's units and type.

    Weights are split into row × column × trust. Steps treat the first two exactly, and are
    slowed only by how far the trust is below 1.
    """
    dtype = objective.dtype
    scaled = divided(X, objective.unit, dtype)
    if not weights.size:
        return Prepared(Data(scaled, np.empty((0, 0), dtype)), np.ones(len(X)))
    trust = weights / (objective.weight_unit * objective.emphases)
    largest = trust.max(axis=1)
    largest[largest == 0] = 1
    trust /= largest[:, None]
    return Prepared(Data(scaled, trust.astype(dtype, copy=False)), largest.clip(1e-30, 1e30))


class Problem(NamedTuple):
    """The objective with H fixed."""

    objective: Objective
    H: Side
    gram: np.ndarray


def fix_components(objective: Objective, H: np.ndarray, side: Side | None = None) -> Problem:
    """`side` is that of other components under the same objective."""
    side = Side(H, side.scales, side.emphases) if side else objective.columns(H)
    return Problem(objective, side, objective.gram(side, len(objective.scales)))


def weigh_rows(
    losses: np.ndarray, prepared: Prepared, objective: Objective
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's part of the loss, and its emphasis, from a sweep's sums for it."""
    losses, loss = losses * prepared.emphases, objective.row_loss
    if loss is None:
        return losses, prepared.emphases
    scale = objective.scales[0]
    sizes = np.sqrt(2 * losses) / scale
    return scale**2 * loss.value(sizes), prepared.emphases * np.maximum(loss.weight(sizes), 1e-12)

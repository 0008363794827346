"""The non-negative matrix factorisation estimators."""

import warnings
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ...kernels.factorization import Problem
from ...kernels.losses import Huber, Loss, Squared
from ...kernels.survey import survey
from ...rows import Block, Rows
from ..base import ConvergenceWarning, Estimator, combine
from ..blas import one_blas_thread
from ..loop import iterate
from ..validation import (
    Seed,
    check_choice,
    check_count,
    check_non_negative,
    check_rows,
    check_seed,
)
from .coefficients import solve, squared_error
from .factoriser import FIRST_SCALE, Factoriser, as_factor

_ALLOWED = {"allow_nan": True, "allow_negative": False}


def _has_missing(rows: Rows) -> bool:
    return any(rows.map(lambda block: survey(block.X)[2]))


def _squares_and_count(block: Block) -> np.ndarray:
    totals = np.zeros(2)
    for part in np.array_split(block.X.ravel(), block.X.size // 65536 + 1):
        observed = part[part == part].astype(float)
        totals += observed @ observed, observed.size
    return totals


def _random_coefficients(block: Block, shape: tuple[int, np.dtype], seed: int) -> None:
    n_components, dtype = shape
    values = np.random.default_rng([seed, block.start]).random((n_components, len(block.X)))
    block.state["W"] = as_factor(values * (2 / np.sqrt(n_components)), dtype)


class _Factorisation(Estimator):
    """X ≈ WH with W, H ≥ 0. A subclass chooses the loss."""

    n_components: int | None
    tol: float
    max_iter: int
    random_state: Seed

    def _first_loss(self, unit: float) -> tuple[Loss, bool]:
        """The loss in the engine's units, and whether to learn its scale."""
        return Squared(FIRST_SCALE), False

    def _engine_loss(self, loss: Loss, rows: Rows) -> Loss | None:
        return None if isinstance(loss, Squared) and not _has_missing(rows) else loss

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        self.fit_transform(X)
        return self

    def fit_transform(self, X: ArrayLike, y: object = None) -> np.ndarray:
        """Fit, and return the coefficients W that `transform` gives for X."""
        rows = check_rows(X, **_ALLOWED)
        wanted = rows.n_features if self.n_components is None else self.n_components
        rank = check_count("n_components", wanted)
        max_iter, tol = check_count("max_iter", self.max_iter), check_non_negative("tol", self.tol)
        rng = check_seed(self.random_state)
        with one_blas_thread():
            squares, count = rows.summarise(_squares_and_count)
            if count == 0:
                raise ValueError("X has nothing to fit: every entry is NaN")
            unit = float(np.sqrt(squares / count)) or 1.0
            loss, learn_scale = self._first_loss(unit)
            rows.visit(_random_coefficients, (rank, rows.float_type), rng.integers(1 << 62))
            H = rng.random((rank, rows.n_features)) * (2 / np.sqrt(rank))
            engine_loss = self._engine_loss(loss, rows) if squares else loss
            run = Factoriser(H, rows, unit, engine_loss, learn_scale, tol)
            losses, converged = iterate(run, rows, max_iter)

        H = run.components.point[:rank, : rows.n_features]
        self.components_ = H * rows.float_type.type(np.sqrt(unit))
        self._unit, self._loss = unit, run.loss if learn_scale and run.loss else loss
        self.loss_history_, self.n_iter_ = np.array(losses) * unit**2, len(losses) - 1
        self.n_components_, self.n_features_in_ = rank, rows.n_features
        coefficients, problem = self._solve(rows)
        with one_blas_thread():
            error = rows.summarise(squared_error, problem)
        self.reconstruction_err_ = float(np.sqrt(error)) * unit
        if tol and not converged:
            message = (
                f"The fit has not converged in max_iter={max_iter} iterations: raise it, or tol"
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return coefficients

    def _solve(self, rows: Rows) -> tuple[np.ndarray, Problem]:
        root = float(np.sqrt(self._unit))
        dtype = np.promote_types(rows.float_type, self.components_.dtype)
        H = self.components_.astype(float) / root
        problem = Problem(
            as_factor(H, dtype).point, self._unit, self._engine_loss(self._loss, rows)
        )
        with one_blas_thread():
            return (root * rows.collect(solve, problem, H)).astype(dtype, copy=False), problem

    def transform(self, X: ArrayLike) -> np.ndarray:
        """The coefficients W that fit X best under the model's loss, with H fixed."""
        return self._solve(self._new_rows(X, **_ALLOWED))[0]

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """WH for the given coefficients."""
        self._check_fitted()
        return combine(X, self.components_)


class NMF(_Factorisation):
    """Non-negative W and H that minimise ‖X − WH‖² / 2. NaN entries count as missing.

    Parameters
    ----------
    n_components : int or None
        The rank. None means the number of features.
    tol : float
        Stop when the loss falls by less than this share per iteration, over ten iterations.
    max_iter : int
    random_state : int, Generator, RandomState or None
        Seeds the random start.

    Attributes
    ----------
    components_ : array (n_components_, n_features)
        H.
    reconstruction_err_ : float
        ‖X − WH‖ over the observed entries.
    loss_history_ : array (n_iter_ + 1,)
        The loss at the start and after each iteration.
    n_components_, n_iter_ : int
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        tol: float = 1e-4,
        max_iter: int = 1000,
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state


class RobustNMF(_Factorisation):
    """NMF under a loss that lets grossly wrong entries go. NaN entries count as missing.

    It has the parameters and attributes of `NMF`, and these.

    Parameters
    ----------
    loss : "huber"
        Quadratic for residuals up to the scale, and linear beyond.
    scale : float or None
        In the units of X. None learns it as the median size of the residuals.

    Attributes
    ----------
    scale_ : float
        The final scale, which `transform` uses too.
    """

    _LOSSES = {"huber": Huber}  # noqa: RUF012

    def __init__(
        self,
        n_components: int | None = None,
        *,
        loss: str = "huber",
        scale: float | None = None,
        tol: float = 1e-4,
        max_iter: int = 1000,
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.loss = loss
        self.scale = scale
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    def _first_loss(self, unit: float) -> tuple[Loss, bool]:
        check_choice("loss", self.loss, self._LOSSES)
        if self.scale is None:
            return self._LOSSES[self.loss](FIRST_SCALE), True
        if check_non_negative("scale", self.scale) == 0:
            raise ValueError("scale must be positive, or None to learn it")
        return self._LOSSES[self.loss](self.scale / unit), False

    @property
    def scale_(self) -> float:
        self._check_fitted()
        return self._loss.scale * self._unit

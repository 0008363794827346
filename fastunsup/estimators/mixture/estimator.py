"""The Gaussian mixture estimator."""

import math
from collections.abc import Iterable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from ...kernels.mixture.density import Gaussians, Posterior, encode_gaussians, posterior
from ...kernels.mixture.patterns import impute, posterior_with_gaps
from ...rows import Block, Rows
from ...rows.kernel_form import stack
from ..attributes import LARGEST_FLOAT, ArrayAttribute, Edits
from ..base import Estimator, warn_of_convergence
from ..blas import one_blas_thread
from ..inputs import CheckedRows, Data, as_rows, check_values, refuse_sparse
from ..loop import Callback, iterate, watching
from ..methods import continuing, fitting, per_row, reading
from ..validation import (
    Seed,
    check_choice,
    check_count,
    check_group_count,
    check_memory,
    check_non_negative,
    check_seed,
)
from .covariances import FORMS, Full
from .em import EM, Parameters, Problem
from .matrices import MATRICES, check_matrix_shapes, derive_matrices, frozen, public_matrices
from .summary import MixtureSummary, summarise_fit
from .units import Units, measure_units
lazy from .acceleration import AcceleratedEM
lazy from .starts import Starts, check_mixing_weights, search_effort
lazy from .stream import regrouped

# A fit holds about eight float64 arrays the size of the covariances.
_BYTES_PER_COVARIANCE_ENTRY = 64
# A log-density below this may come from a value that is not a finite number.
_SUSPECT_DENSITY = -1e20


def checked_rows(X: Data, sample_weight: ArrayLike | None = None) -> CheckedRows:
    """Return X as dense rows, in which NaN is a missing value."""
    return check_values(refuse_sparse(as_rows(X, sample_weight), "GaussianMixture"), allow_nan=True)


def _n_parameters(form: Full, k: int, d: int) -> int:
    return k - 1 + k * d + form.n_parameters(k, d)


def _block_posterior(block: Block, mixture: Gaussians, gapped: bool, everything: bool) -> Posterior:
    return (posterior_with_gaps if gapped else posterior)(block.X, mixture, everything)


def _total_log_density(block: Block, mixture: Gaussians, gapped: bool) -> float:
    densities = _block_posterior(block, mixture, gapped, False).log_densities
    return block.total(densities.astype(float, copy=False))


class GaussianMixture(Estimator):
    """A mixture of Gaussians, fitted by EM. NaN is a missing value in every method.

    Parameters
    ----------
    n_components : int
    covariance_type : "full", "tied", "diag" or "spherical"
    tol : float
        Stop when the log-likelihood left to gain is below `tol` times the largest of 100, the
        number of parameters and a hundredth of the rows. From a start of your own with no search,
        EM is plain, and stops when a step gains less than `tol` per row. With 0, it takes
        `max_iter` plain steps.
    reg_covar : float or None
        A number is added to each covariance's diagonal. With None, no component may be narrower
        in any direction than 1e-6 of the columns' variances, or than their rounding can show.
    max_iter : int
        The most iterations. An accelerated one is up to three steps.
    n_init : int
        Starts to try, keeping the likeliest.
    search : float or "auto"
        The work spent on finding a good start, as a multiple of the usual. 0 turns it off. "auto"
        is 1, and 0 if you give any part of the start or it is a warm one.
    init_params : "kmeans", "k-means++", "random_from_data", "random" or array (k, n_features)
        Rows go to the nearest centre, and one M step follows. The first three find centres in
        standardised columns, and a search tries "kmeans" in other views too. "random" deals the
        rows out at random.
    weights_init, means_init, precisions_init : array or None
        Take the place of what that M step gives. Given means are also its centres.
    random_state : int, Generator, RandomState or None
    warm_start : bool
        Start `fit` from the last fit's parameters.
    verbose, verbose_interval : int
        If `verbose` is positive, show a progress bar, whose loss is renewed at this interval.
    callback : callable or None
        Gets (iteration, loss), from 0 for the start. A true result stops the fit.
    n_threads : int or None
        The most threads that its methods use. Global settings are left alone.

    Attributes
    ----------
    weights_ : array (k,)
    means_ : array (k, n_features)
    covariances_, precisions_, precisions_cholesky_ : array
        (k, d, d), (d, d), (k, d) or (k,), by `covariance_type`.
    loss_history_ : array (n_iter_ + 1,)
        The total negative log-likelihood at the start and after each iteration.
    lower_bounds_, lower_bound_ : list and float
        The log-likelihood per row before each M step, and before the last.
    converged_ : bool
    n_iter_ : int
    """

    _estimator_type = "density_estimator"
    _input_tags: ClassVar = {"allow_nan": True}
    _name_in_file = "GaussianMixture"
    _arrays: ClassVar = {
        "means_": ArrayAttribute("kd"),
        "weights_": ArrayAttribute("k", 0, 1),
        **dict.fromkeys(MATRICES, ArrayAttribute(None, -LARGEST_FLOAT, LARGEST_FLOAT)),
    }
    _reports = "loss_history_", "lower_bounds_", "lower_bound_", "n_iter_", "converged_"
    _summary_type = MixtureSummary

    weights_: np.ndarray
    means_: np.ndarray
    covariances_: np.ndarray
    precisions_: np.ndarray
    precisions_cholesky_: np.ndarray
    loss_history_: np.ndarray
    lower_bounds_: list[float]
    lower_bound_: float
    n_iter_: int
    converged_: bool

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float | None = None,
        max_iter: int = 100,
        n_init: int = 1,
        search: float | str = "auto",
        init_params: str | ArrayLike = "kmeans",
        weights_init: ArrayLike | None = None,
        means_init: ArrayLike | None = None,
        precisions_init: ArrayLike | None = None,
        random_state: Seed = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        callback: Callback | None = None,
        n_threads: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.search = search
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval
        self.callback = callback
        self.n_threads = n_threads

    @property
    def _form(self) -> Full:
        """The form of the fitted matrices, which `set_params` does not change."""
        return FORMS[self._summary.covariance_type]

    def _form_to_fit(self) -> Full:
        check_choice("covariance_type", self.covariance_type, FORMS)
        return FORMS[self.covariance_type]

    @fitting
    def fit(self, X: Data, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        self._fit_rows(checked_rows(X, sample_weight))
        if self.tol and 0 < self.max_iter == self.n_iter_ and not self.converged_:
            message = (
                f"EM has not converged in max_iter={self.max_iter} iterations: raise it or tol"
            )
            warn_of_convergence(message)
        return self

    def _fit_rows(self, checked: CheckedRows, smaller: GaussianMixture | None = None) -> Self:
        """Fit checked rows. A `smaller` mixture of them is grown into one more start to try."""
        rows, form = checked.rows, self._form_to_fit()
        check_choice("warm_start", self.warm_start, [False, True])
        k = check_group_count("n_components", self.n_components, rows.n_rows)
        size = _BYTES_PER_COVARIANCE_ENTRY * math.prod(form.shape(k, rows.n_features))
        check_memory(size, f"A mixture of {k} {self.covariance_type} covariances")
        tol, rng = check_non_negative("tol", self.tol), check_seed(self.random_state)
        with one_blas_thread():
            problem = self._problem(checked)
            if is_warm := self.warm_start and self.__sklearn_is_fitted__():
                self._check_summary_holds()
                self._check_columns(rows)
                plan, n_init = Starts(k, "kmeans", self._fitted_parameters()._asdict()), 1
            else:
                plan, n_init = Starts.of(self, problem, k), check_count("n_init", self.n_init)
            effort = search_effort(self, is_warm)
            seed = smaller._fitted_parameters() if smaller else None
            plain = not tol or (plan.is_given and not effort)
            run = (
                EM(problem, tol)
                if plain
                else AcceleratedEM(problem, tol, _n_parameters(form, k, rows.n_features))
            )
            starts = (plan.find(run, problem, effort, rng, seed) for _ in range(n_init))
            self._keep_best(run, rows, starts, rows.float_type)
        return self

    @continuing
    def partial_fit(
        self, X: Data, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn from one more batch. The loss and convergence then describe that batch.

        EM runs on the batch while earlier rows count through their summed moments. If the batch
        holds a new group, the search frees a component for it. The first batch is an ordinary fit.
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(X, sample_weight=sample_weight)
        self._check_summary_holds()
        checked, earlier = self._checked_rows(X, sample_weight), self._summary.statistics
        rows, start = checked.rows, self._fitted_parameters()
        effort, tol = search_effort(self, is_warm=False), check_non_negative("tol", self.tol)
        with one_blas_thread():
            if earlier is None:
                problem = self._problem(checked)
            else:
                problem = self._problem(checked, self._summary.units_after(rows))
                if effort and len(self.means_) > 1:
                    rng = check_seed(self.random_state)
                    start, earlier = regrouped(problem, start, earlier, effort, rng)
            self._keep_best(EM(problem, tol, earlier), rows, [start], self.means_.dtype)
        return self

    def _checked_rows(self, X: Data, sample_weight: ArrayLike | None = None) -> CheckedRows:
        """Check data given to a fitted model."""
        checked = checked_rows(X, sample_weight)
        self._check_columns(checked.rows)
        return checked

    def _problem(self, checked: CheckedRows, units: Units | None = None) -> Problem:
        if self.reg_covar is not None:
            check_non_negative("reg_covar", self.reg_covar)
        rows, gapped, form = checked.rows, checked.traits.has_nan, self._form_to_fit()
        units = units or measure_units(rows, gapped)
        return Problem(rows, gapped, form, units, self.reg_covar)

    def _keep_best(
        self, run: EM, rows: Rows, starts: Iterable[Parameters], dtype: np.dtype
    ) -> None:
        max_iter, best = check_count("max_iter", self.max_iter, least=0), None
        check_count("verbose_interval", self.verbose_interval)
        for start in starts:
            run.start_from(start)
            with watching(self) as watch:
                outcome = iterate(run, max_iter, watch)
            if best is None or outcome.losses[-1] < best[0].losses[-1]:
                best = outcome, run.parameters, run.statistics
            if outcome.stopped:
                break
        assert best is not None
        (losses, converged, _), (weights, means, covariances, factors), statistics = best
        bounds = [-loss / rows.total_weight for loss in losses]
        self._keep(
            summarise_fit(self.covariance_type, run.units, statistics),
            weights_=weights.astype(dtype),
            means_=means.astype(dtype),
            **public_matrices(run.form, covariances, factors, dtype),
            loss_history_=np.array(losses),
            lower_bounds_=bounds[:-1],
            lower_bound_=bounds[max(len(bounds) - 2, 0)],
            n_iter_=len(losses) - 1,
            converged_=converged,
            n_features_in_=rows.n_features,
        )

    def _described_by(self, summary: MixtureSummary) -> tuple[str, ...]:
        return "weights_", "means_"

    def _reconcile(self, edits: Edits) -> MixtureSummary:
        values, edited, _, summary, k, d = edits
        if "weights_" in edited:
            check_mixing_weights("weights_", values["weights_"])
        if given := {name: values[name] for name in MATRICES if name in edited & values.keys()}:
            check_matrix_shapes(form := self._form_to_fit(), given, k, d)
            with one_blas_thread():
                values |= derive_matrices(form, given, d, values["means_"].dtype)
            # Nothing is known of how thin a user's covariances are, so densities take float64.
            changes: dict[str, Any] = {
                "covariance_type": self.covariance_type,
                "work_type": np.dtype(float),
            }
            summary = summary._replace(**changes) if summary else MixtureSummary(**changes)
        elif not values.keys() >= set(MATRICES):
            raise ValueError("The model lacks covariances_: set it too, or call fit")
        matrices = {name: frozen(values[name]) for name in MATRICES}
        check_matrix_shapes(FORMS[summary.covariance_type], matrices, k, d)
        if not edited & self._arrays.keys():
            return summary
        parts = (values[name] for name in ("weights_", "means_", "covariances_"))
        return summary.as_if_drawn_from(
            *parts, check_non_negative("reg_covar", self.reg_covar or 0)
        )

    def __setattr__(self, name: str, value: Any) -> None:
        """A matrix that is set a second time overrules the others that were set with it."""
        if name in MATRICES and name in self._edited:
            vars(self)["_edited"] = self._edited.difference(MATRICES)
        super().__setattr__(name, value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Make the matrices read-only again, since copying and pickling forget that they were."""
        vars(self).update(state)
        for name in (state.keys() & MATRICES) - self._edited:
            frozen(state[name])

    def _fitted_parameters(self) -> Parameters:
        if (self.n_components, self.covariance_type) != (
            len(self.means_),
            self._summary.covariance_type,
        ):
            raise ValueError(
                "n_components and covariance_type cannot change while a fit goes on: the model has "
                f"{len(self.means_)} components of type {self._summary.covariance_type!r}"
            )
        matrices = self.covariances_, self.precisions_cholesky_
        stacked = (self._form.stacked(matrix, self.n_features_in_) for matrix in matrices)
        return Parameters(
            *(np.array(part, float) for part in (self.weights_, self.means_, *stacked))
        )

    def _factors(self) -> np.ndarray:
        return self._form.stacked(self.precisions_cholesky_, self.n_features_in_)

    def _mixture(self, rows: Rows) -> Gaussians:
        work_type = np.result_type(rows.float_type, self.means_.dtype, self._summary.work_type)
        return encode_gaussians(self.weights_, self.means_, self._factors(), work_type)

    def _posterior_of(self, rows: Rows, gapped: bool, everything: bool) -> Posterior:
        parts = rows.map(_block_posterior, self._mixture(rows), gapped, everything)
        densities, labels, shares = map(stack, zip(*parts, strict=True))
        return Posterior(densities, labels, shares)

    def _posterior(self, X: Data, everything: bool = False) -> Posterior:
        """Return log-densities and labels, and with `everything` the responsibilities too."""
        rows = self._check_columns(refuse_sparse(as_rows(X, any_order=True), "GaussianMixture"))
        found = self._posterior_of(rows, False, everything)
        # NaN, infinity and overflow all show as a huge distance, which spares most X their check.
        if found.log_densities.min() < _SUSPECT_DENSITY:
            rows, traits = self._checked_rows(X)
            found = self._posterior_of(rows, traits.has_nan, everything)
        dtype = np.promote_types(rows.float_type, self.means_.dtype)
        densities, labels, shares = found
        return Posterior(
            densities.astype(dtype, copy=False), labels, shares.astype(dtype, copy=False)
        )

    @per_row
    def impute(self, X: Data) -> np.ndarray:
        """A copy of X in which each NaN is its expected value, given the rest of its row."""
        rows, traits = self._checked_rows(X)
        dtype, mixture = rows.float_type, self._mixture(rows)
        if not traits.has_nan:
            return rows.collect(lambda block: block.X.astype(dtype))
        return rows.collect(lambda block: impute(block.X, mixture))

    @per_row
    def score_samples(self, X: Data) -> np.ndarray:
        """The log-density of each row's observed values."""
        return self._posterior(X).log_densities

    @per_row
    def predict_proba(self, X: Data) -> np.ndarray:
        """Each component's probability for each row: (n_samples, n_components)."""
        return self._posterior(X, everything=True).responsibilities

    @per_row
    def predict(self, X: Data) -> np.ndarray:
        """The most probable component of each row."""
        return self._posterior(X).labels

    def fit_predict(
        self, X: Data, y: object = None, sample_weight: ArrayLike | None = None
    ) -> np.ndarray:
        return self.fit(X, sample_weight=sample_weight).predict(X)

    @reading
    def _log_likelihood(self, X: Data, sample_weight: ArrayLike | None) -> tuple[float, float]:
        """Return the rows' total log-likelihood and their total weight."""
        rows, traits = self._checked_rows(X, sample_weight)
        total = rows.summarise(_total_log_density, self._mixture(rows), traits.has_nan)
        return total, rows.total_weight

    def score(self, X: Data, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """The mean log-density of the rows."""
        total, weight = self._log_likelihood(X, sample_weight)
        return total / weight

    def _n_parameters(self) -> int:
        return _n_parameters(self._form, *self.means_.shape)

    def bic(self, X: Data, sample_weight: ArrayLike | None = None) -> float:
        """The Bayesian information criterion: lower is better. Weights count as repeats."""
        total, weight = self._log_likelihood(X, sample_weight)
        return -2 * total + self._n_parameters() * float(np.log(weight))

    def aic(self, X: Data, sample_weight: ArrayLike | None = None) -> float:
        """Akaike's information criterion: lower is better."""
        return -2 * self._log_likelihood(X, sample_weight)[0] + 2 * self._n_parameters()

    def sample(self, n_samples: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Random rows from the mixture, grouped by component, and their components."""
        self._check_fitted()
        rng, weights = check_seed(self.random_state), self.weights_.astype(float)
        counts = rng.multinomial(check_count("n_samples", n_samples), weights / weights.sum())
        labels = np.arange(len(counts)).repeat(counts)
        X, factors = rng.standard_normal((n_samples, self.n_features_in_)), self._factors()
        with one_blas_thread():
            for j, part in enumerate(np.split(X, counts.cumsum()[:-1])):
                part[:] = self.means_[j] + self._form.colour(part, factors, j)
        return X.astype(self.means_.dtype, copy=False), labels

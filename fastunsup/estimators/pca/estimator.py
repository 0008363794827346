"""The principal component analysis estimator."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from ...kernels.arrays.ranges import value_range
from ...kernels.linalg.projection import project, residuals
from ...rows import Rows, merge, read_only
from ..attributes import LARGEST_FLOAT, ArrayAttribute, Edits, follow_component_count
from ..base import Transformer, combine
from ..blas import one_blas_thread
from ..inputs import Data, as_rows, check_rows, check_values
from ..methods import continuing, fitting, framed, per_row, rebuilding
from ..validation import (
    FLOAT64_RANGE,
    ROUNDINGS,
    Seed,
    check_choice,
    check_count,
    check_non_negative,
    check_seed,
)
from .batches import Tally, extend, stand_in, tally
from .probabilistic import Gaussian, gaussian_of
from .rank import rank_rule
from .spectrum import NotRepresentable, Request, Root, Spectrum, find_spectrum
from .summary import PCASummary, summarise_fit

_SOLVERS = "auto", "full", "covariance_eigh", "arpack", "randomized"
# With more features than this, `fit` does not keep the scatter that `partial_fit` needs.
_MOST_KEPT_FEATURES = 1024
# Entries of a component whose sizes differ by less than this share tie for setting its sign.
_SIGN_TIE = 1e-5
# No deviation is taken as less than the type's smallest number to this power, so that its
# square and the inverse of that are both finite.
_LEAST_DEVIATION_POWER = 0.4


def _with_signs(axes: np.ndarray) -> np.ndarray:
    """Make each row's largest entry positive. Of entries that tie to rounding, the first counts."""
    sizes = abs(axes)
    leading = (sizes > (1 - _SIGN_TIE) * sizes.max(axis=1, keepdims=True)).argmax(axis=1)
    return axes * np.sign(axes[np.arange(len(axes)), leading])[:, None]


class PCA(Transformer):
    """The orthogonal directions along which the rows vary most.

    Parameters
    ----------
    n_components : int, float, "mle" or None
        How many to keep, or between 0 and 1 the share of variance to keep. "mle" chooses by
        Minka's rule, and None keeps all.
    whiten : bool
        Scale the coordinates to unit variance. Those beyond the numerical rank are zero.
    standardize : bool
        Divide each column by its standard deviation (ddof=1) first.
    copy, svd_solver, tol, iterated_power, n_oversamples, power_iteration_normalizer, random_state
        scikit-learn's hints. X is never changed and the route is chosen by its shape, always to
        full accuracy, so all their values give the same result.
    n_threads : int or None
        The most threads that its methods use. Global settings are left alone.

    Attributes
    ----------
    components_ : array (n_components_, n_features)
        Unit rows, each with its entry of largest size positive.
    explained_variance_, explained_variance_ratio_, singular_values_ : array (n_components_,)
    mean_, scale_ : array (n_features,)
        `scale_` is 1 without `standardize`, and for a constant column.
    noise_variance_ : float
        The mean of the variances left out.
    n_components_, n_samples_ : int
    """

    _input_tags: ClassVar = {"sparse": True}
    _name_in_file = "PCA"
    _arrays: ClassVar = {
        "components_": ArrayAttribute("kd"),
        "mean_": ArrayAttribute("d"),
        "scale_": ArrayAttribute("d", *FLOAT64_RANGE),
        # Only whitening and scores need the variances, so only they check their number.
        "explained_variance_": ArrayAttribute(None, 0, LARGEST_FLOAT),
    }
    _numbers = "noise_variance_", "n_components_"
    _reports = "explained_variance_ratio_", "singular_values_", "n_samples_"
    _summary_type = PCASummary

    components_: np.ndarray
    mean_: np.ndarray
    scale_: np.ndarray
    explained_variance_: np.ndarray
    explained_variance_ratio_: np.ndarray
    singular_values_: np.ndarray
    noise_variance_: float
    n_components_: int
    n_samples_: int

    def __init__(
        self,
        n_components: float | str | None = None,
        *,
        whiten: bool = False,
        standardize: bool = False,
        copy: bool = True,
        svd_solver: str = "auto",
        tol: float = 0.0,
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: Seed = None,
        n_threads: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.whiten = whiten
        self.standardize = standardize
        self.copy = copy
        self.svd_solver = svd_solver
        self.tol = tol
        self.iterated_power = iterated_power
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.random_state = random_state
        self.n_threads = n_threads

    def _request(self, seen: Tally, n_features: int) -> Request:
        for name in "whiten", "standardize", "copy":
            check_choice(name, getattr(self, name), [False, True])
        check_choice("svd_solver", self.svd_solver, _SOLVERS)
        normalizers = "auto", "QR", "LU", "none"
        check_choice("power_iteration_normalizer", self.power_iteration_normalizer, normalizers)
        check_non_negative("tol", self.tol)
        check_count("n_oversamples", self.n_oversamples)
        if self.iterated_power != "auto":
            check_count("iterated_power", self.iterated_power, least=0)
        if self.random_state is not None:
            check_seed(self.random_state)
        if seen.n_samples < 2 or not seen.divisor > 0:
            raise ValueError(
                "A variance needs 2 rows of more than negligible weight, not n_samples=1"
            )
        n_samples = seen.weight / (seen.weight - seen.divisor)
        rule = rank_rule(self.n_components, n_samples, seen.n_samples, n_features)
        return Request(rule, self.standardize, seen.divisor)

    @fitting
    def fit(self, X: Data, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        rows = as_rows(X, sample_weight)
        seen = rows.summarise(tally)
        request = self._request(seen, rows.n_features)
        with one_blas_thread():
            try:
                # Bad values show in the sums, which saves a pass over X when there are none.
                with np.errstate(all="ignore"):
                    spectrum = find_spectrum(rows, request, checked=False)
            except NotRepresentable:
                rows = check_values(rows).rows
                spectrum = find_spectrum(rows, request)
        root = spectrum.root if rows.n_features <= _MOST_KEPT_FEATURES else None
        return self._store(spectrum, seen, root, rows.float_type)

    @continuing
    def partial_fit(
        self, X: Data, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Add a batch. The result is that of `fit` on all the rows so far."""
        if not (going_on := self.__sklearn_is_fitted__()):
            rows: Rows = check_rows(X, sample_weight)
            seen, dtype = rows.summarise(tally), rows.float_type
        else:
            self._check_summary_holds()
            rows, dtype = self._new_rows(X, sample_weight), self.mean_.dtype
            if not self._summary.can_go_on:
                raise ValueError(
                    "fit keeps no summary of data this wide: give the first rows to partial_fit too"
                    if self._summary.n_rows
                    else "partial_fit cannot go on from attributes that were set: call fit"
                )
            seen = merge(self._summary.tally, rows.summarise(tally))
        request = self._request(seen, rows.n_features)
        with one_blas_thread():
            earlier = self._summary.rows_so_far() if going_on else None
            summary = extend(earlier, rows)
            spectrum = find_spectrum(stand_in(summary), request)._replace(mean=summary.mean)
        return self._store(spectrum, seen, Root(summary.root), dtype)

    def _store(
        self,
        spectrum: Spectrum,
        seen: Tally,
        root: Root | None,
        dtype: np.dtype,
    ) -> Self:
        mean, scale, values, total, axes, _ = spectrum
        (count, n_features), values = axes.shape, np.maximum(values, 0)
        n_left = min(seen.n_samples, n_features) - count
        # Where all the small values are known, their sum is more exact than a difference.
        left = (
            values[count:].sum() if len(values) >= count + n_left else total - values[:count].sum()
        )
        self._keep(
            summarise_fit(dtype, seen, mean, root),
            components_=np.ascontiguousarray(_with_signs(axes), dtype),
            mean_=mean.astype(dtype),
            scale_=scale.astype(dtype),
            explained_variance_=(values[:count] / seen.divisor).astype(dtype),
            explained_variance_ratio_=(values[:count] / (total or 1)).astype(dtype),
            singular_values_=np.sqrt(values[:count]).astype(dtype),
            noise_variance_=float(max(left, 0) / seen.divisor / n_left) if n_left else 0.0,
            n_components_=count,
            n_samples_=seen.n_samples,
            n_features_in_=n_features,
        )
        return self

    def _described_by(self, summary: PCASummary) -> tuple[str, ...]:
        return tuple(self._arrays) if summary.can_go_on else ()

    def _adopt_edits(self) -> None:
        if self._summary is None and hasattr(self, "mean_") and not hasattr(self, "scale_"):
            self.scale_ = np.ones(np.shape(self.mean_), np.float32)  # the means' type prevails
        super()._adopt_edits()

    def _reconcile(self, edits: Edits) -> PCASummary:
        follow_component_count(edits)
        if edits.n_components > edits.n_features:
            raise ValueError(f"components_ has more rows than its {edits.n_features} features")
        if "noise_variance_" in edits.values:
            noise = edits.values["noise_variance_"]
            edits.values["noise_variance_"] = check_non_negative("noise_variance_", noise)
        if edits.summary is None:
            return PCASummary(edits.values["mean_"].dtype)
        # A result of `partial_fit` follows from the rows alone, and would undo the user's change.
        changed = edits.names & {*self._arrays, "noise_variance_"}
        return PCASummary(edits.summary.result_type) if changed else edits.summary

    def _variances(self) -> np.ndarray:
        if np.shape(getattr(self, "explained_variance_", ())) != (self.n_components_,):
            raise ValueError(
                f"explained_variance_ must have a value for each of the {self.n_components_} "
                "rows of components_"
            )
        return self.explained_variance_

    def _resolution(self) -> float:
        """Return the deviation that rounding alone gives a coordinate."""
        spread = ROUNDINGS * np.sqrt(self.n_features_in_ * float(self._variances().max()))
        offset = (
            np.abs(self.components_ * (self.mean_ / self.scale_)).sum(axis=1, dtype=float).max()
        )
        facts = np.finfo(self._summary.result_type)
        return max(
            float(facts.eps) * (spread + offset), float(facts.tiny) ** _LEAST_DEVIATION_POWER
        )

    def _deviations(self) -> np.ndarray:
        """Return what whitening divides by, with zero beyond the numerical rank."""
        deviations = np.sqrt(self._variances())
        return np.where(deviations > self._resolution(), deviations, 0)

    def _origin(self, rows: Rows) -> np.ndarray:
        return self.mean_.astype(np.promote_types(rows.float_type, self.mean_.dtype))

    def _coordinates(self, rows: Rows) -> np.ndarray:
        axes = self.components_ if (self.scale_ == 1).all() else self.components_ / self.scale_
        if self.whiten:
            deviations = self._deviations()
            axes = axes / np.where(deviations > 0, deviations, np.inf)[:, None]
        origin = self._origin(rows)
        if rows.n_rows == 1 and not rows.sparse:  # it would fill one of a tile's many lanes
            with np.errstate(all="ignore"):
                return rows.collect(lambda block: np.einsum("if,jf", block.X - origin, axes))
        return rows.fill(np.empty((rows.n_rows, len(axes)), origin.dtype), project, origin, axes)

    @framed
    @per_row
    def transform(self, X: Data) -> np.ndarray:
        """The rows' coordinates along the components."""
        coordinates = self._coordinates(self._check_columns(as_rows(X, any_order=True)))
        low, high, has_nan = value_range(read_only(coordinates))
        # Bad values in X show here, so only then is X itself looked through.
        return (
            self._coordinates(self._new_rows(X)) if has_nan or high - low == np.inf else coordinates
        )

    def fit_transform(
        self, X: Data, y: object = None, sample_weight: ArrayLike | None = None
    ) -> np.ndarray:
        return self.fit(X, sample_weight=sample_weight).transform(X)

    @rebuilding
    def inverse_transform(self, X: Data) -> np.ndarray:
        """The rows, in their original units, that have these coordinates."""
        self._check_fitted()
        basis = self.components_ * self.scale_
        basis = basis * self._deviations()[:, None] if self.whiten else basis
        return combine(X, basis, self.mean_)

    def _residuals(
        self, rows: Rows, axes: np.ndarray, emphases: np.ndarray, penalties: np.ndarray
    ) -> np.ndarray:
        origin = self._origin(rows)
        factors = axes / self.scale_, axes * self.scale_, emphases, penalties
        return rows.collect(lambda block: residuals(block.X, origin, *factors))

    @per_row
    def reconstruction_error(self, X: Data) -> np.ndarray:
        """‖x − its projection‖² for each row, in the original units."""
        rows = self._new_rows(X)
        return self._residuals(rows, self.components_, np.ones(rows.n_features), np.empty(0))

    def _gaussian(self) -> Gaussian:
        """Return the model's Gaussian. Its variances are raised to the resolution, so it exists."""
        self._check_fitted()
        if not hasattr(self, "noise_variance_"):
            raise ValueError("The model lacks noise_variance_: set it too, or call fit")
        noise = max(self.noise_variance_, self._resolution() ** 2)
        return gaussian_of(self.components_, self._variances(), noise, self._summary.result_type)

    def _model_matrix(self, power: int) -> np.ndarray:
        matrix, scale = self._gaussian().matrix(power), self.scale_.astype(float) ** power
        return (matrix * np.outer(scale, scale)).astype(self.mean_.dtype)

    def get_covariance(self) -> np.ndarray:
        """The covariance of X under probabilistic PCA (Tipping and Bishop 1999)."""
        return self._model_matrix(1)

    def get_precision(self) -> np.ndarray:
        """The inverse of `get_covariance()`."""
        return self._model_matrix(-1)

    @per_row
    def score_samples(self, X: Data) -> np.ndarray:
        """The log-density at each row, under probabilistic PCA."""
        rows, (axes, variances, noise) = self._new_rows(X), self._gaussian()
        n_left, scale = rows.n_features - self.n_components_, self.scale_.astype(float)
        emphases = (n_left > 0) / (scale * noise**0.5)
        distances = self._residuals(rows, axes, emphases, variances**-0.5)
        log_determinant = np.log(variances).sum() + n_left * np.log(noise) + 2 * np.log(scale).sum()
        return -0.5 * (distances + float(log_determinant + rows.n_features * np.log(2 * np.pi)))

    def score(self, X: Data, y: object = None) -> float:
        """The mean log-density of the rows."""
        return float(self.score_samples(X).mean(dtype=float))

    def _n_outputs(self) -> int:
        return self.n_components_

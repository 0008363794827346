"""The k-means estimator."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ...kernels.kmeans.cluster_sums import COUNT, SQUARES, WEIGHT, squared_errors
from ...kernels.kmeans.codebook import Codebook, encode
from ...kernels.kmeans.distances import distances
from ...kernels.kmeans.nearest import NOT_FINITE, assign, assign_few
from ...kernels.tuning import MOST_ROWS_WITHOUT_CODEBOOK
from ...rows import ArrayRows, Block, Rows
from ...rows.kernel_form import stack
from ..attributes import ArrayAttribute, Edits
from ..base import Transformer, warn_of_convergence
from ..inputs import Data, as_rows, check_rows
from ..loop import Callback, Outcome, iterate, watching
from ..methods import continuing, fitting, framed, per_row, reading
from ..validation import (
    Seed,
    check_array,
    check_choice,
    check_count,
    check_group_count,
    check_memory,
    check_non_negative,
    check_seed,
)
from .lloyd import Lloyd
from .metric import directions, has_unit_length, unit_centres
from .sampling import random_rows
from .seeding import Search, kmeans_plus_plus
from .summary import KMeansSummary

_SEEDINGS = {"k-means++": kmeans_plus_plus, "random": random_rows}
# Each later batch of `partial_fit` gets this share of the search that a fit gets.
_BATCH_EFFORT = 0.1
# Without a search, random starts are poor enough to need this many tries, as in scikit-learn.
_RANDOM_STARTS = 10
# A fit holds about eight float64 arrays the size of the centres.
_BYTES_PER_CENTRE_ENTRY = 64


class _Descent(NamedTuple):
    """Where Lloyd's iterations ended from one start."""

    centres: np.ndarray
    sums: np.ndarray
    labels: Any
    outcome: Outcome


def _errors(block: Block, book: Codebook) -> tuple[np.ndarray, np.ndarray]:
    labels = assign(block.X, book)
    return labels, squared_errors(block.X, book.centres, labels)


def _squared_error(block: Block, book: Codebook) -> float:
    return block.total(_errors(block, book)[1])


class KMeans(Transformer):
    """Cluster rows around the centres that minimise Σ‖x − nearest centre‖².

    Parameters
    ----------
    n_clusters : int
    init : "k-means++", "random", array (n_clusters, n_features) or callable
        Greedy k-means++, distinct random rows, the given centres, or those that
        `init(X, n_clusters, random_state=...)` returns.
    n_init : int or "auto"
        Starts to try, keeping the best. "auto" is 1, or 10 for "random" and callables when there
        is no search. Given centres are one start.
    search : float or "auto"
        The work spent on escaping local optima before Lloyd's iterations, as a multiple of the
        usual. 0 turns it off. "auto" is 1 for the two named seedings, and 0 for your own centres.
    metric : "euclidean" or "cosine"
        With "cosine" the centres have unit length, and Σ(1 − cos) is minimised.
    max_iter : int
        The most Lloyd's iterations of one start.
    tol : float
        Stop when the centres' total squared shift is at most this share of the columns' mean
        variance. With 0, stop when no label changes.
    verbose : int
        If positive, show a progress bar.
    random_state : int, Generator, RandomState or None
    copy_x, algorithm
        scikit-learn's hints. X is never changed, and work is skipped wherever that pays, so all
        their values give the same result.
    callback : callable or None
        Gets (iteration, loss), from 0 for the start. A true result stops the fit.
    n_threads : int or None
        The most threads that its methods use. Global settings are left alone.

    Attributes
    ----------
    cluster_centers_ : array (n_clusters, n_features)
    labels_ : array (n_samples,)
    inertia_ : float
        The weighted sum of squared distances to the nearest centres, or of 1 − cos.
    loss_history_ : array (n_iter_ + 1,)
        The inertia before Lloyd's iterations and after each.
    n_iter_ : int
    converged_ : bool
    """

    _estimator_type = "clusterer"
    _input_tags: ClassVar = {"sparse": True}
    _name_in_file = "KMeans"
    _arrays: ClassVar = {"cluster_centers_": ArrayAttribute("kd")}
    _reports = "labels_", "inertia_", "loss_history_", "n_iter_", "converged_"
    _summary_type = KMeansSummary

    cluster_centers_: np.ndarray
    labels_: np.ndarray
    inertia_: float
    loss_history_: np.ndarray
    n_iter_: int
    converged_: bool

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: str | ArrayLike | Callable[..., ArrayLike] = "k-means++",
        n_init: int | str = "auto",
        search: float | str = "auto",
        metric: str = "euclidean",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Seed = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        callback: Callback | None = None,
        n_threads: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.search = search
        self.metric = metric
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.callback = callback
        self.n_threads = n_threads

    @fitting
    def fit(self, X: Data, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        return self._fit_rows(check_rows(X, sample_weight), warn=True)

    def _in_metric(self, rows: Rows) -> tuple[Rows, float, float]:
        """Return the rows to cluster, and the factor and offset from their error to the inertia."""
        check_choice("metric", self.metric, ["euclidean", "cosine"])
        if self.metric == "euclidean":
            return rows, 1, 0
        unit_rows, blank_weight = directions(rows)
        return unit_rows, 0.5, blank_weight

    def _fit_rows(
        self, given: Rows, starts: Callable[[Rows], Any] | None = None, warn: bool = False
    ) -> Self:
        """Fit checked rows. `starts` yields starting centres, in place of those `init` asks for."""
        max_iter, tol = check_count("max_iter", self.max_iter), check_non_negative("tol", self.tol)
        check_choice("algorithm", self.algorithm, ["lloyd", "elkan"])
        check_choice("copy_x", self.copy_x, [True, False])
        rows, factor, offset = self._in_metric(given)
        if not rows.total_weight:
            raise ValueError("Every row of X is zero, so none has a direction for metric='cosine'")
        spherical = self.metric == "cosine"

        def descend(start: np.ndarray) -> _Descent:
            run = Lloyd(unit_centres(start) if spherical else start, rows, tol, spherical)
            with watching(self, lambda loss: factor * loss + offset) as watch:
                outcome = iterate(run, max_iter, watch)
            return _Descent(run.centres, run.sums, run.labels(), outcome)

        best = None
        for start in (starts or self._starts)(rows):
            found = descend(start)
            if best is None or found.outcome.losses[-1] < best.outcome.losses[-1]:
                best = found
            if found.outcome.stopped:
                break
        assert best is not None
        sums, losses = best.sums, factor * np.array(best.outcome.losses) + offset
        # For unit rows and a unit centre, ‖Σwx‖ = Σw·cos = Σw − Σw‖x − c‖² / 2.
        masses = np.maximum(sums[:, WEIGHT] - spherical * sums[:, SQUARES] / 2, 0)
        self._keep(
            KMeansSummary(masses),
            cluster_centers_=best.centres.astype(rows.float_type),
            labels_=best.labels,
            inertia_=float(losses[-1]),
            loss_history_=losses,
            n_iter_=len(losses) - 1,
            converged_=best.outcome.converged,
            n_features_in_=rows.n_features,
        )
        if warn and (n_found := np.count_nonzero(sums[:, COUNT])) < len(sums):
            cause = "raise max_iter" if self.n_iter_ == max_iter else "too few distinct rows"
            warn_of_convergence(f"Only {n_found} of the {len(sums)} clusters have rows: {cause}", 1)
        return self

    def _described_by(self, summary: KMeansSummary) -> tuple[str, ...]:
        return ("cluster_centers_",)

    def _reconcile(self, edits: Edits) -> KMeansSummary:
        if edits.summary is not None and "cluster_centers_" not in edits.names:
            return edits.summary
        old = edits.before.get("cluster_centers_")
        if old is None or old.shape[1] != edits.n_features:
            return KMeansSummary(np.zeros(edits.n_components))
        both = old, edits.values["cluster_centers_"]
        return edits.summary.handed_over(*map(self._in_kernel_form, both))

    def _effort(self) -> float:
        if self.search == "auto":
            return float(isinstance(self.init, str))
        return check_non_negative("search", self.search)

    def _starts(self, rows: Rows) -> Iterator[np.ndarray]:
        n_clusters = check_group_count("n_clusters", self.n_clusters, rows.n_rows)
        size = _BYTES_PER_CENTRE_ENTRY * n_clusters * rows.n_features
        check_memory(size, f"k-means with {n_clusters} clusters")
        effort, named = self._effort(), isinstance(self.init, str)
        if named:
            check_choice("init", self.init, _SEEDINGS)
        given, careful = not named and not callable(self.init), named and self.init == "k-means++"
        if self.n_init == "auto":
            n_init = 1 if given or careful or effort else _RANDOM_STARTS
        elif (n_init := check_count("n_init", self.n_init)) > 1 and given:
            message = f"Given centres are one start, so n_init={n_init} runs only once"
            warnings.warn(message, RuntimeWarning, stacklevel=6)
            n_init = 1
        rng = check_seed(self.random_state)
        for _ in range(n_init):
            search = Search(rows, n_clusters, effort, rng) if effort else None
            if search and isinstance(self.init, str):
                yield search.from_scratch(_SEEDINGS[self.init])
            else:
                yield search.improve(self._seeds(rows, rng)) if search else self._seeds(rows, rng)

    def _seeds(self, rows: Rows, rng: np.random.Generator) -> np.ndarray:
        centres = self.init
        if isinstance(centres, str):
            return _SEEDINGS[centres](rows, self.n_clusters, rng)
        if callable(centres):
            legacy = np.random.RandomState(rng.integers(1 << 32))  # what scikit-learn passes
            centres = centres(rows.collect(lambda b: b.X), self.n_clusters, random_state=legacy)
        return check_array(centres, "init", (self.n_clusters, rows.n_features))

    @continuing
    def partial_fit(
        self, X: Data, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn from one more batch. `labels_` and `inertia_` then describe that batch.

        The batch is clustered together with the current centres, each weighing as much as all the
        rows it has taken in. The first batch is an ordinary fit.
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(X, sample_weight=sample_weight)
        self._check_summary_holds()
        batch, centres = self._new_rows(X, sample_weight), self.cluster_centers_
        if self.n_clusters != len(centres):
            raise ValueError(
                f"n_clusters cannot change between batches: it is {self.n_clusters}, and "
                f"cluster_centers_ has {len(centres)} rows"
            )
        weights = batch.collect(Block.all_weights)
        points = stack([centres, batch.collect(lambda block: block.X)])

        def starts(rows: Rows) -> list[np.ndarray]:
            start, effort = centres.astype(float), _BATCH_EFFORT * self._effort()
            rng = check_seed(self.random_state)
            return [Search(rows, len(start), effort, rng).improve(start) if effort else start]

        self._fit_rows(ArrayRows(points, np.concatenate([self._summary.masses, weights])), starts)
        self.labels_, self.inertia_ = self.labels_[len(centres) :], self._inertia_of(batch)
        return self

    def _in_kernel_form(self, given: np.ndarray) -> np.ndarray:
        """Return centres as kernels take them. For the cosine only their directions count."""
        centres = np.array(given, float, order="C")
        rescale = self.metric == "cosine" and not has_unit_length(centres)
        return unit_centres(centres) if rescale else centres

    def _book(self, rows: Rows, tile_type: Any = np.float32) -> Codebook:
        return encode(
            self._in_kernel_form(self.cluster_centers_), rows.stored_type, tile_type, rows.n_rows
        )

    def _inertia_of(self, given: Rows) -> float:
        rows, factor, offset = self._in_metric(given)
        return factor * rows.summarise(_squared_error, self._book(rows)) + offset

    @per_row
    def predict(self, X: Data) -> np.ndarray:
        """The index of each row's nearest centre."""
        if self.metric == "euclidean":
            # The search notices NaN and infinity by itself, which saves a pass over X.
            rows = self._check_columns(as_rows(X, any_order=True))
            labels = self._labels(rows)
            if labels.min() != NOT_FINITE:
                return labels
        return self._labels(self._in_metric(self._new_rows(X))[0])

    def _labels(self, rows: Rows) -> np.ndarray:
        labels = np.empty(rows.n_rows, np.int32)
        if rows.n_rows <= MOST_ROWS_WITHOUT_CODEBOOK and not rows.sparse:
            return rows.fill(labels, assign_few, self._in_kernel_form(self.cluster_centers_))
        return rows.fill(labels, assign, self._book(rows))

    def _nearest(self, X: Data) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's label and its distance to that centre, without the other distances."""
        rows = self._in_metric(self._new_rows(X))[0]
        labels, errors = map(np.concatenate, zip(*rows.map(_errors, self._book(rows)), strict=True))
        if self.metric == "euclidean":
            return labels, np.sqrt(errors).astype(rows.float_type, copy=False)
        return labels, np.where(rows.collect(Block.all_weights) > 0, errors / 2, 1).astype(
            rows.float_type
        )

    @framed
    @per_row
    def transform(self, X: Data) -> np.ndarray:
        """The distance from each row to each centre: Euclidean (not squared), or 1 − cos."""
        rows = self._in_metric(self._new_rows(X))[0]
        book = self._book(rows, np.promote_types(rows.float_type, self.cluster_centers_.dtype))
        check_memory(rows.n_rows * len(book.centres) * book.norms.itemsize, "The distances")
        found = rows.collect(lambda block: distances(block.X, book))
        if self.metric == "cosine":
            found *= found / 2
            found[rows.collect(lambda block: block.weights == 0)] = 1
        return found

    @reading
    def score(self, X: Data, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """The inertia of these rows, negated so that higher is better."""
        return -self._inertia_of(self._new_rows(X, sample_weight))

    def fit_predict(
        self, X: Data, y: object = None, sample_weight: ArrayLike | None = None
    ) -> np.ndarray:
        return self.fit(X, sample_weight=sample_weight).labels_

    def fit_transform(
        self, X: Data, y: object = None, sample_weight: ArrayLike | None = None
    ) -> np.ndarray:
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def _n_outputs(self) -> int:
        return len(self.cluster_centers_)

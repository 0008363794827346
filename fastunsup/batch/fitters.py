"""Fit the model that a command names, with what its summary and figure should say."""

import logging
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .. import selection
from ..estimators.inputs import check_rows
from ..estimators.kmeans import KMeans
from ..estimators.mixture import GaussianMixture
from ..estimators.nmf import NMF, RobustNMF
from ..estimators.pca import PCA
from ..rows import Rows
from .job import Job
from .scores import n_groups

_log = logging.getLogger(__name__)
_BETAS = {"l2": 2, "kl": 1, "itakura-saito": 0}
# A silhouette costs time quadratic in the rows, so k is chosen on this many to twice as many.
_SILHOUETTE_ROWS = 2000
# Labels are counted this many at a time, because np.bincount copies its input to 64 bits.
_LABELS_PER_COUNT = 1 << 22


class Fitted(NamedTuple):
    model: Any
    facts: dict[str, Any]
    choice: Any = None  # the Elbow or MixtureChoice, if the model was chosen among several


def _params(job: Job) -> dict[str, Any]:
    return {"verbose": int(sys.stderr.isatty()), **job.params}


def _course(model: Any, objective: str) -> dict[str, Any]:
    """Return the summary's facts about the final objective and convergence."""
    return {
        "objective": float(model.loss_history_[-1]),
        "objective_name": objective,
        "converged": bool(model.converged_),
        "n_iter": model.n_iter_,
    }


def _best_separated(rows: Rows, curve: selection.Elbow, job: Job) -> int:
    """Return the k of the elbow curve whose clusters have the best silhouette on a sample."""
    sample, scores = rows.spread_sample(_SILHOUETTE_ROWS), {}
    for k, centres in zip(curve.ks.tolist(), curve.centres, strict=True):
        probe = KMeans(k, init=centres, max_iter=1, metric=job.params.get("metric", "euclidean"))
        labels = probe._fit_rows(check_rows(sample)).labels_ if k < len(sample) else np.zeros(1)
        scores[k] = (
            selection.silhouette_score(sample, labels) if labels.min() < labels.max() else -1
        )
    return max(scores, key=scores.__getitem__)


def _kmeans(rows: Rows, job: Job, earlier: Any) -> Fitted:
    k, curve, params = job.k, None, _params(job)
    facts: dict[str, Any] = {}
    if isinstance(k, range):
        unit_rows = KMeans(metric=params.get("metric", "euclidean"))._in_metric(rows)[0]
        curve = selection.elbow(unit_rows, k, random_state=params["random_state"])
        if (k := curve.knee) is None:
            k = _best_separated(rows, curve, job)
            _log.warning("The elbow curve has no knee, so k=%d is chosen by silhouette", k)
        facts["inertia_by_k"] = dict(zip(curve.ks.tolist(), curve.inertias.tolist(), strict=True))
        params |= {"init": curve.centres[curve.ks.tolist().index(k)]}
    if earlier:
        k, params = (
            n_groups(earlier),
            {"metric": earlier.metric, "init": earlier.cluster_centers_} | params,
        )
    model = KMeans(k, **params).fit(rows)
    labels = vars(model).pop("labels_")  # the labels go into the per-row file instead
    sizes = sum(
        np.bincount(np.asarray(labels[i : i + _LABELS_PER_COUNT]), minlength=n_groups(model))
        for i in range(0, len(labels), _LABELS_PER_COUNT)
    )
    return Fitted(
        model,
        _course(model, "inertia") | {"cluster_sizes": np.asarray(sizes).tolist()} | facts,
        curve,
    )


def _gmm(rows: Rows, job: Job, earlier: Any) -> Fitted:
    params, choice = _params(job), None
    kind = params.pop("covariance_type", earlier.covariance_type if earlier else "full")
    if earlier:
        model = earlier.set_params(warm_start=True, covariance_type=kind, **params).fit(rows)
    elif isinstance(job.k, range) or kind == "all":
        kinds = ["full", "tied", "diag", "spherical"] if kind == "all" else [kind]
        choice = selection.choose_mixture(
            rows, np.atleast_1d(job.k), kinds, **params | {"verbose": 0}
        )
        model = choice.best
    else:
        model = GaussianMixture(job.k, covariance_type=kind, **params).fit(rows)
    facts = _course(model, "negative log-likelihood") | {"covariance_type": model.covariance_type}
    facts["weights"] = model.weights_.tolist()
    if choice:
        facts["candidates"] = [row._asdict() for row in choice.table]
    return Fitted(model.set_params(warm_start=False), facts, choice)


def _pca(rows: Rows, job: Job, earlier: Any) -> Fitted:
    model = PCA(job.k, standardize=job.standardize, **job.params).fit(rows)
    shares = model.explained_variance_ratio_.astype(float)
    facts = {"objective": max(1 - shares.sum(), 0), "objective_name": "share of variance lost"}
    return Fitted(model, facts | {"converged": True, "explained_variance_ratio": shares.tolist()})


def _nmf(rows: Rows, job: Job, earlier: Any) -> Fitted:
    params = _params(job)
    if earlier and "loss" not in params:
        model = earlier.set_params(**params)
    else:
        k, loss = n_groups(earlier) if earlier else job.k, params.pop("loss", "l2")
        kind: Any = NMF if loss in _BETAS else RobustNMF
        model = kind(k, **{"beta_loss": _BETAS[loss]} if kind is NMF else {"loss": loss}, **params)
    if earlier:
        model.set_params(init="custom").fit(rows, H=earlier.components_).set_params(init=None)
    else:
        model.fit(rows)
    return Fitted(
        model, _course(model, "loss") | {"reconstruction_error": model.reconstruction_err_}
    )


FITTERS: dict[str, tuple[Callable[[Rows, Job, Any], Fitted], Any]] = {
    "kmeans": (_kmeans, KMeans),
    "gmm": (_gmm, GaussianMixture),
    "pca": (_pca, PCA),
    "nmf": (_nmf, NMF | RobustNMF),
}

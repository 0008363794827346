"""The default mixture against the peers' defaults: likelihood, groups found, choice of k, speed."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from sklearn import datasets, mixture
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_limits

from fastunsup import GaussianMixture, selection
from fastunsup.estimators.mixture.covariances import FORMS

from . import mclust
from .grouped_data import Grouped, grouped
from .harness import DATA, best_time, tiles

# The defaults were tuned on seeds below this.
FIRST_FRESH_SEED = 1000
_N_PROBLEMS = 40
# Choosing k fits many models, so its problems have at most this many rows and groups.
_SMALL = 5000, 8
_KS = list(range(1, 11))
# Likelihoods per row that differ by less than scikit-learn's own tolerance count as equal.
_EQUAL = 1e-3
_SECONDS_PER_TIMING, _PAUSE = 0.1, 0.2


def _score_above_floor(theirs: Any, ours: GaussianMixture, X: np.ndarray) -> float:
    """Score scikit-learn's fit under our floor, without which a component on a flag always wins."""
    raised, covariances = GaussianMixture(theirs.n_components), theirs.covariances_.copy()
    FORMS["full"].factors(covariances, ours._summary.variance_floor)
    raised.weights_, raised.means_, raised.covariances_ = (
        theirs.weights_,
        theirs.means_,
        covariances,
    )
    return raised.score(X)


def _compare(problem: Grouped) -> tuple[float, ...]:
    name, X, groups, k, _ = problem

    def timed(model: Any) -> tuple[float, Any]:
        return best_time(lambda: model.fit(X), _SECONDS_PER_TIMING, _PAUSE)

    seconds, ours = timed(GaussianMixture(k, random_state=0))
    default = mixture.GaussianMixture(k, random_state=0)
    peer_seconds = timed(default)[0]
    with threadpool_limits(1, "blas"):
        ratio = min(peer_seconds, timed(default)[0]) / seconds
        five = mixture.GaussianMixture(k, n_init=5, random_state=0).fit(X)
    lead = ours.score(X) - _score_above_floor(five, ours, X)
    found = [
        adjusted_rand_score(groups, m.predict(X)) if groups.size else np.nan for m in (ours, five)
    ]
    figures = f"{seconds * 1e3:>9.1f}{ratio:>7.1f}{lead:>8.3f}{found[0]:>6.2f}{found[1]:>6.2f}"
    print(f"{name[:66]:<66}{figures}{'  not converged' * (not ours.converged_)}", flush=True)
    return ratio, lead, *found


def _standing(leads: np.ndarray, ours: np.ndarray, theirs: np.ndarray) -> str:
    return (
        f"Ahead on {(leads > _EQUAL).sum()}, behind on {(leads < -_EQUAL).sum()}, least lead "
        f"{leads.min():.3f}. Mean ARI {np.nanmean(ours):.2f} against {np.nanmean(theirs):.2f}"
    )


def _report(problems: Iterable[Grouped]) -> None:
    print("\nThe ratio is to scikit-learn's default. The lead in log-likelihood per row and the")
    print("second adjusted Rand index are against its n_init=5.")
    print(f"{'':<66}{'ms':>9}{'ratio':>7}{'lead':>8}   ARI")
    for n_rows in 500, 200_000:  # compile
        GaussianMixture(3).fit(np.random.default_rng(0).random((n_rows, 4)))
    ratios, leads, ours, theirs = np.array(list(map(_compare, problems))).T
    print(f"\n== Ratio: geometric mean {np.exp(np.log(ratios).mean()):.1f}", end=", ")
    print(f"least {ratios.min():.1f}, below 1 on {(ratios < 1).sum()} of {len(ratios)}")
    print(f"== {_standing(leads, ours, theirs)}")


def generated(first_seed: int) -> None:
    _report(map(grouped, range(first_seed, first_seed + _N_PROBLEMS)))


def _real_problems() -> Iterator[Grouped]:
    unknown, plain = np.empty(0), frozenset[str]()
    for name in "iris", "wine", "breast_cancer", "digits":
        X, groups = getattr(datasets, f"load_{name}")(return_X_y=True)
        yield Grouped(name, X, groups, groups.max() + 1, plain)
    for name, k in ("glass", 6), ("gr666", 8), ("pendigit", 10), ("letter", 26):
        if (path := DATA / f"clustering/{name}.txt").exists():
            yield Grouped(name, np.loadtxt(path, skiprows=1), unknown, k, plain)
    pixels = datasets.load_sample_image("flower.jpg").reshape(-1, 3).astype(float)
    yield Grouped("pixels", pixels, unknown, 8, plain)
    yield Grouped("tiles", tiles(), unknown, 8, plain)


def real() -> None:
    _report(_real_problems())


def _scikit_choice(X: np.ndarray) -> int:
    with threadpool_limits(1, "blas"):
        return min(_KS, key=lambda k: mixture.GaussianMixture(k, random_state=0).fit(X).bic(X))


def choice_of_k(first_seed: int) -> None:
    """How often BIC finds the true k with full covariances, and mclust's fit when it is told k."""
    right: dict[str, list[bool]] = {"fastunsup": [], "scikit-learn": [], "mclust": []}
    told = []
    for seed in range(first_seed, first_seed + _N_PROBLEMS):
        name, X, groups, k, traits = grouped(seed, *_SMALL)
        best = selection.choose_mixture(X, _KS, "full", random_state=0).best
        chosen = {"fastunsup": best.n_components, "scikit-learn": _scikit_choice(X)}
        if mclust.is_installed():
            chosen["mclust"] = getattr(mclust.fit(X, _KS), "k", 0)
            # mclust has no floor, so flags make its fits singular or its likelihood unbounded.
            if "flags" not in traits and (theirs := mclust.fit(X, [k])):
                model = GaussianMixture(k, random_state=0)
                seconds = best_time(functools.partial(model.fit, X), _SECONDS_PER_TIMING, 0)[0]
                found = (adjusted_rand_score(groups, x) for x in (model.predict(X), theirs.labels))
                told.append((theirs.seconds / seconds, model.score(X) - theirs.score, *found))
        print(f"{name[:66]:<66}", *chosen.values(), flush=True)
        for peer, count in chosen.items():
            right[peer].append(count == k)
    print("\n== The true k:", ", ".join(f"{n} {sum(r)} of {len(r)}" for n, r in right.items() if r))
    if told:
        ratios, leads, ours, peers = np.array(told).T
        print(f"== mclust, told k, on {len(told)}: ratio {np.exp(np.log(ratios).mean()):.1f}")
        print(f"== {_standing(leads, ours, peers)}")

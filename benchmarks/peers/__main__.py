"""Compare fastunsup with its peers: `scripts/peers [GROUP...]`."""

import argparse
import warnings

import numba

from fastunsup.kernels.compiler.target import TARGET

from . import (
    batch,
    colors,
    kmeans,
    mixture,
    mixture_defaults,
    nmf,
    optima,
    pca,
    robustness,
    sparse,
    startup,
    sweep,
    tile,
)

GROUPS = {
    "tile": tile.against_blas,
    "lloyd": kmeans.lloyd,
    "lloyd-noise": kmeans.lloyd_on_noise,
    "lloyd-other": kmeans.lloyd_on_other_shapes,
    "predict": kmeans.predict,
    "seeding": kmeans.seeding,
    "memory": kmeans.memory,
    "silhouette": kmeans.silhouette,
    "colors": colors.palettes,
    "defaults": optima.defaults,
    "em": mixture.em,
    "em-other": mixture.other_covariances,
    "densities": mixture.densities,
    "densities-other": mixture.other_densities,
    "one-row": mixture.one_row,
    "gaps": mixture.gaps,
    "mixture-defaults": lambda: mixture_defaults.generated(
        mixture_defaults.FIRST_FRESH_SEED + args.seed
    ),
    "mixture-real": mixture_defaults.real,
    "mixture-bic": lambda: mixture_defaults.choice_of_k(
        mixture_defaults.FIRST_FRESH_SEED + args.seed
    ),
    "pca": pca.fit,
    "pca-other": pca.fit_other_shapes,
    "pca-transform": pca.transform,
    "copies": pca.memory,
    "nmf": nmf.squared,
    "nmf-kl": nmf.kullback_leibler,
    "nmf-robust": nmf.robust,
    "nmf-adaptive": nmf.adaptive,
    "nmf-other": nmf.other_shapes,
    "nmf-transform": nmf.transform,
    "nmf-memory": nmf.memory,
    "nmf-quality": robustness.quality,
    "nmf-faults": lambda: robustness.generated(robustness.FIRST_FRESH_SEED + args.seed),
    "sparse": sparse.fits,
    "commands": batch.commands,
    "beyond-memory": batch.beyond_memory,
    "dask": batch.on_dask,
    "sweep": sweep.grid,
    "sweep-drawn": lambda: sweep.grid(args.seed),
    "threads": sweep.scaling,
    "startup": startup.scripts,
}

parser = argparse.ArgumentParser(prog="scripts/peers", description=__doc__)
parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"of {', '.join(GROUPS)} (all)")
parser.add_argument("--seed", type=int, default=0, help="for the groups that draw problems (0)")
args = parser.parse_args()
groups = args.groups or list(GROUPS)
if unknown := set(groups) - set(GROUPS):
    parser.error(f"no such group: {', '.join(unknown)}")
warnings.simplefilter("ignore")  # peers warn when held to a fixed number of iterations
print(f"{TARGET.name}, {numba.get_num_threads()} threads. A ratio is a time divided by ours.")
for group in groups:
    GROUPS[group]()

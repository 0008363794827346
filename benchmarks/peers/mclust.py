"""R's mclust, run through Rscript. It takes part only if that is on the PATH, with the package."""

import functools
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

# VVV is a full covariance for each component. mclust returns NULL if every fit is singular.
_SCRIPT = """
suppressMessages(library(mclust))
set.seed(0)
arguments <- commandArgs(TRUE)
X <- as.matrix(read.table(arguments[1]))
ks <- as.integer(arguments[-1])
seconds <- system.time(fit <- Mclust(X, G = ks, modelNames = "VVV", verbose = FALSE))[["elapsed"]]
if (!is.null(fit)) cat(format(c(seconds, fit$G, fit$loglik, fit$classification), digits = 15))
"""


class Fit(NamedTuple):
    seconds: float
    k: int
    score: float  # the log-likelihood per row
    labels: np.ndarray


@functools.cache
def is_installed() -> bool:
    command = ["Rscript", "-e", "library(mclust)"]
    return (
        bool(shutil.which("Rscript"))
        and not subprocess.run(command, capture_output=True).returncode
    )


def fit(X: np.ndarray, ks: list[int]) -> Fit | None:
    """Return the fit of best BIC among the `ks`, or None if mclust finds none."""
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(rows := Path(folder, "rows.txt"), X)
        (script := Path(folder, "fit.R")).write_text(_SCRIPT)
        command = ["Rscript", str(script), str(rows), *map(str, ks)]
        words = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    if not words:
        return None
    seconds, k, total, *labels = map(float, words)
    return Fit(seconds, int(k), total / len(X), np.array(labels))

"""Compression, reading files, the commands, and starting up."""

import functools
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from .common import FLOAT_TYPES, SIZES, _Cases
from .inputs import blobs


def _photo(n_rows: int) -> np.ndarray:
    from fastunsup import datasets

    return np.tile(datasets.load_photo(), (4, 2, 1))[:n_rows, : 3 * n_rows]


def _compress(name: str, count: int, n_rows: int, _: str, **options: Any) -> Callable[[], Any]:
    from fastunsup import image

    return functools.partial(getattr(image, name), _photo(n_rows), count, **options)


class Compress(_Cases):
    cases: ClassVar = {
        "colors": functools.partial(_compress, "quantize_colors", 64),
        "dithered": functools.partial(_compress, "quantize_colors", 16, dither=True),
        "tiles": functools.partial(_compress, "quantize_tiles", 32),
    }
    rows: ClassVar = {"small": 200, "large": 1600}
    params = (list(cases), SIZES, ["uint8"])

    def track_squared_error(self, case: str, size: str, _: str) -> float:
        return float(self.result.distortion(_photo(self.rows[size]))[0])


def _on_files(words: str, n_rows: int, dtype: str) -> Callable[[], Any]:
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet

    from fastunsup import KMeans, io
    from fastunsup.cli import main

    holder, X = tempfile.TemporaryDirectory(), abs(blobs(n_rows, 16, 8, dtype))
    folder, table = Path(holder.name), pa.table({f"x{j}": X[:, j] for j in range(16)})
    pyarrow.csv.write_csv(table, folder / "X.csv")
    pyarrow.parquet.write_table(table, folder / "X.parquet")
    np.save(folder / "X.npy", X)
    KMeans(8, random_state=0).fit(X).save(folder / "model.npz")
    arguments = [str(folder / word) if "." in word else word for word in words.split()]

    def call(_keep: object = holder) -> None:
        if arguments[0] == "read":
            io.read_matrix(arguments[1])
        elif main(arguments):
            raise RuntimeError(f"fastunsup {words} failed")

    return call


class Files(_Cases):
    cases: ClassVar = {
        " ".join(words.split()[:2]): functools.partial(_on_files, words)
        for words in (
            *(f"read X.{ending}" for ending in ("csv", "parquet", "npy")),
            *(
                f"{kind} X.npy -k 8 --no-figure -o out.d"
                for kind in ("kmeans", "gmm", "pca", "nmf")
            ),
            "apply model.npz X.parquet -o rows.csv",
        )
    }
    rows: ClassVar = {"small": 5000, "large": 300_000}
    params = (list(cases), SIZES, FLOAT_TYPES)


class Start:
    """In a new process."""

    param_names, params = ("model",), (["KMeans", "GaussianMixture", "PCA", "NMF", "RobustNMF"],)
    timeout, repeat, rounds, warmup_time = 300, 2, 1, 0

    def _script(self, model: str) -> str:
        X = "numpy.random.default_rng(0).random((200, 8))"
        return f"import numpy, fastunsup; fastunsup.{model}(3, random_state=0).fit({X})"

    def setup(self, model: str) -> None:
        exec(self._script(model))

    def timeraw_with_a_cache(self, model: str) -> str:
        return self._script(model)

    def timeraw_first_time(self, model: str) -> tuple[str, str]:
        empty = "import os, tempfile; cache = tempfile.TemporaryDirectory(); "
        return self._script(model), empty + "os.environ['NUMBA_CACHE_DIR'] = cache.name"

"""What the asv benchmarks share. Lower is better throughout."""

import os
import sysconfig
import tracemalloc
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

# Each version of the kernels gets its own cache, so that going back and forth compiles nothing.
if environment := os.environ.get("ASV_ENV_DIR"):
    sources = sorted(Path(sysconfig.get_path("purelib"), "fastunsup/kernels").rglob("*.py"))
    version = zlib.crc32(b"".join(map(Path.read_bytes, sources)))
    os.environ["NUMBA_CACHE_DIR"] = f"{environment}/kernels/{version}"

SIZES, FLOAT_TYPES = ["small", "large"], ["float32", "float64"]
# Takes the number of rows and the float type, and returns the call to measure.
Case = Callable[[int, str], Callable[[], Any]]


class _Cases:
    cases: ClassVar[dict[str, Case]]
    rows: ClassVar[dict[str, int]]
    param_names = ("case", "size", "dtype")
    timeout = 300  # the first `setup` compiles
    warmup_time = 0.02
    repeat = (5, 20, 0.5)

    def setup(self, case: str, size: str, dtype: str) -> None:
        key = type(self), case, size, dtype
        if getattr(self, "_key", None) != key:  # asv calls this before every sample
            self._key, self.call = key, self.cases[case](self.rows[size], dtype)
            self.result = self.call()

    def time_call(self, *_: str) -> None:
        self.call()

    def track_peak_memory(self, *_: str) -> float:
        """What the call allocates, where asv's peakmem would mostly see the compiler."""
        tracemalloc.start()
        self.call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return 1e6 + peak  # so that a few bytes are no regression

    track_peak_memory.unit = "bytes"

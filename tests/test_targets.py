"""The kernel tests again, compiled for other processors."""

import platform
from concurrent.futures import ThreadPoolExecutor

import pytest

from fastunsup.kernels.compiler.target import AVX512, TARGET
from tests.helpers import BOUNDS_CHECKED, run_python

SETTINGS = {
    "AVX2": {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"},
    "generic": BOUNDS_CHECKED,
}
CHECK = """
import sys, pytest
from fastunsup.kernels.compiler.target import TARGET
assert TARGET.name == sys.argv[1], TARGET
sys.exit(pytest.main(["-q", "-x", "-p", "no:cacheprovider", "tests/kernels"]))
"""


@pytest.mark.skipif(platform.machine().lower() not in ("x86_64", "amd64"), reason="not x86")
def test_kernels_match_their_twins_on_other_targets():
    names = ["AVX2", "generic"] if TARGET is AVX512 else ["generic"]
    with ThreadPoolExecutor() as pool:
        for output in pool.map(lambda name: run_python("-c", CHECK, name, **SETTINGS[name]), names):
            assert "passed" in output

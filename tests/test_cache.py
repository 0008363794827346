import ctypes
import gc
import shutil
import signal

import pytest

from fastunsup.kernels.compiler.cache import SignatureFiles
from fastunsup.kernels.compiler.jit import kernel
from tests.helpers import ROOT, run_python


def test_entries_come_back_only_whole_and_current(tmp_path):
    files = SignatureFiles(tmp_path, "kernel", b"sources")
    files.save("float32", [1, 2])
    assert files.load("float32") == [1, 2]
    assert files.load("float64") is None
    assert SignatureFiles(tmp_path, "kernel", b"edited").load("float32") is None
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:-1])
    assert files.load("float32") is None


def test_second_process_compiles_nothing_until_a_callee_changes(tmp_path):
    package = tmp_path / "fastunsup"
    shutil.copytree(ROOT / "fastunsup", package, ignore=shutil.ignore_patterns("__pycache__"))
    program = """
import sys; sys.path.insert(0, sys.argv[1])
import numpy as np
from numba.core import event
from fastunsup.kernels.kmeans.cluster_sums import squared_errors
with event.install_recorder("numba:compile") as recorder:
    errors = squared_errors(np.ones((100_000, 2)), np.zeros((1, 2)), np.zeros(100_000, int))
print(errors[0], bool(recorder.buffer))
"""

    def run():
        return run_python("-c", program, tmp_path, NUMBA_CACHE_DIR=str(tmp_path / "cache")).split()

    assert run() == ["2.0", "True"]
    assert run() == ["2.0", "False"]
    callee = package / "kernels" / "simd" / "scalar.py"
    callee.write_text(callee.read_text("utf-8").replace("total = 0.0", "total = 10.0"), "utf-8")
    assert run() == ["12.0", "True"]


def test_compiling_leaves_the_collector_on():
    assert kernel(lambda x: x + 1, cached=False)(1) == 2
    assert gc.isenabled()


def test_ctrl_c_in_a_callback_from_llvm_is_not_lost(monkeypatch):
    dispatcher = kernel(lambda x: x + 1, cached=False)
    press = ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGINT))
    monkeypatch.setattr(dispatcher._cache, "load_overload", lambda *_: press())
    with pytest.raises(KeyboardInterrupt):
        dispatcher(1)
    assert dispatcher(1) == 2

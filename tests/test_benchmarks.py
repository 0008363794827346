"""Each asv benchmark once, at its small size, so that the suite cannot rot."""

import numpy as np
import pytest

from benchmarks.suite import estimators, files, kernels

SUITES = estimators.Fit, estimators.Apply, kernels.Kernel, files.Compress, files.Files


@pytest.mark.parametrize(
    ("suite", "case"), [(suite, case) for suite in SUITES for case in suite.cases]
)
@pytest.mark.filterwarnings("ignore:Implicitly cleaning up", "ignore::fastunsup.ConvergenceWarning")
def test_benchmark_runs(suite, case):
    benchmark, params = suite(), (case, "small", suite.params[2][-1])
    benchmark.setup(*params)
    benchmark.time_call(*params)
    tracked = [
        getattr(benchmark, name)(*params) for name in dir(suite) if name.startswith("track_")
    ]
    assert 0 < min(tracked) <= max(tracked) < np.inf


@pytest.mark.parametrize("model", files.Start.params[0])
def test_start_up_scripts_run(model):
    (start := files.Start()).setup(model)
    assert start.timeraw_first_time(model)[0] == start.timeraw_with_a_cache(model)

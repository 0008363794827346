"""Compare two commits with asv, and exit with 1 on a regression. `scripts/bench` runs this.

Timings on a shared machine drift, so one that seems slower is measured again before it counts.
Losses and memory do not drift, and have limits of their own.
"""

import contextlib
import itertools
import json
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from asv.results import iter_results

_LIMITS = {"time": 1.3, "track_peak_memory": 1.2, "track": 1.01}
_ATTEMPTS = 4


def _results(commit: str, pattern: str) -> dict[str, float | None]:
    runs = [run for run in iter_results(".asv/results") if run.commit_hash == commit]
    run, found = max(runs, key=lambda run: max(run.started_at.values(), default=0)), {}
    for key in run.get_all_result_keys():
        params = run.get_result_params(key)
        values = zip(itertools.product(*params), run.get_result_value(key, params), strict=True)
        found |= {f"{key}({', '.join(case)})": value for case, value in values}
    return {name: value for name, value in found.items() if re.search(pattern, name)}


@contextlib.contextmanager
def _configuration(commit: str) -> Iterator[Path]:
    """Yield asv's settings for today's suite with the commit's own benchmarks of the kernels.

    Those call private functions, which another commit may keep elsewhere.
    """
    with tempfile.TemporaryDirectory() as folder:
        suite = Path(shutil.copytree("suite", Path(folder).resolve() / "suite"))
        own = subprocess.check_output(["git", "show", f"{commit}:benchmarks/suite/kernels.py"])
        (suite / "kernels.py").write_bytes(own)
        settings = json.loads(Path("asv.conf.json").read_bytes()) | {"benchmark_dir": str(suite)}
        for name in "repo", "env_dir", "results_dir":
            settings[name] = str(Path(settings[name]).resolve())
        (path := suite.parent / "asv.conf.json").write_text(json.dumps(settings))
        yield path


def _regressions(pattern: str, old: str, new: str) -> dict[str, str]:
    asv = [sys.executable, "-m", "asv", "run", "--bench", pattern, "--attribute", "rounds=1"]
    for commit in old, new:
        print(f"Measuring {commit[:8]}", flush=True)
        with _configuration(commit) as settings:
            command = [*asv, "--config", str(settings), f"{commit}^!"]
            done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode not in (0, 2):  # 2: a benchmark failed, which shows below
            sys.exit(done.stdout + done.stderr)
    before, after, worse = _results(old, pattern), _results(new, pattern), {}
    for name, value in after.items():
        limit = next(limit for kind, limit in _LIMITS.items() if f".{kind}" in name)
        if value is None:
            worse[name] = "fails"
        elif before.get(name) and value > limit * before[name]:
            worse[name] = f"{value / before[name]:.2f} times as much"
    print(f"{len(worse)} of {len(after)} are worse", flush=True)
    return worse


def main(pattern: str, old: str, new: str) -> int:
    for _ in range(_ATTEMPTS):
        if not (worse := _regressions(pattern, old, new)):
            return 0
        pattern = "|".join(map(re.escape, worse))
    for name, what in worse.items():
        print(f"{name}: {what}")
    return 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

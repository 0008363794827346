"""Draw the README's chart.

scripts/peers lloyd em pca nmf nmf-kl nmf-robust sparse commands > log
.venv/bin/python scripts/draw_speed.py log
"""

import re
import sys
from pathlib import Path

from matplotlib.figure import Figure

from fastunsup.report import charts

LABELS = {
    "20 iterations": "k-means",
    "full, float64": "Gaussian mixture",
    "PCA against any peer": "PCA",
    "Squared loss": "NMF",
    "Kullback-Leibler": "NMF, Kullback-Leibler",
    "huber": "Robust NMF (against NumPy)",
    "Sparse": "Sparse input",
    "Commands": "Whole commands",
}

summaries = re.findall(
    r"== (.*): (.*);", "".join(Path(log).read_text("utf-8") for log in sys.argv[1:])
)
axes = Figure(figsize=(6.4, 2.9), layout="constrained").subplots()
charts.frame("Times as fast as the fastest peer; a dot for each problem", "", axes)
for row, start in enumerate(LABELS):
    listed = next(numbers for title, numbers in summaries if title.startswith(start))
    ratios = [float(ratio) for ratio in listed.split(",")]
    axes.plot(ratios, [row] * len(ratios), "o", color=charts.COLORS[0], alpha=0.75)
axes.axvline(1, color=charts.COLORS[1])
axes.set(xscale="log", xlim=(0.8, 80), ylim=(len(LABELS) - 0.5, -0.5))
axes.set_xticks(ticks := [1, 2, 5, 10, 20, 50], map(str, ticks))
axes.set_yticks(range(len(LABELS)), LABELS.values())
axes.minorticks_off()
(Path(__file__).parent.parent / "docs/speed.png").write_bytes(charts.png(axes, 160))

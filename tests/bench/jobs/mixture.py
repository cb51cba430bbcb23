"""Gaussian mixtures with full covariances, beside scikit-learn. The objective is the log likelihood."""

from collections.abc import Iterator

import numpy as np

from ..measure import PEERS, Bench
from ..simulate import clusters
from ..table import Comparison, Entry

CLUSTERS = 20


def run(bench: Bench) -> Iterator[Comparison]:
    for size, points in clusters(bench, CLUSTERS, np.float64):
        timing = bench.tacit("gaussian_mixture", f"x={points}", "--set", f"K={CLUSTERS}")
        tacit = Entry("Tacit", timing, float(bench.fitted("objective").sum()))
        timing = bench.peer(PEERS / "sklearn_mixture.py", points, CLUSTERS, bench.scratch / "mixture.npz")
        # A cluster of fewer points than features has a likelihood that only the peer's ridge of 1e-6 limits.
        collapsed = np.linalg.eigvalsh(np.load(bench.scratch / "mixture.npz")["spread"]).min() < 2e-6
        peer = Entry(
            "scikit-learn (collapsed)" if collapsed else "scikit-learn", timing, float(timing.output)
        )
        yield Comparison(f"Gaussian mixture, {size}", tacit, [peer], tolerance=np.inf if collapsed else 0.1)

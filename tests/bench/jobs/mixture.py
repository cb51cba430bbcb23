"""Gaussian mixtures with full covariances, beside scikit-learn. The objective is the log likelihood."""

from collections.abc import Iterator

import numpy as np

from ..measure import PEERS, Bench
from ..simulate import clusters
from ..table import Comparison, Entry

CLUSTERS = 20


def compare(bench: Bench, points: int, features: int) -> Comparison:
    size, path = clusters(bench, points, features, CLUSTERS, np.float64)
    timing = bench.tacit("gaussian_mixture", f"x={path}", "--set", f"K={CLUSTERS}")
    tacit = Entry("Tacit", timing, float(bench.fitted("objective").sum()))
    saved = bench.scratch / "mixture.npz"
    timing = bench.peer(PEERS / "sklearn_mixture.py", path, CLUSTERS, saved)
    # A cluster of fewer points than features has a likelihood that only the peer's ridge of 1e-6 limits.
    collapsed = not timing.stopped and np.linalg.eigvalsh(np.load(saved)["spread"]).min() < 2e-6
    tool = "scikit-learn, with a collapsed cluster" if collapsed else "scikit-learn"
    peer = Entry(tool, timing, timing.number(), goal=30 if (points, features) == (1_000_000, 4) else None)
    return Comparison(f"Gaussian mixture, {size}", tacit, [peer], tolerance=np.inf if collapsed else 0.1)


def run(bench: Bench) -> Iterator[Comparison]:
    yield compare(bench, 2_000, 4)
    for features in () if bench.options.quick else (4, 40):
        yield compare(bench, 1_000_000, features)

"""Regression through inducing points that move, beside GPyTorch. The objective is Titsias's bound."""

from collections.abc import Iterator

import numpy as np

from ..measure import PEERS, Bench
from ..table import Comparison, Entry


def run(bench: Bench) -> Iterator[Comparison]:
    rows, points = (2_000, 30) if bench.options.quick else (100_000, 100)
    random, path = np.random.default_rng(0), bench.scratch / "rows.npz"
    x = random.uniform(-3, 3, (rows, 2))
    np.savez(path, x=x, y=np.sin(2 * x[:, 0]) * np.cos(x[:, 1]) + random.normal(0, 0.3, rows))
    timing = bench.tacit("sparse_gp_regression", path, f"--set=points={points}")
    tacit = Entry("Tacit", timing, float(bench.fitted("objective").sum()))
    timing = bench.peer(PEERS / "gpytorch_sparse.py", path, points)
    peer = Entry("GPyTorch, L-BFGS", timing, timing.number(), goal=2)
    yield Comparison(f"sparse regression, {rows:,} x 2, {points} points", tacit, [peer], tolerance=0.5)

"""A Matérn process at irregular times, beside celerite2. The objective is the log likelihood."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

from ..measure import PEERS, Bench, JobError
from ..table import Comparison, Entry

MODEL = Path(__file__).parents[1] / "models/irregular.tacit"
BACK_ENDS = {"jax": "celerite2, with JAX's gradients", "numpy": "celerite2, with finite differences"}


def write_series(path: Path, rows: int) -> None:
    random = np.random.default_rng(0)
    x = np.cumsum(random.exponential(1, rows))
    grid = lfilter([1], np.poly([0.95, 0.95]), random.normal(size=int(x[-1]) + 2))
    np.savez(path, x=x, y=np.interp(x, np.arange(len(grid)), grid / grid.std()) + random.normal(3, 0.3, rows))


def run(bench: Bench) -> Iterator[Comparison]:
    rows, path = 10_000 if bench.options.quick else 1_000_000, bench.scratch / "series.npz"
    write_series(path, rows)
    tacit = Entry("Tacit", bench.tacit(MODEL, path), float(bench.fitted("objective")))
    peers, saved = [], bench.scratch / "mean.npy"
    for back_end, tool in BACK_ENDS.items():
        timing = bench.peer(PEERS / "celerite2_matern.py", back_end, path, saved)
        peers.append(Entry(tool, timing, timing.number(), goal=3))
        same_summit = abs((timing.number() or np.inf) - (tacit.objective or 0)) < 1e-7 * rows
        if same_summit and not np.allclose(np.load(saved), bench.fitted("signal"), atol=0.01):
            raise JobError(f"the posterior mean differs from that of {tool}")
    yield Comparison(f"Matérn GP, {rows:,} irregular times", tacit, peers, tolerance=1e-7 * rows)

"""Spike-and-slab and Bayesian GP-LVMs, beside GPy. The objective is the collapsed bound."""

from collections.abc import Iterator

import numpy as np

from ..measure import PEERS, Bench, Floats
from ..table import Comparison, Entry


def sparse_sources(rows: int, columns: int) -> Floats:
    """Mixes three sines, each of which is silent for half the time."""
    random = np.random.default_rng(0)
    sources = np.sin(np.outer(np.arange(rows), [0.11, 0.23, 0.37])) * (random.random((rows, 3)) < 0.5)
    return np.asarray(sources @ random.normal(size=(3, columns)) + random.normal(0, 0.2, (rows, columns)))


def curved_sheets(rows: int) -> Floats:
    """Twelve readings of two hidden numbers, in three regimes."""
    random = np.random.default_rng(0)
    hidden = np.column_stack([random.uniform(-1, 1, (rows, 2)), random.integers(3, size=rows) - 1])
    readings = np.sin(hidden @ random.normal(size=(3, 12)) + random.uniform(0, 6, 12))
    return np.asarray(readings + random.normal(0, 0.05, readings.shape))


def compare(bench: Bench, job: str, model: str, table: Floats, dimensions: int, points: int) -> Comparison:
    path = bench.scratch / "table.npy"
    np.save(path, table)
    sparse = model == "spike_slab_gplvm"
    timing = bench.tacit(
        model, f"Y={path}", f"--set=Q={dimensions}", *([] if sparse else [f"--set=points={points}"])
    )
    tacit = Entry("Tacit", timing, float(bench.fitted("objective").sum()))
    steps = 100 if bench.options.quick else 10_000 if sparse else 2_000
    timing = bench.peer(PEERS / "gpy_gplvm.py", path, dimensions, points, steps, int(sparse))
    peer = Entry(f"GPy, at most {steps:,} steps", timing, float(timing.output.split()[-1]))
    return Comparison(f"{job}, {len(table):,} x {table.shape[1]}", tacit, [peer], tolerance=0.01)


def run(bench: Bench) -> Iterator[Comparison]:
    quick = bench.options.quick
    sources = sparse_sources(100, 20) if quick else sparse_sources(500, 100)
    yield compare(bench, "spike-and-slab GP-LVM", "spike_slab_gplvm", sources, 3, 3)
    table = np.load(bench.options.oil)["Y_train"] if bench.options.oil else curved_sheets(1000)
    table = table[:100] if quick else table
    job = f"Bayesian GP-LVM, {'oil flow' if bench.options.oil else 'simulated'}"
    yield compare(bench, job, "bayesian_gplvm", table - table.mean(0), *((4, 15) if quick else (10, 50)))

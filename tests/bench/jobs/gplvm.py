"""Spike-and-slab and Bayesian GP-LVMs, beside GPy. The objective is the collapsed bound."""

from collections.abc import Iterator

import numpy as np

from ..measure import PEERS, Bench, Floats, JobError
from ..table import Comparison, Entry

OIL_BOUND = 7970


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


def spike_and_slab(bench: Bench) -> Comparison:
    table = sparse_sources(100, 20) if bench.options.quick else sparse_sources(500, 100)
    np.save(path := bench.scratch / "table.npy", table)
    timing = bench.tacit("spike_slab_gplvm", f"Y={path}", "--set=Q=3")
    tacit = Entry("Tacit", timing, float(bench.fitted("objective").sum()))
    timing = bench.peer(PEERS / "gpy_gplvm.py", path, 3, 3, 100 if bench.options.quick else 10_000, 1, np.inf)
    peer = Entry("GPy", timing, timing.number(), goal=15)
    return Comparison(
        f"spike-and-slab GP-LVM, {len(table):,} x {table.shape[1]}", tacit, [peer], tolerance=0.01
    )


def bayesian(bench: Bench) -> Comparison:
    """Tacit runs to its end. GPy need only reach the usual bound for the oil data, or else Tacit's."""
    quick, oil = bench.options.quick, bench.options.oil
    table = (np.load(oil)["Y_train"] if oil else curved_sheets(1000))[: 100 if quick else None]
    dimensions, points, steps = (4, 15, 100) if quick else (10, 50, 10_000)
    np.save(path := bench.scratch / "table.npy", table - table.mean(0))
    timing = bench.tacit("bayesian_gplvm", f"Y={path}", f"--set=Q={dimensions}", f"--set=points={points}")
    bound = float(bench.fitted("objective").sum())
    target = OIL_BOUND if oil and not quick else bound
    theirs = bench.peer(
        PEERS / "gpy_gplvm.py", path, dimensions, points, steps, 0, target, limit=max(60, 25 * timing.seconds)
    )
    peer = Entry(f"GPy, to a bound of {target:,.0f}", theirs, theirs.number(), goal=20)
    if theirs.stopped and bound < target:
        raise JobError(f"Tacit's bound of {bound} is short of {target}")
    case = f"Bayesian GP-LVM, {'oil flow' if oil else 'simulated'}, {len(table):,} x 12, to {bound:,.0f}"
    return Comparison(
        case, Entry("Tacit", timing, bound), [peer], tolerance=0.01 * abs(bound) * (target == bound)
    )


def run(bench: Bench) -> Iterator[Comparison]:
    yield spike_and_slab(bench)
    yield bayesian(bench)

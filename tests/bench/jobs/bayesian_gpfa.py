"""Bayesian GPFA from 38 seconds to half an hour of 25 ms bins, beside a NumPy fit of that one model."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..measure import PEERS, Bench
from ..simulate import spike_counts
from ..table import Comparison, Entry

HALF_AN_HOUR = 72_000


def write_counts(path: Path, bins: int) -> None:
    counts = spike_counts(93, bins, [5.4, 4, 12.4, 25, 10], [0.27, 0.135, 0.12, 0.067, 0.06])
    np.savez(path, Y=counts.astype(np.uint8), time=0.025 * np.arange(bins))


def run(bench: Bench) -> Iterator[Comparison]:
    path = bench.scratch / "counts.npz"
    for bins in [1_500] if bench.options.quick else [1_500, HALF_AN_HOUR]:
        write_counts(path, bins)
        ours = Entry("Tacit", bench.tacit("bayesian_gpfa", path), float(bench.fitted("objective")))
        peers, long = [], bins == HALF_AN_HOUR
        if bench.options.gpfa_numpy:
            timing = bench.peer(PEERS / "numpy_gpfa.py", bench.options.gpfa_numpy, path)
            peers.append(
                Entry("NumPy, whose bound is approximate", timing, timing.number(), goal=3 if long else None)
            )
        case = f"Bayesian GPFA, 93 neurons x {bins:,} bins"
        yield Comparison(case, ours, peers, 1e-5 * 93 * bins, most_megabytes=1000 if long else 250)

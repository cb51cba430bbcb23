"""Classic GPFA on trials of one length, beside elephant."""

from collections.abc import Iterator

import numpy as np

from ..measure import PEERS, Bench
from ..simulate import spike_counts
from ..table import Comparison, Entry

BINS = 20


def run(bench: Bench) -> Iterator[Comparison]:
    trials, path = 14 if bench.options.quick else 56, bench.scratch / "trials.npz"
    counts = spike_counts(53, trials * BINS, [2, 3, 4, 5, 6, 8, 10, 12], [0.3] * 8)
    place = np.arange(trials * BINS)
    np.savez(path, Y=counts, time=20.0 * (place % BINS), trial=place // BINS)
    ours = Entry("Tacit", bench.tacit("gpfa", path), float(bench.fitted("objective")))
    timing = bench.peer(PEERS / "elephant_gpfa.py", path, 50 if bench.options.quick else 500)
    peer = Entry("elephant", timing, timing.number(), goal=10)
    yield Comparison(f"GPFA, {trials} trials x 53 neurons x {BINS} bins", ours, [peer], tolerance=0.1)

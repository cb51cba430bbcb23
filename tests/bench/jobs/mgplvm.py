"""Bayesian GPFA beside its authors' package. That takes many minutes to finish, so a few steps are timed."""

from collections.abc import Iterator
from dataclasses import replace

from ..measure import PEERS, Bench
from ..table import Comparison, Entry
from .bayesian_gpfa import write_counts

# Without these it spends most of its time returning memory to the system.
KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "8000000000"}


def run(bench: Bench) -> Iterator[Comparison]:
    if not bench.options.mgplvm:
        return
    path, (bins, steps) = bench.scratch / "counts.npz", (200, 3) if bench.options.quick else (1500, 8)
    write_counts(path, bins)
    ours = Entry("Tacit", bench.tacit("bayesian_gpfa", path))
    theirs = bench.peer(PEERS / "mgplvm_gpfa.py", bench.options.mgplvm, path, steps, variables=KEEP_MEMORY)
    scaled = replace(theirs, seconds=1001 * float(theirs.output.split()[-1]))
    peer = Entry(f"mgplvm, 1,001 steps scaled from {steps}", scaled, goal=1000)
    yield Comparison(f"Bayesian GPFA, 93 neurons x {bins:,} bins", ours, [peer], most_megabytes=250)

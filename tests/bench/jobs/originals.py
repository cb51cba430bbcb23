"""Bayesian GPFA and C3PO beside their authors' packages, from checkouts that the user names. Those take many
minutes to finish, so a few steps are timed."""

import os
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..measure import PEERS, Bench
from ..table import Comparison, Entry
from .bayesian_gpfa import write_counts
from .nets import write_spikes


def beside_mgplvm(bench: Bench) -> Comparison:
    path = bench.scratch / "counts.npz"
    write_counts(path, 1500)
    ours = bench.tacit("bayesian_gpfa", path)
    # Without these it spends most of its time returning memory to the system.
    os.environ |= {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "8000000000"}
    theirs = bench.peer(PEERS / "mgplvm_gpfa.py", bench.options.mgplvm, path, 8)
    del os.environ["MALLOC_MMAP_MAX_"], os.environ["MALLOC_TRIM_THRESHOLD_"]
    scaled = replace(theirs, seconds=1001 * float(theirs.output.split()[-1]))
    return Comparison(
        "93 neurons x 1,500 bins", Entry("Tacit", ours), [Entry("mgplvm, 1,001 steps, scaled from 8", scaled)]
    )


def beside_c3po(bench: Bench) -> Iterator[Comparison]:
    path = bench.scratch / "spikes.npz"
    write_spikes(path, 80_000)
    theirs = bench.peer(PEERS / "jax_c3po.py", bench.options.c3po, path, 8)
    waits = map(float, theirs.output.split()[-2:])
    flags = "--batch", 4, "--window", 2000
    first = bench.tacit("c3po", path, *flags, "--steps", 1)
    ours = bench.tacit("c3po", path, *flags, "--steps", 50)
    trace = np.loadtxt(bench.scratch / "fit/trace.csv", delimiter=",", skiprows=1)
    step = replace(ours, seconds=(trace[-1, 1] - trace[0, 1]) / (trace[-1, 0] - trace[0, 0]))
    titles = "C3PO to its first step", "C3PO, a step of 4 windows of 2,000"
    for title, own, wait in zip(titles, (first, step), waits, strict=True):
        yield Comparison(title, Entry("Tacit", own), [Entry("JAX C3PO", replace(theirs, seconds=wait))])


def run(bench: Bench) -> Iterator[Comparison]:
    if bench.options.mgplvm:
        yield beside_mgplvm(bench)
    if bench.options.c3po:
        yield from beside_c3po(bench)

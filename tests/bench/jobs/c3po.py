"""C3PO at full size beside its authors' package: the wait for the first step, and the time of a later one."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..measure import PEERS, Bench
from ..simulate import write_spikes
from ..table import Comparison, Entry


def run(bench: Bench) -> Iterator[Comparison]:
    if not bench.options.c3po:
        return
    path, quick = bench.scratch / "spikes.npz", bench.options.quick
    write_spikes(path, 20_000 if quick else 80_000)
    theirs = bench.peer(PEERS / "jax_c3po.py", bench.options.c3po, path, 2 if quick else 12)
    first, later = (
        [Entry("the authors' JAX", replace(theirs, seconds=float(wait)), goal=5)]
        for wait in theirs.output.split()[-2:]
    )
    flags = "--batch", 4, "--window", 2000
    ours = bench.tacit("c3po", path, *flags, "--steps", 1)
    yield Comparison(
        "C3PO, a whole fit of one step, beside the peer's first step",
        Entry("Tacit", ours),
        first,
        single=True,
    )
    steps = 2 if quick else 100
    ours = bench.tacit("c3po", path, *flags, "--steps", steps)
    seconds = np.loadtxt(bench.scratch / "fit/trace.csv", delimiter=",", skiprows=1)[:, 1]
    step = Entry("Tacit", replace(ours, seconds=(seconds[-1] - seconds[0]) / steps, flops=ours.flops / steps))
    yield Comparison(
        "C3PO, a step of 4 windows of 2,000 events", step, later, most_megabytes=400, single=True
    )

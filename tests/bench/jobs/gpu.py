"""--device gpu, beside PyTorch and JAX on the same card, and beside the processor."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..measure import GPU, PEERS, Bench
from ..simulate import spike_counts, write_spikes
from ..table import Comparison, Entry
from .nets import SCRIPTS, TOLERANCE


def c3po(bench: Bench) -> Iterator[Comparison]:
    path = bench.scratch / "spikes.npz"
    write_spikes(path, 80_000)
    flags = "--batch", 4, "--window", 2000, "--steps", 100 if bench.options.quick else 2000
    ours = bench.tacit("c3po", path, GPU, *flags)
    record = bench.record()
    steps, burn_in = record["iterations"], re.findall(r"burn-in of (\d+)", record["plan"])[0]
    seconds = np.loadtxt(bench.scratch / "fit/trace.csv", delimiter=",", skiprows=1)[:, 1]
    wholes, each = [], []
    for tool, script in SCRIPTS.items():
        theirs = bench.peer(
            PEERS / script, "full", path, steps, 4, 2000, burn_in, variables={"TORCH_DEVICE": "cuda"}
        )
        wholes.append(Entry(tool, theirs, theirs.number(), goal=2))
        each.append(Entry(tool, replace(theirs, seconds=1000 * (theirs.number(-2) or np.nan))))
    if bench.options.c3po:
        theirs = bench.peer(PEERS / "jax_c3po.py", bench.options.c3po, path, 200)
        thousand = replace(theirs, seconds=1000 * (theirs.number() or np.nan))
        each.append(Entry("the authors' JAX, with no burn-in", thousand))
    tacit = Entry("Tacit", ours, record["objective"]["value"])
    yield Comparison(f"C3PO at full size, {steps:,} steps", tacit, wholes, TOLERANCE)
    thousand = replace(ours, seconds=1000 * (seconds[-1] - seconds[0]) / steps)
    yield Comparison("1,000 of those steps alone", Entry("Tacit", thousand), each)


def beside_processor(bench: Bench, case: str, model: str, *arguments: object) -> Comparison:
    ours = Entry("Tacit", bench.tacit(model, *arguments, GPU), float(bench.fitted("objective")))
    theirs = Entry("--device cpu", bench.tacit(model, *arguments), float(bench.fitted("objective")))
    return Comparison(case, ours, [theirs], 1e-6 * abs(theirs.objective or 0))


def run(bench: Bench) -> Iterator[Comparison]:
    yield from c3po(bench)
    path, share = bench.scratch / "data.npz", 20 if bench.options.quick else 1
    bins, points = 144_000 // share, 2_000_000 // share
    counts = spike_counts(1000, bins, [5.4, 4, 12.4, 25, 10], [0.27, 0.135, 0.12, 0.067, 0.06])
    np.savez(path, Y=counts.astype(np.uint8), time=0.025 * np.arange(bins))
    yield beside_processor(bench, f"Bayesian GPFA, 1,000 neurons x {bins:,} bins", "bayesian_gpfa", path)
    random = np.random.default_rng(0)
    centres = random.normal(0, 0.5, (20, 40))
    np.savez(path, x=centres[random.integers(0, 20, points)] + random.normal(size=(points, 40)))
    yield beside_processor(
        bench, f"Gaussian mixture, {points:,} x 40", "gaussian_mixture", path, "--set=K=20"
    )

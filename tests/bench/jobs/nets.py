"""Nets beside PyTorch and JAX, for the same number of steps on batches of the same shape. Each run ends with
a pass over all the data. They draw different weights and batches, so objectives agree only roughly."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..measure import PEERS, Bench
from ..simulate import write_spikes
from ..table import Comparison, Entry

SMALL = ["Z=8", "C=8", "widths=[64,32]", "kernels=[4,4,4]", "dilations=[1,4,16]", "channels=16"]
SCRIPTS = {"PyTorch": "torch_nets.py", "JAX": "jax_nets.py"}
TOLERANCE = 0.1  # nats a row


def write_rows(path: Path, rows: int) -> None:
    """A gently curved sheet. One that folds has optima so far apart that the seed decides any comparison."""
    random = np.random.default_rng(0)
    smooth = np.sin(random.normal(size=(rows, 2)) @ random.normal(0, 0.4, (2, 12)))
    np.savez(path, Y=smooth + 0.1 * random.normal(size=(rows, 12)))


def compare(
    bench: Bench, title: str, kind: str, steps: int, model: str, data: Path, *flags: object
) -> Comparison:
    timing = bench.tacit(model, data, "--steps", steps, *flags)
    record = bench.record()
    shape = re.search(r"(\d+) windows of (\d+) a step, with a burn-in of (\d+)", record["plan"])
    windows, length, burn_in = map(int, shape.groups()) if shape else (256, 1, 0)
    rows = 1 if record["objective"]["kind"] == "contrastive" else record["dims"][record["along"]]
    peers = []
    for tool, script in SCRIPTS.items():
        theirs = bench.peer(PEERS / script, kind, data, record["iterations"], windows, length, burn_in)
        peers.append(Entry(tool, theirs, theirs.number(), goal=2))
    tacit = Entry("Tacit", timing, record["objective"]["value"] / rows)
    case = f"{title}, {record['iterations']:,} steps; lead for each row"
    return Comparison(case, tacit, peers, np.inf if bench.options.quick else TOLERANCE, single=True)


def run(bench: Bench) -> Iterator[Comparison]:
    spikes, rows = bench.scratch / "spikes.npz", bench.scratch / "rows.npz"
    write_spikes(spikes, 5_000 if bench.options.quick else 80_000)
    write_rows(rows, 1000 if bench.options.quick else 10_000)
    steps = 20 if bench.options.quick else 1000
    small = [f"--set={setting}" for setting in SMALL]
    yield compare(bench, "small C3PO", "small", steps, "c3po", spikes, "--negatives", 16, *small)
    yield compare(bench, "C3PO with a GRU", "gru", steps // 2, "c3po_likelihood", spikes, "--negatives", 16)
    yield compare(bench, "autoencoder", "vae", 2 * steps, "vae", rows)

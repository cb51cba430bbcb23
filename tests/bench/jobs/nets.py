"""Nets beside PyTorch, for the same number of steps on batches of the same shape. Each run ends with a pass
over all the data. The two draw different batches, so their objectives are shown but not ranked."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..measure import PEERS, Bench
from ..table import Comparison, Entry

SMALL = ["Z=8", "C=8", "widths=[64,32]", "kernels=[4,4,4]", "dilations=[1,4,16]", "channels=16"]


def write_spikes(path: Path, events: int) -> None:
    """Twenty units, each likeliest near its own phase of a slow rotation."""
    rng = np.random.default_rng(0)
    phase = np.cumsum(0.005 + 0.05 * rng.normal(size=events))
    unit = np.round(20 * (phase + 0.5 * rng.normal(size=events)) / (2 * np.pi)).astype(int) % 20
    mark = rng.normal(size=(20, 16))[unit] + 0.35 * rng.normal(size=(events, 16))
    np.savez(path, time=np.cumsum(rng.exponential(0.01, events)), mark=mark)


def write_rows(path: Path, rows: int) -> None:
    rng = np.random.default_rng(0)
    np.savez(
        path,
        Y=np.sin(rng.normal(size=(rows, 2)) @ rng.normal(size=(2, 12))) + 0.1 * rng.normal(size=(rows, 12)),
    )


def compare(
    bench: Bench, title: str, peer: str, steps: int, model: str, data: Path, *flags: object
) -> Comparison:
    timing = bench.tacit(model, data, "--steps", steps, *flags)
    info = json.loads((bench.scratch / "fit/fit.json").read_text())
    shape = re.search(r"(\d+) windows of (\d+) a step, with a burn-in of (\d+)", info["plan"])
    windows, length, burn_in = map(int, shape.groups()) if shape else (256, 1, 0)
    steps = info["iterations"]
    theirs = bench.peer(PEERS / "torch_nets.py", peer, data, steps, windows, length, burn_in)
    objective, seconds = map(float, theirs.output.split())
    trace = np.loadtxt(bench.scratch / "fit/trace.csv", delimiter=",", skiprows=1)

    def name(tool: str, value: float, training: float) -> str:
        return f"{tool}: {steps * windows * length / training:,.0f} rows a second, to {value:,.3f}"

    tacit = Entry(name("Tacit", info["objective"]["value"], trace[-1, 1] - trace[0, 1]), timing)
    return Comparison(
        f"{title}, {steps:,} steps", tacit, [Entry(name("PyTorch", objective, seconds), theirs)]
    )


def run(bench: Bench) -> Iterator[Comparison]:
    spikes, rows = bench.scratch / "spikes.npz", bench.scratch / "rows.npz"
    write_spikes(spikes, 30_000 if bench.options.quick else 80_000)
    write_rows(rows, 1000 if bench.options.quick else 10_000)
    steps = 100 if bench.options.quick else 1000
    small = [f"--set={setting}" for setting in SMALL]
    yield compare(bench, "small C3PO", "small", steps, "c3po", spikes, "--negatives", 16, *small)
    yield compare(bench, "C3PO with a GRU", "gru", steps, "c3po_likelihood", spikes, "--negatives", 16)
    yield compare(bench, "autoencoder", "vae", 2 * steps, "vae", rows)
    yield compare(bench, "C3PO at full size", "full", max(5, steps // 20), "c3po", spikes)

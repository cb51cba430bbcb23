"""Models that only the sampled rule fits, beside NumPyro. The objective is the bound."""

from collections.abc import Iterator

import numpy as np

from ..measure import PEERS, Bench, Floats
from ..table import Comparison, Entry


def regression(rows: int, predictors: int) -> dict[str, Floats]:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, predictors))
    return {"X": x, "y": 3 + x[:, :4] @ [2, -1.5, 1, 0.5] + 0.5 * rng.standard_t(4, rows)}


def counts(rows: int, columns: int) -> dict[str, Floats]:
    rng = np.random.default_rng(0)
    return {"Y": rng.poisson(rng.gamma(1, 1, (rows, 5)) @ rng.gamma(0.5, 6, (5, columns))).astype(float)}


def run(bench: Bench) -> Iterator[Comparison]:
    rows = 500 if bench.options.quick else 5000
    jobs = [
        ("horseshoe", "horseshoe regression, 200 x 50", regression(200, 50), 0.5),
        ("nmf", f"Poisson factorisation, {rows:,} x 100", counts(rows, 100), rows / 25),
    ]
    for model, title, arrays, tolerance in jobs:
        data = bench.scratch / "data.npz"
        np.savez(data, allow_pickle=False, **arrays)
        timing = bench.tacit(model, data)
        tacit = Entry("Tacit", timing, float(bench.fitted("objective")))
        timing = bench.peer(PEERS / "numpyro_svi.py", model, data)
        yield Comparison(title, tacit, [Entry("NumPyro", timing, timing.number(), goal=2)], tolerance)

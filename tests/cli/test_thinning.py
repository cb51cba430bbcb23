"""Thinning keeps extremes. A figure's ticks span its data, and a brief event is far taller than the rest."""

from pathlib import Path

import numpy as np
import pytest
from harness import fit, run, write_arrays, write_model
from test_figures import Figure

ROWS = 200_001


def span(*arguments: object) -> tuple[float, float]:
    """The lowest and highest tick of y."""
    run("plot", *arguments, "-o", "thin.svg", "--force")
    texts = Figure(Path("thin.svg").read_bytes()).root.findall(".//{*}text")
    labels = [text.text or "" for text in texts if text.get("text-anchor") == "end"]
    ticks = [float(label.replace("\N{MINUS SIGN}", "-")) for label in labels]
    return min(ticks), max(ticks)


@pytest.mark.parametrize("shape", [(ROWS,), (5, 40_001), (3000, 101)])
@pytest.mark.parametrize("kind", ["line", "points"])
def test_a_spike_of_one_sample_is_drawn(shape: tuple[int, ...], kind: str) -> None:
    y = np.random.default_rng(0).normal(size=shape)
    y.flat[77_777], y.flat[123_457] = 900, -700
    low, high = span(write_arrays(y=y), "y", "--kind", kind, "--x", len(shape) - 1)
    assert low <= -500
    assert high >= 500


def test_a_mean_keeps_its_spike() -> None:
    """Two lines' spikes make one in their mean, which is twice as tall if they coincide."""
    pictures = []
    for second in 77_777, 77_778:
        y = np.zeros((2, 100_001))
        y[0, 77_777] = y[1, second] = 1
        run(
            "plot",
            write_arrays(y=y),
            "y",
            "--kind=line",
            "--x=1",
            "--mean",
            "--size=3x2",
            "-o",
            f"{second}.png",
        )
        pictures.append(Path(f"{second}.png").read_bytes())
    assert pictures[0] != pictures[1]


def test_a_band_keeps_its_widest_point() -> None:
    sd = np.ones(ROWS)
    sd[77_777] = 400
    text = "dim N\ndata y[N]: real\ndata sd[N]: positive\nlatent u[n in N] ~ normal(0, sd[n])\n"
    fitted = fit(write_model(text + "observe y[n] ~ normal(u[n], 1e6)\n"), write_arrays(y=0 * sd, sd=sd))
    low, high = span(fitted.path, "u", "--kind=line", "--x=N")
    assert low <= -500
    assert high >= 500

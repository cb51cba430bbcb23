"""Seeded data for the jobs."""

from pathlib import Path

import numpy as np

from .measure import Bench, Floats

# The first hour and the number of samples, two hours apart, of each replicate.
REPLICATES = [(2, 8), (2, 8), (2, 8), (2, 8), (2, 10), (12, 5), (12, 4), (12, 5)]


def matern32(time: Floats, variance: float, length: float) -> Floats:
    lag = np.sqrt(3) * np.abs(time[:, None] - time) / length
    return np.asarray(variance * (1 + lag) * np.exp(-lag))


def write_genes(folder: Path, count: int) -> None:
    """Draws each gene from a hierarchical Gaussian process with parameters of its own."""
    random = np.random.default_rng(0)
    design = np.array([(r, first + 2.0 * i) for r, (first, n) in enumerate(REPLICATES, 1) for i in range(n)])
    replicate, time = design.T
    np.savetxt(folder / "genes_pdata.csv", design, fmt="%g", delimiter=",")
    with (folder / "genes.csv").open("w") as table:
        for gene in range(count):
            gene_length, variance, length, noise = random.lognormal(np.log([8, 0.1, 8, 0.3]), 0.7)
            covariance = matern32(time, 1, gene_length) + noise**2 * np.eye(len(time))
            covariance += (replicate[:, None] == replicate) * matern32(time, variance, length)
            samples = np.linalg.cholesky(covariance) @ random.normal(size=len(time))
            print(f"gene{gene}", *(f"{sample:.10f}" for sample in samples), sep=",", file=table)


def clusters(
    bench: Bench, points: int, features: int, count: int, dtype: type[np.floating]
) -> tuple[str, Path]:
    """Saves points from overlapping Gaussians, and returns a caption and the file."""
    random, path = np.random.default_rng(0), bench.scratch / "points.npy"
    label = random.integers(count, size=points)
    x = random.normal(size=(points, features))
    for k in range(count):
        shape = np.eye(features) + random.normal(size=(features, features)) * 0.4 / features**0.5
        x[label == k] = x[label == k] @ shape + random.normal(size=features) * 8 / features**0.5
    np.save(path, x.astype(dtype))
    return f"{points:,} x {features}, K = {count}", path


def write_spikes(path: Path, events: int) -> None:
    """Twenty units, each likeliest near its own phase of a slow rotation."""
    random = np.random.default_rng(0)
    phase = np.cumsum(0.005 + 0.05 * random.normal(size=events))
    unit = np.round(20 * (phase + 0.5 * random.normal(size=events)) / (2 * np.pi)).astype(int) % 20
    mark = random.normal(size=(20, 16))[unit] + 0.35 * random.normal(size=(events, 16))
    np.savez(path, time=np.cumsum(random.exponential(0.01, events)), mark=mark)


def spike_counts(neurons: int, bins: int, timescales: list[float], scales: list[float]) -> Floats:
    """Negative-binomial counts behind smooth latents, whose timescales are in bins."""
    random = np.random.default_rng(0)
    length, lengths = 2 * bins, np.array(timescales)[:, None]
    root = (2 * np.pi * lengths**2) ** 0.25 * np.exp(-((np.pi * np.fft.rfftfreq(length) * lengths) ** 2))
    paths = np.fft.irfft(np.fft.rfft(random.normal(size=(len(lengths), length))) * root)[:, :bins]
    loadings = random.normal(size=(neurons, len(lengths))) * scales
    rate = np.exp(random.normal(-0.8, 0.4, (neurons, 1)) + loadings @ paths)
    dispersion = np.exp(random.uniform(0.7, 3, (neurons, 1)))
    return np.asarray(random.poisson(random.gamma(dispersion, rate / dispersion)), dtype=np.float64)

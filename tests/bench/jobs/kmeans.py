"""k-means beside scikit-learn and FAISS. The objective is minus the inertia of each tool's centres."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..measure import PEERS, Bench, Floats
from ..simulate import clusters
from ..table import Comparison, Entry

CLUSTERS = 20
SCRIPTS = {"scikit-learn": "sklearn_kmeans.py", "FAISS": "faiss_kmeans.py"}


def inertia(points: Path, centers: Floats) -> float:
    x = np.load(points).astype(np.float64)
    return float((x**2).sum() + ((centers**2).sum(1) - 2 * x @ centers.T).min(1).sum())


def compare(bench: Bench, caption: str, points: Path, start: Path | None) -> Comparison:
    saved = bench.scratch / "centers.npz"
    flags = ["--init", f"center={start}", "--restarts", 1] if start else []
    timing = bench.tacit("kmeans", f"x={points}", "--set", f"K={CLUSTERS}", *flags)
    ours = inertia(points, bench.fitted("center"))
    tacit, peers = Entry("Tacit", timing, -ours), []
    for tool, script in SCRIPTS.items():
        timing = bench.peer(PEERS / script, points, CLUSTERS, saved, *([start] if start else []))
        peers.append(Entry(tool, timing, -inertia(points, np.load(saved)["center"].astype(np.float64))))
    return Comparison(caption, tacit, peers, tolerance=1e-5 * ours)


def run(bench: Bench) -> Iterator[Comparison]:
    start = bench.scratch / "start.npy"
    for size, points in clusters(bench, CLUSTERS, np.float32):
        yield compare(bench, f"k-means, {size}", points, None)
        np.save(start, np.load(points, mmap_mode="r")[:CLUSTERS])
        yield compare(bench, f"k-means, {size}, same start", points, start)

"""k-means beside scikit-learn and FAISS. The objective is minus the inertia of each tool's centres."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..measure import PEERS, Bench, Floats
from ..simulate import clusters
from ..table import Comparison, Entry

SCRIPTS = {"scikit-learn": "sklearn_kmeans.py", "FAISS": "faiss_kmeans.py"}


def inertia(points: Path, centers: Floats) -> float:
    x = np.load(points).astype(np.float64)
    return float((x**2).sum() + ((centers**2).sum(1) - 2 * x @ centers.T).min(1).sum())


def compare(bench: Bench, points: int, features: int, count: int, same_start: bool = False) -> Comparison:
    size, path = clusters(bench, points, features, count, np.float32)
    start, saved = bench.scratch / "start.npy", bench.scratch / "centers.npz"
    np.save(start, np.load(path, mmap_mode="r")[:count])
    flags = ["--init", f"center={start}", "--restarts", 1] if same_start else []
    timing = bench.tacit("kmeans", f"x={path}", "--set", f"K={count}", *flags)
    ours = inertia(path, bench.fitted("center"))
    tacit, peers = Entry("Tacit", timing, -ours), []
    for tool, script in SCRIPTS.items():
        timing = bench.peer(PEERS / script, path, count, saved, *([start] if same_start else []))
        theirs = None if timing.stopped else -inertia(path, np.load(saved)["center"].astype(np.float64))
        peers.append(Entry(tool, timing, theirs, goal=2))
    case = f"k-means, {size}, from {'the same start' if same_start else 'default starts'}"
    return Comparison(case, tacit, peers, tolerance=1e-5 * ours, single=True)


def run(bench: Bench) -> Iterator[Comparison]:
    yield compare(bench, 5_000 if bench.options.quick else 500_000, 40, 64, same_start=True)
    for features in (4,) if bench.options.quick else (4, 40):
        yield compare(bench, 5_000 if bench.options.quick else 1_000_000, features, 20)

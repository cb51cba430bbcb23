"""A hierarchical Gaussian process for every gene, beside GPy and a JAX script."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ..measure import PEERS, Bench, Floats, JobError
from ..simulate import write_genes
from ..table import Comparison, Entry


def find_tables(folder: Path) -> tuple[Path, Path]:
    designs = list(folder.glob("*_pdata.csv"))
    if len(designs) != 1:
        raise JobError(f"{folder} must hold exactly one NAME_pdata.csv, beside NAME.csv")
    return folder / designs[0].name.replace("_pdata.csv", ".csv"), designs[0]


def time_gpy(bench: Bench, genes: Path, design: Path, ours: Floats) -> Entry:
    """Fits evenly spaced genes, and scales up the time spent fitting but not that spent starting."""
    stride = max(1, len(ours) // (4 if bench.options.quick else 40))
    timing = bench.peer(PEERS / "gpy_genome.py", genes, design, stride)
    fitting, objective = map(float, timing.output.split())
    part = ours[::stride]
    scaled = replace(timing, seconds=timing.seconds + fitting * (len(ours) / len(part) - 1))
    return Entry(
        f"GPy, one start, scaled from {len(part)} genes", scaled, objective, float(part.sum()), goal=300
    )


def time_jax(bench: Bench) -> list[Entry]:
    timing = bench.peer(bench.options.jax)
    seconds, objective = map(float, timing.output.split())
    comparable = objective if bench.options.genes else None
    return [
        Entry(
            "JAX, one start" + ("" if bench.options.genes else ", on its own genes"),
            timing,
            comparable,
            goal=3,
        ),
        Entry("the same, without its imports and reading", replace(timing, seconds=seconds), goal=3),
    ]


def run(bench: Bench) -> Iterator[Comparison]:
    if not bench.options.genes:
        write_genes(bench.scratch, 200 if bench.options.quick else 3590)
    genes, design = find_tables(bench.options.genes or bench.scratch)
    timing = bench.tacit("hierarchical_gp_genome", f"Y={genes}", f"replicate={design}:0", f"time={design}:1")
    ours = bench.fitted("objective")
    peers = [time_gpy(bench, genes, design, ours), *(time_jax(bench) if bench.options.jax else [])]
    job = f"{len(ours):,} {'' if bench.options.genes else 'simulated '}genes"
    yield Comparison(
        job, Entry("Tacit", timing, float(ours.sum())), peers, tolerance=0.01, most_megabytes=200
    )

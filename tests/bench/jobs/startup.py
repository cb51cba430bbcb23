"""From an edit to the end of a small model's first iteration, beside CmdStan."""

from collections.abc import Iterator
from dataclasses import replace

from ..measure import PEERS, ROOT, Bench
from ..table import Comparison, Entry


def run(bench: Bench) -> Iterator[Comparison]:
    gene = ROOT / "examples/gene.csv"
    cold, warm = (bench.tacit("hierarchical_gp", gene, "--steps", 1, warm=cached) for cached in (False, True))
    yield Comparison("one gene, one iteration, with its code in the cache", Entry("Tacit", warm), [])
    stan = bench.peer(PEERS / "cmdstan_edit.py", gene, bench.scratch)
    peer = Entry("CmdStan", replace(stan, seconds=float(stan.output.split()[-1])), goal=25)
    yield Comparison("one gene, from an edit to the first iteration", Entry("Tacit", cold), [peer])

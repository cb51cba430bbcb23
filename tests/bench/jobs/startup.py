"""From an edit to the end of a small model's first iteration, with and without compiled code in the cache."""

from collections.abc import Iterator

from ..measure import ROOT, Bench
from ..table import Comparison, Entry


def run(bench: Bench) -> Iterator[Comparison]:
    arguments = (ROOT / "examples/gene.csv", "--steps", 1)
    cold, warm = (bench.tacit("hierarchical_gp", *arguments, warm=cached) for cached in (False, True))
    yield Comparison("one gene, one iteration", Entry("Tacit", cold), [Entry("Tacit, warm cache", warm)])

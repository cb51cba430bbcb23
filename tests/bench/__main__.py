"""Times Tacit beside other tools, and writes the table in docs/performance.md. Exits 1 if a job fails or
Tacit's answer is the worse."""

import argparse
import importlib
import sys
import tempfile
import traceback
from pathlib import Path

from . import table
from .jobs import JOBS
from .measure import PEERS, ROOT, Bench


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tests.bench", description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"any of {', '.join(JOBS)}; by default all")
    parser.add_argument("--tacit", type=Path, default=ROOT / "build/tacit", help="the program to time")
    parser.add_argument("--runs", type=int, default=3, help="runs of a quick command to take the median of")
    parser.add_argument("--limit", type=float, default=90, metavar="SECONDS", help="when to stop a peer")
    parser.add_argument(
        "--page",
        type=Path,
        metavar="FILE",
        help="the page to write the table in; by default docs/performance.md, or with --quick none",
    )
    parser.add_argument("--quick", action="store_true", help="small sizes only")
    parser.add_argument(
        "--genes",
        type=Path,
        metavar="DIR",
        help="holds NAME.csv (a label, then a gene's samples, on each row) and NAME_pdata.csv (a sample's "
        "replicate and time on each row); by default the genes are simulated",
    )
    parser.add_argument(
        "--jax",
        type=Path,
        metavar="SCRIPT",
        help="fits its own copy of the genes, and prints seconds and the summed log likelihood",
    )
    parser.add_argument(
        "--oil",
        type=Path,
        metavar="FILE",
        help="an .npz whose Y_train is the oil flow data; by default a table of that size is simulated",
    )
    parser.add_argument(
        "--gpfa-numpy",
        type=Path,
        metavar="MODULE",
        help="a Python file whose fit(Y) fits Bayesian GPFA to neurons by bins, giving a dict with elbo",
    )
    parser.add_argument("--mgplvm", type=Path, metavar="DIR", help="a checkout of tachukao/mgplvm-pytorch")
    parser.add_argument("--c3po", type=Path, metavar="DIR", help="a checkout of samuelbray32/c3po")
    options = parser.parse_args()
    if unknown := set(options.jobs) - set(JOBS):
        parser.error(f"no such job: {', '.join(sorted(unknown))}")
    if options.runs < 1 or options.limit <= 0:
        parser.error("--runs and --limit must be positive")
    for name in ("tacit", "page", "genes", "jax", "oil", "gpfa_numpy", "mgplvm", "c3po"):
        if (path := getattr(options, name)) and not path.exists():
            parser.error(f"{path} does not exist")
    options.page = options.page or (None if options.quick else ROOT / "docs/performance.md")
    if options.page and not table.has_markers(options.page.read_text()):
        parser.error(f"{options.page} needs the lines {table.BEGIN} and {table.END}")
    options.jobs = options.jobs or JOBS
    return options


def run_job(name: str, bench: Bench, peak: table.Peak) -> tuple[list[str], bool]:
    """Prints and returns its rows, and whether it ran with answers as good as the peers'."""
    rows: list[str] = []
    sound = True
    try:
        for comparison in importlib.import_module(f"{__package__}.jobs.{name}").run(bench):
            new = list(table.rows(name, comparison, peak))
            print(*new, sep="\n", flush=True)
            rows += new
            sound &= not any(comparison.falls_short(peer) for peer in comparison.peers)
    except Exception:  # whatever it was, the other jobs can still run
        traceback.print_exc()
        print(table.failed_row(name), flush=True)
        return [*rows, table.failed_row(name)], False
    return rows, sound


def main() -> int:
    options = parse_arguments()
    with tempfile.TemporaryDirectory(prefix="tacit-bench-") as scratch:
        once = argparse.Namespace(runs=1, limit=60)
        peak = table.Peak(*map(float, Bench(once, Path(scratch)).peer(PEERS / "peak.py").output.split()))
    print(*table.heading(), sep="\n", flush=True)
    all_sound = True
    for name in options.jobs:
        with tempfile.TemporaryDirectory(prefix="tacit-bench-") as scratch:
            rows, sound = run_job(name, Bench(options, Path(scratch)), peak)
        all_sound &= sound
        if options.page and rows:
            table.rewrite(options.page, JOBS, name, rows, peak)
    print(f"\n{table.method(peak)}")
    return 0 if all_sound else 1


if __name__ == "__main__":
    sys.exit(main())

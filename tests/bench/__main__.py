"""Times Tacit beside other tools, and prints a Markdown table. Exits 1 if Tacit's answer is the worse."""

import argparse
import importlib
import pkgutil
import sys
import tempfile
from pathlib import Path

from . import jobs
from .measure import ROOT, Bench
from .table import HEADING, rows


def parse_arguments() -> argparse.Namespace:
    known = [module.name for module in pkgutil.iter_modules(jobs.__path__)]
    parser = argparse.ArgumentParser(prog="python -m tests.bench", description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"any of {', '.join(known)}; by default all")
    parser.add_argument("--tacit", type=Path, default=ROOT / "build/tacit", help="the program to time")
    parser.add_argument("--runs", type=int, default=3, help="runs to take the median of")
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
    if unknown := set(options.jobs) - set(known):
        parser.error(f"no such job: {', '.join(sorted(unknown))}")
    if options.runs < 1:
        parser.error("--runs must be at least 1")
    options.jobs = options.jobs or known
    return options


def main() -> int:
    options = parse_arguments()
    matched = True
    print(HEADING, flush=True)
    for name in options.jobs:
        with tempfile.TemporaryDirectory(prefix="tacit-bench-") as scratch:
            job = importlib.import_module(f"{jobs.__name__}.{name}")
            for comparison in job.run(Bench(options, Path(scratch))):
                print(*rows(comparison), sep="\n", flush=True)
                matched &= not any(comparison.falls_short(peer) for peer in comparison.peers)
    return 0 if matched else 1


if __name__ == "__main__":
    sys.exit(main())

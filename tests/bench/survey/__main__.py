"""Times many models and their reworded twins through every command. Exits 1 if anything is flagged."""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .cases import CASES, ROOT, Case
from .flags import across_sizes, within_size
from .timing import COMMANDS, Run, run_case


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tests.bench.survey", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="models to survey; by default all")
    parser.add_argument(
        "--scale", type=float, nargs="+", default=[0.1, 1, 10], help="multiples of the usual size"
    )
    parser.add_argument("--commands", nargs="+", choices=COMMANDS, default=COMMANDS, help="fit is always run")
    parser.add_argument("--timeout", type=float, default=60, help="seconds for each command")
    parser.add_argument("--threads", type=int, help="passed to each command")
    parser.add_argument("--cpu", action="store_true", help="count processor time, for a busy machine")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave the data and fits there")
    parser.add_argument("--tacit", type=Path, default=ROOT / "build/tacit", help="the program to time")
    options = parser.parse_args()
    if unknown := set(options.names) - {case.name for case in CASES}:
        parser.error(f"no such model: {', '.join(sorted(unknown))}")
    return options


def row(case: Case, size: int, runs: dict[str, Run]) -> str:
    cells = [
        "" if not run else "fails" if run.failure else f"{run.seconds:.2f}" for run in map(runs.get, COMMANDS)
    ]
    peak = max(run.megabytes for run in runs.values())
    return f"{case.name:25}{size:>10,}" + "".join(f"{cell:>9}" for cell in cells) + f"{peak:>9.0f}"


def survey(case: Case, scratch: Path, options: argparse.Namespace) -> Iterator[str]:
    """Prints a row for each size, and yields the flags."""
    last_size, last_runs = 1, dict[str, Run]()
    for scale in sorted(options.scale):
        size = max(round(scale * case.size), 4)
        folder = scratch / f"{case.name}_{scale:g}"
        folder.mkdir(parents=True, exist_ok=True)
        runs = run_case(case, size, folder, options)
        print(row(case, size, runs), flush=True)
        for flag in (*within_size(case, runs), *across_sizes(case, size / last_size, last_runs, runs)):
            yield f"{case.name} at {size:,}: {flag}"
        last_size, last_runs = size, runs


def main() -> int:
    options = parse_arguments()
    print(
        f"{'seconds':25}{'size':>10}" + "".join(f"{name:>9}" for name in (*COMMANDS, "peak MB")), flush=True
    )
    with tempfile.TemporaryDirectory(prefix="tacit-survey-") as scratch:
        chosen = [case for case in CASES if case.name in options.names or not options.names]
        flags = [flag for case in chosen for flag in survey(case, options.keep or Path(scratch), options)]
    print(f"\n{len(flags)} flagged", *flags, sep="\n")
    return 1 if flags else 0


if __name__ == "__main__":
    sys.exit(main())

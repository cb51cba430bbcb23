"""Measures the least effective draws for each CPU second of Tacit, CmdStan and nutpie, and compares their
means and sds with a reference. Prints a Markdown table. Exits 1 if a tool fails to run, or if Tacit is wrong
or reaches the limit."""

import argparse
import sys
from pathlib import Path

from ..measure import ROOT, JobError
from . import table
from .cases import REFERENCE, Case, cases_in
from .runs import SAMPLERS, peer_runs, tacit_runs


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tests.bench.posteriors", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="posteriors to measure; by default all")
    folders = {
        "--posteriors": f"holds NAME.tacit, its data NAME.json, and NAME{REFERENCE}",
        "--posteriordb": "a checkout of stan-dev/posteriordb",
        "--cache": "keeps the peers' compiled programs and results",
    }
    for flag, meaning in folders.items():
        parser.add_argument(flag, type=Path, required=True, metavar="DIR", help=meaning)
    parser.add_argument("--tacit", type=Path, default=ROOT / "build/tacit", help="the program to time")
    parser.add_argument("--peers-only", action="store_true", help="leave Tacit out")
    parser.add_argument("--runs", type=int, default=5, help="seeds of a quick sampler to take the median of")
    parser.add_argument(
        "--limit", type=int, default=300, metavar="SECONDS", help="CPU time that stops a tool"
    )
    options = parser.parse_args()
    if options.runs < 1 or options.limit < 1:
        parser.error("--runs and --limit must be positive")
    if not (options.posteriordb / "posterior_database").is_dir():
        parser.error(f"{options.posteriordb} has no folder posterior_database")
    if not options.peers_only and not options.tacit.exists():
        parser.error(f"{options.tacit} does not exist")
    cases = {case.name: case for case in cases_in(options.posteriors)}
    if not cases:
        parser.error(f"{options.posteriors} has no NAME{REFERENCE}")
    if unknown := set(options.names) - set(cases):
        parser.error(f"no such posterior: {', '.join(sorted(unknown))}")
    options.cases = [cases[name] for name in options.names or cases]
    return options


def measure_peers(case: Case, options: argparse.Namespace) -> list[table.Result]:
    """Prints a row for each, and returns those that finished."""
    results = []
    for sampler, label in SAMPLERS.items():
        runs, limit = peer_runs(case, sampler, options)
        if runs:
            results.append(table.judge(runs, case.reference()))
            print(table.row(case.name, results[-1]), flush=True)
        else:
            print(table.empty_row(case.name, f"{label}, stopped after {limit} s"), flush=True)
    return results


def measure_tacit(
    case: Case, flags: list[object], peers: list[table.Result], options: argparse.Namespace
) -> tuple[table.Result, table.Ratio | None]:
    if not (runs := tacit_runs(case, flags, options)):
        raise JobError(f"Tacit was stopped after {options.limit} CPU seconds")
    result = table.judge(runs, case.reference())
    ratio = table.compare(case.name, result, peers)
    print(table.row(case.name, result, ratio), flush=True)
    return result, ratio


def measure(case: Case, options: argparse.Namespace) -> tuple[table.Ratio | None, bool]:
    """Returns Tacit's ratio to the better peer, and whether Tacit was right."""
    peers = measure_peers(case, options)
    if options.peers_only:
        return None, True
    default, ratio = measure_tacit(case, [], peers, options)
    if default.run.effective_draws is not None:
        return ratio, default.right
    sampled, ratio = measure_tacit(case, ["--infer", "nuts"], peers, options)
    return ratio, default.right and sampled.right


def main() -> int:
    options = parse_arguments()
    print(table.HEADING, flush=True)
    ratios, all_sound = [], True
    for case in options.cases:
        try:
            ratio, sound = measure(case, options)
        except (JobError, OSError, KeyError) as error:  # the other posteriors can still run
            print(f"{case.name}: {type(error).__name__}: {error}", file=sys.stderr)
            print(table.empty_row(case.name, "**failed to run**"), flush=True)
            ratio, sound = None, False
        ratios += [ratio] if ratio else []
        all_sound &= sound
    print("", *table.conclusion(ratios, len(options.cases)), sep="\n")
    return 0 if all_sound else 1


if __name__ == "__main__":
    sys.exit(main())

"""Fits edited models by default and from the truth. Exits 1 if any is flagged."""

import argparse
import json
import os
import sys
import tempfile
from dataclasses import asdict
from fnmatch import fnmatch
from pathlib import Path

from .bases import BASES
from .sweep import Result, Settings, sweep
from .variants import EDITS, Variant, variants


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m tests.sweep", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="variants to run, as shell patterns; by default all")
    add("--base", nargs="+", choices=[base.name for base in BASES], metavar="BASE", help="only these bases")
    add("--edit", nargs="+", choices=EDITS, metavar="EDIT", help=f"only these of: {', '.join(EDITS)}")
    add("--seed", type=int, default=0, help="for the truths, the data, the edits and the fits")
    add("--limit", type=float, default=Settings.limit, help="the least processor seconds that a fit gets")
    add("--keep", type=Path, metavar="DIR", help="leave each flagged variant's files and commands there")
    add("--results", type=Path, metavar="FILE", help="write each variant's figures there, as a line of JSON")
    add("--list", action="store_true", help="print the variants' names, and fit nothing")
    return parser.parse_args()


def row(result: Result) -> str:
    fit = result.default
    figures = "".join(f"{'' if x is None else f'{x:.2f}':>9}" for x in (fit.seconds, fit.error, fit.coverage))
    return f"{result.name:56}{'kept' if result.keeps_rule else 'other':>6}{figures}  {' '.join(result.flags)}"


def summarize(results: list[Result]) -> None:
    flagged = [result for result in results if result.flags]
    sections = {
        "wrong, under their base's rule": [r for r in flagged if r.wrong and r.keeps_rule],
        "wrong, under another rule": [r for r in flagged if r.wrong and not r.keeps_rule],
        "only slow": [r for r in flagged if not r.wrong],
    }
    for title, members in sections.items():
        print(f"\n{len(members)} {title}")
        for result in members:
            print(f"  {result.name}: {'; '.join(result.flags.values())}")
    print(f"\n{len(flagged)} of {len(results)} flagged, in {sum(os.times()[:4]):.0f} processor seconds")


def main() -> int:
    options = parse_arguments()

    def chosen(variant: Variant) -> bool:
        named = any(fnmatch(variant.name, pattern) for pattern in options.names or ["*"])
        return named and (not options.edit or variant.edit in options.edit)

    stems = [pattern.partition(".")[0] for pattern in options.names or ["*"]]
    bases = [base for base in BASES if any(fnmatch(base.name, stem) for stem in stems)]
    bases = [base for base in bases if not options.base or base.name in options.base]
    results: list[Result] = []
    with tempfile.TemporaryDirectory(prefix="tacit-sweep-") as scratch:
        os.environ["XDG_CACHE_HOME"] = scratch
        settings = Settings(Path(scratch), options.seed, options.limit, options.keep)
        if options.list:
            for base in bases:
                for variant in filter(chosen, variants(base, options.seed, settings.scratch)):
                    print(variant.name)
            return 0
        print(f"{'variant':56}{'rule':>6}{'seconds':>9}{'error':>9}{'coverage':>9}  flags")
        with open(options.results or os.devnull, "w", encoding="utf-8") as record:
            for result in (result for base in bases for result in sweep(base, chosen, settings)):
                results.append(result)
                print(row(result), flush=True)
                print(json.dumps(asdict(result)), file=record, flush=True)
    if not results:
        print("no variant matches", file=sys.stderr)
        return 2
    summarize(results)
    return 1 if any(result.flags for result in results) else 0


if __name__ == "__main__":
    sys.exit(main())

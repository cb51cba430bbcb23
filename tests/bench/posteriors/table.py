"""Judges each tool's runs against the reference, and sets them out in Markdown."""

import statistics
from dataclasses import dataclass

import numpy as np

from ..table import figure
from .cases import Moments
from .runs import Run

MEAN_ERROR = 0.2  # the most that is right, in the reference's sds
SD_FACTOR = 1.25  # the same for an sd, as a factor either way
QUICK_SECONDS = 1  # beside a peer this quick, the ratio mostly measures how long Tacit takes to compile
MEAN_GOAL, LEAST_GOAL = 5, 2
HEADING = """\
| posterior | tool | CPU s | least ESS | a second | R-hat | divergences | mean off by | sd off by | ratio |
| --- | --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: | ---: |"""


@dataclass(frozen=True)
class Result:
    """The run with the median rate, and the worst errors of any run."""

    run: Run
    mean_error: float
    sd_factor: float

    @property
    def right(self) -> bool:
        return self.mean_error <= MEAN_ERROR and self.sd_factor <= SD_FACTOR


@dataclass(frozen=True)
class Ratio:
    case: str
    value: float
    quick: bool  # the better peer took under QUICK_SECONDS


def judge(runs: list[Run], reference: list[Moments]) -> Result:
    errors = [(run.means[row.name][row.cell] - row.mean) / row.sd for run in runs for row in reference]
    factors = np.array([run.sds[row.name][row.cell] / row.sd for run in runs for row in reference])
    with np.errstate(divide="ignore"):
        sd_factor = np.maximum(factors, 1 / factors).max()
    median = sorted(runs, key=lambda run: (run.rate, run.cpu_seconds))[len(runs) // 2]
    return Result(median, float(np.abs(errors).max()), float(sd_factor))


def compare(case: str, ours: Result, peers: list[Result]) -> Ratio | None:
    best = max((peer.run for peer in peers), key=lambda run: run.rate, default=None)
    if not best or not best.rate or ours.run.effective_draws is None:
        return None
    return Ratio(case, ours.run.rate / best.rate, best.cpu_seconds < QUICK_SECONDS)


def ratio_text(ratio: Ratio) -> str:
    return figure(ratio.value) + " (quick)" * ratio.quick


def row(case: str, result: Result, ratio: Ratio | None = None) -> str:
    run = result.run
    cells = [
        f"`{case}`",
        run.method + ", **off**" * (not result.right),
        figure(run.cpu_seconds),
        "" if run.effective_draws is None else figure(run.effective_draws),
        "" if run.effective_draws is None else figure(run.rate),
        "" if run.r_hat is None else f"{run.r_hat:.3f}",
        "" if run.divergences is None else f"{run.divergences:,}",
        f"{result.mean_error:.2f}",
        f"{result.sd_factor:.2f}",
        ratio_text(ratio) if ratio else "",
    ]
    return f"| {' | '.join(cells)} |"


def empty_row(case: str, what_happened: str) -> str:
    return f"| `{case}` | {what_happened} |" + " |" * 8


def overall(label: str, ratios: list[Ratio], cases: int) -> str:
    least = min(ratios, key=lambda ratio: ratio.value)
    mean = statistics.geometric_mean(ratio.value for ratio in ratios) if least.value else 0
    met = mean >= MEAN_GOAL and least.value >= LEAST_GOAL
    return (
        f"- {label}, {len(ratios)} of {cases} posteriors: geometric mean {figure(mean)}, "
        f"least {figure(least.value)} (`{least.case}`). "
        f"The goal of {MEAN_GOAL} and {LEAST_GOAL} is {'met' if met else '**missed**'}."
    )


def conclusion(ratios: list[Ratio], cases: int) -> list[str]:
    slow = [ratio for ratio in ratios if not ratio.quick]
    groups = {"All with a ratio": ratios, "Those not marked quick": slow}
    return [overall(label, group, cases) for label, group in groups.items() if group]

"""What counts as a gap."""

from collections.abc import Iterator

from .cases import Case
from .timing import Run

NOISE = 0.1  # seconds that no comparison counts
SLOWER = 1.5
FITS = {"select": 2}  # the fits that a command may cost, if not one


def within_size(case: Case, runs: dict[str, Run]) -> Iterator[str]:
    fit, twin = runs["fit"], runs.get("twin")
    for command, run in runs.items():
        if run.failure:
            yield f"{command} failed: {run.failure}"
        elif command != "twin" and run.seconds > FITS.get(command, 1) * fit.seconds + NOISE:
            yield f"{command} takes {run.seconds / fit.seconds:.1f} fits"
    if twin and twin.objective is not None and fit.objective is not None:
        quicker, slower = sorted((fit.seconds, twin.seconds))
        if slower > max(SLOWER * quicker, quicker + NOISE):
            yield f"twin takes {twin.seconds / fit.seconds:.2g} times as long"
        if not case.steps and abs(twin.objective - fit.objective) > 0.5 + 1e-3 * abs(fit.objective):
            yield f"twin ends at {twin.objective:.1f}, not {fit.objective:.1f}"


def across_sizes(case: Case, ratio: float, small: dict[str, Run], large: dict[str, Run]) -> Iterator[str]:
    for command in (name for name in large if name in small):
        before, after = small[command], large[command]
        if before.failure or after.failure:
            continue
        if after.seconds > SLOWER * ratio**case.power * before.seconds + NOISE:
            yield f"{command} takes {after.seconds / before.seconds:.0f} times as long as the size below"
        if after.megabytes > ratio ** min(case.power, 2) * before.megabytes:
            yield f"{command} takes {after.megabytes / before.megabytes:.0f} times the memory"

"""Decides what is wrong with a default fit."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from scipy.stats import binom

from .fits import Fit

SLOWDOWN = 5
QUICK = 2.0  # seconds, below which no fit is slow
COVERAGE = 0.7
BY_CHANCE = 1e-3  # for each variant, of which there are hundreds
ERROR = 3  # in sds of the noise. The raw observations have an error of about 1
# Words of a plan's line that name a rule. Exact elimination counts as one, whatever its form.
RULES = {
    "Kalman smoothing": "Kalman",
    "inducing points": "inducing",
    "elimination": "integrated out (?!by Kalman)",
    "enumeration": "summed out(?! by forward)",
    "chain": "forward-backward",
    "hard assignment": "assigned|one position at a time",
    "responsibilities": "responsibilities",
    "conjugate": "conjugate",
    "collapsed": "collapsed",
    "factorised": "as independent|spike",
    "paths": "as paths",
    "sites": "sites",
    "quadrature": "quadrature|importance",
    "tangents": "tangents",
    "lattice": "lattice",
    "sampling": "sampled",
    "training": "params by Adam",
}
NOISY = {"sampling", "training", "paths"}


@dataclass(frozen=True)
class Rival:
    """Another fit of the same problem, whose objective is comparable once `shift` is added."""

    name: str
    fit: Fit
    shift: float = 0


def rules(plan: str) -> set[str]:
    return {rule for rule, words in RULES.items() if re.search(words, plan)}


def slack(fit: Fit) -> float:
    """The nats by which two equally good fits may differ. A bound estimated from draws gets more."""
    return 3 + 0.002 * fit.points if rules(fit.plan) & NOISY else 1


def allowed_seconds(base: Fit, work: int) -> float:
    return max(SLOWDOWN * work * base.seconds, QUICK)


def floors(fit: Fit) -> int:
    """How many covariance matrices have collapsed."""
    return sum(bool(re.search(r"\[\d+, (\d+), \1\].* would fall to 0", warning)) for warning in fit.warnings)


def against(default: Fit, rival: Rival) -> Iterator[tuple[str, str]]:
    other = rival.fit
    if default.objective is None or other.objective is None:
        return
    # A variance that collapses onto a few points raises the likelihood without limit, and is no better fit.
    if floors(other) > floors(default) and (default.error or 0) <= 1.3 * (other.error or 0) + 0.05:
        return
    gap = other.objective + rival.shift - default.objective
    lower = gap > max(slack(default), slack(other))
    # Two fits that are equally good may still assign a borderline point differently.
    margin = 0.05 if lower else 0.15
    if lower:
        yield "lower", f"ends {gap:,.1f} nats below {rival.name}"
    if default.error is not None and other.error is not None and default.error > 1.3 * other.error + margin:
        yield "recovery", f"has an error of {default.error:.3g} sds, and {rival.name} {other.error:.3g}"


def covers_too_seldom(fit: Fit) -> bool:
    """The signals of a mixture take only a few values, of which a third can be missed by chance."""
    if fit.coverage is None or fit.coverage >= COVERAGE:
        return False
    return bool(binom.cdf(round(fit.coverage * fit.distinct), fit.distinct, 0.95) < BY_CHANCE)


def flags(default: Fit, rivals: list[Rival], allowed: float) -> dict[str, str]:
    """Each kind of fault that the default fit has, with the evidence."""
    found: dict[str, str] = {}
    if default.failure:
        found["fails"] = default.failure
    for rival in rivals:
        found = dict(against(default, rival)) | found
    if default.error is not None and default.error > ERROR:
        found.setdefault("recovery", f"has an error of {default.error:.3g} sds")
    if covers_too_seldom(default):
        found["coverage"] = f"covers {default.coverage:.2f} of the truth"
    if default.timed_out or default.seconds > allowed:
        verb = "is stopped at" if default.timed_out else "takes"
        found["slow"] = f"{verb} {default.seconds:.1f} s, and is allowed {allowed:.1f}"
    return found

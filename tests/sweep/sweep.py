"""Runs the variants of one base."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from .checks import Rival, allowed_seconds, flags, rules
from .fits import Fit, fit, write_files
from .simulate import SimulationError
from .study import Base
from .variants import Variant, variants

BASE_LIMIT = 20  # seconds


@dataclass(frozen=True)
class Settings:
    scratch: Path
    seed: int = 0
    limit: float = 4  # seconds for a fit, unless it is allowed more
    keep: Path | None = None


@dataclass(frozen=True)
class Result:
    name: str
    base: str
    edit: str
    keeps_rule: bool
    flags: dict[str, str]
    default: Fit
    from_truth: Fit | None

    @property
    def wrong(self) -> bool:
        """Whether it has a fault other than its speed."""
        return bool(self.flags.keys() - {"slow"})


def run_variant(variant: Variant, base_fit: Fit | None, settings: Settings) -> Result:
    try:
        sample, folder = variant.sample(), settings.scratch / variant.name
    except SimulationError as error:
        failed = Fit(0, f"simulate fails with {error}")
        return Result(variant.name, variant.base.name, variant.edit, True, flags(failed, [], 0), failed, None)
    default_words, informed_words = write_files(variant.base, sample, settings.seed, folder)
    allowed = allowed_seconds(base_fit, variant.work) if base_fit else BASE_LIMIT
    limit = max(allowed, settings.limit)
    default, informed, rivals = fit(sample, default_words, folder, limit), None, []
    if not variant.base.steps and not default.timed_out:
        informed = fit(sample, informed_words, folder, limit)
        rivals.append(Rival("the fit from the truth", informed))
        if base_fit and sample.shift is not None:
            rivals.append(Rival("its base", base_fit, sample.shift))
    found = flags(default, rivals, allowed)
    if informed and informed.failure and not default.failure:
        found["start"] = f"the fit from the truth fails with {informed.failure}"
    if settings.keep:
        shutil.rmtree(settings.keep / variant.name, ignore_errors=True)
        if found:
            shutil.copytree(folder, settings.keep / variant.name)
    shutil.rmtree(folder)
    keeps_rule = rules(default.plan) == rules((base_fit or default).plan) or not default.plan
    return Result(variant.name, variant.base.name, variant.edit, keeps_rule, found, default, informed)


def sweep(base: Base, chosen: Callable[[Variant], bool], settings: Settings) -> Iterator[Result]:
    """The base is fitted if any of its variants is, as they are measured against it."""
    unedited, *edited = variants(base, settings.seed, settings.scratch / "simulation")
    edited = list(filter(chosen, edited))
    if edited or chosen(unedited):
        first = run_variant(unedited, None, settings)
        yield first
        yield from (run_variant(variant, first.default, settings) for variant in edited)

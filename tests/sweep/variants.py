"""Applies every edit to a base."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from . import sample_edits, study_edits
from .simulate import simulate, stream
from .study import Base, Sample, Study

EDITS = [edit.__name__ for edit in (*sample_edits.EDITS, *study_edits.EDITS)]


@dataclass(frozen=True)
class Variant:
    base: Base
    edit: str  # empty for the base itself
    detail: str
    sample: Callable[[], Sample]

    @property
    def name(self) -> str:
        return ".".join(part for part in (self.base.name, self.edit, self.detail) if part)

    @property
    def work(self) -> int:
        """What its size alone adds to its cost, as a factor."""
        return int(study_edits.GROWTH**self.base.power) if self.edit == "tenfold" else 1


def ready(sample: Sample) -> Callable[[], Sample]:
    return lambda: sample


def all_variants(base: Base, seed: int, scratch: Path) -> Iterator[Variant]:
    study = Study.of(base)
    sample = simulate(study, seed, scratch)
    yield Variant(base, "", "", ready(sample))
    for edit in sample_edits.EDITS:
        for detail, edited in edit(base, sample, stream(seed, f"{base.name}.{edit.__name__}")):
            yield Variant(base, edit.__name__, detail, ready(edited))
    for change in (study_edits.tenfold,) if base.steps else study_edits.EDITS:
        for detail, changed in change(study):
            yield Variant(base, change.__name__, detail, partial(simulate, changed, seed, scratch))


def variants(base: Base, seed: int, scratch: Path) -> list[Variant]:
    """The base comes first."""
    barred = tuple(f"{base.name}.{edit}" for edit in base.without)
    return [variant for variant in all_variants(base, seed, scratch) if not variant.name.startswith(barred)]

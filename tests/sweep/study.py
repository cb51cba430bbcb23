"""What a base is, and the two stages of a variant: a study to simulate, and the sample that it gives."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from numpy.random import Generator

from .model import Model
from .program import ROOT
from .values import Array, Value

Arrays = dict[str, Array]


@dataclass(frozen=True)
class Derived:
    """An observed `let`. It is drawn as if it were data, and `invert` makes the real data from the draw."""

    declaration: str
    source: str
    invert: Callable[[Arrays, Generator], Arrays]


@dataclass(frozen=True)
class Base:
    name: str
    sizes: Mapping[str, int]  # the rows come first
    values: Mapping[str, Value]  # covariates, params, and any latents that are not drawn from their priors
    # For each data that the model leaves free of units, the power of its unit in each unknown.
    units: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    intercept: tuple[str, ...] = ()  # unknowns that take up a constant added to the first predictor
    # Covariates with no origin. One that has slopes names its intercept and then them.
    origins: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # A covariate whose slope varies by group; then the effects' mean, their covariance, and the effects.
    random_slope: tuple[str, str, str, str] | None = None
    effect: float = 0.6  # the size of an added term: about the noise's, or a modest step under a link
    rate: str = ""  # a value to which the mean of the counts is proportional
    positive: bool = False  # the mean of real data is always above 0
    components: tuple[str, str] | None = None  # a value that gives the components' sizes, and their dimension
    grows: tuple[str, ...] = ()  # dimensions that grow along with the rows
    power: int = 1  # a fit may take time in proportion to this power of the rows
    ordered: bool = False  # the rows are a sequence
    derived: Derived | None = None
    signal: tuple[str, str] | None = None  # a head and an expression to recover, in place of the mean
    steps: int = 0  # a cap on the training of a net. Such a base has no truth, and `values` gives its data
    without: tuple[str, ...] = ()  # edits that make no sense here, by the start of their names

    @property
    def path(self) -> Path:
        own = Path(__file__).with_name("models") / f"{self.name}.tacit"
        return own if own.exists() else ROOT / f"models/{self.name}.tacit"

    @property
    def rows(self) -> str:
        return next(iter(self.sizes))


@dataclass(frozen=True)
class Study:
    """A model, with all that is needed to draw from it."""

    base: Base
    model: Model
    sizes: Mapping[str, int]
    values: Mapping[str, Value]

    @staticmethod
    def of(base: Base) -> "Study":
        model = Model.parse(base.path.read_text(encoding="utf-8"))
        # An observed factor needs a size, or its labels would be only those that happen to be drawn.
        outcomes = [model[observe.name].type for observe in model.of("observe")]
        for dim in model.of("dim"):
            if dim.name in base.sizes and (dim.value.isdigit() or dim.name in outcomes):
                model = model.swapping(dim, replace(dim, value=str(base.sizes[dim.name])))
        return Study(base, model, base.sizes, base.values)

    def edited(self, model: Model, **values: Value) -> "Study":
        return replace(self, model=model, values={**self.values, **values})


@dataclass(frozen=True)
class Sample:
    """A model to fit, with its data, its unknowns' true values, and the true signals and their noise."""

    model: Model
    arrays: Arrays
    dims: Mapping[str, tuple[str, ...]]  # of each array
    # Set if this is its base's problem in other terms: how far above the base's its best objective lies.
    shift: float | None = None

    def updated(self, arrays: Arrays, shift: float | None = None) -> "Sample":
        return replace(self, arrays=self.arrays | arrays, shift=shift)
